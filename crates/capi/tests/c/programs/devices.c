#define _POSIX_C_SOURCE 200809L
#include "checks.h"

static void opens_as(const char *name, const sextant_device_options *options, const char *id) {
    sextant_device *device;
    sextant_model *model;
    sextant_model_info *info;
    OK(sextant_device_open(name, options, &device));
    OK(sextant_model_load("colours.sextant", NULL, device, &model));
    OK(sextant_model_describe(model, &info));
    SAME(info->device, id);
    sextant_free(device), sextant_free(model), sextant_free(info);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    SAME(sextant_version(), argv[1]);
    SAME(sextant_last_error(), "");

    sextant_devices *devices;
    int cpus = 0, missing = 0;
    OK(sextant_device_list(&devices));
    for (size_t index = 0; index < devices->count; index++) {
        const sextant_device_info *one = devices->items[index];
        cpus += strcmp(one->id, "cpu") == 0 && *one->name && !one->problem;
        missing += strcmp(one->id, "opencl") == 0 && one->problem && strstr(one->problem, "/nonexistent");
    }
    CHECK(cpus == 1 && missing == 1);
    sextant_free(devices);

    sextant_device_options *options;
    OK(sextant_device_options_new(&options));
    OK(sextant_device_options_set_threads(options, 3));
    for (int precision = SEXTANT_PRECISION_F32; precision <= SEXTANT_PRECISION_BF16; precision++) {
        OK(sextant_device_options_set_precision(options, precision));
        opens_as("cpu", options, "cpu");
    }
    FAILS(sextant_device_options_set_precision(options, 0), INVALID, "0 is not a SEXTANT_PRECISION_");
    opens_as(NULL, NULL, "cpu");
    setenv("SEXTANT_DEVICE", "reference", 1);
    opens_as(NULL, options, "reference");
    opens_as("auto", options, "cpu");

    sextant_device *device = (sextant_device *)options;
    FAILS(sextant_device_open("cuda", NULL, &device), DEVICE, "/nonexistent");
    CHECK(device == NULL);
    FAILS(sextant_device_open("abacus", NULL, &device), INVALID, "abacus");
    OK(sextant_device_options_set_threads(options, 0));
    FAILS(sextant_device_open("cpu", options, &device), INVALID, "at least 1");
    sextant_free(options);
    return 0;
}
