// Multiplies and adds in registers, `rounds` times over CHAINS independent sums. UNIT is 0 for vectors of four on the
// ordinary units, 1 for `mma.sync` and 2 for `wgmma`. TYPES and DEPTH are those of the instruction.
#define CHAINS 4

KERNEL(GROUP_SIZE, 1) run(GLOBAL float* output, int rounds) {
  float sums[CHAINS][UNIT == 2 ? 32 : 4];
  UNROLL for (int c = 0; c < CHAINS; c++) UNROLL for (int j = 0; j < (UNIT == 2 ? 32 : 4); j++) sums[c][j] = LOCAL_ID + 4 * c + j;
  const uint word = 0x3c003c00u + LOCAL_ID * 0x00610017u % 0x00ff00ffu;
#if UNIT == 2
  LOCAL_ARRAY(factors, 512);
  for (uint at = LOCAL_ID; at < 512; at += GROUP_SIZE) factors[at] = FLOAT_OF_BITS(word + at);
  BARRIER;
  const ulong described = (LOCAL_ADDRESS(factors) & 0x3ffff) >> 4 | 8u << 16 | (ulong)16 << 32;
  asm volatile(SM_90A("wgmma.fence.sync.aligned;") ::: "memory");
#endif
  for (int round = 0; round < rounds; round++) {
    UNROLL for (int turn = 0; turn < 4; turn++) UNROLL for (int c = 0; c < CHAINS; c++) {
#define FOUR(j) "+f"(sums[c][j]), "+f"(sums[c][j + 1]), "+f"(sums[c][j + 2]), "+f"(sums[c][j + 3])
#if UNIT == 0
      UNROLL for (int j = 0; j < 4; j++) sums[c][j] = sums[c][j] * FLOAT_OF_BITS(word) + 1.0f;
#elif UNIT == 1
      asm volatile("mma.sync.aligned.m16n8k" DEPTH ".row.col.f32." TYPES ".f32 {%0, %1, %2, %3}, {%4, %4, %4, %4}, {%4, %4}, {%0, %1, %2, %3};"
                   : FOUR(0) : "r"(word));
#else
      asm volatile(SM_90A("wgmma.mma_async.sync.aligned.m64n64k" DEPTH ".f32." TYPES " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, "
                          "%11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
                          "{%32, %32, %32, %32}, %33, 1, 1, 1" TRANSPOSED ";")
                   : FOUR(0), FOUR(4), FOUR(8), FOUR(12), FOUR(16), FOUR(20), FOUR(24), FOUR(28) : "r"(word), "l"(described));
#endif
    }
#if UNIT == 2
    asm volatile(SM_90A("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;") ::: "memory");
#endif
  }
  float total = 0.0f;
  UNROLL for (int c = 0; c < CHAINS; c++) UNROLL for (int j = 0; j < (UNIT == 2 ? 32 : 4); j++) total += sums[c][j];
  output[GROUP_ID * GROUP_SIZE + LOCAL_ID] = total;
}
