// A product in which each warp works alone, for compute capability 8.0 and later. A warp computes all TILE_CHANNELS of
// 16 STRIPS lines, over every SPLIT-th slab of SLAB chunks. It reads its factors straight from memory, as
// [chunk][16 outputs][lane][4 words], while it multiplies the slab before.
#define ACROSS (TILE_LINES / (16 * STRIPS))

#if FORMAT == 2
#define SHAPE "m16n8k16.row.col.f32.f16.f16.f32"
#elif FORMAT == 3
#define SHAPE "m16n8k16.row.col.f32.bf16.bf16.f32"
#else
#define SHAPE "m16n8k8.row.col.f32.tf32.tf32.f32"
#endif

INLINE void multiply(float* sums, const uint* inputs, uint first, uint second) {
  asm volatile("mma.sync.aligned." SHAPE " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
               : "r"(inputs[0]), "r"(inputs[1]), "r"(inputs[2]), "r"(inputs[3]), "r"(first), "r"(second));
}

#define FETCH_SLAB(slab) \
  UNROLL for (int c = 0; c < SLAB; c++) { \
    UNROLL for (int n = 0; n < EIGHTS / 2; n++) fetched[c][n] = GLOBAL4(factors + (slab) * (SLAB * CHUNK_WORDS) + (c * CHUNK_WORDS + n * 128)); \
    gather(ARGUMENTS, lines, (slab) * SLAB + c, gathered[c]); \
  }

KERNEL(GROUP_SIZE, GROUPS_AT_ONCE) run(KERNEL_PARAMETERS) {
  BEGIN
  LOCAL_ARRAY(staged, SPLIT * TILE_CHANNELS * PITCH);
  const uint panel = GROUP_ID % PANELS, first_line = GROUP_ID / PANELS % LINE_TILES * TILE_LINES;
  const uint part = PARTS > 1 ? GROUP_ID / PANELS / LINE_TILES : 0, team = WARP / ACROSS;
  const uint own_line = WARP % ACROSS * (16 * STRIPS);
  GLOBAL const float* factors = FACTORS + panel * (SLABS * SLAB * CHUNK_WORDS) + ITEM % 32 * 4;
  Line lines[2 * STRIPS];
  UNROLL for (int i = 0; i < 2 * STRIPS; i += PIECE)
    locate(ARGUMENTS, panel / GROUP_PANELS, first_line + own_line + LINE(i), &lines[i]);

  float sums[STRIPS][EIGHTS][4], gathered[SLAB][2 * STRIPS][EACH];
  float4 fetched[SLAB][EIGHTS / 2];
  UNROLL for (int s = 0; s < STRIPS; s++) UNROLL for (int n = 0; n < EIGHTS; n++) UNROLL for (int r = 0; r < 4; r++) sums[s][n][r] = 0.0f;
  const uint first = part * PART_SLABS + team;
  uint end = min((part + 1) * PART_SLABS, (uint)SLABS);
  HIDE(end);
  if (SPLIT == 1 || first < end) FETCH_SLAB(first)
  ROLLED for (uint slab = first; slab < end; slab += SPLIT) {
    uint high[SLAB][STRIPS][4], low[SLAB][STRIPS][4];
    float words[SLAB][EIGHTS][2];
    CONVERT(gathered, high, low)
    UNROLL for (int c = 0; c < SLAB; c++) UNROLL for (int n = 0; n < EIGHTS; n += 2) {
      const float4 four = fetched[c][n / 2];
      words[c][n][0] = four.x, words[c][n][1] = four.y, words[c][n + 1][0] = four.z, words[c][n + 1][1] = four.w;
    }
    if (slab + SPLIT < end) FETCH_SLAB(slab + SPLIT)
#if IS_SPLIT
    // Tensor cores truncate their sums. So they get only a slab at a time, and an ordinary addition does the rest.
    UNROLL for (int n = 0; n < EIGHTS; n++) {
      float fresh[STRIPS][4];
      UNROLL for (int s = 0; s < STRIPS; s++) UNROLL for (int r = 0; r < 4; r++) fresh[s][r] = 0.0f;
      UNROLL for (int c = 0; c < SLAB; c++) {
        const float a = words[c][n][0], b = words[c][n][1];
        UNROLL for (int s = 0; s < STRIPS; s++) multiply(fresh[s], low[c][s], high_part(a), high_part(b));
        UNROLL for (int s = 0; s < STRIPS; s++) multiply(fresh[s], high[c][s], low_part(a), low_part(b));
        UNROLL for (int s = 0; s < STRIPS; s++) multiply(fresh[s], high[c][s], high_part(a), high_part(b));
      }
      UNROLL for (int s = 0; s < STRIPS; s++) UNROLL for (int r = 0; r < 4; r++) sums[s][n][r] += fresh[s][r];
    }
#else
    UNROLL for (int c = 0; c < SLAB; c++) UNROLL for (int n = 0; n < EIGHTS; n++) UNROLL for (int s = 0; s < STRIPS; s++)
      multiply(sums[s][n], high[c][s], BITS_OF_FLOAT(words[c][n][0]), BITS_OF_FLOAT(words[c][n][1]));
#endif
  }
  FINISH(staged, staged + team * TILE_CHANNELS * PITCH + own_line, sums, panel, first_line, part)
}
