// The gradient of a pooling's input. The padded plane is cut into cells of CELL_ROWS x CELL_COLUMNS, which is the stride
// or one element. A work-item takes one cell: it visits each window that reaches it, and for a maximum finds that
// window's first largest input again. So no two work-items add to one element.

#define FIRST_CELL_ROW (PAD_TOP / CELL_ROWS)
#define FIRST_CELL_COLUMN (PAD_LEFT / CELL_COLUMNS)
#define WINDOWS_DOWN ((ROWS - 1) * ROW_DILATION / ROW_STRIDE + 1)
#define WINDOWS_ACROSS ((COLUMNS - 1) * COLUMN_DILATION / COLUMN_STRIDE + 1)
#define COVERS(distance, taps, dilation) ((uint)(distance) % dilation == 0 && (uint)(distance) / dilation < taps)
#if IS_SMALL
#define EACH UNROLL
#else
#define EACH ROLLED
#endif

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN EARLY
  const uint item = GROUP_ID * GROUP_SIZE + ITEM, plane = item / (CELLS_DOWN * CELLS_ACROSS);
  if (plane >= BATCH * OUTPUTS) return;
  const uint image = plane / OUTPUTS, channel = plane % OUTPUTS;
  const uint cell_top = (item / CELLS_ACROSS % CELLS_DOWN + FIRST_CELL_ROW) * CELL_ROWS;
  const uint cell_left = (item % CELLS_ACROSS + FIRST_CELL_COLUMN) * CELL_COLUMNS;
  GLOBAL const float* gradients = gradient + gradient_at + image * GRADIENT_IMAGE_STEP + channel * GRADIENT_CHANNEL_STEP;

  float sums[CELL_ROWS][CELL_COLUMNS];
  UNROLL for (int i = 0; i < CELL_ROWS; i++) UNROLL for (int j = 0; j < CELL_COLUMNS; j++) sums[i][j] = 0.0f;
  EACH for (int above = WINDOWS_DOWN - 1; above >= 0; above--) {
    EACH for (int before = WINDOWS_ACROSS - 1; before >= 0; before--) {
      const uint y = cell_top / ROW_STRIDE - above, x = cell_left / COLUMN_STRIDE - before;
      const int is_window = y < OUT_HEIGHT && x < OUT_WIDTH;
      // From the window's corner to the cell's.
      const int down = (CELL_ROWS == ROW_STRIDE ? 0 : cell_top % ROW_STRIDE) + above * ROW_STRIDE;
      const int across = (CELL_COLUMNS == COLUMN_STRIDE ? 0 : cell_left % COLUMN_STRIDE) + before * COLUMN_STRIDE;
      const float share = is_window ? gradients[y * GRADIENT_ROW_STEP + x] : 0.0f;
#if IS_MAX
      GLOBAL const float* inputs = source + source_at + image * IMAGE_STEP + channel * CHANNEL_STEP;
      float largest = NOT_A_NUMBER;
      uint chosen = 0xffffffffu;
      EACH for (uint r = 0; r < ROWS; r++) {
        EACH for (uint s = 0; s < COLUMNS; s++) {
          const uint row = cell_top - down + r * ROW_DILATION - PAD_TOP;
          const uint column = cell_left - across + s * COLUMN_DILATION - PAD_LEFT;
          const float value = row < IN_HEIGHT && column < IN_WIDTH ? inputs[row * ROW_STEP + column] : NOT_A_NUMBER;
          if (value == value && !(value <= largest)) largest = value, chosen = r * COLUMNS + s;
        }
      }
#endif
      UNROLL for (int i = 0; i < CELL_ROWS; i++) UNROLL for (int j = 0; j < CELL_COLUMNS; j++) {
        int is_taken = COVERS(down + i, ROWS, ROW_DILATION) && COVERS(across + j, COLUMNS, COLUMN_DILATION);
#if IS_MAX
        is_taken = is_taken && chosen == (uint)(down + i) / ROW_DILATION * COLUMNS + (uint)(across + j) / COLUMN_DILATION;
#endif
        if (is_taken) sums[i][j] += share;
      }
    }
  }

  UNROLL for (int i = 0; i < CELL_ROWS; i++) UNROLL for (int j = 0; j < CELL_COLUMNS; j++) {
    const uint row = cell_top + i - PAD_TOP, column = cell_left + j - PAD_LEFT;
    if (row < IN_HEIGHT && column < IN_WIDTH) store(ARGUMENTS, image, channel, row * IN_WIDTH + column, &sums[i][j]);
  }
}
