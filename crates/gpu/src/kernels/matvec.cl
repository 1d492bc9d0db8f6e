// A matrix times one vector, which is bound by reading the matrix. LANES work-items share an output: each sums every
// LANES-th piece of its row of the filter, which is row-major, and they meet in local memory.

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN EARLY
  LOCAL_ARRAY(meeting, GROUP_SIZE);
  const uint lane = ITEM % LANES, wanted = GROUP_ID * (GROUP_SIZE / LANES) + ITEM / LANES;
  GLOBAL const float* weights = filter + min(wanted, (uint)OUTPUTS - 1) * GROUP_CHANNELS;
  GLOBAL const float* from = source + source_at;

  float sum = 0.0f;
  _Pragma("unroll 8") for (uint round = 0; round < DIVIDE_UP(GROUP_CHANNELS, LANES * PIECE); round++) {
    const uint at = (round * LANES + lane) * PIECE;
    if (GROUP_CHANNELS % (LANES * PIECE) == 0 || at < GROUP_CHANNELS) {
#if PIECE == 4
      const float4 a = GLOBAL4(weights + at), b = GLOBAL4(from + at);
      sum += a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
#else
      sum += weights[at] * from[at * CHANNEL_STEP];
#endif
    }
  }
  meeting[ITEM] = sum;
  UNROLL for (uint reach = LANES / 2; reach > 0; reach /= 2) {
    BARRIER;
    if (lane < reach) meeting[ITEM] = sum += meeting[ITEM + reach];
  }
  if (lane == 0 && wanted < OUTPUTS) store(ARGUMENTS, 0, wanted, 0, &sum);
}
