// CTC for a lattice that fits in local memory. A work-group takes a sample, and does what
// ctc_labels.cl, the walk of ctc_walk.cu and ctc_gradient.cl do. With LANES work-items to a row it does the softmax
// too. With 0, the launch before has, and has left each row's maximum and scale in the scratch memory.

#define LOGIT(frame, column) logits[logits_at + ((frame) * BATCH + sample) * (uint)CLASSES + (column)]
#define AT(frame, column) GRADIENT((frame) * BATCH + sample)[column]
// A work-item keeps to one pair, in every ABREAST-th frame.
#define ABREAST (GROUP_SIZE / PAIRS)
#define TURNS DIVIDE_UP(FRAMES, ABREAST)
#define LISTED min(frame, (uint)FRAMES - 1)
#define EACH_FRAME UNROLL for (uint turn = 0, frame = ITEM / PAIRS; turn < TURNS; turn++, frame += ABREAST)
// Keeps the compiler from moving each load behind the test for its frame, where they would wait for each other.
#define READ_LOGITS EACH_FRAME asm volatile("ld.global.nc.f32 %0, [%1];" : "=f"(held[turn]) : "l"(&LOGIT(LISTED, column)));

KERNEL(GROUP_SIZE, GROUPS_AT_ONCE) run(KERNEL_PARAMETERS) {
  BEGIN LET_NEXT_START
  LOCAL_ARRAY(memory, WALK_FLOATS + 2 * FRAMES * (PAIRS + 2) + 2 * PAIRS);
  float2 *const cells = (float2*)(memory + WALK_FLOATS), *const blanks = cells + FRAMES * PAIRS, *const rows = blanks + FRAMES;
  uint *const classes = (uint*)(rows + FRAMES), *const links = classes + PAIRS;
  const uint sample = GROUP_ID, pair = ITEM % PAIRS;
  const float length = lengths[lengths_at + sample], given = label_lengths[label_lengths_at + sample];
  const float own = labels[labels_at + sample * (PAIRS - 1) + min(pair, (uint)PAIRS - 2)];
#if LANES == 0
  for (uint frame = ITEM; frame < FRAMES; frame += GROUP_SIZE) rows[frame] = ((const float2*)scratch)[frame * BATCH + sample];
#else
#define EACH_CLASS UNROLL for (uint turn = 0, at = ITEM % LANES; turn < DIVIDE_UP(CLASSES, LANES); turn++, at += LANES)
  if (ITEM / 32 * 32 < FRAMES * LANES) {
    const uint frame = ITEM / LANES;
    float terms[DIVIDE_UP(CLASSES, LANES)], top = MINUS_INFINITY, sum = 0.0f;
    EACH_CLASS terms[turn] = at < CLASSES ? LOGIT(LISTED, at) : top;
    EACH_CLASS top = fmax(top, terms[turn]);
    UNROLL for (int apart = LANES / 2; apart > 0; apart /= 2) top = fmax(top, __shfl_xor_sync(~0u, top, apart));
    EACH_CLASS sum += terms[turn] = exp(terms[turn] - top);
    UNROLL for (int apart = LANES / 2; apart > 0; apart /= 2) sum += __shfl_xor_sync(~0u, sum, apart);
    const float scale = 1.0f / sum;
    if (frame < FRAMES) {
      EACH_CLASS if (at < CLASSES) AT(frame, at) = frame < length ? terms[turn] * scale : 0.0f;
      if (ITEM % LANES == 0) rows[frame] = FLOAT2(top, scale);
    }
  }
#endif
  const bool is_sound = __syncthreads_and(has_sound_lengths(length, given) && (pair >= given || is_entry(own)));
  const uint frames = is_sound ? min((uint)ceil(length), (uint)FRAMES) : 0, entries = is_sound ? (uint)given : 0;
  // The class of the last pair is the blank.
  const uint column = pair < entries ? (uint)own : BLANK;
  const bool has_pair = ITEM < ABREAST * PAIRS && pair <= entries;
  if (ITEM < PAIRS) classes[pair] = column;
  float held[TURNS];
  READ_LOGITS
  EACH_FRAME {
    const float2 row = rows[LISTED], wide = wide_exp(held[turn] - row.x, row.y);
    if (has_pair && frame < frames) cells[frame * PAIRS + pair] = wide;
    if (has_pair && frame < frames && pair == entries) blanks[frame] = FLOAT2(isnan(row.y) ? row.y : wide.x, wide.y);
  }
  BARRIER;

  float loss = 0.0f;
  if (ITEM < 2 * SIZE) {
    loss = walk_halves(memory, cells, blanks, classes, frames, entries, !is_sound);
    if (ITEM == 0) LOSS(sample) = loss;
  } else if (ITEM < 2 * SIZE + PAIRS) {
    uint next = 0, is_first = 1;
    for (int other = entries - 1; other >= 0; other--) {
      next = classes[other] == column && other > pair ? other : next;
      is_first = classes[other] == column && other < pair ? 0 : is_first;
    }
    links[pair] = 2 * next + is_first;
  }
  if (__syncthreads_or(!isfinite(loss))) {
    for (uint at = ITEM; at < FRAMES * CLASSES; at += GROUP_SIZE) AT(at / CLASSES, at % CLASSES) = 0.0f;
    return;
  }

  READ_LOGITS
  // The last work-items sum the blanks of each frame.
  for (uint frame = GROUP_SIZE - 1 - ITEM; frame < frames; frame += GROUP_SIZE) {
    float logit = LOGIT(frame, BLANK), sum = 0.0f;
    _Pragma("unroll 8") for (uint other = 0; other <= entries; other++) sum += cells[frame * PAIRS + other].x;
    AT(frame, BLANK) = exp(logit - rows[frame].x) * rows[frame].y - sum;
  }
  if (!has_pair || pair == entries || links[pair] % 2 == 0) return;
  float sums[TURNS] = {};
  uint other = pair;
  do {
    EACH_FRAME sums[turn] += cells[LISTED * PAIRS + other].y;
  } while ((other = links[other] / 2) > 0);
  EACH_FRAME held[turn] = exp(held[turn] - rows[LISTED].x) * rows[LISTED].y - sums[turn];
  EACH_FRAME if (frame < frames) AT(frame, column) = held[turn];
}
