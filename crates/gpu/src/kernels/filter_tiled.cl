// The gradient of a filter, as a matrix product that sums over pixels. A term is one weight of an output channel.
//
// A work-group computes TILE_OUTPUTS x TILE_TERMS sums over one of PARTS stretches of the pixels, and a work-item
// ITEM_OUTPUTS x ITEM_TERMS of them. With several parts, the sums go to the scratch memory as [part][output][term].
//
// The pixels pass through local memory in slabs of SLAB: first the gradient, [output][pixel], then the input under each
// weight, [term][pixel]. Both are then read four pixels at a time; PITCH keeps neighbouring rows in different banks.
// A work-item copies the same pixel of several rows, so it finds that pixel once for each slab.

#define PLANE (OUT_HEIGHT * OUT_WIDTH)
#define PIXELS (BATCH * PLANE)
#define TAPS (ROWS * COLUMNS)
#define TERMS (GROUP_CHANNELS * TAPS)
#define SLABS DIVIDE_UP(PIXELS, SLAB)
#define PART_SLABS DIVIDE_UP(SLABS, PARTS)
#define PITCH (SLAB + 4)
#define STAGE ((TILE_OUTPUTS + TILE_TERMS) * PITCH)
#define OUTPUT_TILES DIVIDE_UP(GROUP_OUTPUTS, TILE_OUTPUTS)
#define TERM_TILES DIVIDE_UP(TERMS, TILE_TERMS)
#define TILES (GROUPS * OUTPUT_TILES * TERM_TILES)
#define ACROSS (TILE_TERMS / ITEM_TERMS)
#define DOWN (TILE_OUTPUTS / ITEM_OUTPUTS)

// The work-items along one row of a slab, the rows that go at once, and how many times that is done.
#define GRADIENT_LANES (SLAB / GRADIENT_PIECE)
#define GRADIENT_ABREAST (GROUP_SIZE / GRADIENT_LANES)
#define GRADIENT_COPIES DIVIDE_UP(TILE_OUTPUTS, GRADIENT_ABREAST)
#define HAS_GRADIENT(i) (TILE_OUTPUTS % GRADIENT_ABREAST == 0 || output_row + (i) * GRADIENT_ABREAST < TILE_OUTPUTS)
#define SOURCE_LANES (SLAB / SOURCE_PIECE)
#define SOURCE_ABREAST (GROUP_SIZE / SOURCE_LANES)
#define SOURCE_COPIES DIVIDE_UP(TILE_TERMS, SOURCE_ABREAST)
#define HAS_SOURCE(i) (TILE_TERMS % SOURCE_ABREAST == 0 || term_row + (i) < TILE_TERMS)
// Where each work-item copies whole channels, the taps of its copies are constants.
#define IS_WHOLE (SOURCE_COPIES % TAPS == 0 && TILE_TERMS % TAPS == 0)
// In a mask, bit r stands for row r of the window and bit 15 + s for column s.
#define TAP_BITS(tap) (IS_PADDED ? 1 << (tap) / COLUMNS | 1 << (15 + (tap) % COLUMNS) : 1)

#if GRADIENT_PIECE == 4
#define GradientPiece float4
#define FETCH_GRADIENT FOR_GRADIENT(FETCH4)
#define PLACE_GRADIENT PLACE4
#else
#define GradientPiece float
#define FETCH_GRADIENT FOR_GRADIENT(FETCH1)
#define PLACE_GRADIENT PLACE1
#endif
#if SOURCE_PIECE == 4
#define SourcePiece float4
#define FETCH_SOURCE FOR_SOURCE(FETCH4)
#define PLACE_SOURCE PLACE4
#else
#define SourcePiece float
#define FETCH_SOURCE FOR_SOURCE(FETCH1)
#define PLACE_SOURCE PLACE1
#endif

KERNEL(GROUP_SIZE, GROUPS_AT_ONCE) run(KERNEL_PARAMETERS) {
  BEGIN
  LOCAL_ARRAY(staged, STAGES * STAGE);
  const uint tile = GROUP_ID % TILES, part = GROUP_ID / TILES, group = tile / (OUTPUT_TILES * TERM_TILES);
  const int first_output = tile / TERM_TILES % OUTPUT_TILES * TILE_OUTPUTS, first_term = tile % TERM_TILES * TILE_TERMS;
  const int output_row = ITEM / GRADIENT_LANES, term_row = ITEM / SOURCE_LANES * SOURCE_COPIES;
  const int outputs_left = GROUP_OUTPUTS - first_output - output_row, terms_left = TERMS - first_term - term_row;
  const uint own_term = first_term + term_row, first_channel = group * GROUP_CHANNELS + own_term / TAPS;
  GLOBAL const GRADIENT_TYPE* gradients =
      gradient + gradient_at + (group * GROUP_OUTPUTS + first_output + output_row) * GRADIENT_CHANNEL_STEP;
  GLOBAL const SOURCE_TYPE* inputs = source + source_at + first_channel * CHANNEL_STEP;
  int offsets[SOURCE_COPIES], tap_bits[SOURCE_COPIES];
  UNROLL for (int i = 0; i < SOURCE_COPIES; i++) {
    const uint term = (IS_WHOLE ? 0 : own_term % TAPS) + i, tap = term % TAPS;
    offsets[i] = term / TAPS * CHANNEL_STEP + tap / COLUMNS * ROW_DILATION * ROW_STEP + tap % COLUMNS * COLUMN_DILATION;
    tap_bits[i] = TAP_BITS(tap);
  }

  float sums[ITEM_OUTPUTS][ITEM_TERMS];
  UNROLL for (int i = 0; i < ITEM_OUTPUTS; i++) UNROLL for (int j = 0; j < ITEM_TERMS; j++) sums[i][j] = 0.0f;

  // Each round fetches one slab, and multiplies the one that was fetched STAGES - 1 rounds before.
  const uint slabs = SLABS % PART_SLABS == 0 ? PART_SLABS : min((uint)PART_SLABS, SLABS - part * PART_SLABS);
  ROLLED for (uint slab = 0; slab < slabs + STAGES - 1; slab++) {
    GradientPiece held_gradients[GRADIENT_COPIES];
    SourcePiece held_inputs[SOURCE_COPIES];
    const uint gradient_lane = ITEM % GRADIENT_LANES * GRADIENT_PIECE, source_lane = ITEM % SOURCE_LANES * SOURCE_PIECE;
    LOCAL float* to_gradients = staged + slab % STAGES * STAGE + output_row * PITCH + gradient_lane;
    LOCAL float* to_inputs = staged + slab % STAGES * STAGE + (TILE_OUTPUTS + term_row) * PITCH + source_lane;
    AWAIT(STAGES - 2);
    BARRIER;
    if (slab < slabs) {
      const uint first_pixel = (part * PART_SLABS + slab) * SLAB, at = first_pixel + gradient_lane;
      const uint within = GRADIENT_ROW_STEP == OUT_WIDTH || OUT_HEIGHT == 1
                              ? at % PLANE
                              : at % PLANE / OUT_WIDTH * GRADIENT_ROW_STEP + at % OUT_WIDTH;
      GLOBAL const GRADIENT_TYPE* from_gradients = gradients + (at / PLANE * GRADIENT_IMAGE_STEP + within);
      UNROLL for (int i = 0; i < GRADIENT_COPIES; i++) {
        const int is_real = (PIXELS % SLAB == 0 || at < PIXELS) &&
                            (GROUP_OUTPUTS % TILE_OUTPUTS == 0 || i * GRADIENT_ABREAST < outputs_left);
        const int offset = (int)((uint)i * GRADIENT_ABREAST * GRADIENT_CHANNEL_STEP);
        if (HAS_GRADIENT(i))
          FETCH_GRADIENT(held_gradients[i], to_gradients, i * GRADIENT_ABREAST * PITCH, from_gradients, offset, is_real - 1);
      }

      const uint pixel = first_pixel + source_lane;
      const int top = pixel % PLANE / OUT_WIDTH * ROW_STRIDE - PAD_TOP, left = pixel % OUT_WIDTH * COLUMN_STRIDE - PAD_LEFT;
      int outside = PIXELS % SLAB == 0 || pixel < PIXELS ? 0 : 0x3fffffff;
#if IS_PADDED
      UNROLL for (int r = 0; r < ROWS; r++) outside |= (uint)(top + r * ROW_DILATION) < IN_HEIGHT ? 0 : 1 << r;
      UNROLL for (int s = 0; s < COLUMNS; s++) outside |= (uint)(left + s * COLUMN_DILATION) < IN_WIDTH ? 0 : 1 << (15 + s);
#endif
      GLOBAL const SOURCE_TYPE* from = inputs + (int)(pixel / PLANE * IMAGE_STEP + (uint)top * ROW_STEP + left);
      UNROLL for (int i = 0; i < SOURCE_COPIES; i++) {
        const int is_real = (outside & tap_bits[i]) == 0 && (TERMS % TILE_TERMS == 0 || i < terms_left);
        if (HAS_SOURCE(i)) FETCH_SOURCE(held_inputs[i], to_inputs, i * PITCH, from, offsets[i], is_real - 1);
      }
    }
    COMMIT;

    if (slab >= STAGES - 1) {
      LOCAL float* ready_gradients = staged + (slab + 1) % STAGES * STAGE + ITEM / ACROSS * PITCH;
      LOCAL float* ready_inputs = staged + (slab + 1) % STAGES * STAGE + (TILE_OUTPUTS + ITEM % ACROSS) * PITCH;
      UNROLL for (int four = 0; four < SLAB; four += 4) {
        float4 a[ITEM_OUTPUTS];
        UNROLL for (int i = 0; i < ITEM_OUTPUTS; i++) a[i] = LOCAL4(ready_gradients + i * DOWN * PITCH + four);
        UNROLL for (int j = 0; j < ITEM_TERMS; j++) {
          const float4 b = LOCAL4(ready_inputs + j * ACROSS * PITCH + four);
          UNROLL for (int i = 0; i < ITEM_OUTPUTS; i++) sums[i][j] += a[i].x * b.x;
          UNROLL for (int i = 0; i < ITEM_OUTPUTS; i++) sums[i][j] += a[i].y * b.y;
          UNROLL for (int i = 0; i < ITEM_OUTPUTS; i++) sums[i][j] += a[i].z * b.z;
          UNROLL for (int i = 0; i < ITEM_OUTPUTS; i++) sums[i][j] += a[i].w * b.w;
        }
      }
    }

    if (slab < slabs) {
      UNROLL for (int i = 0; i < GRADIENT_COPIES; i++)
        if (HAS_GRADIENT(i)) PLACE_GRADIENT(held_gradients[i], to_gradients, i * GRADIENT_ABREAST * PITCH);
      UNROLL for (int i = 0; i < SOURCE_COPIES; i++)
        if (HAS_SOURCE(i)) PLACE_SOURCE(held_inputs[i], to_inputs, i * PITCH);
    }
  }

  LET_NEXT_START
  UNROLL for (int i = 0; i < ITEM_OUTPUTS; i++) UNROLL for (int j = 0; j < ITEM_TERMS; j++) {
    const int channel = first_output + (int)(ITEM / ACROSS) + i * DOWN, term = first_term + (int)(ITEM % ACROSS) + j * ACROSS;
    if (channel < GROUP_OUTPUTS && term < TERMS) {
#if PARTS == 1
      store(ARGUMENTS, group * GROUP_OUTPUTS + channel, term, &sums[i][j]);
#else
      scratch[(part * OUTPUTS + group * GROUP_OUTPUTS + channel) * TERMS + term] = sums[i][j];
#endif
    }
  }
}
