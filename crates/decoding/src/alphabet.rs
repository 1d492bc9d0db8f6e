//! The characters that a model's classes stand for.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use sextant_graph::{Error, Result};
use unicode_normalization::UnicodeNormalization;

/// The scripts that put no space between words: Thai, Lao and Tibetan; Burmese; Khmer; kana and Han.
const UNSPACED: [RangeInclusive<char>; 4] =
    ['\u{e00}'..='\u{fff}', '\u{1000}'..='\u{109f}', '\u{1780}'..='\u{17ff}', '\u{3040}'..='\u{9fff}'];

/// Text as it is learnt and compared: in NFC, without byte-order marks, with each run of Unicode white space (tabs,
/// line ends, no-break and ideographic spaces) as one U+0020, and none at either end. Case and punctuation stay.
pub fn normalize(text: &str) -> String {
    let composed: String = text.chars().filter(|&character| character != '\u{feff}').nfc().collect();
    composed.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// One Unicode scalar value for each class but the blank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct Alphabet {
    /// By class; `None` at the blank.
    characters: Vec<Option<char>>,
    labels: HashMap<char, usize>,
    blank: usize,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    characters: String,
    blank: usize,
}

impl TryFrom<Stored> for Alphabet {
    type Error = Error;

    fn try_from(stored: Stored) -> Result<Self> {
        Self::new(&stored.characters, stored.blank)
    }
}

impl From<Alphabet> for Stored {
    fn from(alphabet: Alphabet) -> Self {
        Self { characters: alphabet.characters.iter().flatten().collect(), blank: alphabet.blank }
    }
}

impl Alphabet {
    /// The characters in the order of their classes, with the blank put in as class `blank`.
    pub fn new(characters: &str, blank: usize) -> Result<Self> {
        let mut characters: Vec<_> = characters.chars().map(Some).collect();
        if characters.is_empty() {
            return Err(Error::invalid("the alphabet has no characters"));
        }
        if blank > characters.len() {
            let count = characters.len();
            return Err(Error::invalid(format!("the blank is class {blank}, but the alphabet has {count} characters")));
        }
        characters.insert(blank, None);
        let mut labels = HashMap::new();
        for (label, &character) in characters.iter().enumerate() {
            if let Some(character) = character
                && labels.insert(character, label).is_some()
            {
                return Err(Error::invalid(format!("the alphabet has {} twice", named(character))));
            }
        }
        Ok(Self { characters, labels, blank })
    }

    /// The blank as class 0, then the characters of the [`normalize`]d transcripts by code point. So the space is a
    /// class only if some transcript has two words.
    pub fn from_transcripts(transcripts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let mut seen = BTreeSet::new();
        for transcript in transcripts {
            seen.extend(normalize(transcript.as_ref()).chars());
        }
        if seen.is_empty() {
            return Err(Error::invalid("every transcript is empty, so there is no alphabet to learn"));
        }
        Self::new(&String::from_iter(seen), 0)
    }

    /// The number of classes, with the blank.
    pub fn classes(&self) -> usize {
        self.characters.len()
    }

    /// The class that stands for no character.
    pub fn blank(&self) -> usize {
        self.blank
    }

    /// By class, with none at the blank.
    pub fn characters(&self) -> &[Option<char>] {
        &self.characters
    }

    /// The label that parts words, if there is one.
    pub fn space(&self) -> Option<usize> {
        self.label(' ')
    }

    /// Whether most of its letters are of scripts that put no space between words.
    pub fn is_unspaced(&self) -> bool {
        let letters = || self.characters.iter().flatten().filter(|character| character.is_alphabetic());
        2 * letters().filter(|letter| UNSPACED.iter().any(|script| script.contains(letter))).count() > letters().count()
    }

    pub(crate) fn label(&self, character: char) -> Option<usize> {
        self.labels.get(&character).copied()
    }

    /// The labels of the [`normalize`]d text.
    pub fn encode(&self, text: &str) -> Result<Vec<usize>> {
        let unknown = |index: usize, character| {
            Error::invalid(format!("character {} of the text, {}, is not in the alphabet", index + 1, named(character)))
                .with_help("change the text, or train with transcripts that have this character")
        };
        let text = normalize(text);
        let label = |(index, character)| self.label(character).ok_or_else(|| unknown(index, character));
        text.chars().enumerate().map(label).collect()
    }

    /// The [`normalize`]d text of the labels.
    pub fn decode(&self, labels: &[usize]) -> Result<String> {
        let character = |&label: &usize| {
            self.characters.get(label).copied().flatten().ok_or_else(|| {
                let (classes, blank) = (self.classes(), self.blank);
                Error::invalid(format!("class {label} is no character: there are {classes}, and the blank is {blank}"))
            })
        };
        Ok(normalize(&labels.iter().map(character).collect::<Result<String>>()?))
    }
}

/// The code point tells apart characters that look alike, or do not show.
fn named(character: char) -> String {
    format!("`{}` (U+{:04X})", character.escape_debug(), u32::from(character))
}
