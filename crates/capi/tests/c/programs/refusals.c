#include "checks.h"

#define LACKS(call, argument) FAILS(call, INVALID, "`" argument "` is NULL")

static sextant_device *device;
static sextant_model *model;
static sextant_tensor *tensor;
static sextant_image *image;
static sextant_beam *beam;
static const uint8_t bytes[16];

static void null_pointers(void) {
    sextant_model *no_model;
    sextant_tensor *no_tensor;
    sextant_image *no_image;
    sextant_model_info *info;
    sextant_predictions *predictions;
    sextant_detections *detections;
    sextant_ctc_loss *loss;
    sextant_alignment *alignment;
    sextant_hypotheses *hypotheses;
    sextant_alphabet *alphabet;
    sextant_recognizer *recognizer;
    sextant_transcript *transcript;
    LACKS(sextant_device_list(NULL), "devices");
    LACKS(sextant_device_open("cpu", NULL, NULL), "device");
    LACKS(sextant_device_options_new(NULL), "options");
    LACKS(sextant_device_options_set_threads(NULL, 1), "options");
    LACKS(sextant_device_options_set_precision(NULL, SEXTANT_PRECISION_F16), "options");
    LACKS(sextant_model_load(NULL, NULL, device, &no_model), "source");
    LACKS(sextant_model_load("dense.prototxt", NULL, NULL, &no_model), "device");
    LACKS(sextant_model_load("dense.prototxt", NULL, device, NULL), "model");
    LACKS(sextant_model_load_labels(NULL, "labels.txt"), "model");
    LACKS(sextant_model_load_labels(model, NULL), "path");
    LACKS(sextant_model_describe(NULL, &info), "model");
    LACKS(sextant_tensor_new(SEXTANT_DTYPE_U8, NULL, 1, bytes, 1, &no_tensor), "shape");
    LACKS(sextant_tensor_new(SEXTANT_DTYPE_U8, NULL, 0, NULL, 1, &no_tensor), "data");
    LACKS(sextant_image_open(NULL, &no_image), "path");
    LACKS(sextant_image_from_pixels(NULL, 1, 1, 0, SEXTANT_PIXELS_RGB, &no_image), "pixels");
    LACKS(sextant_model_prepare(NULL, image, &no_tensor), "model");
    LACKS(sextant_model_prepare(model, NULL, &no_tensor), "image");
    LACKS(sextant_model_classify(NULL, image, 1, &predictions), "model");
    LACKS(sextant_model_classify(model, NULL, 1, &predictions), "image");
    LACKS(sextant_model_detect(NULL, image, 0, &detections), "model");
    LACKS(sextant_model_detect(model, NULL, 0, &detections), "image");
    LACKS(sextant_ctc_loss_new(0, NULL, &loss), "device");
    LACKS(sextant_ctc_loss_run(NULL, tensor, tensor, NULL, NULL, 0, NULL, NULL), "loss");
    LACKS(sextant_ctc_greedy(NULL, 0, &alignment), "logits");
    LACKS(sextant_ctc_beam_search(NULL, 0, beam, &hypotheses), "logits");
    LACKS(sextant_ctc_beam_search(tensor, 0, NULL, &hypotheses), "beam");
    LACKS(sextant_beam_set_best(NULL, 1), "beam");
    LACKS(sextant_beam_load_language(beam, NULL, "words.txt", NULL, 0, 0), "alphabet");
    LACKS(sextant_alphabet_new(NULL, 0, &alphabet), "characters");
    LACKS(sextant_recognizer_new(NULL, &recognizer), "model");
    LACKS(sextant_recognizer_alphabet(NULL, &alphabet), "recognizer");
    LACKS(sextant_recognizer_set_beam(NULL, beam), "recognizer");
    LACKS(sextant_recognizer_transcribe(NULL, NULL, 0, 8000, &transcript), "recognizer");
    CHECK(!sextant_tensor_dtype(NULL) && !sextant_tensor_rank(NULL) && !sextant_tensor_len(NULL));
    CHECK(!sextant_tensor_shape(NULL) && !sextant_tensor_data(NULL));
    sextant_free(NULL);

    FAILS(sextant_model_detect(model, image, 0, &detections), INVALID, "DetectionOutput");
    FAILS(sextant_recognizer_new(model, &recognizer), INVALID, "not a speech recogniser");
    FAILS(sextant_alphabet_new("a\xff", 0, &alphabet), INVALID, "`characters` is not UTF-8: a\\xff");
    FAILS(sextant_ctc_loss_new(SIZE_MAX, device, &loss), INVALID, "blank");
}

static void files(void) {
    sextant_model *none;
    sextant_image *no_image;
    FAILS(sextant_model_load("", NULL, device, &none), INVALID, "`source` is empty");
    FAILS(sextant_model_load("absent.onnx", NULL, device, &none), IO, "absent.onnx");
    FAILS(sextant_model_load("dense.prototxt", "absent.caffemodel", device, &none), IO, "absent.caffemodel");
    FAILS(sextant_model_load("broken.prototxt", NULL, device, &none), FORMAT, "broken.prototxt:2");
    FAILS(sextant_model_load("quantized.onnx", NULL, device, &none), UNSUPPORTED, "quantized.onnx");
    FAILS(sextant_image_open("labels.txt", &no_image), FORMAT, "labels.txt");
}

static void sizes(void) {
    sextant_tensor *none;
    sextant_image *no_image;
    size_t ones[33];
    for (size_t axis = 0; axis < 33; axis++) ones[axis] = 1;
    FAILS(sextant_tensor_new(0, ones, 1, bytes, 1, &none), INVALID, "0 is not a SEXTANT_DTYPE_");
    FAILS(sextant_tensor_new(-7, ones, 1, bytes, 1, &none), INVALID, "-7 is not a SEXTANT_DTYPE_");
    FAILS(sextant_tensor_new(SEXTANT_DTYPE_F32, ones, 1, bytes, 8, &none), SHAPE, "`size` is 8");
    FAILS(sextant_tensor_new(SEXTANT_DTYPE_F32, (size_t[]){SIZE_MAX / 4 + 2}, 1, bytes, 4, &none), LIMIT, "`data`");
    FAILS(sextant_tensor_new(SEXTANT_DTYPE_U8, (size_t[]){0, SIZE_MAX}, 2, NULL, 0, &none), LIMIT, "too large");
    FAILS(sextant_tensor_new(SEXTANT_DTYPE_U8, ones, 33, bytes, 1, &none), LIMIT, "33 axes");
    FAILS(sextant_tensor_new(SEXTANT_DTYPE_U8, ones, SIZE_MAX, bytes, 1, &none), LIMIT, "`shape`");
    FAILS(sextant_tensor_new(SEXTANT_DTYPE_U8, ones, 1, bytes, SIZE_MAX, &none), LIMIT, "`data`");
    FAILS(sextant_tensor_new(SEXTANT_DTYPE_U8, (void *)((char *)ones + 1), 1, bytes, 1, &none), INVALID, "not aligned");
    FAILS(sextant_image_from_pixels(bytes, 1, 1, 0, 6, &no_image), INVALID, "6 is not a SEXTANT_PIXELS_");
    FAILS(sextant_image_from_pixels(bytes, 2, 0, 0, SEXTANT_PIXELS_RGB, &no_image), INVALID, "no pixels");
    FAILS(sextant_image_from_pixels(bytes, 2, 2, 5, SEXTANT_PIXELS_RGB, &no_image), INVALID, "`stride` is 5");
    FAILS(sextant_image_from_pixels(bytes, 2, 2, (size_t)-6, SEXTANT_PIXELS_RGB, &no_image), LIMIT, "`pixels`");
    FAILS(sextant_image_from_pixels(bytes, SIZE_MAX, 2, 0, SEXTANT_PIXELS_RGBA, &no_image), LIMIT, "limit");
    FAILS(sextant_image_from_pixels(bytes, 60000, 60000, 0, SEXTANT_PIXELS_GREY, &no_image), LIMIT, "limit");
}

static void runs(void) {
    const char *names[] = {"x", "shift"};
    const sextant_tensor *inputs[] = {tensor, tensor};
    sextant_outputs *outputs;
    LACKS(sextant_model_run(NULL, names, inputs, 2, &outputs), "model");
    LACKS(sextant_model_run(model, NULL, inputs, 2, &outputs), "input_names");
    LACKS(sextant_model_run(model, names, NULL, 2, &outputs), "inputs");
    LACKS(sextant_model_run(model, names, inputs, 2, NULL), "outputs");
    LACKS(sextant_model_run(model, (const char *[]){"x", NULL}, inputs, 2, &outputs), "input_names");
    LACKS(sextant_model_run(model, names, (const sextant_tensor *[]){tensor, NULL}, 2, &outputs), "inputs");
    LACKS(sextant_model_run_for(NULL, names, inputs, 2, names, 1, &outputs), "model");
    LACKS(sextant_model_run_for(model, names, inputs, 2, NULL, 1, &outputs), "names");
    FAILS(sextant_model_run(model, (const char *[]){"\xe9"}, inputs, 1, &outputs), INVALID, "not UTF-8");
    FAILS(sextant_model_run(model, (const char *[]){"y"}, inputs, 1, &outputs), INVALID, "no input `y`\nhelp: ");
    FAILS(sextant_model_run(model, (const char *[]){"x", "x"}, inputs, 2, &outputs), INVALID, "twice");
    FAILS(sextant_model_run(model, NULL, NULL, 0, &outputs), INVALID, "`x`");
    FAILS(sextant_model_run(model, names, inputs, SIZE_MAX, &outputs), LIMIT, "`input_names`");
    FAILS(sextant_model_run(model, names, inputs, 2, &outputs), SHAPE, "`sum`");
}

int main(void) {
    OK(sextant_device_open("cpu", NULL, &device));
    OK(sextant_image_from_pixels(bytes, 2, 2, 0, SEXTANT_PIXELS_RGBA, &image));
    OK(sextant_beam_new(4, &beam));
    model = load_dense(), tensor = matrix(1, 3, (float[]){1, 2, 3});
    null_pointers();
    files();
    sizes();
    runs();
    sextant_free(device), sextant_free(image), sextant_free(beam), sextant_free(model), sextant_free(tensor);
    return 0;
}
