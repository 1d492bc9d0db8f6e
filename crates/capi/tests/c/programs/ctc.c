/* Expected values are from the definition: a sum over every path. The classes are `a`, `b` and the blank. */
#include "checks.h"

enum { FRAMES = 4, BATCH = 3, CLASSES = 3, BLANK = 2 };

static float logits[FRAMES][BATCH][CLASSES];

static double probability_of(size_t sample, size_t frames, const size_t *labels, size_t count) {
    double total = 0;
    for (size_t path = 0; path < pow(CLASSES, frames) - 0.5; path++) {
        double probability = 1;
        size_t spelled[FRAMES], length = 0, previous = BLANK;
        for (size_t frame = 0, rest = path; frame < frames; frame++, rest /= CLASSES) {
            const float *row = logits[frame][sample];
            size_t label = rest % CLASSES;
            probability *= exp(row[label]) / (exp(row[0]) + exp(row[1]) + exp(row[2]));
            if (label != BLANK && label != previous) spelled[length++] = label;
            previous = label;
        }
        if (length == count && memcmp(spelled, labels, count * sizeof(size_t)) == 0) total += probability;
    }
    return total;
}

/* The last sample is too short for its labels. */
static void losses(void) {
    const size_t labels[BATCH][2] = {{0, 0}, {1, 0}, {1, 1}}, lengths[] = {4, 3, 2}, label_lengths[] = {2, 1, 2};
    sextant_dtype whole = sizeof(size_t) == 8 ? SEXTANT_DTYPE_U64 : SEXTANT_DTYPE_U32;
    sextant_device *device;
    sextant_ctc_loss *loss;
    sextant_tensor *scores, *targets, *gradient;
    float found[BATCH], alone[BATCH];
    OK(sextant_device_open("cpu", NULL, &device));
    OK(sextant_ctc_loss_new(BLANK, device, &loss));
    OK(sextant_tensor_new(SEXTANT_DTYPE_F32, (size_t[]){FRAMES, BATCH, CLASSES}, 3, logits, sizeof logits, &scores));
    OK(sextant_tensor_new(whole, (size_t[]){BATCH, 2}, 2, labels, sizeof labels, &targets));
    OK(sextant_ctc_loss_run(loss, scores, targets, lengths, label_lengths, BATCH, found, &gradient));
    OK(sextant_ctc_loss_run(loss, scores, targets, lengths, label_lengths, BATCH, alone, NULL));
    CHECK(isinf(found[2]) && isinf(alone[2]) && sextant_tensor_len(gradient) == FRAMES * BATCH * CLASSES);
#define LOSS(sample) -log(probability_of(sample, lengths[sample], labels[sample], label_lengths[sample]))
    for (size_t sample = 0; sample < 2; sample++) NEAR(found[sample], LOSS(sample)), NEAR(alone[sample], LOSS(sample));
    const float *slopes = sextant_tensor_data(gradient), step = 1.0 / 256;
    for (size_t at = 0; at < FRAMES * BATCH * CLASSES; at++) {
        size_t sample = at / CLASSES % BATCH;
        float *logit = &logits[at / CLASSES / BATCH][sample][at % CLASSES];
        *logit += step;
        double above = LOSS(sample);
        *logit -= 2 * step;
        NEAR(slopes[at], sample == 2 ? 0 : (above - LOSS(sample)) / (2 * step));
        *logit += step;
    }
    sextant_free(gradient);

#define RUN(...) sextant_ctc_loss_run(loss, __VA_ARGS__)
    FAILS(RUN(scores, targets, lengths, label_lengths, 2, found, &gradient), SHAPE, "batch of 3");
    CHECK(gradient == NULL);
    FAILS(RUN(scores, targets, (size_t[]){4, SIZE_MAX, 2}, label_lengths, 3, found, NULL), INVALID, "sample 1");
    FAILS(RUN(scores, targets, NULL, label_lengths, 3, found, NULL), INVALID, "`input_lengths` is NULL");
    FAILS(RUN(scores, targets, lengths, NULL, 3, found, NULL), INVALID, "`label_lengths` is NULL");
    FAILS(RUN(scores, targets, lengths, label_lengths, 3, NULL, NULL), INVALID, "`losses` is NULL");
    FAILS(RUN(NULL, targets, lengths, label_lengths, 3, found, NULL), INVALID, "`logits` is NULL");
    FAILS(RUN(scores, NULL, lengths, label_lengths, 3, found, NULL), INVALID, "`labels` is NULL");
    sextant_free(scores), sextant_free(targets), sextant_free(loss), sextant_free(device);
}

static void greedy(void) {
    sextant_tensor *scores = matrix(5, 3, (float[]){2, 0, 0, 2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 2, 0});
    sextant_alignment *path;
    OK(sextant_ctc_greedy(scores, BLANK, &path));
    CHECK(path->count == 3 && !memcmp(path->labels, (size_t[]){0, 0, 1}, sizeof(size_t[3])));
    CHECK(!memcmp(path->starts, (size_t[]){0, 3, 4}, sizeof(size_t[3])));
    CHECK(!memcmp(path->ends, (size_t[]){2, 4, 5}, sizeof(size_t[3])));
    NEAR(path->score, 5 * log(exp(2) / (exp(2) + 2)));
    sextant_free(path);
    FAILS(sextant_ctc_greedy(scores, 3, &path), INVALID, "blank");
    sextant_free(scores);
}

/* Four frames can spell 15 sequences, and this beam keeps them all. */
static void search(void) {
    float first[FRAMES][CLASSES];
    for (size_t frame = 0; frame < FRAMES; frame++) memcpy(first[frame], logits[frame][0], sizeof first[frame]);
    sextant_tensor *scores = matrix(FRAMES, CLASSES, &first[0][0]);
    sextant_beam *beam;
    sextant_hypotheses *best, *all, *steered;
    OK(sextant_beam_new(64, &beam));
    OK(sextant_ctc_beam_search(scores, BLANK, beam, &best));
    OK(sextant_beam_set_best(beam, 64));
    OK(sextant_ctc_beam_search(scores, BLANK, beam, &all));
    CHECK(best->count == 1 && all->count == 15 && best->items[0]->score == all->items[0]->score);
    for (size_t rank = 0; rank < all->count; rank++) {
        const sextant_hypothesis *one = all->items[rank];
        NEAR(one->score, log(probability_of(0, FRAMES, one->labels, one->count)));
        CHECK(one->acoustic_score == one->score && (rank == 0 || one->score <= all->items[rank - 1]->score));
    }

    /* The language model gives `b` and the end of the text a tenth each. */
    sextant_alphabet *alphabet;
    OK(sextant_alphabet_new("ab", BLANK, &alphabet));
    OK(sextant_beam_load_language(beam, alphabet, NULL, "lm.arpa", 2, 20));
    FAILS(sextant_beam_load_language(beam, alphabet, NULL, "labels.txt", 2, 20), FORMAT, "labels.txt");
    sextant_free(alphabet);
    OK(sextant_ctc_beam_search(scores, BLANK, beam, &steered));
    CHECK(steered->items[0]->count == 1 && steered->items[0]->labels[0] == 1);
    NEAR(steered->items[0]->score - steered->items[0]->acoustic_score, 2 * log(0.01) + 20);
    sextant_free(best), sextant_free(all), sextant_free(steered), sextant_free(beam);

    OK(sextant_beam_new(0, &beam));
    FAILS(sextant_ctc_beam_search(scores, BLANK, beam, &all), INVALID, "beam");
    sextant_free(beam), sextant_free(scores);
}

int main(void) {
    for (size_t at = 0; at < FRAMES * BATCH * CLASSES; at++)
        logits[at / CLASSES / BATCH][at / CLASSES % BATCH][at % CLASSES] = (at * at + at * 3) % 11 / 4.0 - 1;
    losses();
    greedy();
    search();
    return 0;
}
