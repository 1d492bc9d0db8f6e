// What the launches of CTC share: ctc_labels, ctc_softmax, a lattice and ctc_gradient, or those of ctc_chip.
//
// Pair `i` of a lattice is two states: the blank before entry `i` of the label, and that entry. The last pair has only
// its blank. The way forward sums the probabilities of the paths into each state, and keeps the share of each sum that
// came from the state before. The way back hands the certainty of the end down those shares, which gives the
// probability of each state in each frame. A lattice takes at least one step more than it has frames. In such a step
// the blank is certain, which brings both ends of the paths into the last blank, and then keeps them there.
//
// The scratch memory, in order:

// [sample][step][pair]: the entry's probability, which the pair's two shares replace, and then its states'
// probabilities.
#define CELLS(sample) ((GLOBAL float2*)scratch + (sample) * (uint)STEPS * PAIRS)
// [sample][frame]: the blank's probability. Its mantissa is NaN if the frame has no softmax.
#define BLANKS(sample) (CELLS(BATCH) + (sample) * FRAMES)
// [sample][pair]: the entry's class.
#define CLASSES_OF(sample) ((GLOBAL uint*)BLANKS(BATCH) + (sample) * PAIRS)
// [sample][pair]: twice the next entry of the same class, if any, and 1 more if no earlier entry has that class.
#define LINKS(sample) CLASSES_OF(BATCH + (sample))
// [sample], thrice. A sample with a flaw has no frames and no entries.
#define FRAMES_OF(sample) LINKS(BATCH)[sample]
#define ENTRIES_OF(sample) FRAMES_OF(BATCH + (sample))
#define HAS_FLAW(sample) FRAMES_OF(2 * BATCH + (sample))
// What the lattice needs for itself, after one more number for each sample, so that it is aligned.
#define REST ((GLOBAL float2*)&FRAMES_OF(4 * BATCH))

#define GRADIENT(row) (output + output_at + (row) * (uint)CLASSES)
#define LOSS(sample) GRADIENT(HAS_GRADIENT * FRAMES * BATCH)[sample]

// Where a frame's logits start, what a sample's gradient is multiplied by, and the least loss: rounding can take a
// softmax's probability just above 1.
#if TAKES_LOGARITHMS
#define ROW_STEP(axis) ((uint)row_steps[row_steps_at + (axis)])
#define ROW_OF(frame, sample) min((uint)(frame) * ROW_STEP(0) + (uint)(sample) * ROW_STEP(1), (uint)FRAMES * BATCH - 1)
#define LOGITS(frame, sample) (logits + logits_at + ROW_OF(frame, sample) * CLASSES)
#define LEAST_LOSS MINUS_INFINITY
#else
#define LOGITS(frame, sample) (logits + logits_at + ((uint)(frame) * BATCH + (sample)) * CLASSES)
#define LEAST_LOSS 0.0f
#endif
#if TAKES_LOGARITHMS && HAS_GRADIENT
#define FACTOR(sample) factors[factors_at + (sample)]
#else
#define FACTOR(sample) 1.0f
#endif

#ifdef __CUDACC__
#define FLOAT2(x, y) make_float2(x, y)
INLINE float inverse(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
#define QUOTIENT(a, b) ((a) * inverse(b))
#define EITHER(test, a, b) ((test) ? (a) : (b))
#else
#define FLOAT2(x, y) ((float2)(x, y))
#define QUOTIENT(a, b) ((a) / (b))
// Clover cannot choose between vectors by one condition.
#define EITHER(test, a, b) FLOAT2((test) ? (a).x : (b).x, (test) ? (a).y : (b).y)
#endif

INLINE bool is_index(float value, uint count) {
  return value >= 0.0f && value < 4e9f && value == floor(value) && (uint)value < count;
}

INLINE bool is_entry(float value) { return is_index(value, CLASSES) && (uint)value != BLANK; }

INLINE bool has_sound_lengths(float frames, float entries) {
  return frames >= 0.0f && frames <= (float)FRAMES && is_index(entries, PAIRS);
}

// A probability on the way forward is wide: `x * 2^y`, where `x` is at least 1 and `y` is a whole number. So it has a
// float's precision at any size. Logarithms would lose digits as the paths grow, and one scale for a whole frame would
// lose the unlikely states through which the label may yet have to pass.
//
// The exponent of zero is finite, so that differences are numbers. 32 steps may pass before it must be raised again.
#define NEVER -1e37f
#define IMPOSSIBLE FLOAT2(1.0f, NEVER)
#define CERTAIN FLOAT2(1.0f, 0.0f)
// From here on, floats are whole numbers, and count in their low bits.
#define WHOLE 8388608.0f

// With its mantissa from 1 to 2.
INLINE float2 normalised(float2 wide) {
  const uint bits = BITS_OF_FLOAT(wide.x);
  const float carry = FLOAT_OF_BITS(bits >> 23 | 0x4b000000u) - (WHOLE + 127.0f);
  return FLOAT2(FLOAT_OF_BITS((bits & 0x007fffffu) | 0x3f800000u), fmax(wide.y + carry, NEVER));
}

// `exp(shifted) * scale`. The first part of ln 2 has so few bits that its multiples are exact.
INLINE float2 wide_exp(float shifted, float scale) {
  const float exponent = rint(shifted * 1.44269504f);
  const float rest = shifted - exponent * 0.693359375f + exponent * 2.12194440e-4f;
  return normalised(FLOAT2(exp(fmin(fmax(rest, -0.5f), 0.5f)) * scale, exponent));
}

// For a whole power that is not positive.
INLINE float power_of_two(float power) {
  return FLOAT_OF_BITS(BITS_OF_FLOAT(fmax(power, -127.0f) + (WHOLE + 127.0f)) << 23);
}

// Adds `other` to `sum`, and gives its share.
INLINE float add_to(float2* sum, float2 other) {
  const float2 own = *sum;
  const float exponent = fmax(own.y, other.y), part = other.x * power_of_two(other.y - exponent);
  const float mantissa = own.x * power_of_two(own.y - exponent) + part;
  *sum = FLOAT2(mantissa, exponent);
  return QUOTIENT(part, mantissa);
}

// A step forward for one pair, which gives its shares. `before` is the entry of the pair before, as it was. No path
// skips the blank before an entry that `repeats`. A mantissa grows less than sixfold.
INLINE float2 advance(float2* blank, float2* entry, float2 before, float repeats, float2 of_blank, float2 of_entry) {
  float2 into_blank = *blank, into_entry = *entry;
  const float blank_share = add_to(&into_blank, before);
  const float entry_share = add_to(&into_entry, EITHER(repeats != 0.0f, *blank, into_blank));
  *blank = FLOAT2(into_blank.x * of_blank.x, into_blank.y + of_blank.y);
  *entry = FLOAT2(into_entry.x * of_entry.x, into_entry.y + of_entry.y);
  return FLOAT2(blank_share, entry_share);
}

// A step back for the probabilities of one pair's blank and entry. It gives what goes to the entry of the pair before.
INLINE float retreat(float2* states, float2 shares, float repeats) {
  const float2 later = *states;
  const float entered = later.y * shares.y, from_either = later.x + entered * (1.0f - repeats);
  const float from_before = from_either * shares.x;
  *states = FLOAT2(from_either - from_before + entered * repeats, later.y - entered);
  return from_before;
}

// From the last blank after the last step, and a number that is NaN if the loss is.
INLINE float loss_of(float2 end, float fault) {
  const float loss = end.y <= NEVER ? -MINUS_INFINITY : fmax(0.0f - log(end.x) - end.y * 0.693147181f, LEAST_LOSS);
  return isnan(fault) ? NOT_A_NUMBER : loss;
}
