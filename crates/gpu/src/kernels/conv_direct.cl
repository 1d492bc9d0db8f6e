// Convolution in registers alone, for devices whose local memory is no faster than the rest. A work-item computes
// ITEM_CHANNELS output channels of ITEM_PIXELS neighbouring pixels. The filter is panels of
// [row][column][input channel][ITEM_CHANNELS], read as vectors.

#define PLANE (OUT_HEIGHT * OUT_WIDTH)
#define PIXELS (BATCH * PLANE)
#define STRETCHES DIVIDE_UP(PIXELS, ITEM_PIXELS)
#define GROUP_PANELS DIVIDE_UP(GROUP_OUTPUTS, ITEM_CHANNELS)

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN
  const uint item = GROUP_ID * GROUP_SIZE + ITEM, panel = item / STRETCHES, first = item % STRETCHES * ITEM_PIXELS;
  if (panel >= GROUPS * GROUP_PANELS) return;
  const uint group = panel / GROUP_PANELS, first_output = panel % GROUP_PANELS * ITEM_CHANNELS;
  GLOBAL const SOURCE_TYPE* from = source + source_at + group * GROUP_CHANNELS * CHANNEL_STEP;
  GLOBAL const float* weights = filter + panel * ROWS * COLUMNS * GROUP_CHANNELS * ITEM_CHANNELS;

  float sums[ITEM_PIXELS][ITEM_CHANNELS];
  UNROLL for (int j = 0; j < ITEM_PIXELS; j++) UNROLL for (int i = 0; i < ITEM_CHANNELS; i++) sums[j][i] = 0.0f;
  ROLLED for (uint tap = 0; tap < ROWS * COLUMNS; tap++) {
    uint offsets[ITEM_PIXELS];
    int inside[ITEM_PIXELS];
    UNROLL for (int j = 0; j < ITEM_PIXELS; j++) {
      const uint pixel = min(first + j, (uint)PIXELS - 1);
      const uint row = pixel % PLANE / OUT_WIDTH * ROW_STRIDE + tap / COLUMNS * ROW_DILATION - PAD_TOP;
      const uint column = pixel % OUT_WIDTH * COLUMN_STRIDE + tap % COLUMNS * COLUMN_DILATION - PAD_LEFT;
      inside[j] = !IS_PADDED || (row < IN_HEIGHT && column < IN_WIDTH);
      offsets[j] = inside[j] ? pixel / PLANE * IMAGE_STEP + row * ROW_STEP + column * COLUMN_STEP : 0;
    }
    for (uint channel = 0; channel < GROUP_CHANNELS; channel++, weights += ITEM_CHANNELS) {
      UNROLL for (int j = 0; j < ITEM_PIXELS; j++) {
        const float loaded = FOR_SOURCE(one_of)(from + (offsets[j] + channel * CHANNEL_STEP));
        const float value = inside[j] ? loaded : 0.0f;
        UNROLL for (int i = 0; i < ITEM_CHANNELS; i += 4) {
          const float4 four = GLOBAL4(weights + i);
          sums[j][i] += value * four.x;
          sums[j][i + 1] += value * four.y;
          sums[j][i + 2] += value * four.z;
          sums[j][i + 3] += value * four.w;
        }
      }
    }
  }
  UNROLL for (int i = 0; i < ITEM_CHANNELS; i++) UNROLL for (int j = 0; j < ITEM_PIXELS; j++)
    if (first_output + i < GROUP_OUTPUTS && first + j < PIXELS)
      store(ARGUMENTS, (first + j) / PLANE, group * GROUP_OUTPUTS + first_output + i, (first + j) % PLANE, &sums[j][i]);
}
