// Lays out a recurrence's weights in the scratch memory as float4s of [direction][slice][DEPTH][input][team][column],
// which is the order in which a work-group reads them. A work-item moves one.

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN
  const uint item = GROUP_ID * GROUP_SIZE + ITEM, line = item / (TEAMS * COLUMNS), panel = line / (DEPTH * USED_INPUTS);
  if (panel >= DIRECTIONS * SLICES) return;
  const int chunk = line / USED_INPUTS % DEPTH * TEAMS + item / COLUMNS % TEAMS;
  const int column = panel % SLICES * COLUMNS + item % COLUMNS;
  ((GLOBAL float4*)scratch)[item] = column_weights(ARGUMENTS, panel / SLICES, column, chunk * 4 + line % USED_INPUTS);
}
