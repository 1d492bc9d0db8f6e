// A recurrence in one launch. A work-group owns all the units of ROWS samples in one direction, so its messages stay in
// local memory, as [row][DEPTH * TEAMS] chunks. A work-item sums one column over its team's chunks, and then advances
// EACH tracks. With IS_HELD its weights stay in registers; otherwise it reads them, packed, at each tick.

#define ROW_FLOATS (DEPTH * TEAMS * 4)
#define EACH DIVIDE_UP(ROWS * UNITS, GROUP_SIZE)
#define PLACE(i) (ITEM + (i) * GROUP_SIZE)

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN
  LOCAL_ARRAY(messages, ROWS * (ROW_FLOATS + GROUP_SIZE * 4));
  LOCAL float* const partial = messages + ROWS * ROW_FLOATS;
  const int direction = GROUP_ID / ROW_GROUPS, first_sample = GROUP_ID % ROW_GROUPS * ROWS, team = ITEM / COLUMNS;

  Track tracks[EACH];
  Fetched now[EACH], soon[EACH];
  UNROLL for (int i = 0; i < EACH; i++) {
    const int sample = PLACE(i) < ROWS * UNITS ? first_sample + PLACE(i) / UNITS : BATCH;
    start(ARGUMENTS, sample, direction, PLACE(i) % UNITS, &tracks[i]);
    fetch(ARGUMENTS, tracks[i], 0, &now[i]), fetch(ARGUMENTS, tracks[i], 1, &soon[i]);
  }
#if IS_HELD
  float4 held[DEPTH][USED_INPUTS];
  UNROLL for (int k = 0; k < DEPTH; k++) UNROLL for (int j = 0; j < USED_INPUTS; j++)
    held[k][j] = column_weights(ARGUMENTS, direction, ITEM % COLUMNS, (k * TEAMS + team) * 4 + j);
#define WEIGHTS(k, j) held[k][j]
#define OVER_DEPTH UNROLL
#else
  GLOBAL const float4* packed = (GLOBAL const float4*)scratch + direction * (DEPTH * USED_INPUTS * GROUP_SIZE) + ITEM;
#define WEIGHTS(k, j) packed[((k) * USED_INPUTS + (j)) * GROUP_SIZE]
#define OVER_DEPTH _Pragma("unroll 2")
#endif
  for (int at = ITEM; at < ROWS * (ROW_FLOATS + GROUP_SIZE * 4); at += GROUP_SIZE) messages[at] = 0.0f;

  ROLLED for (int tick = 0; tick <= TICKS; tick++) {
    BARRIER;
    UNROLL for (int i = 0; i < EACH; i++) {
      const int row = PLACE(i) / UNITS, unit = PLACE(i) % UNITS;
      if (PLACE(i) < ROWS * UNITS) {
        Produced out;
        advance(ARGUMENTS, &tracks[i], &now[i], gathered(partial + row * GROUP_SIZE * 4, unit), tick, &out);
        if (unit < HIDDEN && MESSAGE == 4) LOCAL4(messages + row * ROW_FLOATS + unit * 4) = out.message;
        if (unit < HIDDEN && MESSAGE == 1) messages[row * ROW_FLOATS + unit] = out.message.x;
        record(ARGUMENTS, tracks[i], out, tick);
        UNROLL for (int plane = 0; plane < 7; plane++) now[i].planes[plane] = soon[i].planes[plane];
        now[i].carry = soon[i].carry;
        fetch(ARGUMENTS, tracks[i], tick + 2, &soon[i]);
      }
    }
    BARRIER;

    float4 sums[ROWS];
    UNROLL for (int row = 0; row < ROWS; row++) sums[row] = FLOAT4(0.0f, 0.0f, 0.0f, 0.0f);
    OVER_DEPTH for (int k = 0; k < DEPTH; k++) {
      float4 factors[USED_INPUTS];
      UNROLL for (int j = 0; j < USED_INPUTS; j++) factors[j] = WEIGHTS(k, j);
      UNROLL for (int row = 0; row < ROWS; row++) {
        const float4 chunk = LOCAL4(messages + row * ROW_FLOATS + (k * TEAMS + team) * 4);
        UNROLL for (int j = 0; j < USED_INPUTS; j++) sums[row] = scaled_onto(sums[row], factors[j], lane_of(chunk, j));
      }
    }
    UNROLL for (int row = 0; row < ROWS; row++) LOCAL4(partial + (row * GROUP_SIZE + ITEM) * 4) = sums[row];
  }
  UNROLL for (int i = 0; i < EACH; i++) record_states(ARGUMENTS, tracks[i]);
}
