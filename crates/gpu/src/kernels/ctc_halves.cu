// A lattice that is walked from both ends at once, by two sides of SIZE threads with a pair each. The first side takes
// the earlier half of the frames. The second takes the later half backward, with the label reversed, so its pair `i` is
// an entry and the blank after it. Their sums meet in the first side's last frame, which gives the loss and the
// probability of each state there. Then each side hands those back down its own shares.
//
// The steps come in runs of RUN, as in ctc_lattice.cl. A side starts with idle steps to fill its first run.

#define EACH_STEP UNROLL for (int step = 0; step < RUN; step++)
#define PAIR (ITEM % SIZE)
#define WARPS (SIZE / 32)
#define IS_REAL(start) ((uint)((start) + step) < (uint)walk.steps)
#define CELL(start) walk.cells[((start) + step) * (DIRECTION * PAIRS)]

struct Walk {
  // Those of its first frame.
  float2* cells;
  const float2* blanks;
  // Where its warps hear from each other. Steps take the two halves in turn, so one barrier is enough.
  float2* posts;
  int steps;
  bool has_blank, has_entry;
  float repeats, fault;
  float2 blank, entry, last_shares;
};

// The value of the thread before or after, or `edge` if there is none.
template <int DIRECTION, int APART> INLINE float2 hear(const Walk& walk, int turn, float2 value, float2 edge) {
  const uint other = PAIR + APART;
#if WARPS == 1
  const float2 heard = FLOAT2(__shfl_sync(~0u, value.x, other), APART < 0 ? __shfl_sync(~0u, value.y, other) : 0.0f);
  return other < SIZE ? heard : edge;
#else
  float2* const post = walk.posts + turn % 2 * SIZE;
  post[PAIR] = value;
  asm volatile("bar.sync %0, %1;" :: "n"(DIRECTION > 0 ? 1 : 2), "n"(SIZE) : "memory");
  return other < SIZE ? post[other] : edge;
#endif
}

template <int DIRECTION> INLINE float2 step_in(Walk& walk, int turn, float2 of_blank, float2 of_entry) {
  const float2 before = hear<DIRECTION, -1>(walk, turn, walk.entry, IMPOSSIBLE);
  return advance(&walk.blank, &walk.entry, before, walk.repeats, of_blank, of_entry);
}

template <int DIRECTION> INLINE void step_out(const Walk& walk, int turn, float2* states, float2 shares) {
  const float handed = retreat(states, shares, walk.repeats);
  states->y += hear<DIRECTION, 1>(walk, turn, FLOAT2(handed, 0.0f), FLOAT2(0.0f, 0.0f)).x;
}

template <int DIRECTION> INLINE void walk_in(Walk& walk) {
  float2 now[RUN], next[RUN], blank_now[RUN], blank_next[RUN];
#define READ_PROBABILITIES(start) \
  EACH_STEP { \
    blank_next[step] = IS_REAL(start) ? walk.blanks[((start) + step) * DIRECTION] : CERTAIN; \
    next[step] = IS_REAL(start) && walk.has_entry ? CELL(start) : IMPOSSIBLE; \
  }
  const int first = walk.steps - DIVIDE_UP(walk.steps, RUN) * RUN;
  READ_PROBABILITIES(first)
  ROLLED for (int start = first; start < walk.steps; start += RUN) {
    EACH_STEP blank_now[step] = blank_next[step], now[step] = next[step];
    READ_PROBABILITIES(start + RUN)
    EACH_STEP {
      walk.fault += blank_now[step].x;
      const float2 shares = step_in<DIRECTION>(walk, step, blank_now[step], now[step]);
      if (start + step >= 0 && walk.has_blank) CELL(start) = shares;
    }
    walk.blank = normalised(walk.blank), walk.entry = normalised(walk.entry);
  }
  // Into the frame of the meeting, whose probabilities the first side has counted.
  if (DIRECTION < 0) walk.last_shares = step_in<DIRECTION>(walk, 0, CERTAIN, walk.has_entry ? CERTAIN : IMPOSSIBLE);
}

template <int DIRECTION> INLINE void walk_out(const Walk& walk, float2 states) {
  float2 now[RUN], next[RUN];
#define READ_SHARES(start) EACH_STEP next[step] = (start) + step >= 0 && walk.has_blank ? CELL(start) : FLOAT2(0.0f, 0.0f);
  READ_SHARES(walk.steps - RUN)
  if (DIRECTION < 0) step_out<DIRECTION>(walk, 0, &states, walk.has_blank ? walk.last_shares : FLOAT2(0.0f, 0.0f));
  ROLLED for (int start = walk.steps - RUN; start > -RUN; start -= RUN) {
    EACH_STEP now[step] = next[step];
    READ_SHARES(start - RUN)
    UNROLL for (int step = RUN - 1; step >= 0; step--) {
      if (start + step >= 0 && walk.has_blank) CELL(start) = states;
      step_out<DIRECTION>(walk, step, &states, now[step]);
    }
  }
}

INLINE float2 wide_product(float2 a, float2 b) { return normalised(FLOAT2(a.x * b.x, a.y + b.y)); }

INLINE float share_of(float2 part, float2 whole) { return part.x * power_of_two(part.y - whole.y) / whole.x; }

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN LET_NEXT_START
  // Each has a part for each side.
  LOCAL_ARRAY(memory, 16 * SIZE + 4 * WARPS);
  float2 *const posts = (float2*)memory, *const ends = posts + 4 * SIZE, *const totals = ends + 4 * SIZE;
  const uint sample = GROUP_ID, side = ITEM / SIZE;
  const int frames = FRAMES_OF(sample), entries = ENTRIES_OF(sample), pair = PAIR, mirror = entries - 1 - pair;
  const int slot = side && pair < entries ? mirror : pair, frame = side ? frames - 1 : 0;
  GLOBAL const uint* const classes = CLASSES_OF(sample) + slot;

  Walk walk;
  walk.cells = CELLS(sample) + frame * PAIRS + slot, walk.blanks = BLANKS(sample) + frame;
  walk.posts = posts + side * 2 * SIZE, walk.steps = (frames + 1 - side) / 2;
  walk.has_blank = pair <= entries, walk.has_entry = pair < entries;
  walk.repeats = pair > 0 && walk.has_entry && classes[0] == classes[side ? 1 : -1] ? 1.0f : 0.0f;
  walk.fault = HAS_FLAW(sample) ? NOT_A_NUMBER : 0.0f;
  walk.blank = pair == 0 ? CERTAIN : IMPOSSIBLE, walk.entry = IMPOSSIBLE;
  if (side) walk_in<-1>(walk);
  else walk_in<1>(walk);

  ends[2 * ITEM] = walk.blank, ends[2 * ITEM + 1] = walk.entry;
  const bool is_faulty = __syncthreads_or(isnan(walk.fault));
  const float2* const others = ends + (1 - side) * 2 * SIZE;
  const float2 blank = walk.has_blank ? wide_product(walk.blank, others[2 * (mirror + 1)]) : IMPOSSIBLE;
  const float2 entry = walk.has_entry ? wide_product(walk.entry, others[2 * mirror + 1]) : IMPOSSIBLE;
  float2 total = blank;
  add_to(&total, entry);
  UNROLL for (int apart = 16; apart > 0; apart /= 2)
    add_to(&total, FLOAT2(__shfl_down_sync(~0u, total.x, apart), __shfl_down_sync(~0u, total.y, apart)));
  if (ITEM % 32 == 0) totals[ITEM / 32] = total;
  BARRIER;
  total = totals[0];
  UNROLL for (int warp = 1; warp < WARPS; warp++) add_to(&total, totals[warp]);
  if (ITEM == 0) LOSS(sample) = loss_of(normalised(total), is_faulty ? NOT_A_NUMBER : 0.0f);

  const float2 states = FLOAT2(share_of(blank, total), share_of(entry, total));
  if (side) walk_out<-1>(walk, states);
  else walk_out<1>(walk, states);
}
