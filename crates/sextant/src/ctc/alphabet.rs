//! Between labels and text.

use sextant_decoding as decoding;

use super::ErrorRates;
use crate::{Model, Result};

/// The character that each class but the blank stands for, in any script.
///
/// Text is taken in Unicode's composed form (NFC), with one space between words and none at either end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alphabet(pub(crate) decoding::Alphabet);

impl Alphabet {
    /// The characters in the order of their classes, with the blank put in as class `blank`.
    pub fn new(characters: &str, blank: usize) -> Result<Self> {
        Ok(Self(decoding::Alphabet::new(characters, blank)?))
    }

    /// The blank as class 0, and then the characters of these texts, by code point.
    pub fn from_texts(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        Ok(Self(decoding::Alphabet::from_transcripts(texts)?))
    }

    /// The number of classes, with the blank.
    pub fn classes(&self) -> usize {
        self.0.classes()
    }

    /// The class that stands for no character.
    pub fn blank(&self) -> usize {
        self.0.blank()
    }

    /// The labels of a text. It is an error if the alphabet lacks one of its characters.
    pub fn encode(&self, text: &str) -> Result<Vec<usize>> {
        self.0.encode(text)
    }

    /// The text of labels.
    pub fn decode(&self, labels: &[usize]) -> Result<String> {
        self.0.decode(labels)
    }
}

impl Model {
    /// The [labels](Self::labels) as an alphabet, if one is empty, for the blank, and the others are single characters.
    pub fn alphabet(&self) -> Option<Alphabet> {
        let (labels, blank) = (self.labels(), self.labels().iter().position(String::is_empty)?);
        let fits = |(class, label): (usize, &String)| class == blank || label.chars().count() == 1;
        labels.iter().enumerate().all(fits).then(|| Alphabet::new(&labels.concat(), blank).ok())?
    }

    /// Names the classes by an alphabet, which is then saved with the model.
    pub fn set_alphabet(&mut self, alphabet: &Alphabet) {
        self.set_labels(alphabet.0.characters().iter().map(String::from_iter));
    }
}

/// The character and word errors of `(truth, found)` pairs, summed over all of them.
///
/// ```
/// let errors = sextant::ctc::error_rates([("one two", "one too")]);
/// assert_eq!((errors.characters.rate(), errors.words.rate()), (Some(1.0 / 7.0), Some(0.5)));
/// ```
pub fn error_rates(pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> ErrorRates {
    let mut rates = ErrorRates::default();
    pairs.into_iter().for_each(|(truth, found)| rates.add(truth.as_ref(), found.as_ref()));
    rates
}
