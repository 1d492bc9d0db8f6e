// Convolution in registers alone, for OpenCL devices such as Mali, which are quick only with vector loads. A work-item
// computes ITEM_CHANNELS output channels of 4 neighbouring pixels in a row. For each channel and each row of the window
// it loads the REACH inputs under them once, as vectors. The filter is panels of [input channel][row][column][ITEM_CHANNELS].

#define REACH (3 * COLUMN_STRIDE + (COLUMNS - 1) * COLUMN_DILATION + 1)
#define STRIPS DIVIDE_UP(OUT_WIDTH, 4)
#define GROUP_PANELS DIVIDE_UP(GROUP_OUTPUTS, ITEM_CHANNELS)
#if __OPENCL_VERSION__ < 120 && __clang_major__ >= 15
// Mesa's Clover aborts in vload4.
#define FOUR_floats(from) FLOAT4((from)[0], (from)[1], (from)[2], (from)[3])
#define FOUR_halves(from) FLOAT4(widened((from)[0]), widened((from)[1]), widened((from)[2]), widened((from)[3]))
#else
#define FOUR_floats(from) vload4(0, from)
#if HALVES == 2
#define FOUR_halves(from) vload_half4(0, (GLOBAL const half*)(from))
#else
#define FOUR_halves(from) as_float4(convert_uint4(vload4(0, from)) << 16)
#endif
#endif

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN
  const uint item = GROUP_ID * GROUP_SIZE + ITEM, line = item / STRIPS, panel = line / (BATCH * OUT_HEIGHT);
  if (panel >= GROUPS * GROUP_PANELS) return;
  const uint image = line / OUT_HEIGHT % BATCH, y = line % OUT_HEIGHT, x = item % STRIPS * 4;
  const uint group = panel / GROUP_PANELS, first_output = panel % GROUP_PANELS * ITEM_CHANNELS;
  const int left = x * COLUMN_STRIDE - PAD_LEFT;
  GLOBAL const SOURCE_TYPE* inputs = source + source_at + image * IMAGE_STEP + group * GROUP_CHANNELS * CHANNEL_STEP;
  GLOBAL const float* weights = filter + panel * GROUP_CHANNELS * ROWS * COLUMNS * ITEM_CHANNELS;

  float4 sums[4][ITEM_CHANNELS / 4];
  UNROLL for (int j = 0; j < 4; j++) UNROLL for (int i = 0; i < ITEM_CHANNELS / 4; i++) sums[j][i] = 0.0f;
  ROLLED for (uint term = 0; term < GROUP_CHANNELS * ROWS; term++, weights += COLUMNS * ITEM_CHANNELS) {
    const uint row = y * ROW_STRIDE + term % ROWS * ROW_DILATION - PAD_TOP;
    const int start = term / ROWS * CHANNEL_STEP + row * ROW_STEP + left;
    float values[REACH];
    if (row < IN_HEIGHT && left >= 0 && left + REACH <= IN_WIDTH) {
      // The last vector overlaps the one before.
      UNROLL for (int k = 0; k < REACH; k += 4) {
        const int at = k + 4 > REACH ? REACH - 4 : k;
        const float4 four = FOR_SOURCE(FOUR)(inputs + (start + at));
        values[at] = four.x, values[at + 1] = four.y, values[at + 2] = four.z, values[at + 3] = four.w;
      }
    } else {
      UNROLL for (int k = 0; k < REACH; k++)
        values[k] = row < IN_HEIGHT && (uint)(left + k) < IN_WIDTH ? FOR_SOURCE(one_of)(inputs + (start + k)) : 0.0f;
    }
    UNROLL for (int s = 0; s < COLUMNS; s++) UNROLL for (int i = 0; i < ITEM_CHANNELS / 4; i++) {
      const float4 four = GLOBAL4(weights + s * ITEM_CHANNELS + 4 * i);
      UNROLL for (int j = 0; j < 4; j++) sums[j][i] += values[j * COLUMN_STRIDE + s * COLUMN_DILATION] * four;
    }
  }
  UNROLL for (int i = 0; i < ITEM_CHANNELS; i++) UNROLL for (int j = 0; j < 4; j++) {
    const float4 four = sums[j][i / 4];
    const float sum = i % 4 == 0 ? four.x : i % 4 == 1 ? four.y : i % 4 == 2 ? four.z : four.w;
    if (first_output + i < GROUP_OUTPUTS && x + j < OUT_WIDTH)
      store(ARGUMENTS, image, group * GROUP_OUTPUTS + first_output + i, y * OUT_WIDTH + x + j, &sum);
  }
}
