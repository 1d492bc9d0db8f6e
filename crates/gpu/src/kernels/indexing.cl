// Gathering and scattering. Tensors are [outer][along][inner], with the indices counting along the middle. A work-item
// stores EACH elements that lie STRIPS apart along the inner axes; where that is several, they have the same indices.
// A scatter looks at every index, so that no two work-items add to one element.

#define STRIPS DIVIDE_UP(INNER, EACH)

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN EARLY
  const uint item = GROUP_ID * GROUP_SIZE + ITEM, outer = item / (ALONG * STRIPS);
  if (outer >= OUTER) return;
  const uint along = item / STRIPS % ALONG, first = item % STRIPS;
  float results[EACH];
#if IS_GATHER
  const float index = indices_value(ARGUMENTS, outer, along, first);
  const int is_valid = index >= 0.0f && index < 2147483648.0f && (uint)index < EXTENT && (float)(uint)index == index;
  UNROLL for (uint i = 0; i < EACH; i++)
    results[i] = is_valid && first + i * STRIPS < INNER ? source_value(ARGUMENTS, outer, (int)index, first + i * STRIPS)
                                                        : NOT_A_NUMBER;
#else
  UNROLL for (uint i = 0; i < EACH; i++) results[i] = 0.0f;
  // No index names a place that a float cannot hold.
  const float own = (uint)(float)along == along ? (float)along : NOT_A_NUMBER;
  for (uint at = 0; at < EXTENT; at++)
    if (indices_value(ARGUMENTS, outer, at, first) == own)
      UNROLL for (uint i = 0; i < EACH; i++)
        if (first + i * STRIPS < INNER) results[i] += source_value(ARGUMENTS, outer, at, first + i * STRIPS);
#endif
  UNROLL for (uint i = 0; i < EACH; i++)
    if (first + i * STRIPS < INNER) store(ARGUMENTS, outer, along, first + i * STRIPS, results + i);
}
