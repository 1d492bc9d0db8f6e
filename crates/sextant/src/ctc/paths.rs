//! Single paths through one sample's logits: the likeliest, and the likeliest that spells given labels.

use sextant_decoding::{self as decoding, Logits};
use sextant_graph::{Error, Term, limits, shape};

use super::{Alphabet, LabelSpan, WordSpan};
use crate::{Result, Tensor};

/// One path through the frames.
#[derive(Clone, Debug, PartialEq)]
pub struct Alignment(pub(crate) decoding::Alignment);

impl Alignment {
    /// What it spells.
    pub fn labels(&self) -> Vec<usize> {
        self.0.labels()
    }

    /// Each label with its frames, in order. Frames in no span are blank.
    pub fn spans(&self) -> &[LabelSpan] {
        &self.0.spans
    }

    /// The runs of labels between spaces, with their frames.
    pub fn words(&self, alphabet: &Alphabet) -> Result<Vec<WordSpan>> {
        self.0.words(&alphabet.0)
    }

    /// The log probability of the whole path, with its blanks.
    pub fn score(&self) -> f64 {
        self.0.score
    }
}

/// The likeliest class of each frame, with repeats merged and blanks dropped. The logits are one sample's, as frames x
/// classes or with a batch of 1 between those; [`split`] takes a batch apart.
pub fn greedy(logits: &Tensor, blank: usize) -> Result<Alignment> {
    with_sample(logits, blank, |logits| Ok(Alignment(decoding::greedy(logits))))
}

/// Forced alignment: the likeliest path through one sample's logits that spells `labels`.
///
/// It is exact up to 2,047 labels. Beyond that, paths far from the best so far are dropped, which keeps time and memory
/// linear.
pub fn align(logits: &Tensor, labels: &[usize], blank: usize) -> Result<Alignment> {
    with_sample(logits, blank, |logits| decoding::align(logits, labels).map(Alignment))
}

/// From logits of frames x batch x classes, each sample's own frames x classes.
pub fn split(logits: &Tensor, lengths: &[usize]) -> Result<Vec<Tensor>> {
    let ([frames, batch, classes], logits) = (batch_extents(logits)?, logits.to_f32()?);
    if lengths.len() != batch {
        return Err(Error::shape(format!("there are {} lengths for a batch of {batch}", lengths.len())));
    }
    let all = logits.values::<f32>()?;
    let own = |(sample, &length): (usize, &usize)| {
        if length > frames {
            let fault = format!("its length is {length}, but the tensor has {frames} frames");
            return Err(Error::invalid(format!("sample {sample} of the batch: {fault}")));
        }
        let mut values = limits::reserved(length * classes)?;
        (0..length).for_each(|frame| values.extend_from_slice(&all[(frame * batch + sample) * classes..][..classes]));
        Tensor::new(&[length, classes], values)
    };
    lengths.iter().enumerate().map(own).collect::<Result<_, Error>>()
}

pub(super) fn batch_extents(logits: &Tensor) -> Result<[usize; 3], Error> {
    logits.shape().try_into().map_err(|_| {
        Error::shape(format!("the logits must be frames x batch x classes, not {}", shape::text(logits.shape())))
    })
}

pub(super) fn with_sample<T>(
    logits: &Tensor,
    blank: usize,
    decode: impl FnOnce(&Logits<'_>) -> Result<T, Error>,
) -> Result<T> {
    let (&[_, classes] | &[_, 1, classes]) = logits.shape() else {
        let message = format!("one sample's logits must be frames x classes, not {}", shape::text(logits.shape()));
        return Err(Error::shape(message).with_help(format!("take one sample of a batch with {}", Term::OneSample)));
    };
    decode(&Logits::new(logits.to_f32()?.values()?, classes, blank)?)
}
