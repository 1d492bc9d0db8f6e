// One reduction whose rows lie side by side in memory, as the channels of channels-last images do. A work-item takes
// WIDTH neighbouring rows. A work-group has ACROSS such across, and takes one of PARTS stretches of them.
//
// With several parts their totals go to the scratch memory as [part][row], and a launch with IS_SECOND reduces those.

#define START (IS_MAX ? MINUS_INFINITY : 0.0f)
#define COMBINE(a, b) (IS_MAX ? fmax(a, b) : (a) + (b))
#define DOWN (GROUP_SIZE / ACROSS)
#define TILE (ACROSS * WIDTH)
#define TILES DIVIDE_UP(ROWS, TILE)
#define ROUNDS DIVIDE_UP(DIVIDE_UP(ROW_LENGTH, DOWN), PARTS)

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN EARLY
  LOCAL_ARRAY(meeting, GROUP_SIZE * WIDTH);
  const uint first_row = GROUP_ID % TILES * TILE, part = GROUP_ID / TILES;
  // Spare work-items repeat the last rows and positions, and count for nothing.
  const uint row = min(first_row + ITEM % ACROSS * WIDTH, (uint)ROWS - WIDTH);
  float totals[WIDTH], terms[WIDTH];
  UNROLL for (int j = 0; j < WIDTH; j++) totals[j] = START;
  _Pragma("unroll 4") for (uint round = 0; round < ROUNDS; round++) {
    const uint at = (part * ROUNDS + round) * DOWN + ITEM / ACROSS, position = min(at, (uint)ROW_LENGTH - 1);
#if IS_SECOND
    terms[0] = scratch[position * ROWS + row];
#else
    reduced_terms(ARGUMENTS, row, position, totals, 0, terms);
#endif
    UNROLL for (int j = 0; j < WIDTH; j++) totals[j] = COMBINE(totals[j], at < ROW_LENGTH ? terms[j] : START);
  }
  UNROLL for (int j = 0; j < WIDTH; j++) meeting[ITEM * WIDTH + j] = totals[j];
  BARRIER;
  if (ITEM >= TILE || first_row + ITEM >= ROWS) return;
  float total = START;
  UNROLL for (uint other = 0; other < DOWN; other++) total = COMBINE(total, meeting[other * TILE + ITEM]);
#if IS_LAST
  store(ARGUMENTS, first_row + ITEM, 0, &total);
#else
  scratch[part * ROWS + first_row + ITEM] = total;
#endif
}
