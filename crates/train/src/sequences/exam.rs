//! Character and word error, with greedy decoding.

use std::ops::ControlFlow;
use std::sync::Arc;

use sextant_decoding::{Alphabet, ErrorRates, Logits, greedy};
use sextant_graph::layers::CtcTotal;
use sextant_graph::{Error, Model, Result, Tensor, shape};
use sextant_runtime::{Ranks, parallel};

use super::{Scores, Sequences, Wiring, likelihood, size_class};
use crate::exam::pooled;
use crate::{Evaluation, Exam, Infer, Metric};

/// The samples that are held at once.
const ROUND: usize = 256;
/// The loss takes time by a sample's frames times its label's length, and is left out above this.
const MAX_CELLS: usize = 1 << 22;

/// The sums that an [`Evaluation`] of texts is made from.
#[derive(Default)]
pub struct Tally {
    rates: ErrorRates,
    count: usize,
    loss: f64,
    /// The samples that are in the loss.
    losses: usize,
}

impl Tally {
    /// Counts a sample's errors.
    pub fn add(&mut self, truth: &str, found: &str) {
        self.rates.add(truth, found);
        self.count += 1;
    }

    /// Counts a sample's loss, unless no path spells its text.
    pub fn add_loss(&mut self, wiring: &Wiring, alphabet: &Alphabet, scores: &Scores, truth: &str) {
        let frames = scores.values.len() / scores.classes;
        let Some(label) = alphabet.encode(truth).ok().filter(|it| it.len().saturating_mul(frames) <= MAX_CELLS) else {
            return;
        };
        let loss = likelihood::loss(scores, alphabet.blank(), &label);
        let share = if wiring.loss.total == CtcTotal::MeanByLabel { label.len().max(1) } else { 1 };
        if loss.is_finite() {
            self.loss += f64::from(wiring.loss_weight) * loss / share as f64;
            self.losses += 1;
        }
    }

    /// The result over all ranks, unless one has given up. `skipped` are this rank's own.
    pub fn pooled(&self, ranks: Ranks, has_given_up: bool, skipped: usize) -> Result<Option<Evaluation>> {
        let ErrorRates { characters, words, .. } = self.rates;
        let counts = [characters.edits, characters.length, words.edits, words.length].map(|count| count as f64);
        let others = [self.count as f64, self.loss, self.losses as f64, skipped as f64];
        Ok(pooled(ranks, has_given_up, &[counts, others].concat())?.map(|sums| {
            let mut rates = self.rates;
            [rates.characters.edits, rates.characters.length, rates.words.edits, rates.words.length] =
                std::array::from_fn(|at| sums[at] as u64);
            Self { rates, count: sums[4] as usize, loss: sums[5], losses: sums[6] as usize }
                .evaluation(sums[7] as usize)
        }))
    }

    fn evaluation(&self, skipped: usize) -> Evaluation {
        let (cer, wer) = (self.rates.characters.rate(), self.rates.words.rate());
        let metric =
            |(name, rate): (&str, Option<f64>)| Some(Metric { name: name.to_owned(), value: rate?, loss_weight: 0.0 });
        let metrics = [("cer", cer), ("wer", wer)].into_iter().filter_map(metric).collect();
        let loss = (self.losses > 0).then(|| self.loss / self.losses as f64);
        Evaluation { count: self.count, skipped, loss, cer, wer, metrics, ..Evaluation::default() }
    }
}

/// Tests a model with a CTC loss on [`Sequences`]. Its loss is the mean of the samples' own.
pub struct SequenceExam {
    model: Arc<Model>,
    wiring: Wiring,
    alphabet: Alphabet,
    data: Arc<dyn Sequences>,
}

pub(super) fn check_alphabet(wiring: &Wiring, classes: usize, alphabet: &Alphabet) -> Result<()> {
    let (blank, needed, its_blank) = (wiring.blank(classes), alphabet.classes(), alphabet.blank());
    if (classes, blank) == (needed, its_blank) {
        return Ok(());
    }
    let message = format!(
        "the model has {classes} classes with blank {blank}, but the alphabet has {needed} with blank {its_blank}"
    );
    Err(Error::shape(message).with_help("the last layer needs an output for each character, and one for the blank"))
}

impl SequenceExam {
    /// A character that the alphabet lacks counts as an error.
    pub fn new(model: Model, alphabet: &Alphabet, data: Arc<dyn Sequences>) -> Result<Self> {
        Ok(Self { wiring: Wiring::of(&model)?, model: Arc::new(model), alphabet: alphabet.clone(), data })
    }

    /// The network.
    pub fn model(&self) -> &Arc<Model> {
        &self.model
    }

    fn read(&self, index: usize) -> Result<Tensor> {
        let (values, frame) = (self.data.read(index, None)?, self.data.frame_shape());
        Tensor::new(&[frame, &[values.len() / shape::len(frame).max(1)]].concat(), values)
    }

    fn count(&self, index: usize, scores: &Scores, tally: &mut Tally) -> Result<()> {
        let logits = Logits::new(&scores.values, scores.classes, self.alphabet.blank())?;
        tally.add(self.data.text(index), &self.alphabet.decode(&greedy(&logits).labels())?);
        tally.add_loss(&self.wiring, &self.alphabet, scores, self.data.text(index));
        Ok(())
    }
}

impl Exam for SequenceExam {
    fn check(&self, trained: &Model) -> Result<()> {
        let mut model = Model::clone(&self.model);
        model.weights.extend(trained.weights.clone());
        let longest = (0..self.data.len()).map(|index| self.data.frames(index)).max().unwrap_or(0);
        let shapes = self.wiring.shapes(1, self.data.frame_shape(), size_class(longest), 1);
        let classes = self.wiring.classes(&model, &shapes).map_err(|error| error.prefixed("the test data: "))?;
        check_alphabet(&self.wiring, classes, &self.alphabet)
    }

    fn take(
        &self,
        ranks: Ranks,
        infer: &mut Infer<'_>,
        watch: &mut dyn FnMut(usize, usize) -> ControlFlow<()>,
    ) -> Result<Option<Evaluation>> {
        let mut indexes: Vec<usize> = (ranks.rank()..self.data.len()).step_by(ranks.count()).collect();
        indexes.sort_by_key(|&index| std::cmp::Reverse(size_class(self.data.frames(index))));
        let (mut tally, mut skipped) = (Tally::default(), if ranks.rank() == 0 { self.data.skipped() } else { 0 });
        for (round, members) in indexes.chunks(ROUND).enumerate() {
            if watch(round * ROUND, indexes.len()).is_break() {
                return tally.pooled(ranks, true, skipped);
            }
            let outcomes = parallel::map((!self.data.is_slow()).then_some(1), members, |&index| Ok(self.read(index)))?;
            let (mut read, mut samples) = (Vec::new(), Vec::new());
            for (&index, outcome) in members.iter().zip(outcomes) {
                match outcome {
                    Ok(sample) => _ = (read.push(index), samples.push(sample)),
                    Err(error) => {
                        tracing::warn!("skipped {}: {}", self.data.place(index), error.message());
                        skipped += 1;
                    }
                }
            }
            for (index, scores) in read.into_iter().zip(self.wiring.scores(infer, &self.model, &samples)?) {
                self.count(index, &scores, &mut tally).map_err(|error| self.data.place(index).blame(error))?;
            }
        }
        let _ = watch(indexes.len(), indexes.len());
        tally.pooled(ranks, false, skipped)
    }
}
