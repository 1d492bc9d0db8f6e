// What all the kernels of a recurrence and of its gradient share.
//
// Both go in ticks. At each but tick 0, the messages that all units of a sample sent at the tick before are multiplied
// by the weights; then each unit takes its sums, writes its results and sends a new message. Forwards, a message is
// one float and a unit has a sum for each gate. Backwards it is the other way round. A frame takes one tick, or two for
// a GRU that resets first. Every sample goes through all FRAMES, and keeps its states past its length.
//
// The product works on float4s. A chunk of messages is four units, or one unit's gates; a column of sums is one unit's
// gates, or four units. A work-group has UNITS units, and each of its TEAMS takes every TEAMS-th chunk.

#define PHASES (RESETS_FIRST ? 2 : 1)
#define TICKS (FRAMES * PHASES)
#define FRAME_STEP (BATCH * DIRECTIONS * HIDDEN)
#define PLANE_STEP (FRAMES * FRAME_STEP)
#define TAPE_PLANES (GATES == 1 ? 2 : GATES + 2)
#define MESSAGE (IS_GRADIENT && GATES > 1 ? 4 : 1)
#define SUMS (!IS_GRADIENT && GATES > 1 ? 4 : 1)
#define USED_INPUTS (MESSAGE == 4 ? GATES : 4)
#define USED_OUTPUTS (SUMS == 4 ? GATES : 4)
#define CHUNKS DIVIDE_UP(HIDDEN * MESSAGE, 4)
#define DEPTH DIVIDE_UP(CHUNKS, TEAMS)
#define COLUMNS (UNITS * SUMS / 4)
#define ROW_GROUPS DIVIDE_UP(BATCH, ROWS)

#ifdef __CUDA_ARCH__
// 1 / (1 + 2^x), in three instructions.
INLINE float logistic(float x) {
  asm("ex2.approx.ftz.f32 %0, %0; add.f32 %0, %0, 1.0; rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
#define SIGMOID(x) logistic(-1.44269504f * (x))
#define SQUASH(x) (2.0f * logistic(-2.88539008f * (x)) - 1.0f)
#else
#define SIGMOID(x) (1.0f / (1.0f + exp(-(x))))
#define SQUASH(x) tanh(x)
#endif

// The weights from one float of the messages to the four of a column, which counts over all units; 0 for padding.
INLINE float4 column_weights(PARAMETERS, int direction, int column, int input) {
  float four[4];
  UNROLL for (int i = 0; i < 4; i++) {
    const int own = (column * 4 + i) / SUMS, other = input / MESSAGE, gate = i % SUMS + input % MESSAGE;
    const int at = ((direction * GATES + gate) * HIDDEN + (IS_GRADIENT ? other : own)) * HIDDEN;
    const int exists = own < HIDDEN && other < HIDDEN && gate < GATES;
    four[i] = exists ? weights[weights_at + at + (IS_GRADIENT ? own : other)] : 0.0f;
  }
  return FLOAT4(four[0], four[1], four[2], four[3]);
}

INLINE float4 scaled_onto(float4 sums, float4 factors, float x) {
  sums.x += factors.x * x, sums.y += factors.y * x, sums.z += factors.z * x;
  if (USED_OUTPUTS == 4) sums.w += factors.w * x;
  return sums;
}

INLINE float lane_of(float4 four, int lane) {
  return lane == 0 ? four.x : lane == 1 ? four.y : lane == 2 ? four.z : four.w;
}

// A unit's sums, from those of the teams, which lie as [team][unit][SUMS].
INLINE float4 gathered(LOCAL const float* partial, int unit) {
  float4 total = FLOAT4(0.0f, 0.0f, 0.0f, 0.0f);
  UNROLL for (int team = 0; team < TEAMS; team++) {
    LOCAL const float* from = partial + (team * UNITS + unit) * SUMS;
#if SUMS == 4
    const float4 four = *(LOCAL const float4*)from;
    total.x += four.x, total.y += four.y, total.z += four.z, total.w += four.w;
#else
    if (team % 2 == 0) total.x += *from;
    else total.y += *from;
#endif
  }
  if (SUMS == 1) total.x += total.y;
  return total;
}

// One unit of one sample in one direction. One that only pads a work-group has no frames, sends 0 and writes nothing.
typedef struct {
  int exists, sample, length, is_reverse;
  // Within a frame of [BATCH][DIRECTIONS][HIDDEN], and of the same with GATES.
  int at, gates_at;
  // The states or their gradients. Between the two ticks of a frame, `c` and `r` hold a GRU's gates.
  float h, c, r, bias;
} Track;

// What a track reads for one tick: the projection, or the tape and the output's gradient. It is never copied
// whole, because NVIDIA's OpenCL compiler then loses all but the first of an array of them.
typedef struct {
  float planes[7], carry;
} Fetched;

typedef struct {
  float4 message;
  float planes[7];
} Produced;

// No function returns a struct, which Oclgrind cannot run.
INLINE void start(PARAMETERS, int sample, int direction, int unit, Track* track) {
  track->exists = sample < BATCH && unit < HIDDEN;
  track->sample = sample, track->is_reverse = (direction == 1 || IS_REVERSED) != IS_GRADIENT;
  track->at = (sample * DIRECTIONS + direction) * HIDDEN + unit;
  track->gates_at = (sample * DIRECTIONS + direction) * GATES * HIDDEN + unit;
  track->length = 0, track->h = track->c = track->r = track->bias = 0.0f;
  if (track->exists) {
    const float length = lengths[lengths_at + sample];
    track->length = length > 0.0f ? min((int)ceil(fmin(length, 2e9f)), FRAMES) : 0;
#if IS_GRADIENT
    GLOBAL const float* states = final_gradient + final_gradient_at + track->at;
#else
    GLOBAL const float* states = initial + initial_at + track->at;
#if GATES == 3 && !RESETS_FIRST
    track->bias = bias[bias_at + direction * HIDDEN + unit];
#endif
#endif
    track->h = states[0];
    if (GATES == 4) track->c = states[FRAME_STEP];
  }
}

// A step counts the frames in the order of this kernel's walk. It may be one too early, or too late.
#define FRAME_OF(track, step) ((track).is_reverse ? FRAMES - 1 - (step) : (step))
#define IS_REAL(track, step) ((uint)FRAME_OF(track, step) < (uint)(track).length)
#define STEP_OF(tick) (IS_GRADIENT ? (tick) / PHASES : ((tick) + PHASES - 1) / PHASES - 1)
#define IS_HALFWAY(tick) ((tick) % PHASES == 1)

INLINE void fetch(PARAMETERS, Track track, int tick, Fetched* fetched) {
  UNROLL for (int i = 0; i < 7; i++) fetched->planes[i] = 0.0f;
  const int step = STEP_OF(tick), frame = FRAME_OF(track, step), is_real = IS_REAL(track, step);
#if IS_GRADIENT
  const int at = is_real ? frame * FRAME_STEP + track.at : 0;
  UNROLL for (int i = 0; i < TAPE_PLANES; i++) if (is_real) fetched->planes[i] = tape[tape_at + i * PLANE_STEP + at];
  if (is_real) fetched->planes[6] = output_gradient[output_gradient_at + at];
#else
  const int at = is_real ? frame * (FRAME_STEP * GATES) + track.gates_at : 0;
  UNROLL for (int i = 0; i < GATES; i++) if (is_real) fetched->planes[i] = projected[projected_at + at + i * HIDDEN];
#endif
  fetched->carry = 1.0f;
#if HAS_CARRY
  const int other = IS_GRADIENT ? step - 1 : step + 1;
  if (IS_REAL(track, other) && !IS_HALFWAY(tick))
    fetched->carry = carry[carry_at + FRAME_OF(track, other) * BATCH + track.sample];
#endif
}

#if !IS_GRADIENT
// The planes are the tape's, then the output in the last.
INLINE void advance(PARAMETERS, Track* track, const Fetched* in, float4 sums, int tick, Produced* out) {
  const float h = track->h;
  float next;
  out->planes[0] = h;
#if GATES == 1
  const float sum = in->planes[0] + sums.x;
  out->planes[1] = next = IS_RELU ? (sum < 0.0f ? 0.0f : sum) : SQUASH(sum);
#elif GATES == 4
  const float i = SIGMOID(in->planes[0] + sums.x), f = SIGMOID(in->planes[1] + sums.y);
  const float g = SQUASH(in->planes[2] + sums.z), o = SIGMOID(in->planes[3] + sums.w), c = f * track->c + i * g;
  out->planes[1] = i, out->planes[2] = f, out->planes[3] = g, out->planes[4] = o, out->planes[5] = track->c;
  next = o * SQUASH(c);
  if (IS_REAL(*track, STEP_OF(tick))) track->c = c;
#else
  if (!RESETS_FIRST || IS_HALFWAY(tick)) {
    track->r = SIGMOID(in->planes[0] + sums.x), track->c = SIGMOID(in->planes[1] + sums.y);
  }
  const float r = track->r, z = track->c, kept = RESETS_FIRST ? r * h : sums.z + track->bias;
  const float n = SQUASH(in->planes[2] + (RESETS_FIRST ? sums.z : r * kept));
  out->planes[1] = r, out->planes[2] = z, out->planes[3] = n, out->planes[4] = kept;
  next = n + z * (h - n);
#endif
  out->planes[6] = next;
  if (IS_REAL(*track, STEP_OF(tick)) && !IS_HALFWAY(tick)) track->h = next;
  if (HAS_CARRY) track->h *= in->carry, track->c *= in->carry;
  out->message = FLOAT4(track->exists ? (IS_HALFWAY(tick) ? track->r * h : track->h) : 0.0f, 0.0f, 0.0f, 0.0f);
}

INLINE void record(PARAMETERS, Track track, Produced out, int tick) {
  if (!track.exists || tick == 0 || IS_HALFWAY(tick)) return;
  const int step = STEP_OF(tick), is_real = IS_REAL(track, step);
  GLOBAL float* to = output + (output_at + FRAME_OF(track, step) * FRAME_STEP + track.at);
  to[0] = is_real ? out.planes[6] : 0.0f;
#if HAS_TAPE
  UNROLL for (int i = 0; i < TAPE_PLANES; i++) to[TAPE_AT + i * PLANE_STEP] = is_real ? out.planes[i] : 0.0f;
#endif
}
#else
// The planes are the gates' gradients, then that of a GRU's product.
INLINE void advance(PARAMETERS, Track* track, const Fetched* in, float4 sums, int tick, Produced* out) {
  const int is_real = IS_REAL(*track, STEP_OF(tick));
  if (!IS_HALFWAY(tick)) {
    if (IS_REAL(*track, STEP_OF(tick) - 1)) track->h += sums.x;
    if (HAS_CARRY) track->h *= in->carry, track->c *= in->carry;
    track->h += in->planes[6];
  }
  const float dh = track->h;
#if GATES == 1
  const float y = in->planes[1];
  out->planes[0] = IS_RELU ? (y > 0.0f ? dh : 0.0f) : dh * (1.0f - y * y);
  out->message = FLOAT4(out->planes[0], 0.0f, 0.0f, 0.0f);
  if (is_real) track->h = 0.0f;
#elif GATES == 4
  const float i = in->planes[1], f = in->planes[2], g = in->planes[3], o = in->planes[4], c = in->planes[5];
  const float squashed = SQUASH(f * c + i * g), dc = track->c + dh * (o * (1.0f - squashed * squashed));
  out->planes[0] = dc * (g * i * (1.0f - i)), out->planes[1] = dc * (c * f * (1.0f - f));
  out->planes[2] = dc * (i * (1.0f - g * g)), out->planes[3] = dh * (squashed * o * (1.0f - o));
  out->message = FLOAT4(out->planes[0], out->planes[1], out->planes[2], out->planes[3]);
  if (is_real) track->h = 0.0f, track->c = dc * f;
#else
  const float h = in->planes[0], r = in->planes[1], z = in->planes[2], n = in->planes[3];
  const float dn = dh * ((1.0f - z) * (1.0f - n * n)), dz = dh * ((h - n) * z * (1.0f - z));
  const float dr = (RESETS_FIRST ? sums.x * h : dn * in->planes[4]) * (r * (1.0f - r));
  out->planes[0] = dr, out->planes[1] = dz, out->planes[2] = dn, out->planes[3] = dn * r;
  if (!RESETS_FIRST) out->message = FLOAT4(dr, dz, dn * r, 0.0f);
  else if (IS_HALFWAY(tick)) out->message = FLOAT4(dr, dz, 0.0f, 0.0f);
  else out->message = FLOAT4(0.0f, 0.0f, dn, 0.0f);
  if (is_real && !RESETS_FIRST) track->h = dh * z;
  if (is_real && IS_HALFWAY(tick)) track->h = dh * z + sums.x * r;
#endif
  if (!is_real) out->message = FLOAT4(0.0f, 0.0f, 0.0f, 0.0f);
}

INLINE void record(PARAMETERS, Track track, Produced out, int tick) {
  if (!track.exists || tick == TICKS || (RESETS_FIRST && !IS_HALFWAY(tick))) return;
  const int step = STEP_OF(tick), is_real = IS_REAL(track, step), frame = FRAME_OF(track, step);
  GLOBAL float* to = output + (output_at + frame * (FRAME_STEP * GATES) + track.gates_at);
  UNROLL for (int i = 0; i < GATES; i++) to[i * HIDDEN] = is_real ? out.planes[i] : 0.0f;
#if GATES == 3 && !RESETS_FIRST
  output[output_at + PRODUCT_AT + frame * FRAME_STEP + track.at] = is_real ? out.planes[3] : 0.0f;
#endif
}
#endif

// After the last tick.
INLINE void record_states(PARAMETERS, Track track) {
  if (!track.exists) return;
  output[output_at + STATES_AT + track.at] = track.h;
  if (GATES == 4) output[output_at + STATES_AT + FRAME_STEP + track.at] = track.c;
}
