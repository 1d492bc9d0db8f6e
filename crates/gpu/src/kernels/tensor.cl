// What the products on NVIDIA's tensor cores share. A text is this file, then a problem (tensor_conv.cl or
// tensor_filter.cl), and then a kernel (tensor_warp.cl, tensor_group.cl or tensor_pack.cl).
//
// A product is LINES x TERMS of input, which is gathered straight into registers, times TERMS x GROUP_OUTPUTS of
// factors, which are packed. The terms go in chunks of DEPTH. Of a chunk, a work-item holds the EACH terms
// QUARTER + 4 j, for two lines in each of its warp's STRIPS strips of 16. A 32-bit word holds one of them, or two halves.
//
// FORMAT is 0 for floats that are split in a high and a low TF32 part, 1 for TF32, 2 for f16 and 3 for bf16.
#define IS_SPLIT (FORMAT == 0)
#define DEPTH (FORMAT >= 2 ? 16 : 8)
#define EACH (DEPTH / 4)
#define SLABS DIVIDE_UP(CHUNKS, SLAB)
#define PART_SLABS DIVIDE_UP(SLABS, PARTS)
#define GROUP_PANELS DIVIDE_UP(GROUP_OUTPUTS, TILE_CHANNELS)
#define EIGHTS (TILE_CHANNELS / 8)
#define PANELS (GROUPS * GROUP_PANELS)
#define LINE_TILES DIVIDE_UP(LINES, TILE_LINES)
// The words of one chunk of a panel. Where they are read from local memory, the low parts follow the high ones.
#define CHUNK_WORDS (TILE_CHANNELS * (IS_GROUPED && IS_SPLIT ? 16 : 8))
#define PLANE (OUT_HEIGHT * OUT_WIDTH)
#define PIXELS (BATCH * PLANE)
#define TAPS (ROWS * COLUMNS)
#define WARP (ITEM / 32)
#define EIGHTH (ITEM % 32 / 4)
#define QUARTER (ITEM % 4)
// Of a work-item's lines, within its warp's. With a PIECE of 2 they are neighbours, and are loaded together.
#define LINE(i) ((i) / 2 * 16 + (PIECE == 2 ? 2 * EIGHTH + (i) % 2 : EIGHTH + (i) % 2 * 8))
// Between the rows of sums in local memory. It spreads a warp's stores over the banks.
#define PITCH (TILE_LINES + 4)

// The count of a loop is hidden unless it is short. A compiler that knows it spends seconds on simulating the loop.
#define HIDE(count) if (PART_SLABS > 2 * SPLIT) asm("mov.b32 %0, %0;" : "+r"(count))

INLINE uint high_part(float x) { return (BITS_OF_FLOAT(x) + 0x1000u) & 0xffffe000u; }

// The tensor cores ignore its last 13 bits.
INLINE uint low_part(float x) { return BITS_OF_FLOAT(x - FLOAT_OF_BITS(high_part(x))); }

// The first or the second word of a work-item's terms.
INLINE uint word_of(const float* terms, int which) {
  uint word;
#if FORMAT == 0
  word = high_part(terms[which]);
#elif FORMAT == 1
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(terms[which]));
#elif FORMAT == 2
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(terms[2 * which + 1]), "f"(terms[2 * which]));
#else
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(terms[2 * which + 1]), "f"(terms[2 * which]));
#endif
  return word;
}

// A slab of gathered terms as the instructions take them.
#define CONVERT(gathered, high, low) \
  UNROLL for (int c = 0; c < SLAB; c++) UNROLL for (int s = 0; s < STRIPS; s++) UNROLL for (int r = 0; r < 4; r++) { \
    high[c][s][r] = word_of(gathered[c][2 * s + r % 2], r / 2); \
    if (IS_SPLIT) low[c][s][r] = low_part(gathered[c][2 * s + r % 2][r / 2]); \
  }

// The sums leave through local memory, [team][channel][line]. That adds up the SPLIT teams, and lets neighbouring
// work-items store neighbouring lines, WIDTH each. `own` is where the warp's own sums start there.
#define STORERS (TILE_LINES / WIDTH)
#define FINISH(staged, own, sums, panel, first_line, part) \
  LET_NEXT_START \
  UNROLL for (int s = 0; s < STRIPS; s++) UNROLL for (int n = 0; n < EIGHTS; n++) UNROLL for (int r = 0; r < 4; r++) \
    (own)[(n * 8 + 2 * QUARTER + r % 2) * PITCH + LINE(2 * s + r / 2)] = sums[s][n][r]; \
  BARRIER; \
  const uint line = first_line + ITEM % STORERS * WIDTH; \
  const int first_output = panel % GROUP_PANELS * TILE_CHANNELS, group_start = panel / GROUP_PANELS * GROUP_OUTPUTS; \
  if (line >= LINES) return; \
  _Pragma("unroll 8") for (int step = 0; step < TILE_CHANNELS; step += GROUP_SIZE / STORERS) { \
    const int channel = (int)(ITEM / STORERS) + step; \
    if ((TILE_CHANNELS % (GROUP_SIZE / STORERS) == 0 || channel < TILE_CHANNELS) && \
        (GROUP_OUTPUTS % TILE_CHANNELS == 0 || first_output + channel < GROUP_OUTPUTS)) { \
      float core[4]; \
      UNROLL for (int team = 0; team < SPLIT; team++) { \
        LOCAL float* from = staged + (team * TILE_CHANNELS + channel) * PITCH + ITEM % STORERS * WIDTH; \
        const float4 four = WIDTH == 4 ? LOCAL4(from) : FLOAT4(*from, 0.0f, 0.0f, 0.0f); \
        const float values[4] = {four.x, four.y, four.z, four.w}; \
        UNROLL for (int j = 0; j < WIDTH; j++) core[j] = team == 0 ? values[j] : core[j] + values[j]; \
      } \
      PUT(part, group_start + first_output + channel, line, core); \
    } \
  }
