// An expression with reductions over long rows, such as a batch norm's. A work-group takes one of PARTS stretches of a
// row, and a work-item WIDTH neighbouring elements at a time.
//
// With one part, one launch makes every pass and stores. With more, launch number LAUNCH makes only that pass, and leaves
// its totals in the scratch memory as [pass][row][part], where later launches find them. The last launch stores.

#define IS_MAX(pass) (MAX_PASSES >> (pass) & 1)
#define START(pass) (IS_MAX(pass) ? MINUS_INFINITY : 0.0f)
#define COMBINE(pass, a, b) (IS_MAX(pass) ? fmax(a, b) : (a) + (b))
#define STRIDE (GROUP_SIZE * WIDTH)
#define ROUNDS DIVIDE_UP(DIVIDE_UP(ROW_LENGTH, STRIDE), PARTS)
#define IS_IN_ROW(at) (ROW_LENGTH % (ROUNDS * STRIDE) == 0 || (at) < ROW_LENGTH)
// The last launch needs one work-group a row, if that is all that it stores.
#define LAUNCHED (LAUNCH == PASSES && IS_REDUCED ? 1 : PARTS)
// The work-items meet in two steps: this many each take a share of the totals, and then all read those.
#define LEADERS (GROUP_SIZE < 16 ? GROUP_SIZE : 16)

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN
  LOCAL_ARRAY(meeting, GROUP_SIZE + LEADERS);
  const uint row = GROUP_ID / LAUNCHED, part = GROUP_ID % LAUNCHED, first = part * ROUNDS * STRIDE + ITEM * WIDTH;
  float totals[PASSES];
  UNROLL for (int pass = 0; pass < (LAUNCH < PASSES ? LAUNCH + 1 : PASSES); pass++) {
    float total = START(pass);
    if (PARTS == 1 || pass == LAUNCH) {
      _Pragma("unroll 4") for (uint round = 0; round < ROUNDS; round++) {
        const uint at = first + round * STRIDE;
        const float term = reduced_term(ARGUMENTS, row, min(at, (uint)ROW_LENGTH - WIDTH), totals, pass);
        if (IS_IN_ROW(at)) total = COMBINE(pass, total, term);
      }
    } else {
#if PARTS > 1
      for (uint other = ITEM; other < PARTS; other += GROUP_SIZE)
        total = COMBINE(pass, total, scratch[(pass * ROWS + row) * PARTS + other]);
#endif
    }
    meeting[ITEM] = total;
    BARRIER;
    if (ITEM < LEADERS) {
      UNROLL for (uint other = LEADERS; other < GROUP_SIZE; other += LEADERS)
        total = COMBINE(pass, total, meeting[ITEM + other]);
      meeting[GROUP_SIZE + ITEM] = total;
    }
    BARRIER;
    total = meeting[GROUP_SIZE];
    UNROLL for (uint other = 1; other < LEADERS; other++) total = COMBINE(pass, total, meeting[GROUP_SIZE + other]);
    totals[pass] = total;
  }

#if LAUNCH < PASSES
  if (ITEM == 0) scratch[(LAUNCH * ROWS + row) * PARTS + part] = totals[LAUNCH];
#elif IS_REDUCED
  if (ITEM == 0) store(ARGUMENTS, row, 0, totals);
#else
  _Pragma("unroll 4") for (uint round = 0; round < ROUNDS; round++)
    if (IS_IN_ROW(first + round * STRIDE)) store(ARGUMENTS, row, first + round * STRIDE, totals);
#endif
}
