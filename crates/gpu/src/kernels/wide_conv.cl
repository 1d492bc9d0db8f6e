// Convolution as a product: a line is an output pixel, and a slab is 8 pieces of its window. In local memory a row is a
// line, or an output's weights. The filter is [panel][slab][row], as it lies there.
//
// The rows of the filter are shuffled within each 32, so that a work-item ends with the sums of 8 neighbouring channels.
#define LINES PIXELS
#define SLABS DIVIDE_UP(WINDOW_PIECES, 8)
#define STEPS (SLABS > 1 ? 4 : DIVIDE_UP(WINDOW_PIECES, 2))
#define STEP_BYTES 32
#define OUTPUT_OF(row) ((row) / 32 * 32 + (row) % 8 / 2 * 8 + (row) % 32 / 8 * 2 + (row) % 2)
#define COPIES (TILE_LINES / ABREAST)

// Lines past the end repeat the last. In a mask, bit r stands for row r of the window and bit 15 + s for column s.
#define LOCATE \
  int corners[COPIES]; \
  uint outside[COPIES]; \
  UNROLL for (int i = 0; i < COPIES; i++) { \
    const uint pixel = min(first_line + ITEM / 8 + i * ABREAST, (uint)PIXELS - 1); \
    const int top = pixel % PLANE / OUT_WIDTH * ROW_STRIDE - PAD_TOP, left = pixel % OUT_WIDTH * SEEN_STRIDE - SEEN_PAD; \
    corners[i] = pixel / PLANE * SEEN_IMAGE_STEP + top * SEEN_ROW_STEP + left * SEEN_COLUMN_STEP + group * (PIECES * 8); \
    outside[i] = 0; \
    if (IS_PADDED) { \
      UNROLL for (int r = 0; r < ROWS; r++) outside[i] |= (uint)(top + r * ROW_DILATION) < IN_HEIGHT ? 0 : 1 << r; \
      UNROLL for (int s = 0; s < SEEN_COLUMNS; s++) outside[i] |= (uint)(left + s * COLUMN_DILATION) < SEEN_WIDTH ? 0 : 1 << (15 + s); \
    } \
  }

#define FETCH(slab, stage) { \
    const uint piece = (slab) * 8 + ITEM % 8, is_real = WINDOW_PIECES % 8 == 0 || piece < WINDOW_PIECES; \
    const uint bits = IS_PADDED ? 1 << ROW_OF(piece) | 1 << (15 + COLUMN_OF(piece)) : 0; \
    GLOBAL const Half* from = IMAGES + OFFSET_OF(piece); \
    UNROLL for (int i = 0; i < COPIES; i++) \
      copy_piece((stage) + OWN_PLACE + i * ABREAST * 128, from + corners[i], is_real && (outside[i] & bits) == 0, IS_NEAR); \
    from = (GLOBAL const Half*)filter + (panel * SLABS + (slab)) * (TILE_CHANNELS * 64) + ITEM * 8; \
    UNROLL for (int row = 0; row < TILE_CHANNELS; row += ABREAST) \
      copy_piece((stage) + (TILE_LINES + row) * 128 + ITEM * 16, from + row * 64, 1, 0); \
  }

// A line past the end stores the last one's values again.
#define FINISH \
  UNROLL for (int block = 0; block < TILE_CHANNELS / 32; block++) { \
    const uint own_output = first_output + block * 32 + ITEM % 4 * 8; \
    if (GROUP_OUTPUTS % TILE_CHANNELS == 0 || own_output < GROUP_OUTPUTS) UNROLL for (int i = 0; i < 2 * STRIPS; i++) { \
      const uint line = min(own_line + i / 2 * 64 + i % 2 * 8, (uint)LINES - 1); \
      float core[8]; \
      UNROLL for (int j = 0; j < 8; j++) core[j] = sums[i / 2][block * 4 + j / 2][i % 2 * 2 + j % 2]; \
      UNROLL for (int j = 0; j < 8; j += WIDTH) if (WIDTH == 8 || own_output + j < GROUP_OUTPUTS) \
        store(ARGUMENTS, line / PLANE, group * GROUP_OUTPUTS + own_output + j, line % PLANE, core + j); \
    } \
  }
