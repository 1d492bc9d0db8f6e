// The gradient of a pooling's input. The padded plane is cut into cells of CELL_ROWS x CELL_COLUMNS, which is the stride
// or one element. A work-item takes one cell: it visits each window that reaches it, and for a maximum finds that
// window's first largest input again. So no two work-items add to one element. It does so for WIDTH channels, and
// work-items go along the channels first if CHANNELS_FIRST is 0.

#define FIRST_CELL_ROW (PAD_TOP / CELL_ROWS)
#define FIRST_CELL_COLUMN (PAD_LEFT / CELL_COLUMNS)
#define WINDOWS_DOWN ((ROWS - 1) * ROW_DILATION / ROW_STRIDE + 1)
#define WINDOWS_ACROSS ((COLUMNS - 1) * COLUMN_DILATION / COLUMN_STRIDE + 1)
#define COVERS(distance, taps, dilation) ((uint)(distance) % dilation == 0 && (uint)(distance) / dilation < taps)
#define LANES UNROLL for (int k = 0; k < WIDTH; k++)
#if IS_SMALL
#define EACH UNROLL
#else
#define EACH ROLLED
#endif

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN EARLY
  const uint item = GROUP_ID * GROUP_SIZE + ITEM, vectors = OUTPUTS / WIDTH, cells = CELLS_DOWN * CELLS_ACROSS;
  const uint image = item / (cells * vectors), cell = CHANNELS_FIRST ? item : item / vectors;
  if (image >= BATCH) return;
  const uint channel = (CHANNELS_FIRST ? item / cells : item) % vectors * WIDTH;
  const uint cell_top = (cell / CELLS_ACROSS % CELLS_DOWN + FIRST_CELL_ROW) * CELL_ROWS;
  const uint cell_left = (cell % CELLS_ACROSS + FIRST_CELL_COLUMN) * CELL_COLUMNS;
  GLOBAL const GRADIENT_TYPE* gradients = gradient + gradient_at + image * GRADIENT_IMAGE_STEP + channel * GRADIENT_CHANNEL_STEP;

  float sums[CELL_ROWS][CELL_COLUMNS][WIDTH];
  UNROLL for (int i = 0; i < CELL_ROWS; i++) UNROLL for (int j = 0; j < CELL_COLUMNS; j++) LANES sums[i][j][k] = 0.0f;
  EACH for (int above = WINDOWS_DOWN - 1; above >= 0; above--) {
    EACH for (int before = WINDOWS_ACROSS - 1; before >= 0; before--) {
      const uint y = cell_top / ROW_STRIDE - above, x = cell_left / COLUMN_STRIDE - before;
      const int is_window = y < OUT_HEIGHT && x < OUT_WIDTH;
      // From the window's corner to the cell's.
      const int down = (CELL_ROWS == ROW_STRIDE ? 0 : cell_top % ROW_STRIDE) + above * ROW_STRIDE;
      const int across = (CELL_COLUMNS == COLUMN_STRIDE ? 0 : cell_left % COLUMN_STRIDE) + before * COLUMN_STRIDE;
      // A vector is loaded in any case, so that no branch keeps the loads apart.
      float shares[WIDTH];
      LANES shares[k] = 0.0f;
      if (WIDTH > 1 || is_window) FOR_GRADIENT(read)(shares, gradients + (WIDTH == 1 || is_window ? y * GRADIENT_ROW_STEP + x * GRADIENT_COLUMN_STEP : 0), WIDTH);
#if IS_MAX
      GLOBAL const SOURCE_TYPE* inputs = source + source_at + image * IMAGE_STEP + channel * CHANNEL_STEP;
      float largest[WIDTH], values[WIDTH];
      uint chosen[WIDTH];
      LANES largest[k] = NOT_A_NUMBER, chosen[k] = 0xffffffffu;
      EACH for (uint r = 0; r < ROWS; r++) {
        EACH for (uint s = 0; s < COLUMNS; s++) {
          const uint row = cell_top - down + r * ROW_DILATION - PAD_TOP;
          const uint column = cell_left - across + s * COLUMN_DILATION - PAD_LEFT;
          const int is_inside = row < IN_HEIGHT && column < IN_WIDTH;
          LANES values[k] = NOT_A_NUMBER;
          if (WIDTH > 1 || is_inside) FOR_SOURCE(read)(values, inputs + (WIDTH == 1 || is_inside ? row * ROW_STEP + column * COLUMN_STEP : 0), WIDTH);
          LANES {
            const float value = WIDTH == 1 || is_inside ? values[k] : NOT_A_NUMBER;
            if (value == value && !(value <= largest[k])) largest[k] = value, chosen[k] = r * COLUMNS + s;
          }
        }
      }
#endif
      UNROLL for (int i = 0; i < CELL_ROWS; i++) UNROLL for (int j = 0; j < CELL_COLUMNS; j++) LANES {
        int is_taken = (WIDTH == 1 || is_window) && COVERS(down + i, ROWS, ROW_DILATION) && COVERS(across + j, COLUMNS, COLUMN_DILATION);
#if IS_MAX
        is_taken = is_taken && chosen[k] == (uint)(down + i) / ROW_DILATION * COLUMNS + (uint)(across + j) / COLUMN_DILATION;
#endif
        if (is_taken) sums[i][j][k] += shares[k];
      }
    }
  }

  UNROLL for (int i = 0; i < CELL_ROWS; i++) UNROLL for (int j = 0; j < CELL_COLUMNS; j++) {
    const uint row = cell_top + i - PAD_TOP, column = cell_left + j - PAD_LEFT;
    if (row < IN_HEIGHT && column < IN_WIDTH) store(ARGUMENTS, image, channel, row * IN_WIDTH + column, sums[i][j]);
  }
}
