// An element-wise expression. Positions follow the output's memory; a work-item stores WIDTH neighbouring ones.

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN EARLY
  const uint item = GROUP_ID * GROUP_SIZE + ITEM;
  if (item < POSITIONS / WIDTH) store(ARGUMENTS, item * WIDTH, 0);
}
