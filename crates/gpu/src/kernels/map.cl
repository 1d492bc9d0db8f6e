// An element-wise expression. Positions follow the output's memory. A work-item stores WIDTH neighbouring ones, ROUNDS
// times, which mostly lets it keep what it has read for their channels.

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN EARLY
  UNROLL for (uint round = 0; round < ROUNDS; round++) {
    const uint item = (GROUP_ID * ROUNDS + round) * GROUP_SIZE + ITEM;
    if (ROUNDS > 1 || item < POSITIONS / WIDTH) store(ARGUMENTS, item * WIDTH, 0);
  }
}
