//! The CTC loss, and decoding.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use sextant::ctc::{self, Alphabet, Beam, Language, LanguageModel, Loss};

use crate::arguments::{array, check_array, path, required, text};
use crate::device::sextant_device;
use crate::error::{guard, sextant_status};
use crate::ownership::{Arena, give, release};
use crate::tensor::sextant_tensor;

/// The CTC loss on a device. It keeps its plans, its kernels and its memory from batch to batch.
pub struct sextant_ctc_loss(Loss);

/// The character that each class but the blank stands for.
pub struct sextant_alphabet(pub(crate) Alphabet);

/// How a beam search goes.
pub struct sextant_beam(pub(crate) Beam);

/// One path through the frames. A label is a class other than the blank.
#[repr(C)]
pub struct sextant_alignment {
    /// The length of `labels`, of `starts` and of `ends`.
    pub count: usize,
    /// What it spells.
    pub labels: *const usize,
    /// The first frame of each label.
    pub starts: *const usize,
    /// The frame after the last of each label.
    pub ends: *const usize,
    /// The natural logarithm of the whole path's probability, with its blanks.
    pub score: f64,
}

/// One result of a beam search.
#[repr(C)]
pub struct sextant_hypothesis {
    /// The length of `labels`.
    pub count: usize,
    /// Without blanks.
    pub labels: *const usize,
    /// The natural logarithm of the probability of the paths that spell it, as far as the beam kept them.
    pub acoustic_score: f64,
    /// That, with the weighted language model and the word bonuses.
    pub score: f64,
}

/// What sextant_ctc_beam_search() gives.
#[repr(C)]
pub struct sextant_hypotheses {
    /// The length of `items`. It is 0 only if logits of minus infinity rule out all that a word list allows.
    pub count: usize,
    /// Best first.
    pub items: *const *const sextant_hypothesis,
}

/// Makes a loss with this class as the blank.
#[unsafe(no_mangle)]
pub extern "C" fn sextant_ctc_loss_new(
    blank: usize,
    device: Option<&sextant_device>,
    loss: Option<&mut MaybeUninit<*mut sextant_ctc_loss>>,
) -> sextant_status {
    give(loss, "loss", |_| Ok(sextant_ctc_loss(Loss::new(blank, &required(device, "device")?.0)?)))
}

/// Computes the loss of each sample: minus the natural logarithm of its labels' probability, or infinity if they need
/// more frames than it has.
///
/// `logits` is frames x batch x classes, before the softmax, and `labels` is batch x longest, of any type.
/// `input_lengths` (in frames), `label_lengths` and your array `losses` have `batch` elements each. `gradient` gets
/// that of the losses' sum, as floats in the shape of the logits: 0 past a sample's length, and where its loss is
/// infinite. It may be NULL, which is faster.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sextant_ctc_loss_run(
    loss: Option<&sextant_ctc_loss>,
    logits: Option<&sextant_tensor>,
    labels: Option<&sextant_tensor>,
    input_lengths: *const usize,
    label_lengths: *const usize,
    batch: usize,
    losses: *mut f32,
    gradient: Option<&mut MaybeUninit<*mut sextant_tensor>>,
) -> sextant_status {
    guard(|| {
        let gradient = gradient.map(|place| place.write(null_mut()));
        let (loss, logits) = (&required(loss, "loss")?.0, &required(logits, "logits")?.0);
        let labels = &required(labels, "labels")?.0;
        // SAFETY: each is null or an array of that count.
        let (input_lengths, label_lengths) =
            unsafe { (array(input_lengths, batch, "input_lengths")?, array(label_lengths, batch, "label_lengths")?) };
        (batch > 0).then(|| check_array(losses, batch, "losses")).transpose()?;
        let found = match gradient {
            Some(place) => {
                let found = loss.run(logits, labels, input_lengths, label_lengths)?;
                *place = release(sextant_tensor(found.gradient), Arena::default());
                found.losses
            }
            None => loss.losses(logits, labels, input_lengths, label_lengths)?,
        };
        for (sample, value) in (0..batch).zip(found) {
            // SAFETY: it is an array of `batch`.
            unsafe { losses.add(sample).write(value) };
        }
        Ok(())
    })
}

/// Takes the likeliest class of each frame, with repeats merged and blanks dropped. `logits` is one sample's: frames x
/// classes, or frames x 1 x classes. Log probabilities serve as well.
#[unsafe(no_mangle)]
pub extern "C" fn sextant_ctc_greedy(
    logits: Option<&sextant_tensor>,
    blank: usize,
    alignment: Option<&mut MaybeUninit<*mut sextant_alignment>>,
) -> sextant_status {
    give(alignment, "alignment", |arena| {
        let found = ctc::greedy(&required(logits, "logits")?.0, blank)?;
        Ok(sextant_alignment {
            count: found.spans().len(),
            labels: arena.array(found.labels()),
            starts: arena.array(found.spans().iter().map(|span| span.frames.start)),
            ends: arena.array(found.spans().iter().map(|span| span.frames.end)),
            score: found.score(),
        })
    })
}

/// Searches for the likeliest label sequences. `logits` is as for sextant_ctc_greedy().
#[unsafe(no_mangle)]
pub extern "C" fn sextant_ctc_beam_search(
    logits: Option<&sextant_tensor>,
    blank: usize,
    beam: Option<&sextant_beam>,
    hypotheses: Option<&mut MaybeUninit<*mut sextant_hypotheses>>,
) -> sextant_status {
    give(hypotheses, "hypotheses", |arena| {
        let all = ctc::beam_search(&required(logits, "logits")?.0, blank, &required(beam, "beam")?.0)?;
        let items = arena.list(&all, |arena, found| sextant_hypothesis {
            count: found.labels.len(),
            labels: arena.array(found.labels.iter().copied()),
            acoustic_score: found.acoustic_score,
            score: found.score,
        });
        Ok(sextant_hypotheses { count: all.len(), items })
    })
}

/// Makes a search that keeps `width` prefixes after each frame, such as 32, and gives the best result.
#[unsafe(no_mangle)]
pub extern "C" fn sextant_beam_new(width: usize, beam: Option<&mut MaybeUninit<*mut sextant_beam>>) -> sextant_status {
    give(beam, "beam", |_| Ok(sextant_beam(Beam::new(width))))
}

/// Makes the search give up to `count` results, and at most as many as it keeps.
#[unsafe(no_mangle)]
pub extern "C" fn sextant_beam_set_best(beam: Option<&mut sextant_beam>, count: usize) -> sextant_status {
    guard(|| {
        let beam = &mut required(beam, "beam")?.0;
        *beam = beam.clone().best(count);
        Ok(())
    })
}

/// Steers the search by a word list, an n-gram language model or both, spelled in `alphabet`.
///
/// `words` is the path of the only words that may be spelled, and `language_model` that of an ARPA file. Either may be
/// NULL. With a language model, its log probabilities are multiplied by `weight`, such as 0.5, and `word_bonus`, such
/// as 1, is added for each word.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sextant_beam_load_language(
    beam: Option<&mut sextant_beam>,
    alphabet: Option<&sextant_alphabet>,
    words: *const c_char,
    language_model: *const c_char,
    weight: f64,
    word_bonus: f64,
) -> sextant_status {
    guard(|| {
        let (beam, alphabet) = (&mut required(beam, "beam")?.0, &required(alphabet, "alphabet")?.0);
        // SAFETY: each is null or text.
        let (words, model) = unsafe { (path(words, "words")?, path(language_model, "language_model")?) };
        let (words, model) = (words.map(ctc::read_words).transpose()?, model.map(LanguageModel::open).transpose()?);
        let model = model.map(|model| model.weight(weight).word_bonus(word_bonus));
        *beam = beam.clone().language(&Language::new(alphabet, words.as_deref(), model.as_ref())?);
        Ok(())
    })
}

/// Makes an alphabet of the characters in the order of their classes, with the blank put in as class `blank`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sextant_alphabet_new(
    characters: *const c_char,
    blank: usize,
    alphabet: Option<&mut MaybeUninit<*mut sextant_alphabet>>,
) -> sextant_status {
    give(alphabet, "alphabet", |_| {
        // SAFETY: it is null or text.
        let characters = required(unsafe { text(characters, "characters") }?, "characters")?;
        Ok(sextant_alphabet(Alphabet::new(characters, blank)?))
    })
}
