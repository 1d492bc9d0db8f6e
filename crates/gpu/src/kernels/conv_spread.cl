// A convolution of small images that multiplies no padding. A work-group takes one image and OWN output channels. It
// multiplies each input pixel by every tap, and keeps the products [output][tap][pixel] in local memory. Then each
// output sums those that its window selects. A work-item multiplies two fours of pixels by two fours of those columns.
//
// The live filter is read where it lies. Local memory first holds slabs of [channel][pixels, then columns].

#define TAPS (ROWS * COLUMNS)
#define PLANE (OUT_HEIGHT * OUT_WIDTH)
#define PARTS DIVIDE_UP(OUTPUTS, OWN)
#define LINE (PIXELS + WEIGHTS)
#define PITCH (PIXELS + 4)
#define EACH_OF(count) UNROLL for (int j = 0; j < DIVIDE_UP(count, GROUP_SIZE); j++)
#define EACH_CHANNEL UNROLL for (int c = 0; c < SLAB; c++)
#define EIGHT(i) UNROLL for (int i = 0; i < 8; i++)
#define READ_SLAB(first) EACH_CHANNEL { \
    const bool is_real = (first) + c < GROUP_CHANNELS; \
    EACH_OF(PIXELS) inputs[c][j] = is_real ? images[input_at[j] + ((first) + c) * CHANNEL_STEP] : 0.0f; \
    EACH_OF(WEIGHTS) weights[c][j] = is_real ? live[live_at + weight_at[j] + ((first) + c) * LIVE_CHANNEL_STEP] : 0.0f; \
  }

KERNEL(GROUP_SIZE, 1) run(KERNEL_PARAMETERS) {
  BEGIN EARLY
  LOCAL_ARRAY(memory, LOCAL_FLOATS);
  const uint image = GROUP_ID / PARTS, first_output = GROUP_ID % PARTS * OWN;
  GLOBAL const float* const images = source + source_at + image * IMAGE_STEP;
  // What lies past the last pixel or the last output repeats it, and is never summed.
  int input_at[DIVIDE_UP(PIXELS, GROUP_SIZE)], weight_at[DIVIDE_UP(WEIGHTS, GROUP_SIZE)];
  EACH_OF(PIXELS) {
    const uint pixel = min((uint)(ITEM + j * GROUP_SIZE), (uint)(IN_HEIGHT * IN_WIDTH - 1));
    input_at[j] = pixel / IN_WIDTH * ROW_STEP + pixel % IN_WIDTH * COLUMN_STEP;
  }
  EACH_OF(WEIGHTS) {
    const uint column = ITEM + j * GROUP_SIZE, tap = FLIPPED ? TAPS - 1 - column % TAPS : column % TAPS;
    const uint own_output = min(first_output + column / TAPS, (uint)OUTPUTS - 1);
    weight_at[j] = own_output * LIVE_OUTPUT_STEP + tap / COLUMNS * LIVE_ROW_STEP + tap % COLUMNS * LIVE_COLUMN_STEP;
  }

  const uint own_pixel = ITEM % (PIXELS / 8) * 4, own_column = ITEM / (PIXELS / 8) % (WEIGHTS / 8) * 4;
  float inputs[SLAB][DIVIDE_UP(PIXELS, GROUP_SIZE)], weights[SLAB][DIVIDE_UP(WEIGHTS, GROUP_SIZE)], sums[8][8];
  EIGHT(i) EIGHT(k) sums[i][k] = 0.0f;
  READ_SLAB(0)
  ROLLED for (int first = 0; first < GROUP_CHANNELS; first += SLAB) {
    EACH_CHANNEL {
      EACH_OF(PIXELS) if (ITEM + j * GROUP_SIZE < PIXELS) memory[c * LINE + ITEM + j * GROUP_SIZE] = inputs[c][j];
      EACH_OF(WEIGHTS) if (ITEM + j * GROUP_SIZE < WEIGHTS) memory[c * LINE + PIXELS + ITEM + j * GROUP_SIZE] = weights[c][j];
    }
    BARRIER;
    READ_SLAB(first + SLAB)
    EACH_CHANNEL {
      LOCAL float *const pixels = memory + c * LINE + own_pixel, *const columns = memory + c * LINE + PIXELS + own_column;
      const float4 a = LOCAL4(pixels), b = LOCAL4(pixels + PIXELS / 2), v = LOCAL4(columns), w = LOCAL4(columns + WEIGHTS / 2);
      const float values[8] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}, factors[8] = {v.x, v.y, v.z, v.w, w.x, w.y, w.z, w.w};
      EIGHT(i) EIGHT(k) sums[i][k] += factors[i] * values[k];
    }
    BARRIER;
  }
  if (ITEM < PIXELS / 8 * (WEIGHTS / 8)) EIGHT(i) {
    LOCAL float* const to = memory + (own_column + i / 4 * (WEIGHTS / 2) + i % 4) * PITCH + own_pixel;
    LOCAL4(to) = FLOAT4(sums[i][0], sums[i][1], sums[i][2], sums[i][3]);
    LOCAL4(to + PIXELS / 2) = FLOAT4(sums[i][4], sums[i][5], sums[i][6], sums[i][7]);
  }
  BARRIER;

  for (uint at = ITEM; at < min((uint)OWN, OUTPUTS - first_output) * PLANE; at += GROUP_SIZE) {
    const int top = at % PLANE / OUT_WIDTH * ROW_STRIDE - PAD_TOP, left = at % OUT_WIDTH * COLUMN_STRIDE - PAD_LEFT;
    const int corner = (int)(at / PLANE) * TAPS * PITCH + top * IN_WIDTH + left;
    float sum = 0.0f;
    UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int s = 0; s < COLUMNS; s++)
      if ((uint)(top + r * ROW_DILATION) < IN_HEIGHT && (uint)(left + s * COLUMN_DILATION) < IN_WIDTH)
        sum += memory[corner + (r * COLUMNS + s) * PITCH + r * ROW_DILATION * IN_WIDTH + s * COLUMN_DILATION];
    store(ARGUMENTS, image, first_output + at / PLANE, at % PLANE, &sum);
  }
}
