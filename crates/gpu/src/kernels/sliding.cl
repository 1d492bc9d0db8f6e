// Pooling and depthwise convolution. A work-item computes STACK outputs of WIDTH channels, one above the other, so that
// the rows which their windows share are loaded once. Work-items go along the channels first if CHANNELS_FIRST is 0. A
// depthwise filter is [output channel][row][column], or with a WIDTH above 1 [row][column][channel].

#define STACKS DIVIDE_UP(OUT_HEIGHT, STACK)
#define START (IS_MAX ? MINUS_INFINITY : 0.0f)
#define LANES UNROLL for (int j = 0; j < WIDTH; j++)
#if WEIGHTED
#define TAKE(sums, values, r, s) { \
    float weights[WIDTH]; \
    read_floats(weights, filter + (WIDTH > 1 ? ((r) * COLUMNS + (s)) * OUTPUTS + channel : (channel * ROWS + (r)) * COLUMNS + (s)), WIDTH); \
    LANES sums[j] += values[j] * weights[j]; \
  }
#else
#define TAKE(sums, values, r, s) LANES sums[j] = IS_MAX ? fmax(sums[j], values[j]) : sums[j] + values[j];
#endif

KERNEL(GROUP_SIZE, (WIDTH == 1 ? 1 : WEIGHTED || STACK > 2 ? 3 : 6)) run(KERNEL_PARAMETERS) {
  BEGIN EARLY
  const uint item = GROUP_ID * GROUP_SIZE + ITEM, vectors = OUTPUTS / WIDTH, image = item / (STACKS * OUT_WIDTH * vectors);
  if (image >= BATCH) return;
  const uint place = CHANNELS_FIRST ? item : item / vectors, x = place % OUT_WIDTH, y = place / OUT_WIDTH % STACKS * STACK;
  const uint channel = (CHANNELS_FIRST ? item / (STACKS * OUT_WIDTH) : item) % vectors * WIDTH;
  const int top = y * ROW_STRIDE - PAD_TOP, left = x * COLUMN_STRIDE - PAD_LEFT;
  GLOBAL const SOURCE_TYPE* from = source + source_at + image * IMAGE_STEP + channel / GROUP_OUTPUTS * CHANNEL_STEP;

  float sums[STACK][WIDTH], values[WIDTH];
  UNROLL for (int i = 0; i < STACK; i++) LANES sums[i][j] = START;
#if IS_SMALL
  UNROLL for (int down = 0; down <= (STACK - 1) * ROW_STRIDE + (ROWS - 1) * ROW_DILATION; down++) {
    UNROLL for (int s = 0; s < COLUMNS; s++) {
      const uint row = top + down, column = left + s * COLUMN_DILATION;
      const int is_inside = row < IN_HEIGHT && column < IN_WIDTH;
      // A vector is loaded in any case, so that no branch keeps the loads apart.
      if (WIDTH > 1 || is_inside) FOR_SOURCE(read)(values, from + (WIDTH == 1 || is_inside ? row * ROW_STEP + column * COLUMN_STEP : 0), WIDTH);
      if (!is_inside) LANES values[j] = START;
      UNROLL for (int i = 0; i < STACK; i++) {
        const int reach = down - i * ROW_STRIDE;
        if (reach >= 0 && reach % ROW_DILATION == 0 && reach / ROW_DILATION < ROWS)
          TAKE(sums[i], values, reach / ROW_DILATION, s)
      }
    }
  }
#else
  for (int r = DIVIDE_UP(max(-top, 0), ROW_DILATION); r < ROWS && top + r * ROW_DILATION < IN_HEIGHT; r++) {
    float part[WIDTH];
    LANES part[j] = START;
    for (int s = DIVIDE_UP(max(-left, 0), COLUMN_DILATION); s < COLUMNS && left + s * COLUMN_DILATION < IN_WIDTH; s++) {
      FOR_SOURCE(read)(values, from + ((top + r * ROW_DILATION) * ROW_STEP + (left + s * COLUMN_DILATION) * COLUMN_STEP), WIDTH);
      TAKE(part, values, r, s)
    }
    LANES sums[0][j] = IS_MAX ? fmax(sums[0][j], part[j]) : sums[0][j] + part[j];
  }
#endif
  UNROLL for (int i = 0; i < STACK; i++)
    if (y + i < OUT_HEIGHT) store(ARGUMENTS, image, channel, (y + i) * OUT_WIDTH + x, sums[i]);
}
