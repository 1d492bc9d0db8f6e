// Checks the labels [sample][entry] and the lengths, and leaves them in the scratch memory as numbers that later
// launches can trust. A work-item takes one pair of one sample, and links its entry to the next of the same class.

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN LET_NEXT_START
  const uint index = GROUP_ID * GROUP_SIZE + ITEM, sample = index / PAIRS, pair = index % PAIRS;
  if (sample >= BATCH) return;
  GLOBAL const float* const label = labels + labels_at + sample * (PAIRS - 1);
  const float frames = lengths[lengths_at + sample], given = label_lengths[label_lengths_at + sample];
  const float own = label[min(pair, (uint)PAIRS - 2)];
  bool is_sound = has_sound_lengths(frames, given);
  const uint entries = is_sound ? (uint)given : 0;

  uint next = 0, is_first = 1;
  _Pragma("unroll 8") for (uint left = entries; left > 0; left--) {
    const uint other = left - 1;
    const float value = label[other];
    is_sound &= is_entry(value);
    next = value == own && other > pair ? other : next;
    is_first = value == own && other < pair ? 0 : is_first;
  }
  CLASSES_OF(sample)[pair] = is_sound && pair < entries ? (uint)own : BLANK;
  LINKS(sample)[pair] = 2 * next + is_first;
  if (pair == 0) {
    FRAMES_OF(sample) = is_sound ? min((uint)ceil(frames), (uint)FRAMES) : 0;
    ENTRIES_OF(sample) = is_sound ? entries : 0;
    HAS_FLAW(sample) = !is_sound;
  }
}
