// Stages the images, or with IS_GRADIENT the gradient, as [image][row][column][group][piece]. A work-item makes one piece.
#if IS_GRADIENT
#define HEIGHT OUT_HEIGHT
#define ACROSS OUT_WIDTH
#define CHANNELS GROUP_OUTPUTS
#define IN_PAIRS 0
#define TO GRADIENT_STAGED_AT
#define VALUE(image, channel, y, x) FOR_GRADIENT(one_of)(gradient + gradient_at + \
  ((image) * GRADIENT_IMAGE_STEP + (channel) * GRADIENT_CHANNEL_STEP + (y) * GRADIENT_ROW_STEP + (x) * GRADIENT_COLUMN_STEP))
#else
#define HEIGHT IN_HEIGHT
#define ACROSS SEEN_WIDTH
#define CHANNELS GROUP_CHANNELS
#define IN_PAIRS IS_PAIRED
#define TO STAGED_AT
#define VALUE(image, channel, y, x) \
  FOR_SOURCE(one_of)(source + source_at + ((image) * IMAGE_STEP + (channel) * CHANNEL_STEP + (y) * ROW_STEP + (x) * COLUMN_STEP))
#endif
#define OWN_PIECES DIVIDE_UP(CHANNELS, 8)

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN EARLY
  const uint item = GROUP_ID * GROUP_SIZE + ITEM, pixel = item / (GROUPS * OWN_PIECES), image = pixel / (HEIGHT * ACROSS);
  if (image >= BATCH) return;
  const uint group = item / OWN_PIECES % GROUPS, y = pixel / ACROSS % HEIGHT;
  float values[8];
  UNROLL for (uint j = 0; j < 8; j++) {
    const uint channel = IN_PAIRS ? j % 4 : item % OWN_PIECES * 8 + j;
    const uint x = IN_PAIRS ? pixel % ACROSS * 2 + j / 4 - PAD_LEFT : pixel % ACROSS;
    values[j] = channel < CHANNELS && (!IN_PAIRS || x < IN_WIDTH) ? VALUE(image, group * CHANNELS + channel, y, x) : 0.0f;
  }
  write_halves((GLOBAL Half*)(scratch + TO + item * 4), values, 8);
}
