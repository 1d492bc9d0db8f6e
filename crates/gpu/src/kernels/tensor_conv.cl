// Convolution as a product: a line is an output pixel. With BY_TAP, a chunk is neighbouring channels under one tap, and
// the chunks go through all taps before the next channels. Otherwise the terms are in the filter's own order.
#define LINES PIXELS
#define TERMS (GROUP_CHANNELS * TAPS)
#define CHUNKS (BY_TAP ? DIVIDE_UP(GROUP_CHANNELS, DEPTH) * TAPS : DIVIDE_UP(TERMS, DEPTH))
#define CHANNEL_OF(chunk, term) (BY_TAP ? (chunk) / TAPS * DEPTH + (term) : ((chunk) * DEPTH + (term)) / TAPS)
#define TAP_OF(chunk, term) (BY_TAP ? (chunk) % TAPS : ((chunk) * DEPTH + (term)) % TAPS)
#define FACTORS filter
#define PUT(part, channel, line, core) store(ARGUMENTS, (line) / PLANE, channel, (line) % PLANE, core)

// In a mask, bit r stands for row r of the window and bit 15 + s for column s.
typedef struct {
  GLOBAL const SOURCE_TYPE* corner;
  uint outside;
} Line;

// Lines past the end repeat the last ones, and are not stored.
INLINE void locate(PARAMETERS, uint group, uint index, Line* line) {
  const uint pixel = min(index, (uint)PIXELS - PIECE);
  const int top = pixel % PLANE / OUT_WIDTH * ROW_STRIDE - PAD_TOP, left = pixel % OUT_WIDTH * COLUMN_STRIDE - PAD_LEFT;
  const uint channel = group * GROUP_CHANNELS + (BY_TAP ? QUARTER : 0);
  line->corner = source + source_at + (int)(pixel / PLANE * IMAGE_STEP + channel * CHANNEL_STEP + top * ROW_STEP + left);
  line->outside = 0;
#if IS_PADDED
  UNROLL for (int r = 0; r < ROWS; r++) line->outside |= (uint)(top + r * ROW_DILATION) < IN_HEIGHT ? 0 : 1 << r;
  UNROLL for (int s = 0; s < COLUMNS; s++) line->outside |= (uint)(left + s * COLUMN_DILATION) < IN_WIDTH ? 0 : 1 << (15 + s);
#endif
}

INLINE void gather(PARAMETERS, const Line* lines, uint chunk, float terms[2 * STRIPS][EACH]) {
  UNROLL for (int j = 0; j < EACH; j++) {
    const uint channel = CHANNEL_OF(chunk, QUARTER + 4 * j), tap = TAP_OF(chunk, QUARTER + 4 * j);
    const uint bits = IS_PADDED ? 1 << tap / COLUMNS | 1 << (15 + tap % COLUMNS) : 0;
    const int is_real = SLABS * SLAB * DEPTH == TERMS || channel < GROUP_CHANNELS;
    // By tap, all of a line's terms are at constant distances from one address.
    const int shared = (BY_TAP ? CHANNEL_OF(chunk, 0) : channel) * CHANNEL_STEP + tap / COLUMNS * ROW_DILATION * ROW_STEP +
                       tap % COLUMNS * COLUMN_DILATION;
    UNROLL for (int i = 0; i < 2 * STRIPS; i += PIECE) {
      GLOBAL const SOURCE_TYPE* from = lines[i].corner + shared + (BY_TAP ? 4 * j * CHANNEL_STEP : 0);
#if PIECE == 2
      terms[i][j] = terms[i + 1][j] = 0.0f;
      if (is_real) {
        float pair[2];
        FOR_SOURCE(read)(pair, from, 2);
        terms[i][j] = pair[0], terms[i + 1][j] = pair[1];
      }
#else
      terms[i][j] = is_real && (lines[i].outside & bits) == 0 ? FOR_SOURCE(one_of)(from) : 0.0f;
#endif
    }
  }
}

#ifdef FLIPPED
#define PACKED scratch
INLINE float factor(PARAMETERS, uint group, uint own_output, uint chunk, uint term) {
  const uint channel = CHANNEL_OF(chunk, term), tap = FLIPPED ? TAPS - 1 - TAP_OF(chunk, term) : TAP_OF(chunk, term);
  const uint offset = group * LIVE_GROUP_STEP + own_output * LIVE_OUTPUT_STEP + channel * LIVE_CHANNEL_STEP +
                      tap / COLUMNS * LIVE_ROW_STEP + tap % COLUMNS * LIVE_COLUMN_STEP;
  return channel < GROUP_CHANNELS ? live[live_at + offset] : 0.0f;
}
#endif
