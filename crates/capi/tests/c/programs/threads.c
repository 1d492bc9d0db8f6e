#include <pthread.h>

#include "checks.h"

static sextant_model *model;
static pthread_key_t key;

/* It runs as a thread ends, after the library has let go of that thread's error. */
static void call_late(void *unused) {
    (void)unused;
    CHECK(sextant_device_list(NULL) == SEXTANT_ERROR_INVALID && sextant_last_error() != NULL);
}

static void *work(void *own_name) {
    const char *names[] = {"x", "shift"}, *absent = own_name;
    float own = absent[0], x[9] = {own, 0, 0, own, 0, 0, own, 0, 0};
    SAME(sextant_last_error(), "");
    CHECK(pthread_setspecific(key, own_name) == 0);
    for (size_t round = 0; round < 60; round++) {
        size_t batch = 1 + round % 3;
        sextant_tensor *first = matrix(batch, 3, x), *second = matrix(batch, 2, (float[]){1, 2, 1, 2, 1, 2});
        const sextant_tensor *inputs[] = {first, second};
        sextant_outputs *outputs;
        FAILS(sextant_model_run_for(model, names, inputs, 2, &absent, 1, &outputs), INVALID, absent);
        const char *message = sextant_last_error();
        OK(sextant_model_run(model, names, inputs, 2, &outputs));
        CHECK(holds(outputs->tensors[0], 2 * batch, (float[]){1 + own, 2 - own, 1 + own, 2 - own, 1 + own, 2 - own}));
        CHECK(strstr(message, absent) != NULL);
        sextant_free(outputs), sextant_free(first), sextant_free(second);
    }
    return NULL;
}

int main(void) {
    char names[4][8] = {"1st", "2nd", "3rd", "4th"};
    pthread_t threads[4];
    model = load_dense();
    CHECK(pthread_key_create(&key, call_late) == 0);
    for (int index = 0; index < 4; index++) CHECK(pthread_create(&threads[index], NULL, work, names[index]) == 0);
    for (int index = 0; index < 4; index++) CHECK(pthread_join(threads[index], NULL) == 0);
    SAME(sextant_last_error(), "");
    sextant_free(model);
    return 0;
}
