// Pooling and depthwise convolution. A work-item computes STACK outputs of one channel, one above the other, so that
// the rows which their windows share are loaded once. A depthwise filter is [output channel][row][column].

#define STACKS DIVIDE_UP(OUT_HEIGHT, STACK)
#define START (IS_MAX ? MINUS_INFINITY : 0.0f)
#if WEIGHTED
#define TAKE(sum, value, r, s) sum += (value) * filter[(channel * ROWS + (r)) * COLUMNS + (s)]
#else
#define TAKE(sum, value, r, s) sum = IS_MAX ? fmax(sum, value) : sum + (value)
#endif

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN EARLY
  const uint item = GROUP_ID * GROUP_SIZE + ITEM, plane = item / (STACKS * OUT_WIDTH);
  if (plane >= BATCH * OUTPUTS) return;
  const uint x = item % OUT_WIDTH, y = item / OUT_WIDTH % STACKS * STACK;
  const uint image = plane / OUTPUTS, channel = plane % OUTPUTS;
  const int top = y * ROW_STRIDE - PAD_TOP, left = x * COLUMN_STRIDE - PAD_LEFT;
  GLOBAL const float* from = source + source_at + image * IMAGE_STEP + channel / GROUP_OUTPUTS * CHANNEL_STEP;

  float sums[STACK];
  UNROLL for (int i = 0; i < STACK; i++) sums[i] = START;
#if IS_SMALL
  UNROLL for (int down = 0; down <= (STACK - 1) * ROW_STRIDE + (ROWS - 1) * ROW_DILATION; down++) {
    UNROLL for (int s = 0; s < COLUMNS; s++) {
      const uint row = top + down, column = left + s * COLUMN_DILATION;
      const float value = row < IN_HEIGHT && column < IN_WIDTH ? from[row * ROW_STEP + column] : START;
      UNROLL for (int i = 0; i < STACK; i++) {
        const int reach = down - i * ROW_STRIDE;
        if (reach >= 0 && reach % ROW_DILATION == 0 && reach / ROW_DILATION < ROWS)
          TAKE(sums[i], value, reach / ROW_DILATION, s);
      }
    }
  }
#else
  for (int r = DIVIDE_UP(max(-top, 0), ROW_DILATION); r < ROWS && top + r * ROW_DILATION < IN_HEIGHT; r++) {
    float part = START;
    for (int s = DIVIDE_UP(max(-left, 0), COLUMN_DILATION); s < COLUMNS && left + s * COLUMN_DILATION < IN_WIDTH; s++)
      TAKE(part, from[(top + r * ROW_DILATION) * ROW_STEP + left + s * COLUMN_DILATION], r, s);
    sums[0] = IS_MAX ? fmax(sums[0], part) : sums[0] + part;
  }
#endif
  UNROLL for (int i = 0; i < STACK; i++)
    if (y + i < OUT_HEIGHT) store(ARGUMENTS, image, channel, (y + i) * OUT_WIDTH + x, sums + i);
}
