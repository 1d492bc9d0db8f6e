// Packs factors that change from run to run, as `tensor/packing.rs` does fixed ones. A warp takes eight outputs through
// RUN chunks, with zeros past the last output and the last term.
#define RUNS DIVIDE_UP(SLABS * SLAB, RUN)

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN LET_NEXT_START
  const uint warp = GROUP_ID * (GROUP_SIZE / 32) + WARP, panel = warp / (RUNS * EIGHTS);
  if (panel >= PANELS) return;
  const uint first = warp % RUNS * RUN, eight = warp / RUNS % EIGHTS, lane = ITEM % 32;
  const uint own_output = panel % GROUP_PANELS * TILE_CHANNELS + eight * 8 + EIGHTH;
  _Pragma("unroll 9") for (uint chunk = first; chunk < first + RUN; chunk++) {
    float terms[EACH];
    UNROLL for (int j = 0; j < EACH; j++)
      terms[j] = own_output < GROUP_OUTPUTS ? factor(ARGUMENTS, panel / GROUP_PANELS, own_output, chunk, QUARTER + 4 * j) : 0.0f;
    GLOBAL float* to = PACKED + (panel * (SLABS * SLAB) + chunk) * CHUNK_WORDS;
    if (SLABS * SLAB % RUN == 0 || chunk < SLABS * SLAB) UNROLL for (int which = 0; which < 2; which++) {
      const uint at = IS_GROUPED ? (eight * 2 + which) * 32 + lane : (eight / 2 * 32 + lane) * 4 + eight % 2 * 2 + which;
      to[at] = IS_SPLIT && !IS_GROUPED ? terms[which] : FLOAT_OF_BITS(word_of(terms, which));
      if (IS_SPLIT && IS_GROUPED) to[at + TILE_CHANNELS * 8] = FLOAT_OF_BITS(low_part(terms[which]));
    }
  }
}
