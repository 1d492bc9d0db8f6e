// The gradient of a filter as a product: a line is one weight of an output channel, a term is a pixel, and the factors
// are the output's gradient. The scratch memory holds the sums of the PARTS as [part][output][line], if there are
// several, and from PACKED_AT on the factors.
#define LINES (GROUP_CHANNELS * TAPS)
#define CHUNKS DIVIDE_UP(PIXELS, DEPTH)
#define PACKED (scratch + PACKED_AT)
#define FACTORS PACKED
#if PARTS == 1
#define PUT(part, channel, line, core) store(ARGUMENTS, channel, line, core)
#else
#define PUT(part, channel, line, core) scratch[((part) * OUTPUTS + (channel)) * LINES + (line)] = core[0]
#endif

// What the weight meets in the first window.
typedef struct {
  GLOBAL const SOURCE_TYPE* corner;
  int row, column;
} Line;

// Lines past the end repeat the last one, and are not stored.
INLINE void locate(PARAMETERS, uint group, uint index, Line* line) {
  const uint weight = min(index, (uint)LINES - 1), channel = group * GROUP_CHANNELS + weight / TAPS;
  line->row = weight % TAPS / COLUMNS * ROW_DILATION - PAD_TOP, line->column = weight % COLUMNS * COLUMN_DILATION - PAD_LEFT;
  line->corner = source + source_at + (int)(channel * CHANNEL_STEP + line->row * ROW_STEP + line->column);
}

INLINE void gather(PARAMETERS, const Line* lines, uint chunk, float terms[2 * STRIPS][EACH]) {
  // Where rows are multiples of a chunk or of four, the terms share more of this arithmetic.
  UNROLL for (int j = 0; j < EACH; j++) {
    const int together = OUT_WIDTH % DEPTH == 0 ? DEPTH : OUT_WIDTH % 8 == 0 ? 8 : 4, is_even = OUT_WIDTH % 4 == 0;
    const uint pixel = chunk * DEPTH + (is_even ? 4 * j / together * together : 4 * j + QUARTER);
    const int y = pixel % PLANE / OUT_WIDTH * ROW_STRIDE;
    const int x = (pixel % OUT_WIDTH + (is_even ? QUARTER : 0)) * COLUMN_STRIDE;
    const int further = is_even ? 4 * j % together * COLUMN_STRIDE : 0;
    const int offset = pixel / PLANE * IMAGE_STEP + y * ROW_STEP + x, is_real = SLABS * SLAB * DEPTH == PIXELS || pixel < PIXELS;
    UNROLL for (int i = 0; i < 2 * STRIPS; i++) {
      const int is_inside =
          !IS_PADDED || ((uint)(y + lines[i].row) < IN_HEIGHT && (uint)(x + lines[i].column + further) < IN_WIDTH);
      terms[i][j] = is_real && is_inside ? FOR_SOURCE(one_of)(lines[i].corner + offset + further) : 0.0f;
    }
  }
}

INLINE float factor(PARAMETERS, uint group, uint own_output, uint chunk, uint term) {
  const uint pixel = chunk * DEPTH + term, channel = group * GROUP_OUTPUTS + own_output;
  const uint within = GRADIENT_ROW_STEP == OUT_WIDTH || OUT_HEIGHT == 1
                          ? pixel % PLANE
                          : pixel % PLANE / OUT_WIDTH * GRADIENT_ROW_STEP + pixel % OUT_WIDTH;
  const uint offset = pixel / PLANE * GRADIENT_IMAGE_STEP + channel * GRADIENT_CHANNEL_STEP + within;
  return pixel < PIXELS ? FOR_GRADIENT(one_of)(gradient + gradient_at + offset) : 0.0f;
}
