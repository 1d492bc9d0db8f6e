// A work-group walks one sample's lattice, forward and then back. A work-item keeps OWN neighbouring pairs in
// registers, and touches only their cells. In each step it hears from one neighbour: by a shuffle if the work-group is
// a warp, and else through local memory.
//
// Nothing else hides the wait for memory, so the steps come in runs of RUN, an even number up to 16, and the cells of
// the next run are read before this one starts.

#define EACH_STEP UNROLL for (int step = 0; step < RUN; step++)
#define EACH_PAIR UNROLL for (int own = 0; own < OWN; own++)
#define CELL(start) cells[((start) + step) * PAIRS + own]

// The value of the work-item before, or after, or `edge` if there is none. Steps take the two halves of the local
// memory in turn, so one barrier is enough.
#if IS_WARP
INLINE float2 from_before(float2 value, float2 edge) {
  const float2 heard = FLOAT2(__shfl_up_sync(~0u, value.x, 1), __shfl_up_sync(~0u, value.y, 1));
  return ITEM > 0 ? heard : edge;
}

INLINE float from_after(float value, float edge) {
  const float heard = __shfl_down_sync(~0u, value, 1);
  return ITEM < GROUP_SIZE - 1 ? heard : edge;
}
#define HEAR(from, turn, value, edge) from(value, edge)
#else
INLINE float2 from_before(float2 value, float2 edge, LOCAL float* post) {
  ((LOCAL float2*)post)[ITEM] = value;
  BARRIER;
  return EITHER(ITEM > 0, ((LOCAL float2*)post)[ITEM - 1], edge);
}

INLINE float from_after(float value, float edge, LOCAL float* post) {
  post[ITEM] = value;
  BARRIER;
  return ITEM < GROUP_SIZE - 1 ? post[ITEM + 1] : edge;
}
#define HEAR(from, turn, value, edge) from(value, edge, posts + (turn) % 2 * 2 * GROUP_SIZE)
#endif

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN LET_NEXT_START
#if !IS_WARP
  LOCAL_ARRAY(posts, 4 * GROUP_SIZE);
#endif
  const uint sample = GROUP_ID, first = ITEM * OWN;
  const int frames = FRAMES_OF(sample), last_run = frames / RUN * RUN;
  // Which of this work-item's pairs the last one would be.
  const int last = (int)ENTRIES_OF(sample) - (int)first;
  GLOBAL const uint* const classes = CLASSES_OF(sample) + first;
  GLOBAL float2* const cells = CELLS(sample) + first;

  float2 blanks[OWN], entries[OWN], now[RUN][OWN], next[RUN][OWN], blank_now[RUN], blank_next[RUN];
  float repeats[OWN], fault = HAS_FLAW(sample) ? NOT_A_NUMBER : 0.0f;
  EACH_PAIR {
    blanks[own] = EITHER(first + own == 0, CERTAIN, IMPOSSIBLE);
    entries[own] = IMPOSSIBLE;
    repeats[own] = first + own > 0 && own < last && classes[own] == classes[own - 1] ? 1.0f : 0.0f;
  }

#define READ_PROBABILITIES(start) \
  EACH_STEP { \
    blank_next[step] = EITHER((start) + step < frames, BLANKS(sample)[(start) + step], CERTAIN); \
    EACH_PAIR next[step][own] = EITHER((start) + step < frames && own < last, CELL(start), IMPOSSIBLE); \
  }
  READ_PROBABILITIES(0)
  ROLLED for (int start = 0; start <= last_run; start += RUN) {
    EACH_STEP {
      blank_now[step] = blank_next[step];
      EACH_PAIR now[step][own] = next[step][own];
    }
    READ_PROBABILITIES(start + RUN)
    EACH_STEP {
      float2 before = HEAR(from_before, step, entries[OWN - 1], IMPOSSIBLE);
      fault += blank_now[step].x;
      EACH_PAIR {
        const float2 old = entries[own];
        const float2 shares =
          advance(&blanks[own], &entries[own], before, repeats[own], blank_now[step], now[step][own]);
        if (HAS_GRADIENT && own <= last) CELL(start) = shares;
        before = old;
      }
    }
    EACH_PAIR blanks[own] = normalised(blanks[own]), entries[own] = normalised(entries[own]);
  }
  EACH_PAIR if (own == last) LOSS(sample) = loss_of(blanks[own], fault);

#if HAS_GRADIENT
  float2 states[OWN];
  EACH_PAIR states[own] = FLOAT2(own == last ? 1.0f : 0.0f, 0.0f);

#define READ_SHARES(start) \
  EACH_STEP EACH_PAIR next[step][own] = EITHER((start) >= 0 && own <= last, CELL(start), FLOAT2(0.0f, 0.0f));
  READ_SHARES(last_run)
  ROLLED for (int start = last_run; start >= 0; start -= RUN) {
    EACH_STEP EACH_PAIR now[step][own] = next[step][own];
    READ_SHARES(start - RUN)
    UNROLL for (int step = RUN - 1; step >= 0; step--) {
      float handed[OWN + 1];
      EACH_PAIR {
        if (own <= last) CELL(start) = states[own];
        handed[own] = retreat(&states[own], now[step][own], repeats[own]);
      }
      handed[OWN] = HEAR(from_after, step + 1, handed[0], 0.0f);
      EACH_PAIR states[own].y += handed[own + 1];
    }
  }
#endif
}
