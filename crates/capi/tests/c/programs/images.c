#include "checks.h"

/* The model keeps the middle 2 x 2 of 4 x 2 pixels, puts blue first, subtracts 1, 2 and 3, and divides by 8. */
static void prepare(const sextant_model *model, sextant_pixel_format format, const char *order, size_t gap) {
    size_t depth = strlen(order), stride = 4 * depth + gap;
    uint8_t *pixels = calloc(stride + 4 * depth, 1);
    float expected[3][2][2];
    for (size_t y = 0; y < 2; y++)
        for (size_t x = 0; x < 4; x++)
            for (size_t channel = 0; channel < 3; channel++) {
                size_t value = 40 * x + 20 * y + (depth == 1 ? 0 : 5 * channel);
                pixels[y * stride + x * depth + (depth == 1 ? 0 : strchr(order, "bgr"[channel]) - order)] = value;
                if (x == 1 || x == 2) expected[channel][y][x - 1] = (value - 1.0 - channel) / 8;
            }
    sextant_image *image;
    sextant_tensor *tensor;
    OK(sextant_image_from_pixels(pixels, 4, 2, gap ? stride : 0, format, &image));
    free(pixels);
    OK(sextant_model_prepare(model, image, &tensor));
    CHECK(sextant_tensor_rank(tensor) == 4);
    CHECK(!memcmp(sextant_tensor_shape(tensor), (size_t[]){1, 3, 2, 2}, sizeof(size_t[4])));
    CHECK(holds(tensor, 12, &expected[0][0][0]));
    sextant_free(tensor), sextant_free(image);
}

/* The scores of blue, green and red are 1, 3 and 2. */
static void classify(sextant_model *model) {
    const uint8_t pixels[] = {19, 26, 9, 19, 26, 9, 19, 26, 9, 19, 26, 9};
    sextant_image *image;
    sextant_predictions *plain, *named;
    sextant_model_info *info;
    OK(sextant_image_from_pixels(pixels, 2, 2, 0, SEXTANT_PIXELS_RGB, &image));
    OK(sextant_model_classify(model, image, SIZE_MAX, &plain));
    CHECK(plain->count == 3 && !plain->items[0]->label);
    for (size_t rank = 0; rank < 3; rank++) {
        CHECK(plain->items[rank]->class_index == (rank + 1) % 3);
        NEAR(plain->items[rank]->probability, exp(3.0 - rank) / (exp(1) + exp(2) + exp(3)));
    }
    OK(sextant_model_load_labels(model, "labels.txt"));
    FAILS(sextant_model_load_labels(model, "absent.txt"), IO, "absent.txt");
    OK(sextant_model_classify(model, image, 2, &named));
    OK(sextant_model_describe(model, &info));
    sextant_free(model);
    CHECK(named->count == 2 && info->label_count == 3);
    SAME(named->items[0]->label, "gr\xc3\xbcn");
    SAME(info->labels[2], "red");
    sextant_free(plain), sextant_free(named), sextant_free(info), sextant_free(image);
}

/* The classes score 0.9 (the background), 0.6, 0.2 and 0.8. */
static void detect(void) {
    sextant_model *model = load("boxes.sextant", NULL);
    sextant_image *image;
    sextant_detections *found;
    OK(sextant_model_load_labels(model, "four.txt"));
    OK(sextant_image_from_pixels((uint8_t[]){90, 60, 20, 80}, 4, 1, 4, SEXTANT_PIXELS_GREY, &image));
    OK(sextant_model_detect(model, image, 0.5, &found));
    CHECK(found->count == 2 && found->items[0]->class_index == 3 && found->items[1]->class_index == 1);
    const sextant_detection *best = found->items[0];
    SAME(best->label, "three");
    NEAR(best->score, 0.8), NEAR(best->left, 1.5), NEAR(best->top, 0), NEAR(best->right, 2.5), NEAR(best->bottom, 1);
    sextant_free(found), sextant_free(image), sextant_free(model);
}

static void count_warning(const char *message, void *count) {
    CHECK(strstr(message, "`colours` stores no preprocessing") != NULL);
    ++*(int *)count;
}

/* The help names what a C program can do. */
static void mistakes(void) {
    sextant_model *bare = load("colours.prototxt", NULL), *boxes = load("boxes.sextant", NULL);
    sextant_model *cropping = load("colours.sextant", NULL);
    sextant_image *image;
    sextant_predictions *top;
    sextant_detections *found;
    OK(sextant_image_from_pixels((uint8_t[]){90, 60, 20, 80}, 4, 1, 0, SEXTANT_PIXELS_GREY, &image));
    OK(sextant_model_classify(bare, image, 1, &top));
    sextant_free(top);
    FAILS(sextant_model_detect(bare, image, 0, &found), INVALID, "() for a classifier, or sextant_model_run()");
    FAILS(sextant_model_classify(boxes, image, 1, &top), INVALID, "\nhelp: use sextant_model_detect()");
    FAILS(sextant_model_classify(cropping, image, 1, &top), SHAPE, "give `sextant convert --resize ");
    sextant_free(bare), sextant_free(boxes), sextant_free(cropping);

    sextant_model *weightless = load("lenet", NULL);
    sextant_set_warning_callback(NULL, NULL);
    FAILS(sextant_model_classify(weightless, image, 1, &top), INVALID, "give a weights file with sextant_model_load()");
    sextant_free(weightless), sextant_free(image);
}

int main(void) {
    int warnings = 0;
    sextant_set_warning_callback(count_warning, &warnings);
    sextant_model *model = load("colours.sextant", NULL);
    for (size_t gap = 0; gap <= 5; gap += 5) {
        prepare(model, SEXTANT_PIXELS_GREY, "y", gap);
        prepare(model, SEXTANT_PIXELS_RGB, "rgb", gap);
        prepare(model, SEXTANT_PIXELS_BGR, "bgr", gap);
        prepare(model, SEXTANT_PIXELS_RGBA, "rgba", gap);
        prepare(model, SEXTANT_PIXELS_BGRA, "bgra", gap);
    }
    classify(model);
    detect();
    CHECK(warnings == 0);
    mistakes();
    CHECK(warnings == 1);
    return 0;
}
