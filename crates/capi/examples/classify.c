/* Prints the five likeliest classes of each picture. See docs/c.md. */
#include <sextant.h>
#include <stdio.h>

static void warn(const char *message, void *program) {
    fprintf(stderr, "%s: warning: %s\n", (const char *)program, message);
}

static sextant_status classify(const sextant_model *model, const char *path) {
    sextant_image *image;
    sextant_predictions *top = NULL;
    sextant_status status = sextant_image_open(path, &image);
    if (status == SEXTANT_OK) status = sextant_model_classify(model, image, 5, &top);
    for (size_t rank = 0; status == SEXTANT_OK && rank < top->count; rank++) {
        const sextant_prediction *found = top->items[rank];
        printf("%s\t%zu\t%.4f\t%s\n", path, found->class_index, found->probability, found->label ? found->label : "");
    }
    sextant_free(top);
    sextant_free(image);
    return status;
}

int main(int argc, char **argv) {
    if (argc < 4) {
        fprintf(stderr, "usage: classify cpu|auto|cuda|opencl MODEL IMAGE...\n");
        return 2;
    }
    sextant_set_warning_callback(warn, argv[0]);

    sextant_device *device;
    sextant_model *model = NULL;
    sextant_status status = sextant_device_open(argv[1], NULL, &device);
    if (status == SEXTANT_OK) status = sextant_model_load(argv[2], NULL, device, &model);
    for (int index = 3; status == SEXTANT_OK && index < argc; index++) status = classify(model, argv[index]);

    if (status != SEXTANT_OK) fprintf(stderr, "error: %s\n", sextant_last_error());
    sextant_free(model);
    sextant_free(device);
    return status != SEXTANT_OK;
}
