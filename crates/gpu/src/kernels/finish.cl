// Applies the expression to the row-major sums that a library has left in the scratch memory.

#define PLANE (OUT_HEIGHT * OUT_WIDTH)

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN EARLY
  const uint item = GROUP_ID * GROUP_SIZE + ITEM;
  if (item >= BATCH * OUTPUTS * PLANE) return;
  const float sum = scratch[item];
  store(ARGUMENTS, item / (OUTPUTS * PLANE), item / PLANE % OUTPUTS, item % PLANE, &sum);
}
