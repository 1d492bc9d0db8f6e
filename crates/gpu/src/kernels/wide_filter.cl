// The gradient of a filter as a product: a line is an element of a window's pieces, and a slab is 64 pixels. In local
// memory a row is a pixel, in blocks of 64 lines and then of 64 outputs, which `wgmma` reads transposed.
//
// The sums go to the scratch memory as [part][output][line], for filter_parts.cl. A gradient that does not lie in pieces
// is staged as the images are.
#define LINES (WINDOW_PIECES * 8)
#define SLABS DIVIDE_UP(PIXELS, 64)
#define STEPS 4
#define STEP_BYTES 2048
#define BLOCKS (TILE_LINES / 64)
#define OUTPUT_PIECES DIVIDE_UP(GROUP_OUTPUTS, 8)
#if GRADIENT_STAGED
#define GRADIENT_OF(pixel, y, x) ((GLOBAL const Half*)(scratch + GRADIENT_STAGED_AT) + (pixel) * (GROUPS * OUTPUT_PIECES * 8))
#else
#define GRADIENT_OF(pixel, y, x) \
  (gradient + gradient_at + ((pixel) / PLANE * GRADIENT_IMAGE_STEP + (y) * GRADIENT_ROW_STEP + (x) * GRADIENT_COLUMN_STEP))
#endif

#define PART_LEN (OUTPUTS * LINES)
#define PLACE_OF(weight) place_of((weight) / (GROUP_CHANNELS * ROWS * COLUMNS), (weight) / (ROWS * COLUMNS) % GROUP_CHANNELS, \
                                  (weight) / COLUMNS % ROWS, (weight) % COLUMNS)
INLINE uint place_of(uint own_output, uint channel, uint row, uint column) {
  return own_output * LINES + row * (SEEN_COLUMNS * PIECES * 8) + column * (IS_PAIRED ? 4 : PIECES * 8) + channel;
}

// Pieces past the end repeat the last, and are not stored.
#define LOCATE \
  int offsets[BLOCKS], rows[BLOCKS], columns[BLOCKS]; \
  UNROLL for (int b = 0; b < BLOCKS; b++) { \
    const uint piece = min(first_line / 8 + b * 8 + ITEM % 8, (uint)WINDOW_PIECES - 1); \
    rows[b] = ROW_OF(piece) * ROW_DILATION, columns[b] = COLUMN_OF(piece) * COLUMN_DILATION; \
    offsets[b] = OFFSET_OF(piece) + group * (PIECES * 8); \
  }

#define FETCH(slab, stage) \
  UNROLL for (int i = 0; i < 64; i += ABREAST) { \
    const uint pixel = (slab) * 64 + ITEM / 8 + i, y = pixel % PLANE / OUT_WIDTH, x = pixel % OUT_WIDTH; \
    const uint to = (stage) + OWN_PLACE + i * 128, is_real = PIXELS % 64 == 0 || pixel < PIXELS; \
    const int top = y * ROW_STRIDE - PAD_TOP, left = x * SEEN_STRIDE - SEEN_PAD; \
    GLOBAL const Half* corner = IMAGES + (int)(pixel / PLANE * SEEN_IMAGE_STEP + top * SEEN_ROW_STEP + left * SEEN_COLUMN_STEP); \
    UNROLL for (int b = 0; b < BLOCKS; b++) { \
      const int is_inside = !IS_PADDED || ((uint)(top + rows[b]) < IN_HEIGHT && (uint)(left + columns[b]) < SEEN_WIDTH); \
      copy_piece(to + b * 8192, corner + offsets[b], is_real && is_inside, IS_NEAR); \
    } \
    const uint piece = first_output / 8 + ITEM % 8; \
    GLOBAL const Half* from = GRADIENT_OF(pixel, y, x) + (group * OUTPUT_PIECES + piece) * 8; \
    UNROLL for (int b = 0; b < TILE_CHANNELS / 64; b++) \
      copy_piece(to + (BLOCKS + b) * 8192, from + b * 64, is_real && (GROUP_OUTPUTS % TILE_CHANNELS == 0 || piece + b * 8 < OUTPUT_PIECES), 0); \
  }

#define FINISH \
  UNROLL for (int s = 0; s < STRIPS; s++) UNROLL for (int n = 0; n < EIGHTS; n++) UNROLL for (int r = 0; r < 4; r++) { \
    const uint line = own_line + s * 64 + r / 2 * 8, own_output = first_output + n * 8 + ITEM % 4 * 2 + r % 2; \
    if ((LINES % TILE_LINES == 0 || line < LINES) && (GROUP_OUTPUTS % TILE_CHANNELS == 0 || own_output < GROUP_OUTPUTS)) \
      scratch[part * PART_LEN + (group * GROUP_OUTPUTS + own_output) * LINES + line] = sums[s][n][r]; \
  }
