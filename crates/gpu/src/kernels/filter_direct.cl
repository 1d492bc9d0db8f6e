// The gradient of a filter in registers alone, for narrow groups and for devices whose local memory is slow. A term is
// one weight of an output channel. A work-item sums ITEM_OUTPUTS x ITEM_TERMS of them over every PARTS-th pixel. With
// several parts, the sums go to the scratch memory as [part][output][term].

#define PLANE (OUT_HEIGHT * OUT_WIDTH)
#define TAPS (ROWS * COLUMNS)
#define TERMS (GROUP_CHANNELS * TAPS)
#define OUTPUT_TILES DIVIDE_UP(GROUP_OUTPUTS, ITEM_OUTPUTS)
#define TERM_TILES DIVIDE_UP(TERMS, ITEM_TERMS)

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN
  const uint item = GROUP_ID * GROUP_SIZE + ITEM, part = item % PARTS, tile = item / PARTS;
  const uint group = tile / (OUTPUT_TILES * TERM_TILES);
  if (group >= GROUPS) return;
  const uint first_output = tile / TERM_TILES % OUTPUT_TILES * ITEM_OUTPUTS, first_term = tile % TERM_TILES * ITEM_TERMS;
  GLOBAL const GRADIENT_TYPE* gradients = gradient + gradient_at + group * GROUP_OUTPUTS * GRADIENT_CHANNEL_STEP;
  GLOBAL const SOURCE_TYPE* inputs = source + source_at + group * GROUP_CHANNELS * CHANNEL_STEP;

  float sums[ITEM_OUTPUTS][ITEM_TERMS];
  UNROLL for (int i = 0; i < ITEM_OUTPUTS; i++) UNROLL for (int j = 0; j < ITEM_TERMS; j++) sums[i][j] = 0.0f;
  for (uint pixel = part; pixel < BATCH * PLANE; pixel += PARTS) {
    const uint image = pixel / PLANE, y = pixel % PLANE / OUT_WIDTH, x = pixel % OUT_WIDTH;
    // Outputs and terms past the end repeat the last, and are not stored.
    float factors[ITEM_OUTPUTS];
    UNROLL for (uint i = 0; i < ITEM_OUTPUTS; i++) {
      const uint channel = min(first_output + i, (uint)GROUP_OUTPUTS - 1);
      const uint at = image * GRADIENT_IMAGE_STEP + y * GRADIENT_ROW_STEP + x * GRADIENT_COLUMN_STEP;
      factors[i] = FOR_GRADIENT(one_of)(gradients + (at + channel * GRADIENT_CHANNEL_STEP));
    }
    UNROLL for (uint j = 0; j < ITEM_TERMS; j++) {
      const uint term = min(first_term + j, (uint)TERMS - 1);
      const uint row = y * ROW_STRIDE + term % TAPS / COLUMNS * ROW_DILATION - PAD_TOP;
      const uint column = x * COLUMN_STRIDE + term % COLUMNS * COLUMN_DILATION - PAD_LEFT;
      const int is_inside = !IS_PADDED || (row < IN_HEIGHT && column < IN_WIDTH);
      const uint at = image * IMAGE_STEP + term / TAPS * CHANNEL_STEP + row * ROW_STEP + column * COLUMN_STEP;
      const float value = is_inside ? FOR_SOURCE(one_of)(inputs + at) : 0.0f;
      UNROLL for (int i = 0; i < ITEM_OUTPUTS; i++) sums[i][j] += factors[i] * value;
    }
  }

  UNROLL for (uint i = 0; i < ITEM_OUTPUTS; i++) UNROLL for (uint j = 0; j < ITEM_TERMS; j++) {
    const uint channel = group * GROUP_OUTPUTS + first_output + i;
    if (first_output + i < GROUP_OUTPUTS && first_term + j < TERMS) {
#if PARTS == 1
      store(ARGUMENTS, channel, first_term + j, &sums[i][j]);
#else
      scratch[(part * OUTPUTS + channel) * TERMS + first_term + j] = sums[i][j];
#endif
    }
  }
}
