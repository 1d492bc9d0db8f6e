// What the products of channels-last halves share, on compute capability 9.0. A text is this file, then a problem
// (wide_conv.cl or wide_filter.cl), and then a kernel (wide_product.cl, wide_pack.cl, wide_stage.cl or filter_parts.cl).
//
// Memory is read in pieces: 8 channels of one pixel. A window's pieces go through a group's PIECES under one tap, and
// then to the next tap. Images that do not lie in pieces are first STAGED in the scratch memory, with zeros past each
// group's last channel. With IS_PAIRED, a staged piece is instead 4 channels of two neighbouring pixels, the padding on
// the left included, which halves the columns, the stride and the work.
#define PLANE (OUT_HEIGHT * OUT_WIDTH)
#define PIXELS (BATCH * PLANE)
#define PIECES DIVIDE_UP(GROUP_CHANNELS, 8)
#define SEEN_COLUMNS (IS_PAIRED ? DIVIDE_UP(COLUMNS, 2) : COLUMNS)
#define SEEN_STRIDE (IS_PAIRED ? COLUMN_STRIDE / 2 : COLUMN_STRIDE)
#define SEEN_PAD (IS_PAIRED ? 0 : PAD_LEFT)
#define SEEN_WIDTH (IS_PAIRED ? (OUT_WIDTH - 1) * SEEN_STRIDE + SEEN_COLUMNS : IN_WIDTH)
#define SEEN_COLUMN_STEP (STAGED ? GROUPS * PIECES * 8 : COLUMN_STEP)
#define SEEN_ROW_STEP (STAGED ? SEEN_WIDTH * SEEN_COLUMN_STEP : ROW_STEP)
#define SEEN_IMAGE_STEP (STAGED ? IN_HEIGHT * SEEN_ROW_STEP : IMAGE_STEP)
#define WINDOW_PIECES (ROWS * SEEN_COLUMNS * PIECES)
#define ROW_OF(piece) ((piece) / (PIECES * SEEN_COLUMNS))
#define COLUMN_OF(piece) ((piece) / PIECES % SEEN_COLUMNS)
// From a window's corner.
#define OFFSET_OF(piece) \
  (int)(ROW_OF(piece) * ROW_DILATION * SEEN_ROW_STEP + COLUMN_OF(piece) * COLUMN_DILATION * SEEN_COLUMN_STEP + (piece) % PIECES * 8)
#if STAGED
#define IMAGES ((GLOBAL const Half*)(scratch + STAGED_AT))
#else
#define IMAGES (source + source_at)
#endif

#define GROUP_PANELS DIVIDE_UP(GROUP_OUTPUTS, TILE_CHANNELS)
#define PANELS (GROUPS * GROUP_PANELS)
#define LINE_TILES DIVIDE_UP(LINES, TILE_LINES)
#define EIGHTS (TILE_CHANNELS / 8)

// Local memory is rows of 8 pieces, in which piece p of row r lies at p ^ r % 8. A work-item copies piece ITEM % 8 of
// every ABREAST-th row.
#define ABREAST (GROUP_SIZE / 8)
#define OWN_PLACE (ITEM / 8 * 128 + (ITEM ^ ITEM / 8) % 8 * 16)

// It gives zeros unless `is_real`. `is_near` keeps the piece in the first-level cache, for the next tap.
INLINE void copy_piece(uint to, GLOBAL const Half* from, int is_real, int is_near) {
#define COPY(level) asm volatile("{ .reg .pred zero; setp.eq.s32 zero, %2, 0; cp.async." level ".shared.global [%0], [%1], 16, zero; }" \
                                 :: "r"(to), "l"(from), "r"(is_real))
  if (is_near) COPY("ca"); else COPY("cg");
}

// What `wgmma` takes for such rows. Eight of them take 1,024 bytes, and a block of 64 takes 8,192.
INLINE ulong described(uint address) { return (address & 0x3ffff) >> 4 | 512u << 16 | (ulong)64 << 32 | (ulong)1 << 62; }
