// What is left after ctc_chip and the softmax beside it: the loss, and the label's sums in the rows before LATE. PARTS
// work-groups take a sample, each every PARTS-th frame. Where the loss is not finite, they clear the rows.

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN LET_NEXT_START
  const uint sample = GROUP_ID / PARTS, first = GROUP_ID % PARTS, frames = REAL_FRAMES(sample);
  const uint pair = ITEM % PAIRS, own = first + ITEM / PAIRS * PARTS, column = COLUMNS_OF(sample)[pair];
  const uint row = min(own, (uint)FRAMES - 1) * BATCH + sample;
  const float taken = SUMS(row)[pair];
  float loss = ITEM % 32 == 0 ? WALKED(sample) : 0.0f;
  _Pragma("unroll 8") for (uint frame = ITEM % 32; frame < FRAMES; frame += 32) {
    const float term = TOPS(sample)[frame] - SHIFTS(sample)[frame] + LOGARITHMS(sample)[frame];
    loss += frame < frames ? term : 0.0f;
  }
  UNROLL for (int apart = 16; apart > 0; apart /= 2) loss += __shfl_xor_sync(~0u, loss, apart);
  if (first == 0 && ITEM == 0) LOSS(sample) = loss < LEAST_LOSS ? LEAST_LOSS : loss;
  if (isfinite(loss)) {
    if (ITEM < GROUP_SIZE / PAIRS * PAIRS && own < frames && row < LATE && column < CLASSES) SUBTRACT(GRADIENT(row) + column, taken);
    return;
  }
  for (uint frame = first; frame < FRAMES; frame += PARTS)
    for (uint at = ITEM; at < CLASSES; at += GROUP_SIZE) GRADIENT(frame * BATCH + sample)[at] = 0.0f;
}
