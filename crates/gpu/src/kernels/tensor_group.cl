// A product by groups of four warps, for compute capability 9.0 alone. A warp computes all TILE_CHANNELS of 16 STRIPS
// lines. The factors pass through STAGES slabs of shared memory, as [chunk][8 outputs][word][lane], which is how `wgmma`
// reads them. One thread starts their copies. Barriers in shared memory tell when a stage is full and when it is free,
// so one group of warps can multiply while another gathers.
#define STAGE_WORDS (SLAB * CHUNK_WORDS)
// The slabs on their way. With four stages, one is left for a group that lags.
#define AHEAD (STAGES >= PART_SLABS ? STAGES : STAGES > 3 ? STAGES - 2 : STAGES - 1)
// Tensor cores truncate their sums. So they get only a slab at a time, and an ordinary addition does the rest.
#define RESTARTS (IS_SPLIT && PART_SLABS * SLAB > 16)
#define FULL(stage) (barriers + 8 * (stage))
#define FREE(stage) (barriers + 8 * (STAGES + (stage)))
// Keeps the compiler from moving a use of the sums across an instruction that works on them in the background.
#define PIN(sums) \
  UNROLL for (int s = 0; s < STRIPS; s++) UNROLL for (int n = 0; n < EIGHTS; n++) UNROLL for (int r = 0; r < 4; r++) \
    asm volatile("" : "+f"(sums[s][n][r]) :: "memory")

INLINE void await_phase(uint barrier, uint phase) {
  asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }"
               :: "r"(barrier), "r"(phase & 1) : "memory");
}

INLINE void start_copy(uint to, GLOBAL const float* from, uint barrier) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%2], %3;"
               "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %3, [%2];"
               :: "r"(to), "l"(from), "r"(barrier), "r"(4 * STAGE_WORDS) : "memory");
}

// A chunk's two words are 128 bytes apart, and its eights of outputs 256.
INLINE ulong described(uint address) { return (address & 0x3ffff) >> 4 | 8u << 16 | (ulong)16 << 32; }

KERNEL(GROUP_SIZE, GROUPS_AT_ONCE) run(KERNEL_PARAMETERS) {
  BEGIN
  LOCAL_ARRAY(staged, LOCAL_FLOATS);
  const uint stages = LOCAL_ADDRESS(staged), barriers = stages + 4 * LOCAL_FLOATS - 16 * STAGES;
  const uint panel = GROUP_ID % PANELS, first_line = GROUP_ID / PANELS % LINE_TILES * TILE_LINES;
  const uint part = PARTS > 1 ? GROUP_ID / PANELS / LINE_TILES : 0, own_line = WARP * (16 * STRIPS);
  const uint first = part * PART_SLABS;
  uint slabs = min((uint)PART_SLABS, SLABS - first);
  HIDE(slabs);
  GLOBAL const float* factors = FACTORS + (panel * SLABS + first) * STAGE_WORDS;
  if (ITEM == 0) {
    UNROLL for (int stage = 0; stage < STAGES; stage++)
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; mbarrier.init.shared::cta.b64 [%1], %2;"
                   :: "r"(FULL(stage)), "r"(FREE(stage)), "r"(GROUP_SIZE / 32) : "memory");
    asm volatile("fence.proxy.async;" ::: "memory");
    UNROLL for (uint slab = 0; slab < AHEAD; slab++)
      if (slab < slabs) start_copy(stages + 4 * slab * STAGE_WORDS, factors + slab * STAGE_WORDS, FULL(slab));
  }
  Line lines[2 * STRIPS];
  UNROLL for (int i = 0; i < 2 * STRIPS; i += PIECE)
    locate(ARGUMENTS, panel / GROUP_PANELS, first_line + own_line + LINE(i), &lines[i]);
  float sums[STRIPS][EIGHTS][4], fresh[STRIPS][EIGHTS][4], gathered[SLAB][2 * STRIPS][EACH];
  UNROLL for (int c = 0; c < SLAB; c++) gather(ARGUMENTS, lines, first * SLAB + c, gathered[c]);
  UNROLL for (int s = 0; s < STRIPS; s++) UNROLL for (int n = 0; n < EIGHTS; n++) UNROLL for (int r = 0; r < 4; r++)
    sums[s][n][r] = fresh[s][n][r] = 0.0f;
  BARRIER;

  ROLLED for (uint slab = 0; slab < slabs; slab++) {
    const uint later = slab + AHEAD, stage = slab % STAGES;
    if (ITEM == 0 && later < slabs) {
      if (later >= STAGES) await_phase(FREE(later % STAGES), later / STAGES - 1);
      start_copy(stages + 4 * (later % STAGES) * STAGE_WORDS, factors + later * STAGE_WORDS, FULL(later % STAGES));
    }
    asm volatile("bar.warp.sync -1;" ::: "memory");
    uint high[SLAB][STRIPS][4], low[SLAB][STRIPS][4];
    CONVERT(gathered, high, low)
    await_phase(FULL(stage), slab / STAGES);
    const ulong ready = described(stages + 4 * stage * STAGE_WORDS);
    PIN(fresh);
    asm volatile(SM_90A("wgmma.fence.sync.aligned;") ::: "memory");
    UNROLL for (int c = 0; c < SLAB; c++) UNROLL for (int s = 0; s < STRIPS; s++) {
      const ulong words = ready + c * (CHUNK_WORDS / 4);
#if IS_SPLIT
      MULTIPLY(fresh[s], low[c][s], words, !RESTARTS || c > 0);
      MULTIPLY(fresh[s], high[c][s], words + TILE_CHANNELS * 2, 1);
#endif
      MULTIPLY(fresh[s], high[c][s], words, 1);
    }
    asm volatile(SM_90A("wgmma.commit_group.sync.aligned;") ::: "memory");
    if (slab + 1 < slabs) UNROLL for (int c = 0; c < SLAB; c++) gather(ARGUMENTS, lines, (first + slab + 1) * SLAB + c, gathered[c]);
    asm volatile(SM_90A("wgmma.wait_group.sync.aligned 0;") ::: "memory");
    PIN(fresh);
    if (STAGES < PART_SLABS && ITEM % 32 == 0) asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(FREE(stage)) : "memory");
    UNROLL for (int s = 0; s < STRIPS; s++) UNROLL for (int n = 0; n < EIGHTS; n++) UNROLL for (int r = 0; r < 4; r++)
      sums[s][n][r] = RESTARTS ? sums[s][n][r] + fresh[s][n][r] : fresh[s][n][r];
  }
  BARRIER;
  FINISH(staged, staged + own_line, sums, panel, first_line, part)
}
