// Reading and writing 1, 2, 4 or 8 neighbours, which must be aligned to their size or to 16 bytes. Every count is a
// constant. HALVES is 0 in a step without 16-bit elements, 2 for f16 and 3 for bf16.

INLINE float one_of_floats(GLOBAL const float* from) { return *from; }

INLINE void read_floats(float* to, GLOBAL const float* from, int count) {
  if (count == 1) to[0] = *from;
  if (count == 2) {
    const float2 two = *(GLOBAL const float2*)from;
    to[0] = two.x, to[1] = two.y;
  }
  if (count >= 4) {
    const float4 four = GLOBAL4(from);
    to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
  }
  if (count == 8) {
    const float4 four = GLOBAL4(from + 4);
    to[4] = four.x, to[5] = four.y, to[6] = four.z, to[7] = four.w;
  }
}

INLINE void write_floats(GLOBAL float* to, const float* from, int count) {
  if (count == 1) *to = from[0];
  if (count >= 4) *(GLOBAL float4*)to = FLOAT4(from[0], from[1], from[2], from[3]);
  if (count == 8) *(GLOBAL float4*)(to + 4) = FLOAT4(from[4], from[5], from[6], from[7]);
}

#if HALVES
typedef unsigned short Half;

// Of the low half of a word.
INLINE float widened(uint word) {
#if HALVES == 3
  return FLOAT_OF_BITS(word << 16);
#elif defined(__CUDA_ARCH__)
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((Half)word));
  return value;
#else
  const Half bits = word;
  return vload_half(0, (const half*)&bits);
#endif
}

// Rounds to the nearest, and a tie to the even one.
INLINE uint paired(float low, float high) {
#ifdef __CUDA_ARCH__
  uint word;
  if (HALVES == 2) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  if (HALVES == 3) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
#elif HALVES == 2
  Half bits[2];
  vstore_half_rte(low, 0, (half*)bits);
  vstore_half_rte(high, 1, (half*)bits);
  return bits[0] | (uint)bits[1] << 16;
#else
#define SHORTENED(x) (isnan(x) ? 0x7fffu : (BITS_OF_FLOAT(x) + 0x7fffu + (BITS_OF_FLOAT(x) >> 16 & 1)) >> 16)
  return SHORTENED(low) | SHORTENED(high) << 16;
#endif
}

INLINE float one_of_halves(GLOBAL const Half* from) { return widened(*from); }

INLINE void unpair(float* to, uint word) {
  to[0] = widened(word), to[1] = HALVES == 3 ? FLOAT_OF_BITS(word & 0xffff0000u) : widened(word >> 16);
}

INLINE void read_halves(float* to, GLOBAL const Half* from, int count) {
  if (count == 1) to[0] = widened(*from);
  if (count == 2) unpair(to, *(GLOBAL const uint*)from);
  if (count == 4) {
    const uint2 words = *(GLOBAL const uint2*)from;
    unpair(to, words.x), unpair(to + 2, words.y);
  }
  if (count == 8) {
    const uint4 words = *(GLOBAL const uint4*)from;
    unpair(to, words.x), unpair(to + 2, words.y), unpair(to + 4, words.z), unpair(to + 6, words.w);
  }
}

INLINE void write_halves(GLOBAL Half* to, const float* from, int count) {
  if (count == 1) *to = (Half)paired(from[0], 0.0f);
  if (count == 4) *(GLOBAL uint2*)to = UINT2(paired(from[0], from[1]), paired(from[2], from[3]));
  if (count == 8)
    *(GLOBAL uint4*)to =
        UINT4(paired(from[0], from[1]), paired(from[2], from[3]), paired(from[4], from[5]), paired(from[6], from[7]));
}

// As FETCH1 and FETCH4 without asynchronous copies.
INLINE float4 four_of_halves(GLOBAL const Half* from) {
  float values[4];
  read_halves(values, from, 4);
  return FLOAT4(values[0], values[1], values[2], values[3]);
}
#define FETCH1_halves(held, to, at, from, offset, sign) held = (sign) >= 0 ? one_of_halves((from) + (offset)) : 0.0f
#define FETCH4_halves(held, to, at, from, offset, sign) \
  held = (sign) >= 0 ? four_of_halves((from) + (offset)) : FLOAT4(0.0f, 0.0f, 0.0f, 0.0f)
#endif
#define FETCH1_floats FETCH1
#define FETCH4_floats FETCH4
