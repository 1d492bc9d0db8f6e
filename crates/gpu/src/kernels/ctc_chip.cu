// CTC for a lattice that fits in local memory. A work-group takes a sample, and LANES work-items take a frame.
//
// The probabilities of the states do not depend on how each frame is scaled, so the walk of ctc_walk.cu need not wait
// for the softmax: it takes the logits less the largest among the label's classes, the frame's shift. With HAS_SOFTMAX
// the other warps do the softmax meanwhile. Without, ctc_softmax runs beside this launch, and ctc_rest ends the work.

#define FRAME_STEP (BATCH * CLASSES)
#define OVER_LANES(count) UNROLL for (int k = 0, at = 0; at < count; k++, at += LANES)
#define ACROSS_LANES(value, combined) UNROLL for (int apart = LANES / 2; apart > 0; apart /= 2) { \
    const float other = __shfl_xor_sync(~0u, value, apart); \
    value = combined; \
  }
// `later` counts from the work-item's first frame, so that it is a constant in each address.
#define OVER_FRAMES(abreast) UNROLL for (int turn = 0, later = 0; later < FRAMES; turn++, later += abreast)
#define EXISTS(first, abreast) (later + (abreast) <= FRAMES || (first) + later < FRAMES)
#define EACH_FRAME OVER_FRAMES(GROUP_SIZE / LANES)
#define EACH_FRAME_OF_PAIR OVER_FRAMES(GROUP_SIZE / PAIRS)
// The work-items that do not walk.
#define OTHERS (GROUP_SIZE - 2 * SIZE)

// In assembly, a test is no branch, behind which loads would wait for each other.
INLINE float load_if(bool test, const float* from) {
  float value = MINUS_INFINITY;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.nc.f32 %0, [%1]; }" : "+f"(value) : "l"(from), "r"((uint)test));
  return value;
}

// As `wide_exp`, for a logit that is not positive and a scale of 1.
INLINE float2 wide_power(float shifted) {
  const float exponent = floor(shifted * 1.44269502f);
  float mantissa = __saturatef(fmaf(shifted, 1.92596299e-8f, fmaf(shifted, 1.44269502f, -exponent)));
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(mantissa));
  return FLOAT2(mantissa, fmax(exponent, NEVER));
}

KERNEL(GROUP_SIZE, GROUPS_AT_ONCE) run(KERNEL_PARAMETERS) {
  BEGIN LET_NEXT_START
  LOCAL_ARRAY(memory, WALK_FLOATS + FRAMES * (2 * PAIRS + 3) + 2 * PAIRS + GROUP_SIZE / 32);
  float2 *const cells = (float2*)(memory + WALK_FLOATS), *const blanks = cells + FRAMES * PAIRS;
  float *const shifts = (float*)(blanks + FRAMES), *const parts = shifts + FRAMES;
  uint *const classes = (uint*)(parts + GROUP_SIZE / 32), *const links = classes + PAIRS;
  const int sample = GROUP_ID, lane = ITEM % LANES, first = ITEM / LANES;
  float2* const own_cells = cells + first * PAIRS + lane;
  const float length = lengths[lengths_at + sample], given = label_lengths[label_lengths_at + sample];
  float own[DIVIDE_UP(PAIRS, LANES)], held[DIVIDE_UP(FRAMES, GROUP_SIZE / LANES)][DIVIDE_UP(PAIRS, LANES)];
  OVER_LANES(PAIRS) own[k] = load_if(lane + at < PAIRS - 1, labels + labels_at + sample * (PAIRS - 1) + lane + at);
  bool is_sound = has_sound_lengths(length, given);
  OVER_LANES(PAIRS) {
    const uint column = (uint)own[k];
    is_sound &= (lane + at >= given) | ((float)column == own[k] & column < CLASSES & column != BLANK);
  }
  is_sound = __all_sync(~0u, is_sound);
  const int frames = is_sound ? min((int)ceil(length), FRAMES) : 0, entries = is_sound ? (int)given : 0;
  OVER_LANES(PAIRS) {
    // The class of the last pair is the blank.
    const uint column = lane + at < entries ? (uint)own[k] : BLANK;
    if (first == 0 && lane + at < PAIRS) classes[lane + at] = column;
    const float* const from = logits + logits_at + ((long long)first * BATCH + sample) * CLASSES + column;
    EACH_FRAME held[turn][k] = load_if(
        first + later < frames & lane + at <= entries,
        TAKES_LOGARITHMS ? LOGITS(first + later, sample) + column : from + later * FRAME_STEP);
  }
  float tops[DIVIDE_UP(FRAMES, GROUP_SIZE / LANES)];
  EACH_FRAME {
    tops[turn] = -3e38f;
    // With no softmax to show a NaN, an infinite shift does: no path is left, and the loss is infinity less infinity.
    OVER_LANES(PAIRS) tops[turn] = fmax(tops[turn], TAKES_LOGARITHMS ? fmin(held[turn][k], -MINUS_INFINITY) : held[turn][k]);
    ACROSS_LANES(tops[turn], fmax(tops[turn], other))
  }
  EACH_FRAME if (EXISTS(first, GROUP_SIZE / LANES)) {
    shifts[first + later] = tops[turn];
    OVER_LANES(PAIRS) {
      const float2 wide = wide_power(held[turn][k] - tops[turn]);
      if (at + LANES <= PAIRS || lane + at < PAIRS) own_cells[later * PAIRS + at] = wide;
      if (lane + at == entries) blanks[first + later] = wide;
    }
  }
  BARRIER;

  // Of the loss.
  float part = 0.0f;
  if (ITEM < 2 * SIZE) {
    const float2 total = walk_halves(memory, cells, blanks, classes, frames, entries, !is_sound);
    if (ITEM == 0) parts[0] = total.y <= NEVER ? -MINUS_INFINITY : -log(total.x) - total.y * 0.693147181f;
  } else {
    for (int pair = GROUP_SIZE - 1 - ITEM; pair <= entries; pair += OTHERS) {
      uint next = 0, is_first = 1;
      _Pragma("unroll 4") for (int other = entries - 1; other >= 0; other--) {
        next = classes[other] == classes[pair] && other > pair ? other : next;
        is_first = classes[other] == classes[pair] && other < pair ? 0 : is_first;
      }
      links[pair] = 2 * next + is_first;
    }
#if HAS_SOFTMAX
    ROLLED for (int start = (ITEM / 32 - 2) * (32 / LANES); start < FRAMES; start += OTHERS / LANES) {
      const int frame = start + ITEM % 32 / LANES;
      const long long row_at = ((long long)frame * BATCH + sample) * CLASSES + lane;
      float top = TAKES_LOGARITHMS ? 0.0f : MINUS_INFINITY, sum = TAKES_LOGARITHMS;
#if HAS_GRADIENT
      const float* const from = TAKES_LOGARITHMS ? LOGITS(frame, sample) + lane : logits + logits_at + row_at;
      float terms[DIVIDE_UP(CLASSES, LANES)];
      OVER_LANES(CLASSES) terms[k] = load_if(frame < frames & lane + at < CLASSES, from + at);
#if TAKES_LOGARITHMS
      OVER_LANES(CLASSES) terms[k] = exp(terms[k]);
      const float scale = FACTOR(sample);
#else
      OVER_LANES(CLASSES) top = fmax(top, terms[k]);
      ACROSS_LANES(top, fmax(top, other))
      OVER_LANES(CLASSES) sum += terms[k] = exp(terms[k] - top);
      ACROSS_LANES(sum, sum + other)
      const float scale = inverse(sum);
#endif
      float* const to = GRADIENT(0) + row_at;
      OVER_LANES(CLASSES) if (frame < FRAMES & lane + at < CLASSES) to[at] = frame < frames ? terms[k] * scale : 0.0f;
#endif
      if (frame < frames && lane == 0) part += top - shifts[frame] + log(sum);
    }
    UNROLL for (int apart = 16; apart > 0; apart /= 2) part += __shfl_xor_sync(~0u, part, apart);
    if (ITEM % 32 == 0) parts[ITEM / 32 - 1] = part;
#endif
  }
  BARRIER;

#if HAS_SOFTMAX
  float loss = 0.0f;
  UNROLL for (int warp = 0; warp < GROUP_SIZE / 32 - 1; warp++) loss += parts[warp];
  if (ITEM == 0) LOSS(sample) = loss < LEAST_LOSS ? LEAST_LOSS : loss;
  if (!HAS_GRADIENT) return;
  if (!isfinite(loss)) {
    ROLLED for (uint at = ITEM; at < FRAMES * CLASSES; at += GROUP_SIZE) GRADIENT(at / CLASSES * BATCH + sample)[at % CLASSES] = 0.0f;
    return;
  }
#define SUMS_AT(frame, pair, column) (GRADIENT(sample) + (long long)(frame) * FRAME_STEP + (column))
#define GIVE(sum) SUBTRACT(to + later * FRAME_STEP, (sum) * factor)
#else
  if (ITEM == 0) WALKED(sample) = parts[0], REAL_FRAMES(sample) = frames;
  for (int frame = ITEM; frame < frames; frame += GROUP_SIZE) SHIFTS(sample)[frame] = shifts[frame];
  if (ITEM < PAIRS) COLUMNS_OF(sample)[ITEM] = ITEM == entries || (ITEM < entries && links[ITEM] % 2) ? classes[ITEM] : CLASSES;
#define SUMS_AT(frame, pair, column) (SUMS((frame) * BATCH + sample) + (pair))
#define GIVE(sum) to[later * (BATCH * PAIRS)] = (sum) * factor
#endif
  const float factor = FACTOR(sample);
  float of_blanks[DIVIDE_UP(FRAMES, GROUP_SIZE / LANES)] = {};
  EACH_FRAME OVER_LANES(PAIRS) of_blanks[turn] += first + later < frames & lane + at <= entries ? own_cells[later * PAIRS + at].x : 0.0f;
  EACH_FRAME ACROSS_LANES(of_blanks[turn], of_blanks[turn] + other)
  float* to = SUMS_AT(first, entries, BLANK);
  if (lane == 0) EACH_FRAME if (EXISTS(first, GROUP_SIZE / LANES)) GIVE(of_blanks[turn]);

  // From here a work-item keeps to one pair, and sums the entries of its class if it is the first of them.
  const int pair = ITEM % PAIRS, start = ITEM / PAIRS;
  if (start >= GROUP_SIZE / PAIRS || pair >= entries || links[pair] % 2 == 0) return;
  float sums[DIVIDE_UP(FRAMES, GROUP_SIZE / PAIRS)] = {};
  int other = pair;
  do {
    const float2* const from = cells + start * PAIRS + other;
    other = links[other] / 2;
    EACH_FRAME_OF_PAIR if (EXISTS(start, GROUP_SIZE / PAIRS)) sums[turn] += from[later * PAIRS].y;
  } while (other > 0);
  to = SUMS_AT(start, pair, classes[pair]);
  EACH_FRAME_OF_PAIR if (EXISTS(start, GROUP_SIZE / PAIRS)) GIVE(start + later < frames ? sums[turn] : 0.0f);
}
