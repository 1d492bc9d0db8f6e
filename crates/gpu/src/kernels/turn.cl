// An element-wise expression whose largest operand lies along another axis than its output, as in a transposition.
//
// The output is LINES of POSITIONS, and that operand's neighbours are in neighbouring lines. A work-item stores WIDTH
// neighbouring positions. Work-items go through 8 lines first, so that both loads and stores use whole sectors.

#define ACROSS 8
#define TILE_LINES (GROUP_SIZE / ACROSS)
#define TILES_ACROSS DIVIDE_UP(POSITIONS, ACROSS * WIDTH)

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN EARLY
  const uint line = GROUP_ID / TILES_ACROSS * TILE_LINES + ITEM / (8 * ACROSS) * 8 + ITEM % 8;
  const uint position = (GROUP_ID % TILES_ACROSS * ACROSS + ITEM / 8 % ACROSS) * WIDTH;
  if (line < LINES && position < POSITIONS) store(ARGUMENTS, line, position, 0);
}
