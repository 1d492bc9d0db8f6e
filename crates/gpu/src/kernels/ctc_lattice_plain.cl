// One work-item walks one sample's lattice, forward and then back. Its states are in the rest of the scratch memory, as
// [sample][blanks, entries][pair], so the label may have any length.

#define REPEATS(pair) ((pair) > 0 && classes[pair] == classes[(pair) - 1] ? 1.0f : 0.0f)

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN
  const uint sample = GROUP_ID;
  const int frames = FRAMES_OF(sample), last = ENTRIES_OF(sample);
  GLOBAL const uint* const classes = CLASSES_OF(sample);
  GLOBAL float2* const blanks = REST + sample * 2 * PAIRS;
  GLOBAL float2* const entries = blanks + PAIRS;

  float fault = HAS_FLAW(sample) ? NOT_A_NUMBER : 0.0f;
  for (int pair = 0; pair <= last; pair++) blanks[pair] = entries[pair] = IMPOSSIBLE;
  blanks[0] = CERTAIN;
  for (int step = 0; step <= frames; step++) {
    GLOBAL float2* const cells = CELLS(sample) + step * PAIRS;
    const float2 of_blank = EITHER(step < frames, BLANKS(sample)[step], CERTAIN);
    float2 before = IMPOSSIBLE;
    fault += of_blank.x;
    for (int pair = 0; pair <= last; pair++) {
      const float2 old = entries[pair], of_entry = EITHER(step < frames && pair < last, cells[pair], IMPOSSIBLE);
      float2 blank = blanks[pair], entry = old;
      cells[pair] = advance(&blank, &entry, before, REPEATS(pair), of_blank, of_entry);
      blanks[pair] = normalised(blank), entries[pair] = normalised(entry), before = old;
    }
  }
  LOSS(sample) = loss_of(blanks[last], fault);

#if HAS_GRADIENT
  GLOBAL float2* const states = blanks;
  for (int pair = 0; pair <= last; pair++) states[pair] = FLOAT2(pair == last ? 1.0f : 0.0f, 0.0f);
  for (int step = frames; step >= 0; step--) {
    GLOBAL float2* const cells = CELLS(sample) + step * PAIRS;
    float from_after = 0.0f;
    for (int pair = last; pair >= 0; pair--) {
      const float2 later = states[pair];
      float2 earlier = later;
      const float handed = retreat(&earlier, cells[pair], REPEATS(pair));
      states[pair] = FLOAT2(earlier.x, earlier.y + from_after);
      cells[pair] = later, from_after = handed;
    }
  }
#endif
}
