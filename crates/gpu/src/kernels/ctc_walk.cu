// A lattice that is walked from both ends at once, by two sides of SIZE threads with OWN neighbouring pairs each. The first
// side takes the earlier half of the frames. The second takes the later half backward, with the label reversed, so its
// pair `i` is an entry and the blank after it. Their sums meet in the first side's last frame, which gives the loss and
// the probability of each state there. Then each side hands those back down its own shares.
//
// The steps come in runs of RUN, whose cells are read during the run before. The last pair's cell must hold some
// probability too.

#ifdef UNITS
// Work-groups that share a compute unit mostly start UNITS apart. This gives their walkers different schedulers.
#undef ITEM
#define ITEM ((LOCAL_ID ^ GROUP_ID / UNITS % 2 * 64) % GROUP_SIZE)
#endif
#define EACH_STEP UNROLL for (int step = 0; step < RUN; step++)
#define EACH_PAIR UNROLL for (int k = 0; k < OWN; k++)
#define WALKER (ITEM % SIZE)
#define WARPS (SIZE / 32)
#define CELL(start) walk.cells[k][((start) + step) * (DIRECTION * PAIRS)]
#define MEET(barrier, threads) asm volatile("bar.sync %0, %1;" :: "n"(barrier), "n"(threads) : "memory")
// Of local memory: for each side its posts and its ends, and then the totals and the faults of the warps.
#define WALK_FLOATS (8 * SIZE * (1 + OWN) + 6 * WARPS)

struct Walk {
  // Those of its first frame.
  float2* cells[OWN];
  const float2* blanks;
  // Where its warps hear from each other. Steps take the two halves in turn, so one barrier is enough.
  float2* posts;
  int steps;
  bool has_blank[OWN], has_entry[OWN];
  float repeats[OWN], fault;
  float2 blank[OWN], entry[OWN], last_shares[OWN];
};

// The value of the thread before or after, or `edge` if there is none.
template <int DIRECTION, int APART> INLINE float2 hear(const Walk& walk, int turn, float2 value, float2 edge) {
  const uint other = WALKER + APART;
#if WARPS == 1
  const float2 heard = FLOAT2(__shfl_sync(~0u, value.x, other), APART < 0 ? __shfl_sync(~0u, value.y, other) : 0.0f);
  return other < SIZE ? heard : edge;
#else
  float2* const post = walk.posts + turn % 2 * SIZE;
  post[WALKER] = value;
  MEET(DIRECTION > 0 ? 1 : 2, SIZE);
  return other < SIZE ? post[other] : edge;
#endif
}

template <int DIRECTION> INLINE void step_in(Walk& walk, int turn, float2 of_blank, const float2* of_entries, float2* shares) {
  const float2 heard = hear<DIRECTION, -1>(walk, turn, walk.entry[OWN - 1], IMPOSSIBLE);
  UNROLL for (int k = OWN - 1; k >= 0; k--)
    shares[k] = advance(&walk.blank[k], &walk.entry[k], k > 0 ? walk.entry[k - 1] : heard, walk.repeats[k], of_blank, of_entries[k]);
}

template <int DIRECTION> INLINE void step_out(const Walk& walk, int turn, float2* states, const float2* shares) {
  float handed[OWN + 1];
  EACH_PAIR handed[k] = retreat(&states[k], shares[k], walk.repeats[k]);
  handed[OWN] = hear<DIRECTION, 1>(walk, turn, FLOAT2(handed[0], 0.0f), FLOAT2(0.0f, 0.0f)).x;
  EACH_PAIR states[k].y += handed[k + 1];
}

INLINE void normalise(Walk& walk) {
  EACH_PAIR walk.blank[k] = normalised(walk.blank[k]), walk.entry[k] = normalised(walk.entry[k]);
}

// What lies past the last blank gets any values, which never flow back.
template <int DIRECTION> INLINE void walk_in(Walk& walk) {
  float2 now[RUN][OWN], next[RUN][OWN], blank_now[RUN], blank_next[RUN], shares[OWN];
#define READ_PROBABILITIES(start) { \
    blank_next[step] = walk.blanks[((start) + step) * DIRECTION]; \
    EACH_PAIR next[step][k] = CELL(start); \
  }
#define TAKE_STEP(turn, of_blank, of_entries) { \
    walk.fault += of_blank.x; \
    step_in<DIRECTION>(walk, turn, of_blank, of_entries, shares); \
    EACH_PAIR if (walk.has_blank[k]) CELL(start) = shares[k]; \
  }
  const int first = walk.steps % RUN, last = walk.steps - RUN;
  ROLLED for (int start = 0; start < first; start++) {
    const int step = 0;
    READ_PROBABILITIES(start)
    TAKE_STEP(first - start, blank_next[0], next[0])
    normalise(walk);
  }
  if (last >= 0) EACH_STEP READ_PROBABILITIES(first)
  ROLLED for (int start = first; start <= last; start += RUN) {
    EACH_STEP {
      blank_now[step] = blank_next[step];
      EACH_PAIR now[step][k] = next[step][k];
    }
    EACH_STEP READ_PROBABILITIES(min(start + RUN, last))
    EACH_STEP TAKE_STEP(step, blank_now[step], now[step])
    normalise(walk);
  }
  if (DIRECTION < 0) {
    // Into the frame of the meeting, whose probabilities the first side has counted.
    EACH_PAIR now[0][k] = CERTAIN;
    step_in<DIRECTION>(walk, 0, CERTAIN, now[0], shares);
    EACH_PAIR walk.last_shares[k] = walk.has_blank[k] ? shares[k] : FLOAT2(0.0f, 0.0f);
  }
}

template <int DIRECTION> INLINE void walk_out(const Walk& walk, float2* states) {
  float2 now[RUN][OWN], next[RUN][OWN];
#define READ_SHARES(start) \
  EACH_STEP EACH_PAIR next[step][k] = (start) + step >= 0 && walk.has_blank[k] ? CELL(start) : FLOAT2(0.0f, 0.0f);
  READ_SHARES(walk.steps - RUN)
  if (DIRECTION < 0) step_out<DIRECTION>(walk, 0, states, walk.last_shares);
  ROLLED for (int start = walk.steps - RUN; start > -RUN; start -= RUN) {
    EACH_STEP EACH_PAIR now[step][k] = next[step][k];
    READ_SHARES(start - RUN)
    UNROLL for (int step = RUN - 1; step >= 0; step--) {
      EACH_PAIR if (start + step >= 0 && walk.has_blank[k]) CELL(start) = states[k];
      step_out<DIRECTION>(walk, step, states, now[step]);
    }
  }
}

INLINE float2 wide_product(bool is_real, float2 a, float2 b) {
  return FLOAT2(is_real ? a.x * b.x : 0.0f, is_real ? a.y + b.y : 4.0f * NEVER);
}

// The first 2 SIZE threads call it, with one sample's cells, blanks and classes. It gives the sum over all
// paths, whose mantissa is NaN after a fault.
INLINE float2 walk_halves(float* memory, float2* cells, const float2* blanks, const uint* classes, int frames, int entries, bool has_flaw) {
  float2 *const posts = (float2*)memory, *const ends = posts + 4 * SIZE, *const totals = ends + 4 * SIZE * OWN;
  float* const faults = (float*)(totals + 2 * WARPS);
  const int side = ITEM / SIZE, frame = side ? frames - 1 : 0;
  Walk walk;
  walk.blanks = blanks + frame, walk.posts = posts + side * 2 * SIZE, walk.steps = (frames + 1 - side) / 2;
  walk.fault = has_flaw ? NOT_A_NUMBER : 0.0f;
  EACH_PAIR {
    const int pair = WALKER * OWN + k, slot = side && pair < entries ? entries - 1 - pair : min(pair, entries);
    walk.cells[k] = cells + frame * PAIRS + slot;
    walk.has_blank[k] = pair <= entries, walk.has_entry[k] = pair < entries;
    walk.repeats[k] = pair > 0 && pair < entries && classes[slot] == classes[slot + (side ? 1 : -1)] ? 1.0f : 0.0f;
    walk.blank[k] = pair == 0 ? CERTAIN : IMPOSSIBLE, walk.entry[k] = IMPOSSIBLE;
  }
  if (side) walk_in<-1>(walk);
  else walk_in<1>(walk);

  EACH_PAIR ends[2 * (ITEM * OWN + k)] = walk.blank[k], ends[2 * (ITEM * OWN + k) + 1] = walk.entry[k];
  if (ITEM % 32 == 0) faults[ITEM / 32] = walk.fault;
  MEET(3, 2 * SIZE);
  const float2* const others = ends + (1 - side) * 2 * SIZE * OWN;
  float2 blank[OWN], entry[OWN], states[OWN], total = FLOAT2(0.0f, 4.0f * NEVER);
  EACH_PAIR {
    const int mirror = entries - (WALKER * OWN + k);
    blank[k] = wide_product(walk.has_blank[k], walk.blank[k], others[max(2 * mirror, 0)]);
    entry[k] = wide_product(walk.has_entry[k], walk.entry[k], others[max(2 * mirror - 1, 0)]);
    total.y = fmax(total.y, fmax(blank[k].y, entry[k].y));
  }
  UNROLL for (int apart = 16; apart > 0; apart /= 2) total.y = fmax(total.y, __shfl_xor_sync(~0u, total.y, apart));
  EACH_PAIR {
    states[k] = FLOAT2(blank[k].x * power_of_two(blank[k].y - total.y), entry[k].x * power_of_two(entry[k].y - total.y));
    total.x += states[k].x + states[k].y;
  }
  UNROLL for (int apart = 16; apart > 0; apart /= 2) total.x += __shfl_xor_sync(~0u, total.x, apart);
  const float own_exponent = total.y;
#if WARPS > 1
  if (ITEM % 32 == 0) totals[ITEM / 32] = total;
  MEET(3, 2 * SIZE);
  total = totals[0];
  UNROLL for (int warp = 1; warp < WARPS; warp++) add_to(&total, totals[warp]);
#endif
  const float scale = power_of_two(own_exponent - total.y) * inverse(total.x);
  EACH_PAIR states[k].x *= scale, states[k].y *= scale;
  if (side) walk_out<-1>(walk, states);
  else walk_out<1>(walk, states);
  total = normalised(total);
  return FLOAT2(isnan(faults[0] + faults[WARPS]) ? NOT_A_NUMBER : total.x, total.y);
}
