// The walk of ctc_walk.cu as a launch of its own, over the cells in the scratch memory. A work-group takes a sample.

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN LET_NEXT_START
  LOCAL_ARRAY(memory, WALK_FLOATS);
  const uint sample = GROUP_ID;
  const float2 total = walk_halves(memory, CELLS(sample), BLANKS(sample), CLASSES_OF(sample), FRAMES_OF(sample), ENTRIES_OF(sample), HAS_FLAW(sample));
  if (ITEM == 0) LOSS(sample) = loss_of(total, total.x);
}
