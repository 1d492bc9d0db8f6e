// Takes from the softmax in the gradient [frame][sample][class] the probability that the path is in each class. SPAN
// frames of a sample have LANES work-items, at least one for each pair. That of a class's first entry sums all the
// entries of the class, in order, and that of the last pair sums the blanks. Where the loss is not finite, they clear
// the rows instead.

#define SPANS DIVIDE_UP(FRAMES, SPAN)
#define EACH_FRAME UNROLL for (uint frame = 0; frame < SPAN; frame++) if (first + frame < frames)
#define AT(column) GRADIENT((first + frame) * BATCH + sample)[column]
#define CELL(pair) CELLS(sample)[(first + frame) * PAIRS + (pair)]

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN
  const uint index = GROUP_ID * GROUP_SIZE + ITEM, pair = index % LANES;
  const uint first = index / LANES % SPANS * SPAN, sample = index / LANES / SPANS;
  if (sample >= BATCH) return;
  const uint frames = FRAMES_OF(sample), entries = ENTRIES_OF(sample), listed = min(pair, (uint)PAIRS - 1);
  const uint column = CLASSES_OF(sample)[listed], link = LINKS(sample)[listed];
  if (!isfinite(LOSS(sample))) {
    EACH_FRAME for (uint other = pair; other < CLASSES; other += LANES) AT(other) = 0.0f;
    return;
  }
  if (first >= frames || pair > entries || (pair < entries && link % 2 == 0)) return;

  float softmax[SPAN], sums[SPAN];
  EACH_FRAME softmax[frame] = AT(column), sums[frame] = pair < entries ? CELL(pair).y : 0.0f;
  if (pair == entries) {
    _Pragma("unroll 4") for (uint other = 0; other <= entries; other++) EACH_FRAME sums[frame] += CELL(other).x;
  } else {
    for (uint other = link / 2; other > 0; other = LINKS(sample)[other] / 2) EACH_FRAME sums[frame] += CELL(other).y;
  }
  EACH_FRAME AT(column) = softmax[frame] - sums[frame] * FACTOR(sample);
}
