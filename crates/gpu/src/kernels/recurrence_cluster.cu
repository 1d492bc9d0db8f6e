// A recurrence in one launch, on a cluster of SLICES blocks (compute capability 9.0 and later).
//
// The cluster owns ROWS samples in one direction, and each block UNITS of their units. The first MULTIPLIERS threads
// only multiply, one row after another: each keeps its column's weights for HELD chunks in registers, and for the rest
// of its DEPTH in shared memory. The other warps form CREWS that each advance a row, a thread for each unit, and post
// its messages into every block's shared memory while the next row is multiplied.

#define CREW (DIVIDE_UP(UNITS, 32) * 32)
#define CREWS ((GROUP_SIZE - MULTIPLIERS) / CREW)
#define EACH DIVIDE_UP(ROWS, CREWS)
#define POSTED_CHUNKS (SLICES * UNITS * MESSAGE / 4)

// Each row has two slots, each with a barrier that counts the bytes that have landed. A block needs its peers'
// messages, so it is never two ticks ahead of them, and nothing else has to guard a slot's reuse.
struct Memory {
  float4 slots[2][ROWS][POSTED_CHUNKS > DEPTH * TEAMS ? POSTED_CHUNKS : DEPTH * TEAMS], partial[ROWS][MULTIPLIERS];
  unsigned long long landed[2][ROWS];
};

INLINE uint shared_address(const void* pointer) { return (uint)__cvta_generic_to_shared(pointer); }

INLINE void await_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

INLINE void await_messages(Memory& memory, int tick, int row) {
  uint has_landed;
  do {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(has_landed)
                 : "r"(shared_address(&memory.landed[tick & 1][row])), "r"(tick >> 1 & 1) : "memory");
  } while (!has_landed);
}

INLINE void post(Memory& memory, int tick, int row, int unit, float4 message) {
  const uint base = shared_address(&memory), barrier = shared_address(&memory.landed[tick & 1][row]);
  const uint place = shared_address(memory.slots[tick & 1][row]) + unit * (MESSAGE * 4);
  UNROLL for (int peer = 0; peer < SLICES; peer++) {
    uint remote;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(base), "r"((peer + GROUP_ID) % SLICES));
#if MESSAGE == 4
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, [%1];"
                 :: "r"(remote + (place - base)), "r"(remote + (barrier - base)),
                    "f"(message.x), "f"(message.y), "f"(message.z), "f"(message.w));
#else
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %2, [%1];"
                 :: "r"(remote + (place - base)), "r"(remote + (barrier - base)), "f"(message.x));
#endif
  }
  if (unit % UNITS == 0)
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :: "r"(barrier), "n"(POSTED_CHUNKS * 16));
}

INLINE void multiply(PARAMETERS, Memory& memory, int direction) {
  // The threads that round the teams up to whole warps repeat the last team's work.
  const int column = GROUP_ID % SLICES * COLUMNS + ITEM % COLUMNS, team = min((int)(ITEM / COLUMNS), TEAMS - 1);
  float4 held[HELD][USED_INPUTS];
  float4* const spilled = (float4*)(&memory + 1) + ITEM;
#define SPILLED(k, j) spilled[(((k) - HELD) * USED_INPUTS + (j)) * MULTIPLIERS]
  UNROLL for (int k = 0; k < DEPTH; k++) UNROLL for (int j = 0; j < USED_INPUTS; j++)
    (k < HELD ? held[k % HELD][j] : SPILLED(k, j)) =
        column_weights(ARGUMENTS, direction, column, (k * TEAMS + team) * 4 + j);

  ROLLED for (int tick = 0; tick < TICKS; tick++) UNROLL for (int row = 0; row < ROWS; row++) {
    await_messages(memory, tick, row);
    float4 sums = FLOAT4(0.0f, 0.0f, 0.0f, 0.0f);
    UNROLL for (int k = 0; k < DEPTH; k++) {
      const float4 chunk = memory.slots[tick & 1][row][k * TEAMS + team];
      UNROLL for (int j = 0; j < USED_INPUTS; j++)
        sums = scaled_onto(sums, k < HELD ? held[k % HELD][j] : SPILLED(k, j), lane_of(chunk, j));
    }
    memory.partial[row][ITEM] = sums;
    asm volatile("bar.arrive %0, %1;" :: "r"(row + 1), "n"(MULTIPLIERS + CREW) : "memory");
  }
}

INLINE void finish(PARAMETERS, Memory& memory, int direction, int first_sample) {
  const int crew = (ITEM - MULTIPLIERS) / CREW, place = (ITEM - MULTIPLIERS) % CREW;
  const int unit = place < UNITS ? GROUP_ID % SLICES * UNITS + place : HIDDEN;
  Track tracks[EACH];
  Fetched fetched[EACH];
  UNROLL for (int i = 0; i < EACH; i++) {
    const int row = crew + i * CREWS;
    start(ARGUMENTS, row < ROWS ? first_sample + row : BATCH, direction, unit, &tracks[i]);
    fetch(ARGUMENTS, tracks[i], 0, &fetched[i]);
  }
  ROLLED for (int tick = 0; tick <= TICKS; tick++) UNROLL for (int i = 0; i < EACH; i++) {
    const int row = crew + i * CREWS;
    if (row >= ROWS) break;
    if (tick > 0) asm volatile("bar.sync %0, %1;" :: "r"(row + 1), "n"(MULTIPLIERS + CREW) : "memory");
    float4 sums = FLOAT4(0.0f, 0.0f, 0.0f, 0.0f);
    if (tick > 0) sums = gathered((const float*)memory.partial[row], min(place, UNITS - 1));
    Produced out;
    advance(ARGUMENTS, &tracks[i], &fetched[i], sums, tick, &out);
    if (tick < TICKS && place < UNITS) post(memory, tick, row, unit, out.message);
    fetch(ARGUMENTS, tracks[i], tick + 1, &fetched[i]);
    record(ARGUMENTS, tracks[i], out, tick);
  }
  UNROLL for (int i = 0; i < EACH; i++) record_states(ARGUMENTS, tracks[i]);
}

KERNEL(GROUP_SIZE, 1) __cluster_dims__(SLICES, 1, 1) run(KERNEL_PARAMETERS) {
  BEGIN
  LOCAL_ARRAY(floats, 0);
  Memory& memory = *(Memory*)floats;
  for (int at = ITEM; at < sizeof(memory.slots) / 4; at += GROUP_SIZE) floats[at] = 0.0f;
  if (ITEM < 2 * ROWS)
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" :: "r"(shared_address(memory.landed) + 8 * ITEM) : "memory");
  await_cluster();
  const int cluster = GROUP_ID / SLICES, direction = cluster / ROW_GROUPS;
  if (ITEM < MULTIPLIERS) multiply(ARGUMENTS, memory, direction);
  else finish(ARGUMENTS, memory, direction, cluster % ROW_GROUPS * ROWS);
  // No block may end while a peer still posts to it.
  await_cluster();
}
