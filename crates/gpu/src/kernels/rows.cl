// An expression with reductions. LANES work-items share a row: they make one pass over it for each reduction, meeting
// in local memory after each, and a last pass to store. With one lane, no local memory is used.

// Running totals are set aside after this many terms, so that the error of a long sum stays small.
#define RUN 256
#define IS_MAX(pass) (MAX_PASSES >> (pass) & 1)
#define START(pass) (IS_MAX(pass) ? MINUS_INFINITY : 0.0f)
#define COMBINE(pass, a, b) (IS_MAX(pass) ? fmax(a, b) : (a) + (b))

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN EARLY
#if LANES > 1
  LOCAL_ARRAY(meeting, GROUP_SIZE);
#endif
  const uint lane = ITEM % LANES, wanted = GROUP_ID * (GROUP_SIZE / LANES) + ITEM / LANES;
  // Spare work-items repeat the last row, so that they reach every barrier.
  const uint row = min(wanted, (uint)ROWS - 1);
  float totals[PASSES];
  UNROLL for (int pass = 0; pass < PASSES; pass++) {
    float total = START(pass);
    for (uint first = lane; first < ROW_LENGTH; first += RUN * LANES) {
      float part = START(pass);
      for (uint at = first; at < min(first + RUN * LANES, (uint)ROW_LENGTH); at += LANES) {
        const float term = reduced_term(ARGUMENTS, row, at, totals, pass);
        part = COMBINE(pass, part, term);
      }
      total = COMBINE(pass, total, part);
    }
#if LANES > 1
    meeting[ITEM] = total;
    BARRIER;
    UNROLL for (uint reach = LANES / 2; reach > 0; reach /= 2) {
      if (lane < reach) meeting[ITEM] = COMBINE(pass, meeting[ITEM], meeting[ITEM + reach]);
      BARRIER;
    }
    total = meeting[ITEM - lane];
    BARRIER;
#endif
    totals[pass] = total;
  }
  if (wanted < ROWS)
    for (uint at = lane; at < STORED; at += LANES) store(ARGUMENTS, row, at, totals);
}
