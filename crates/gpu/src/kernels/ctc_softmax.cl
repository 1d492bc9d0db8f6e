// The softmax of each row of the logits [frame][sample][class], which is already the gradient of each class that the
// label lacks. The probabilities of the blank and of the entries go to the scratch memory too, as wide numbers.
// With IS_BESIDE it runs beside ctc_chip instead, which has waited for the logits, and ctc_beside.cu ends each row.
// With TAKES_LOGARITHMS it only takes exponentials, and `sum` is 1 unless the label meets NaN or infinity.
//
// LANES work-items share a row, each with every LANES-th class. If IS_HELD, those stay in registers and are read once.

#define EACH DIVIDE_UP(CLASSES, LANES)
#define COMBINE(a, b) (is_max ? fmax(a, b) : (a) + (b))
#define IS_IN_ROW(turn) ((turn) < CLASSES / LANES || lane + (turn) * LANES < CLASSES)

// The maximum or the sum over a row's work-items, the same in each. It has GROUP_SIZE floats to itself to meet in.
#if LANES == 1
#define ACROSS_ROW(value, is_max) (value)
#else
#define ACROSS_ROW(value, is_max) across_row(value, is_max, meeting + (is_max) * GROUP_SIZE)

INLINE float across_row(float value, bool is_max, LOCAL float* meeting) {
#if HAS_WARPS
  UNROLL for (int apart = LANES < 32 ? LANES / 2 : 16; apart > 0; apart /= 2) {
    const float other = __shfl_xor_sync(~0u, value, apart);
    value = COMBINE(value, other);
  }
  if (LANES <= 32) return value;
  if (ITEM % 32 == 0) meeting[ITEM / 32] = value;
  BARRIER;
  LOCAL const float* const warps = meeting + ITEM / LANES * (LANES / 32);
  value = warps[0];
  UNROLL for (int warp = 1; warp < LANES / 32; warp++) value = COMBINE(value, warps[warp]);
  return value;
#else
  meeting[ITEM] = value;
  BARRIER;
  for (uint apart = LANES / 2; apart > 0; apart /= 2) {
    if (ITEM % LANES < apart) meeting[ITEM] = COMBINE(meeting[ITEM], meeting[ITEM + apart]);
    BARRIER;
  }
  return meeting[ITEM / LANES * LANES];
#endif
}
#endif

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
#if IS_BESIDE
  LET_NEXT_START
#else
  BEGIN
#endif
#if LANES > 1
  LOCAL_ARRAY(meeting, 2 * GROUP_SIZE);
#endif
  const uint lane = ITEM % LANES, wanted = GROUP_ID * (GROUP_SIZE / LANES) + ITEM / LANES;
  const uint row = min(wanted, (uint)FRAMES * BATCH - 1), frame = row / BATCH, sample = row % BATCH;
  const bool is_real = IS_BESIDE ? frame < lengths[lengths_at + sample] : frame < FRAMES_OF(sample);
  const uint entries = IS_BESIDE ? 0 : ENTRIES_OF(sample);
  GLOBAL const float* const from = LOGITS(frame, sample);

  float top = TAKES_LOGARITHMS ? 0.0f : MINUS_INFINITY, sum = 0.0f;
#if TAKES_LOGARITHMS
#if IS_HELD && HAS_GRADIENT
  float held[EACH];
  UNROLL for (uint turn = 0; turn < EACH; turn++) held[turn] = is_real && IS_IN_ROW(turn) ? from[lane + turn * LANES] : top;
  UNROLL for (uint turn = 0; turn < EACH; turn++) held[turn] = exp(held[turn]);
#endif
  for (uint pair = lane; !IS_BESIDE && is_real && pair <= entries; pair += LANES)
    sum += from[CLASSES_OF(sample)[pair]] < -MINUS_INFINITY ? 0.0f : NOT_A_NUMBER;
#elif IS_HELD
  // A frame past the length is read too, so that these loads need not wait for that of the length.
  float held[EACH];
  UNROLL for (uint turn = 0; turn < EACH; turn++) held[turn] = IS_IN_ROW(turn) ? from[lane + turn * LANES] : top;
  UNROLL for (uint turn = 0; turn < EACH; turn++) top = fmax(top, held[turn]);
  top = ACROSS_ROW(top, true);
  UNROLL for (uint turn = 0; turn < EACH; turn++) sum += held[turn] = exp(held[turn] - top);
#else
  const uint real = is_real ? CLASSES : 0;
  _Pragma("unroll 4") for (uint at = lane; at < real; at += LANES) top = fmax(top, from[at]);
  top = ACROSS_ROW(top, true);
  // Kahan's sum, because there may be any number of terms.
  float lost = 0.0f;
  _Pragma("unroll 4") for (uint at = lane; at < real; at += LANES) {
    const float term = exp(from[at] - top) + lost, larger = sum + term;
    lost = term - (larger - sum);
    sum = larger;
  }
#endif
  sum = TAKES_LOGARITHMS && IS_BESIDE ? 1.0f : ACROSS_ROW(sum, false) + TAKES_LOGARITHMS;
  const float scale = 1.0f / sum, factor = scale * FACTOR(sample);
  if (wanted != row) return;

#if HAS_GRADIENT && IS_HELD
  UNROLL for (uint turn = 0; turn < EACH; turn++)
    if (IS_IN_ROW(turn)) GRADIENT(row)[lane + turn * LANES] = is_real ? held[turn] * factor : 0.0f;
#elif HAS_GRADIENT
  _Pragma("unroll 4") for (uint at = lane; at < CLASSES; at += LANES)
    GRADIENT(row)[at] = is_real ? exp(from[at] - top) * factor : 0.0f;
#endif
#if IS_BESIDE
  end_row(GRADIENT(row), scratch, row, lane, LANES, top, sum);
#endif
  if (IS_BESIDE || !is_real) return;
  // The class of the last pair is the blank.
  for (uint pair = lane; pair <= entries; pair += LANES) {
    const float2 wide = wide_exp(from[CLASSES_OF(sample)[pair]] - top, scale);
    CELLS(sample)[frame * PAIRS + pair] = wide;
    if (pair == entries) BLANKS(sample)[frame] = FLOAT2(isnan(scale) ? scale : wide.x, wide.y);
  }
}
