// Convolution as a matrix product whose input is gathered on the way into local memory.
//
// A work-group computes TILE_CHANNELS x TILE_PIXELS outputs, and a work-item ITEM_CHANNELS x ITEM_PIXELS of them. The
// work-items form SPLIT teams, each of which takes every SPLIT-th term of the sums. The filter is panels of
// [input channel][row][column][TILE_CHANNELS].
//
// The terms pass through local memory in slabs of SLAB: first their weights, [term][channel], then their inputs,
// [term][pixel]. STAGES slabs are there or on their way. A slab holds whole channels, or with BY_ROW one row of one
// channel's taps. Either way, a work-item gathers for one pixel (for PIECE of them where the kernel is 1x1) from the
// same offsets in every slab, so the index arithmetic stays out of the main loop. Each address is the work-item's own
// pointer plus a signed constant, which a compiler folds into the instruction.

#define PLANE (OUT_HEIGHT * OUT_WIDTH)
#define PIXELS (BATCH * PLANE)
#define TERMS (GROUP_CHANNELS * ROWS * COLUMNS)
#define SLABS DIVIDE_UP(TERMS, SLAB)
#define STAGE (SLAB * (TILE_CHANNELS + TILE_PIXELS))
#define GROUP_PANELS DIVIDE_UP(GROUP_OUTPUTS, TILE_CHANNELS)
#define ACROSS (TILE_PIXELS / ITEM_PIXELS)
#define TEAM (GROUP_SIZE / SPLIT)

// Gathering: the work-items across one term, the terms that go at once, and how many times that is done for a slab.
#define GATHERERS (TILE_PIXELS / PIECE)
#define ABREAST (GROUP_SIZE / GATHERERS)
#define INPUT_COPIES DIVIDE_UP(SLAB, ABREAST)
#define WEIGHT_COPIES DIVIDE_UP(SLAB * TILE_CHANNELS, 4 * GROUP_SIZE)
#define TERM(i) (ITEM / GATHERERS + (i) * ABREAST)
#define HAS_INPUT(i) (((i) + 1) * ABREAST <= SLAB || TERM(i) < SLAB)
#define WEIGHT_AT(i) ((i) * GROUP_SIZE * 4)
#define HAS_WEIGHT(i) (WEIGHT_AT((i) + 1) <= SLAB * TILE_CHANNELS || WEIGHT_AT(i) + ITEM * 4 < SLAB * TILE_CHANNELS)
#define INPUT_AT(i) (SLAB * TILE_CHANNELS + (i) * GROUP_SIZE * PIECE)
#define IS_POINTWISE (ROWS * COLUMNS == 1 && !IS_PADDED)
#if PIECE == 4
#define Piece float4
#define FETCH_PIECE FOR_SOURCE(FETCH4)
#define PLACE_PIECE PLACE4
#else
#define Piece float
#define FETCH_PIECE FOR_SOURCE(FETCH1)
#define PLACE_PIECE PLACE1
#endif

// A work-item's channels and pixels come in fours that lie far apart, so that neighbours read neighbouring vectors.
#define CHANNEL(i) ((i) / 4 * 4 * (TILE_CHANNELS / ITEM_CHANNELS) + (i) % 4)
#define PIXEL(j) ((j) * ACROSS)

KERNEL(GROUP_SIZE, GROUPS_AT_ONCE) run(KERNEL_PARAMETERS) {
  BEGIN
  LOCAL_ARRAY(staged, LOCAL_FLOATS);
  const uint panel = GROUP_ID % (GROUPS * GROUP_PANELS), first_pixel = GROUP_ID / (GROUPS * GROUP_PANELS) * TILE_PIXELS;
  const uint group = panel / GROUP_PANELS, team = ITEM / TEAM;
  const int own_channel = ITEM % TEAM / ACROSS * 4, own_pixel = ITEM % ACROSS * 4;

  // Pixels past the end repeat the last ones, and are not stored.
  const uint pixel = min(first_pixel + ITEM % GATHERERS * PIECE, (uint)PIXELS - PIECE);
  const int top = pixel % PLANE / OUT_WIDTH * ROW_STRIDE - PAD_TOP, left = pixel % OUT_WIDTH * COLUMN_STRIDE - PAD_LEFT;
  GLOBAL const SOURCE_TYPE* inputs = source + source_at + group * GROUP_CHANNELS * CHANNEL_STEP + pixel / PLANE * IMAGE_STEP;
  GLOBAL const float* weights = filter + panel * (SLABS * SLAB * TILE_CHANNELS) + ITEM * 4;
  int offsets[INPUT_COPIES];
  UNROLL for (int i = 0; i < INPUT_COPIES; i++) {
    const uint row = BY_ROW ? 0 : top + TERM(i) / COLUMNS % ROWS * ROW_DILATION;
    const uint column = left + TERM(i) % COLUMNS * COLUMN_DILATION;
    const int offset = TERM(i) / (ROWS * COLUMNS) * CHANNEL_STEP + row * ROW_STEP + column;
    offsets[i] = !IS_PADDED || (row < IN_HEIGHT && column < IN_WIDTH) ? offset : -1;
  }
  if (IS_POINTWISE) {
    inputs += offsets[0];
    UNROLL for (int i = 0; i < INPUT_COPIES; i++) offsets[i] = i * ABREAST * CHANNEL_STEP;
  }

  float sums[ITEM_CHANNELS][ITEM_PIXELS];
  UNROLL for (int i = 0; i < ITEM_CHANNELS; i++) UNROLL for (int j = 0; j < ITEM_PIXELS; j++) sums[i][j] = 0.0f;

  // Each round fetches one slab, and multiplies the one that was fetched STAGES - 1 rounds before.
  ROLLED for (uint slab = 0; slab < SLABS + STAGES - 1; slab++) {
    float4 held_weights[WEIGHT_COPIES];
    Piece held_inputs[INPUT_COPIES];
    LOCAL float* to_weights = staged + slab % STAGES * STAGE + ITEM * 4;
    LOCAL float* to_inputs = staged + slab % STAGES * STAGE + ITEM * PIECE;
    AWAIT(STAGES - 2);
    BARRIER;
    if (slab < SLABS) {
      const int row = BY_ROW ? top + (int)(slab % ROWS * ROW_DILATION) : 0;
      const int has_row = !(BY_ROW && IS_PADDED) || (uint)row < IN_HEIGHT;
      const uint channel = BY_ROW ? slab / ROWS : slab * (SLAB / (ROWS * COLUMNS));
      GLOBAL const SOURCE_TYPE* from = inputs + (int)(channel * CHANNEL_STEP + row * ROW_STEP);
      GLOBAL const float* from_weights = weights + slab * (SLAB * TILE_CHANNELS);
      UNROLL for (int i = 0; i < WEIGHT_COPIES; i++)
        if (HAS_WEIGHT(i)) FETCH4(held_weights[i], to_weights, WEIGHT_AT(i), from_weights, WEIGHT_AT(i), 0);
      UNROLL for (int i = 0; i < INPUT_COPIES; i++) {
        const int has_term = TERMS % SLAB == 0 || slab * SLAB + TERM(i) < TERMS;
        const int negative_outside = (has_row && has_term ? 0 : -1) | (IS_PADDED ? offsets[i] : 0);
        if (HAS_INPUT(i)) FETCH_PIECE(held_inputs[i], to_inputs, INPUT_AT(i), from, offsets[i], negative_outside);
      }
    }
    COMMIT;

    if (slab >= STAGES - 1) {
      LOCAL float* ready = staged + (slab + 1) % STAGES * STAGE;
      LOCAL float* ready_weights = ready + team * TILE_CHANNELS + own_channel;
      LOCAL float* ready_inputs = ready + SLAB * TILE_CHANNELS + team * TILE_PIXELS + own_pixel;
      UNROLL for (int term = 0; term < SLAB; term += SPLIT) {
        if (term + SPLIT <= SLAB || term + team < SLAB) {
          float a[ITEM_CHANNELS], b[ITEM_PIXELS];
          UNROLL for (int i = 0; i < ITEM_CHANNELS; i += 4) {
            const float4 four = LOCAL4(ready_weights + term * TILE_CHANNELS + CHANNEL(i));
            a[i] = four.x, a[i + 1] = four.y, a[i + 2] = four.z, a[i + 3] = four.w;
          }
          UNROLL for (int j = 0; j < ITEM_PIXELS; j += 4) {
            const float4 four = LOCAL4(ready_inputs + term * TILE_PIXELS + PIXEL(j));
            b[j] = four.x, b[j + 1] = four.y, b[j + 2] = four.z, b[j + 3] = four.w;
          }
          UNROLL for (int i = 0; i < ITEM_CHANNELS; i++)
            UNROLL for (int j = 0; j < ITEM_PIXELS; j++) sums[i][j] += a[i] * b[j];
        }
      }
    }

    if (slab < SLABS) {
      UNROLL for (int i = 0; i < WEIGHT_COPIES; i++)
        if (HAS_WEIGHT(i)) PLACE4(held_weights[i], to_weights, WEIGHT_AT(i));
      UNROLL for (int i = 0; i < INPUT_COPIES; i++)
        if (HAS_INPUT(i)) PLACE_PIECE(held_inputs[i], to_inputs, INPUT_AT(i));
    }
  }

  // The sums go out through local memory, [team][channel][pixel]. That adds up the teams, and lets neighbouring
  // work-items store neighbouring pixels, WIDTH each.
  LET_NEXT_START
  BARRIER;
  LOCAL float* own_sums = staged + (team * TILE_CHANNELS + own_channel) * TILE_PIXELS + own_pixel;
  UNROLL for (int i = 0; i < ITEM_CHANNELS; i++) UNROLL for (int j = 0; j < ITEM_PIXELS; j += 4)
    LOCAL4(own_sums + CHANNEL(i) * TILE_PIXELS + PIXEL(j)) =
        FLOAT4(sums[i][j], sums[i][j + 1], sums[i][j + 2], sums[i][j + 3]);
  BARRIER;

#define STORERS (TILE_PIXELS / WIDTH)
  const uint stored_pixel = first_pixel + ITEM % STORERS * WIDTH;
  const int first_output = panel % GROUP_PANELS * TILE_CHANNELS, group_start = group * GROUP_OUTPUTS;
  if (stored_pixel >= PIXELS) return;
  UNROLL for (int step = 0; step < TILE_CHANNELS; step += GROUP_SIZE / STORERS) {
    const int channel = (int)(ITEM / STORERS) + step;
    if (channel < TILE_CHANNELS && (GROUP_OUTPUTS % TILE_CHANNELS == 0 || first_output + channel < GROUP_OUTPUTS)) {
      float core[WIDTH];
      UNROLL for (int other = 0; other < SPLIT; other++) {
        LOCAL float* part = staged + ITEM * WIDTH + (other * TILE_CHANNELS + step) * TILE_PIXELS;
#if WIDTH == 4
        const float4 four = LOCAL4(part);
        const float values[4] = {four.x, four.y, four.z, four.w};
#else
        const float values[1] = {*part};
#endif
        UNROLL for (int j = 0; j < WIDTH; j++) core[j] = other == 0 ? values[j] : core[j] + values[j];
      }
      store(ARGUMENTS, stored_pixel / PLANE, group_start + first_output + channel, stored_pixel % PLANE, core);
    }
  }
}
