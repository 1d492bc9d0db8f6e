// Lays out a live filter in the scratch memory as panels of [term][PANEL_WIDTH], with zeros past the last output and
// the last term. A work-item moves RUN neighbouring terms of one output, which often lie together in the filter.

#define TAPS (ROWS * COLUMNS)
#define GROUP_PANELS DIVIDE_UP(GROUP_OUTPUTS, PANEL_WIDTH)
#define RUNS DIVIDE_UP(PANEL_TERMS, RUN)

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN LET_NEXT_START
  const uint item = GROUP_ID * GROUP_SIZE + ITEM, panel = item / (RUNS * PANEL_WIDTH);
  if (panel >= GROUPS * GROUP_PANELS) return;
  const uint lane = item % PANEL_WIDTH, first = item / PANEL_WIDTH % RUNS * RUN;
  const uint own_output = panel % GROUP_PANELS * PANEL_WIDTH + lane;
  GLOBAL const float* from = live + live_at + panel / GROUP_PANELS * LIVE_GROUP_STEP + own_output * LIVE_OUTPUT_STEP;

  float values[RUN];
  UNROLL for (uint i = 0; i < RUN; i++) {
    const uint term = first + i, channel = BY_TAP ? term % GROUP_CHANNELS : term / TAPS;
    const uint ordinal = BY_TAP ? term / GROUP_CHANNELS : term % TAPS, tap = FLIPPED ? TAPS - 1 - ordinal : ordinal;
    const uint offset = channel * LIVE_CHANNEL_STEP + tap / COLUMNS * LIVE_ROW_STEP + tap % COLUMNS * LIVE_COLUMN_STEP;
    values[i] = own_output < GROUP_OUTPUTS && term < GROUP_CHANNELS * TAPS ? from[offset] : 0.0f;
  }
  UNROLL for (uint i = 0; i < RUN; i++)
    if (first + i < PANEL_TERMS) scratch[(panel * PANEL_TERMS + first + i) * PANEL_WIDTH + lane] = values[i];
}
