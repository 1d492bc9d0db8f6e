// What ctc_chip shares with the softmax that runs beside it and with ctc_rest. The scratch memory, in order:

// [frame][sample][pair]: the probability that the path is in the pair's class.
#define SUMS(row) (scratch + (row) * (uint)PAIRS)
// [sample][frame], thrice: the frame's shift, its largest logit, and the logarithm of the sum of its terms.
#define SHIFTS(sample) (SUMS(FRAMES * BATCH) + (sample) * FRAMES)
#define TOPS(sample) SHIFTS(BATCH + (sample))
#define LOGARITHMS(sample) SHIFTS(2 * BATCH + (sample))
// [sample][pair]: the class whose sum the pair has, or CLASSES if it has none.
#define COLUMNS_OF(sample) ((uint*)SHIFTS(3 * BATCH) + (sample) * PAIRS)
// [sample], twice: its frames, and the loss at the scale of the walk.
#define REAL_FRAMES(sample) COLUMNS_OF(BATCH)[sample]
#define WALKED(sample) ((float*)&REAL_FRAMES(BATCH))[sample]

// No element is subtracted from twice, so the result does not depend on any order.
#define SUBTRACT(from, value) atomicAdd(from, -(value))

#ifdef LATE
// The end of the softmax for one of a row's `lanes`. From row LATE on, which starts a work-group, the walk has had
// time to end. So those rows wait for it, and take its sums off while they are in the cache.
INLINE void end_row(float* gradient, float* scratch, uint row, uint lane, uint lanes, float top, float sum) {
  const uint frame = row / BATCH, sample = row % BATCH;
  if (lane == 0) TOPS(sample)[frame] = top, LOGARITHMS(sample)[frame] = log(sum);
  if (row < LATE) return;
  BEGIN
  BARRIER;
  for (uint pair = lane; pair < PAIRS; pair += lanes) {
    const uint column = __ldcg(COLUMNS_OF(sample) + pair);
    const float taken = __ldcg(SUMS(row) + pair);
    if (frame < __ldcg(&REAL_FRAMES(sample)) & column < CLASSES) SUBTRACT(gradient + column, taken);
  }
}
#endif
