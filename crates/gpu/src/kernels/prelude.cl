// What the kernels' words mean in OpenCL.

#define KERNEL(group_size, groups_at_once) __kernel __attribute__((reqd_work_group_size(group_size, 1, 1))) void
#define INLINE __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define RESTRICT restrict
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define GROUP_ID ((uint)get_group_id(0))
#define GROUP_COUNT ((uint)get_num_groups(0))
#define LOCAL_ID ((uint)get_local_id(0))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
// The driver's wrapper opens these comments.
#define SM_90A(instruction) "/*sm_90a " instruction " sm_90a*/"
#define BEGIN
#define LET_NEXT_START
#define LOCAL_ADDRESS(pointer) ((uint)(size_t)(pointer))
#define FLOAT4(x, y, z, w) ((float4)(x, y, z, w))
#define UINT2(x, y) ((uint2)(x, y))
#define UINT4(x, y, z, w) ((uint4)(x, y, z, w))
#define FLOAT_OF_BITS(bits) as_float(bits)
#define BITS_OF_FLOAT(value) as_uint(value)
#define LOCAL_ARRAY(name, len) \
  __local float4 name##_vectors[((len) + 3) / 4]; \
  __local float* const name = (__local float*)name##_vectors

// A division may be off by two steps, which would move a quantised value that lies halfway. This one is corrected.
INLINE float exact_quotient(float a, float b) {
  const float rough = a / b, corrected = rough + fma(-rough, b, a) / b;
  return isfinite(corrected) ? corrected : rough;
}
