// What the kernels' words mean in CUDA.

typedef unsigned int uint;
typedef unsigned long long ulong;

#define KERNEL(group_size, groups_at_once) extern "C" __global__ void __launch_bounds__(group_size, groups_at_once)
#define INLINE __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define RESTRICT __restrict__
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define GROUP_ID blockIdx.x
#define GROUP_COUNT gridDim.x
#define LOCAL_ID threadIdx.x
#define BARRIER __syncthreads()
#define FLOAT4(x, y, z, w) make_float4(x, y, z, w)
#define UINT2(x, y) make_uint2(x, y)
#define UINT4(x, y, z, w) make_uint4(x, y, z, w)
#define FLOAT_OF_BITS(bits) __uint_as_float(bits)
#define BITS_OF_FLOAT(value) __float_as_uint(value)
#define LOCAL_ADDRESS(pointer) ((uint)__cvta_generic_to_shared(pointer))
#define SM_90A(instruction) instruction
#define exact_quotient(a, b) ((a) / (b))
#define LOCAL_ARRAY(name, len) \
  extern __shared__ float4 name##_vectors[]; \
  float* const name = (float*)name##_vectors

// A kernel may be launched once all work-groups of the one before have said LET_NEXT_START. So before it touches
// memory each says BEGIN, which waits until that one has ended.
#if __CUDA_ARCH__ >= 900
// A compiler may move a load of read-only memory across any instruction, but not above a test that might skip it. This
// one never does, and cannot be made before the wait.
#define BEGIN { \
    ulong now; \
    asm volatile("griddepcontrol.wait; mov.u64 %0, %%clock64;" : "=l"(now) :: "memory"); \
    if (now == ~0ull) return; \
  }
#define LET_NEXT_START asm volatile("griddepcontrol.launch_dependents;");
#else
#define BEGIN
#define LET_NEXT_START
#endif

// A copy of `from[offset]` to `to[at]` in local memory has two halves: FETCH starts it, and PLACE ends it. It gives
// zero where `sign` is negative. The copies before a COMMIT form a batch, and AWAIT(n) waits until n batches at most are
// under way. The address is worked out in the assembly, where it takes one instruction and not four.
#if __CUDA_ARCH__ >= 800 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1105
#define COPY_ASYNC(level, bytes, to, at, from, offset, sign) \
  asm volatile("{ .reg .pred zero; .reg .s64 address; setp.lt.s32 zero, %3, 0; mad.wide.s32 address, %2, 4, %1;" \
               "cp.async." level ".shared.global [%0], [address], " bytes ", zero; }" \
               :: "r"((uint)__cvta_generic_to_shared(to) + 4 * (at)), "l"(from), "r"(offset), "r"(sign))
#define FETCH1(held, to, at, from, offset, sign) COPY_ASYNC("ca", "4", to, at, from, offset, sign)
#define FETCH4(held, to, at, from, offset, sign) COPY_ASYNC("cg", "16", to, at, from, offset, sign)
#define PLACE1(held, to, at) (void)(held)
#define PLACE4(held, to, at) (void)(held)
#define COMMIT asm volatile("cp.async.commit_group;")
#define AWAIT(batches) asm volatile("cp.async.wait_group %0;" :: "n"(batches) : "memory")
#endif
