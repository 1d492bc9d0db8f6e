/* A failed check says where it is, and ends the program. */
#include <math.h>
#include <sextant.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == SEXTANT_OK)
#define FAILS(call, kind, words) CHECK((call) == SEXTANT_ERROR_##kind && strstr(sextant_last_error(), words))
#define SAME(text, expected) CHECK(strcmp(text, expected) == 0)
#define NEAR(value, expected) CHECK(fabs((double)(value) - (expected)) < 1e-5)

static inline void check(int holds, const char *what, int line) {
    if (holds) return;
    fprintf(stderr, "line %d: %s\nlast error: %s\n", line, what, sextant_last_error());
    _Exit(1);
}

/* On the CPU, whose handle is freed before the model is used. */
static inline sextant_model *load(const char *source, const char *weights) {
    sextant_device *device;
    sextant_model *model;
    OK(sextant_device_open("cpu", NULL, &device));
    OK(sextant_model_load(source, weights, device, &model));
    sextant_free(device);
    return model;
}

/* The weights are {1, 2, 3} and {-1, 0, 1}, in a file whose name is not UTF-8. */
static inline sextant_model *load_dense(void) { return load("dense.prototxt", "caf\xe9.safetensors"); }

static inline sextant_tensor *matrix(size_t rows, size_t columns, const float *values) {
    sextant_tensor *tensor;
    size_t shape[] = {rows, columns};
    OK(sextant_tensor_new(SEXTANT_DTYPE_F32, shape, 2, values, rows * columns * sizeof(float), &tensor));
    return tensor;
}

static inline int holds(const sextant_tensor *tensor, size_t count, const float *expected) {
    return sextant_tensor_dtype(tensor) == SEXTANT_DTYPE_F32 && sextant_tensor_len(tensor) == count &&
           memcmp(sextant_tensor_data(tensor), expected, count * sizeof(float)) == 0;
}
