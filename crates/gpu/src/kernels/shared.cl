// What both dialects say in the same words.

#define MINUS_INFINITY FLOAT_OF_BITS(0xff800000u)
#define NOT_A_NUMBER FLOAT_OF_BITS(0x7fc00000u)
#define DIVIDE_UP(a, b) (((a) + (b) - 1) / (b))
#define GLOBAL4(address) (*(GLOBAL const float4*)(address))
#define LOCAL4(address) (*(LOCAL float4*)(address))

// The remainder changes nothing, but tells the compiler the range.
#define ITEM (LOCAL_ID % GROUP_SIZE)

// A launch of few work-items leaves room for the next to wait beside it.
#define EARLY if (GROUP_COUNT * GROUP_SIZE <= 1 << 16) { LET_NEXT_START }

// Without asynchronous copies, a value waits in the register `held` between its FETCH and its PLACE.
#ifndef FETCH1
#define FETCH1(held, to, at, from, offset, sign) held = (sign) >= 0 ? (from)[offset] : 0.0f
#define FETCH4(held, to, at, from, offset, sign) \
  held = (sign) >= 0 ? GLOBAL4((from) + (offset)) : FLOAT4(0.0f, 0.0f, 0.0f, 0.0f)
#define PLACE1(held, to, at) (to)[at] = held
#define PLACE4(held, to, at) LOCAL4((to) + (at)) = held
#define COMMIT
#define AWAIT(batches)
#endif

// A hash, after one more value.
INLINE uint mixed(uint hash, float value) {
  hash += (value == 0.0f ? 0u : BITS_OF_FLOAT(value)) + 0x9e3779b9u;
  hash = (hash ^ hash >> 16) * 0x85ebca6bu;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35u;
  return hash ^ hash >> 16;
}
