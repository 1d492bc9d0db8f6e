// A product whose two factors pass through STAGES slabs of local memory. Four warps multiply together, for all
// TILE_CHANNELS of STRIPS times 64 lines. With a LAG of 1, they go on to the next slab while one is still multiplied.
#define STAGE_BYTES ((TILE_LINES + TILE_CHANNELS) * 128)
#define PART_SLABS DIVIDE_UP(SLABS, PARTS)
// The slabs on their way.
#define AHEAD (STAGES >= PART_SLABS ? STAGES : STAGES - 1 - LAG)
// Keeps the compiler from moving a use of the sums across an instruction that works on them in the background.
#define PIN \
  UNROLL for (int s = 0; s < STRIPS; s++) UNROLL for (int n = 0; n < EIGHTS; n++) UNROLL for (int r = 0; r < 4; r++) \
    asm volatile("" : "+f"(sums[s][n][r]) :: "memory")

KERNEL(GROUP_SIZE, GROUPS_AT_ONCE) run(KERNEL_PARAMETERS) {
  LOCAL_ARRAY(staged, STAGES * STAGE_BYTES / 4 + 256);
  const uint stages = (LOCAL_ADDRESS(staged) + 1023) & ~1023u;
  const uint panel = GROUP_ID % PANELS, first_line = GROUP_ID / PANELS % LINE_TILES * TILE_LINES;
  const uint group = panel / GROUP_PANELS, first_output = panel % GROUP_PANELS * TILE_CHANNELS;
  const uint part = PARTS > 1 ? GROUP_ID / PANELS / LINE_TILES : 0, first = part * PART_SLABS;
  uint slabs = min((uint)PART_SLABS, SLABS - first);
  // A compiler that knows the count of a long loop spends seconds on simulating it.
  if (PART_SLABS > STAGES) asm("mov.b32 %0, %0;" : "+r"(slabs));
  LOCATE
  BEGIN
  UNROLL for (uint slab = 0; slab < AHEAD; slab++) {
    if (PARTS == 1 || slab < slabs) FETCH(first + slab, stages + slab * STAGE_BYTES)
    COMMIT;
  }
  float sums[STRIPS][EIGHTS][4];
  UNROLL for (int s = 0; s < STRIPS; s++) UNROLL for (int n = 0; n < EIGHTS; n++) UNROLL for (int r = 0; r < 4; r++) sums[s][n][r] = 0.0f;
  PIN;

  ROLLED for (uint slab = 0; slab < slabs; slab++) {
    const uint ready = stages + slab % STAGES * STAGE_BYTES, later = slab + AHEAD;
    const ulong lines = described(ready + ITEM / 128 * (STRIPS * 8192)), words = described(ready + TILE_LINES * 128);
    AWAIT(AHEAD - 1);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    BARRIER;
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    UNROLL for (int step = 0; step < STEPS; step++) UNROLL for (int s = 0; s < STRIPS; s++)
      MULTIPLY(sums[s], lines + (s * 8192 + step * STEP_BYTES) / 16, words + step * STEP_BYTES / 16);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    if (PART_SLABS > STAGES && later < slabs) FETCH(first + later, stages + later % STAGES * STAGE_BYTES)
    COMMIT;
    asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(LAG) : "memory");
  }
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  PIN;
  LET_NEXT_START
  const uint own_line = first_line + ITEM / 128 * (STRIPS * 64) + ITEM % 128 / 32 * 16 + ITEM % 32 / 4;
  FINISH
}
