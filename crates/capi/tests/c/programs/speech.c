#include "checks.h"

enum { RATE = 16000, LETTER = RATE / 10, COUNT = 9 * LETTER };

static float samples[COUNT];

/* The model learnt that each letter is a chord. */
static void speak(const char *text) {
    const double turn = 8 * atan(1);
    for (size_t at = 0; at < COUNT; at++) {
        double time = (double)(at % LETTER) / RATE, pitch = 300 + 330 * (text[at / LETTER] - 'a');
        double chord = sin(turn * pitch * time) + sin(turn * (pitch + 1700) * time);
        samples[at] = text[at / LETTER] == ' ' ? 0 : 0.2 * sin(turn * 5 * time) * chord;
    }
}

static void count_warning(const char *message, void *count) {
    CHECK(strstr(message, "`xyz`") != NULL);
    ++*(int *)count;
}

int main(void) {
    sextant_model *model = load("kept.sextant", NULL);
    sextant_recognizer *recognizer;
    sextant_transcript *heard;
    OK(sextant_recognizer_new(model, &recognizer));
    sextant_free(model);
    FAILS(sextant_recognizer_transcribe(recognizer, samples, COUNT, RATE, &heard), INVALID, "silent\nhelp: ");

    speak("abc    dd");
    OK(sextant_recognizer_transcribe(recognizer, samples, COUNT, RATE, &heard));
    SAME(heard->text, "abc dd");
    CHECK(heard->word_count == 2 && heard->alternative_count == 0);
    const sextant_word *word = heard->words[1];
    SAME(word->text, "dd");
    CHECK(0.67 < word->start && word->start < word->end && word->end < 0.93);
    CHECK(0.5 < word->confidence && word->confidence <= 1);
    sextant_free(heard);

    sextant_alphabet *alphabet;
    sextant_beam *beam;
    int warnings = 0;
    OK(sextant_recognizer_alphabet(recognizer, &alphabet));
    OK(sextant_beam_new(16, &beam));
    OK(sextant_beam_set_best(beam, 2));
    for (int round = 0; round < 4; round++) {
        if (round > 0) sextant_set_warning_callback(round == 2 ? NULL : count_warning, &warnings);
        OK(sextant_beam_load_language(beam, alphabet, "words.txt", NULL, 0, 0));
        CHECK(warnings == (round + 1) / 2);
    }
    OK(sextant_recognizer_set_beam(recognizer, beam));
    FAILS(sextant_recognizer_set_beam(recognizer, NULL), INVALID, "`beam` is NULL");
    sextant_free(beam), sextant_free(alphabet);
    OK(sextant_recognizer_transcribe(recognizer, samples, COUNT, RATE, &heard));
    SAME(heard->text, "abd dd");
    CHECK(heard->alternative_count == 2 && heard->alternatives[0]->score > heard->alternatives[1]->score);
    SAME(heard->alternatives[0]->text, "abd dd");
    sextant_free(heard);

    FAILS(sextant_recognizer_transcribe(recognizer, NULL, COUNT, RATE, &heard), INVALID, "`samples` is NULL");
    FAILS(sextant_recognizer_transcribe(recognizer, samples, SIZE_MAX / 2, RATE, &heard), LIMIT, "`samples`");
    CHECK(sextant_recognizer_transcribe(recognizer, samples, COUNT, 0, &heard) && strstr(sextant_last_error(), "rate"));
    FAILS(sextant_recognizer_transcribe(recognizer, NULL, 0, RATE, &heard), INVALID, "recording");
    sextant_free(recognizer);
    return 0;
}
