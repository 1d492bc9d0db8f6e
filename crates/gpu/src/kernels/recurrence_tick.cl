// One tick of a recurrence, for weights that are too many for one work-group. A work-group owns a slice of UNITS units
// of ROWS samples in one direction. A work-item sums one column over its team's chunks, and then advances EACH tracks;
// with one team those are its column's own, and no local memory is used.
//
// The scratch memory holds the packed weights; from MESSAGES_AT the messages of two ticks, [direction][sample][chunk];
// and from TRACKS_AT three planes of what tracks keep.

#define MAILBOX(tick) (scratch + MESSAGES_AT + (((tick) & 1) * DIRECTIONS + direction) * (BATCH * CHUNKS * 4))
#if TEAMS == 1
#define EACH (ROWS * 4 / SUMS)
#define PLACE(i) ((i) / (4 / SUMS) * UNITS + ITEM * (4 / SUMS) + (i) % (4 / SUMS))
#else
#define EACH DIVIDE_UP(ROWS * UNITS, GROUP_SIZE)
#define PLACE(i) (ITEM + (i) * GROUP_SIZE)
#endif

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS, int tick) {
  BEGIN
#if TEAMS > 1
  LOCAL_ARRAY(partial, ROWS * GROUP_SIZE * 4);
#endif
  const int panel = GROUP_ID / ROW_GROUPS, direction = panel / SLICES, team = ITEM / COLUMNS;
  const int first_sample = GROUP_ID % ROW_GROUPS * ROWS, first_unit = panel % SLICES * UNITS;
  GLOBAL float* const kept = scratch + TRACKS_AT;

  Track tracks[EACH];
  Fetched fetched[EACH];
  UNROLL for (int i = 0; i < EACH; i++) {
    const int sample = PLACE(i) < ROWS * UNITS ? first_sample + PLACE(i) / UNITS : BATCH;
    start(ARGUMENTS, sample, direction, first_unit + PLACE(i) % UNITS, &tracks[i]);
    if (tick > 0 && tracks[i].exists) {
      tracks[i].h = kept[tracks[i].at];
      if (GATES == 4 || RESETS_FIRST) tracks[i].c = kept[FRAME_STEP + tracks[i].at];
      if (RESETS_FIRST) tracks[i].r = kept[2 * FRAME_STEP + tracks[i].at];
    }
    fetch(ARGUMENTS, tracks[i], tick, &fetched[i]);
  }

  float4 sums[ROWS];
  UNROLL for (int row = 0; row < ROWS; row++) sums[row] = FLOAT4(0.0f, 0.0f, 0.0f, 0.0f);
  if (tick > 0) {
    GLOBAL const float4* packed = (GLOBAL const float4*)scratch + panel * (DEPTH * USED_INPUTS * GROUP_SIZE) + ITEM;
    GLOBAL const float4* chunks = (GLOBAL const float4*)MAILBOX(tick - 1);
    _Pragma("unroll 2") for (int k = 0; k < DEPTH; k++) {
      float4 factors[USED_INPUTS];
      UNROLL for (int j = 0; j < USED_INPUTS; j++) factors[j] = packed[(k * USED_INPUTS + j) * GROUP_SIZE];
      const int index = k * TEAMS + team;
      if (CHUNKS % TEAMS == 0 || index < CHUNKS) {
        UNROLL for (int row = 0; row < ROWS; row++) {
          const float4 chunk = chunks[min(first_sample + row, BATCH - 1) * CHUNKS + index];
          UNROLL for (int j = 0; j < USED_INPUTS; j++)
            sums[row] = scaled_onto(sums[row], factors[j], lane_of(chunk, j));
        }
      }
    }
  }
#if TEAMS > 1
  UNROLL for (int row = 0; row < ROWS; row++) LOCAL4(partial + (row * GROUP_SIZE + ITEM) * 4) = sums[row];
  BARRIER;
#endif

  UNROLL for (int i = 0; i < EACH; i++) {
    const int unit = first_unit + PLACE(i) % UNITS;
    if (tracks[i].sample < BATCH && unit * MESSAGE < CHUNKS * 4) {
#if TEAMS > 1
      const float4 total = gathered(partial + PLACE(i) / UNITS * GROUP_SIZE * 4, PLACE(i) % UNITS);
#elif SUMS == 4
      const float4 total = sums[i];
#else
      const float4 total = FLOAT4(lane_of(sums[i / 4], i % 4), 0.0f, 0.0f, 0.0f);
#endif
      Produced out;
      advance(ARGUMENTS, &tracks[i], &fetched[i], total, tick, &out);
      GLOBAL float* to = MAILBOX(tick) + tracks[i].sample * (CHUNKS * 4) + unit * MESSAGE;
      if (MESSAGE == 4) *(GLOBAL float4*)to = out.message;
      else *to = out.message.x;
      record(ARGUMENTS, tracks[i], out, tick);
      if (tick == TICKS) record_states(ARGUMENTS, tracks[i]);
      if (tracks[i].exists) {
        kept[tracks[i].at] = tracks[i].h;
        if (GATES == 4 || RESETS_FIRST) kept[FRAME_STEP + tracks[i].at] = tracks[i].c;
        if (RESETS_FIRST) kept[2 * FRAME_STEP + tracks[i].at] = tracks[i].r;
      }
    }
  }
}
