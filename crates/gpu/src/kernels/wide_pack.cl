// Packs a filter that changes from run to run, as `wide/packing.rs` does a fixed one. A work-item makes one piece.
// Neighbours take neighbouring taps, and then pieces or outputs, whichever lie closer in the filter.
// With those of zeros that fill the last slab.
#define ALL_TAPS DIVIDE_UP(SLABS * 8, PIECES)
#define ALL_ROWS (PANELS * TILE_CHANNELS)
#define BY_OUTPUT (LIVE_OUTPUT_STEP < LIVE_CHANNEL_STEP)

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN LET_NEXT_START
  const uint item = GROUP_ID * GROUP_SIZE + ITEM, tap = item % ALL_TAPS, rest = item / ALL_TAPS;
  const uint place = BY_OUTPUT ? rest % ALL_ROWS : rest / PIECES, own_piece = BY_OUTPUT ? rest / ALL_ROWS : rest % PIECES;
  const uint piece = tap * PIECES + own_piece, panel = place / TILE_CHANNELS, row = place % TILE_CHANNELS;
  if (rest >= ALL_ROWS * PIECES || piece >= SLABS * 8) return;
  const uint own_output = panel % GROUP_PANELS * TILE_CHANNELS + OUTPUT_OF(row);
  GLOBAL const float* from = live + live_at + panel / GROUP_PANELS * LIVE_GROUP_STEP + own_output * LIVE_OUTPUT_STEP;
  float weights[8];
  UNROLL for (uint j = 0; j < 8; j++) {
    const uint channel = IS_PAIRED ? j % 4 : own_piece * 8 + j, r = tap / SEEN_COLUMNS;
    const uint s = IS_PAIRED ? tap % SEEN_COLUMNS * 2 + j / 4 : tap % SEEN_COLUMNS;
    const uint offset = channel * LIVE_CHANNEL_STEP + (FLIPPED ? ROWS - 1 - r : r) * LIVE_ROW_STEP +
                        (FLIPPED ? COLUMNS - 1 - s : s) * LIVE_COLUMN_STEP;
    weights[j] = own_output < GROUP_OUTPUTS && channel < GROUP_CHANNELS && r < ROWS && s < COLUMNS ? from[offset] : 0.0f;
  }
  const uint at = ((panel * SLABS + piece / 8) * TILE_CHANNELS + row) * 64 + (piece ^ row) % 8 * 8;
  write_halves((GLOBAL Half*)scratch + at, weights, 8);
}
