#include "checks.h"

static const char *const NAMES[] = {"shift", "x"};

static void describe(const sextant_model *model) {
    sextant_model_info *info;
    OK(sextant_model_describe(model, &info));
    SAME(info->name, "dense");
    CHECK(info->input_count == 2 && info->output_count == 2 && info->label_count == 0);
    SAME(info->inputs[0]->name, "x");
    CHECK(info->inputs[0]->rank == 2 && info->inputs[0]->shape[0] == 1 && info->inputs[0]->shape[1] == 3);
    SAME(info->inputs[1]->name, "shift");
    SAME(info->outputs[0]->name, "sum");
    SAME(info->outputs[1]->name, "double");
    sextant_free(info);
}

static void run(const sextant_model *model) {
    sextant_tensor *x = matrix(2, 3, (float[]){1, 1, 1, 4, 5, 7}), *shift = matrix(2, 2, (float[]){10, 20, 30, 40});
    const sextant_tensor *inputs[] = {shift, x};
    sextant_outputs *outputs, *inner;
    OK(sextant_model_run(model, NAMES, inputs, 2, &outputs));
    CHECK(outputs->count == 2);
    SAME(outputs->names[0], "sum");
    SAME(outputs->names[1], "double");
    const size_t *shape = sextant_tensor_shape(outputs->tensors[0]);
    CHECK(sextant_tensor_rank(outputs->tensors[0]) == 2 && shape[0] == 2 && shape[1] == 2);
    CHECK(holds(outputs->tensors[0], 4, (float[]){16, 20, 65, 43}));

    const char *wanted[] = {"product", "double", "product"};
    inputs[0] = outputs->tensors[1];
    OK(sextant_model_run_for(model, NAMES, inputs, 2, wanted, 3, &inner));
    sextant_free(outputs), sextant_free(x), sextant_free(shift);
    CHECK(inner->count == 3 && holds(inner->tensors[1], 4, (float[]){40, 80, 120, 160}));
    SAME(inner->names[2], "product");
    CHECK(holds(inner->tensors[0], 4, (float[]){6, 0, 35, 3}) && holds(inner->tensors[2], 4, (float[]){6, 0, 35, 3}));
    sextant_free(inner);
}

/* The tensor keeps two elements as they are, and the model reads them as these numbers. */
static void convert(const sextant_model *model, sextant_dtype dtype, const void *pair, size_t size, float a, float b) {
    size_t shape[] = {1, 2};
    char unaligned[17];
    sextant_tensor *shift, *x = matrix(1, 3, (float[]){0, 0, 0});
    sextant_outputs *outputs;
    OK(sextant_tensor_new(dtype, shape, 2, memcpy(unaligned + 1, pair, size), size, &shift));
    CHECK(sextant_tensor_dtype(shift) == dtype && memcmp(sextant_tensor_data(shift), pair, size) == 0);
    OK(sextant_model_run(model, NAMES, (const sextant_tensor *[]){shift, x}, 2, &outputs));
    CHECK(holds(outputs->tensors[1], 2, (float[]){2 * a, 2 * b}));
    sextant_free(outputs), sextant_free(x), sextant_free(shift);
}

#define CONVERT(dtype, type, a, b) convert(model, SEXTANT_DTYPE_##dtype, (type[]){a, b}, 2 * sizeof(type), a, b)

static void every_type(const sextant_model *model) {
    CONVERT(F32, float, 0.5, -3);
    CONVERT(F64, double, 0.5, -3);
    CONVERT(I8, int8_t, 5, -128);
    CONVERT(I16, int16_t, 5, -32768);
    CONVERT(I32, int32_t, 5, -70000);
    CONVERT(I64, int64_t, 5, -0x100000000);
    CONVERT(U8, uint8_t, 5, 255);
    CONVERT(U16, uint16_t, 5, 65535);
    CONVERT(U32, uint32_t, 5, 0x80000000);
    CONVERT(U64, uint64_t, 5, 0x100000000);
    CONVERT(BOOL, uint8_t, 1, 0);
    convert(model, SEXTANT_DTYPE_F16, (uint16_t[]){0x3e00, 0xc200}, 4, 1.5, -3);
    convert(model, SEXTANT_DTYPE_BF16, (uint16_t[]){0x3fc0, 0xc040}, 4, 1.5, -3);

    sextant_tensor *scalar, *empty = matrix(0, 3, NULL);
    OK(sextant_tensor_new(SEXTANT_DTYPE_BOOL, NULL, 0, (uint8_t[]){200}, 1, &scalar));
    CHECK(sextant_tensor_rank(scalar) == 0 && *(const uint8_t *)sextant_tensor_data(scalar) == 1);
    CHECK(sextant_tensor_len(scalar) == 1 && sextant_tensor_len(empty) == 0 && sextant_tensor_shape(empty)[1] == 3);
    sextant_free(scalar), sextant_free(empty);
}

/* The model adds a number that no float holds. */
static void integers(void) {
    sextant_model *model = load("integers.onnx", NULL);
    sextant_tensor *ids;
    sextant_outputs *outputs;
    OK(sextant_tensor_new(SEXTANT_DTYPE_I32, (size_t[]){2}, 1, (int32_t[]){2, -3}, 8, &ids));
    OK(sextant_model_run(model, (const char *[]){"ids"}, (const sextant_tensor *[]){ids}, 1, &outputs));
    sextant_free(model);
    const int64_t *next = sextant_tensor_data(outputs->tensors[0]);
    CHECK(sextant_tensor_dtype(outputs->tensors[0]) == SEXTANT_DTYPE_I64 && next[0] == 16777219 && next[1] == 16777214);
    sextant_free(outputs), sextant_free(ids);
}

int main(void) {
    sextant_model *model = load_dense();
    describe(model);
    run(model);
    every_type(model);
    sextant_free(model);
    integers();
    return 0;
}
