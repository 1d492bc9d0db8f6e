// Adds up the parts of a filter's gradient, which the scratch memory holds as [part][output][term]. LANES work-items
// share a weight: each sums every LANES-th part, and they meet in local memory. A header may define another PART_LEN and
// PLACE_OF, which takes the index of a weight.

#ifndef PLACE_OF
#define PLACE_OF(weight) (weight)
#define PART_LEN WEIGHTS
#endif
#define ABREAST (GROUP_SIZE / LANES)

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN EARLY
  const uint lane = ITEM / ABREAST, wanted = GROUP_ID * ABREAST + ITEM % ABREAST;
  // Spare work-items repeat the last weight, so that they reach every barrier.
  GLOBAL const float* from = scratch + PLACE_OF(min(wanted, (uint)WEIGHTS - 1));
  float sum = 0.0f;
  _Pragma("unroll 8") for (uint round = 0; round < DIVIDE_UP(PARTS, LANES); round++) {
    const uint part = round * LANES + lane;
    if (PARTS % LANES == 0 || part < PARTS) sum += from[part * PART_LEN];
  }
#if LANES > 1
  LOCAL_ARRAY(meeting, GROUP_SIZE);
  meeting[ITEM] = sum;
  BARRIER;
  if (lane == 0)
    UNROLL for (uint other = 1; other < LANES; other++) sum += meeting[ITEM + other * ABREAST];
#endif
  if (lane == 0 && wanted < WEIGHTS) store(ARGUMENTS, wanted / TERMS, wanted % TERMS, &sum);
}
