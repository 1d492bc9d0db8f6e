//! An index with one entry for each sample, kept out of memory, for the kinds whose samples vary in length.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use sextant_graph::{Error, ErrorKind, Location, Result};
use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::bytes::{Bytes, Spill, Window};
use super::{Slot, malformed};

const ENTRY_BYTES: usize = 32;

/// The most different labels that are names.
const MAX_NAMES: usize = 100_000;

/// Numbers can be names too (`1`, `2`, `other`), but so many different ones are measurements.
const MAX_NUMBERS_AS_NAMES: usize = 1000;

const NO_NAME: u32 = u32::MAX;

/// A label as it was written. Whether a file's labels are numbers or names is known only at its end.
#[derive(Clone, Copy)]
pub(super) struct Label {
    /// NaN if it is none.
    number: f32,
    /// In the order of first use.
    name: u32,
}

impl Label {
    pub(super) const MISSING: Self = Self::number(f32::NAN);

    pub(super) const fn number(number: f32) -> Self {
        Self { number, name: NO_NAME }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// Where the sample's bytes are.
    pub(super) start: u64,
    pub(super) len: u32,
    /// Its line, or where its key is.
    pub(super) origin: u64,
    pub(super) label: Label,
    /// Whether the bytes are a message that says why it cannot be read.
    pub(super) faulty: bool,
}

impl Entry {
    pub(super) fn write(self, entries: &mut Spill) -> Result<()> {
        let Self { start, len, origin, label, faulty } = self;
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let words = [start, origin, pair(len, faulty.into()), pair(label.number.to_bits(), label.name)];
        entries.write(words.map(u64::to_le_bytes).as_flattened())
    }
}

/// Entries, and the bytes that they point into.
pub(super) struct Catalog {
    pub(super) entries: Bytes,
    pub(super) payloads: Bytes,
}

impl Catalog {
    pub(super) fn len(&self) -> usize {
        usize::try_from(self.entries.len() / ENTRY_BYTES as u64).unwrap_or(usize::MAX)
    }

    pub(super) fn entry(&self, index: usize, window: &mut Window) -> Result<Entry> {
        let (words, _) = window.read(&self.entries, index as u64 * ENTRY_BYTES as u64, ENTRY_BYTES)?.as_chunks();
        let [start, origin, extent, label] = std::array::from_fn(|word| u64::from_le_bytes(words[word]));
        let label = Label { number: f32::from_bits(label as u32), name: (label >> 32) as u32 };
        Ok(Entry { start, len: extent as u32, origin, label, faulty: extent >> 32 != 0 })
    }

    pub(super) fn payload<'w>(&'w self, entry: Entry, window: &'w mut Window) -> Result<&'w [u8]> {
        let bytes = window.read(&self.payloads, entry.start, entry.len as usize)?;
        if entry.faulty { Err(malformed(String::from_utf8_lossy(bytes))) } else { Ok(bytes) }
    }
}

/// A catalog that holds its own bytes, while it is written.
#[derive(Default)]
pub(super) struct Writer {
    entries: Spill,
    payloads: Spill,
}

impl Writer {
    /// Adds a sample's bytes, or the reason why it has none.
    pub(super) fn push(&mut self, origin: usize, label: Label, payload: Result<&[u8], &str>) -> Result<()> {
        let bytes = payload.unwrap_or_else(str::as_bytes);
        let len = bytes.len().try_into().map_err(|_| Error::new(ErrorKind::Limit, "a sample is over 4 GiB"))?;
        let entry = Entry { start: self.payloads.len(), len, origin: origin as u64, label, faulty: payload.is_err() };
        entry.write(&mut self.entries).and_then(|()| self.payloads.write(bytes))
    }

    pub(super) fn finish(self) -> Result<Catalog> {
        Ok(Catalog { entries: self.entries.finish()?, payloads: self.payloads.finish()? })
    }
}

/// Gathers the labels of a text file.
#[derive(Default)]
pub(super) struct Labeller {
    /// Each name's number in the order of first use, and the line of that use.
    names: BTreeMap<String, (u32, Option<usize>)>,
    numbers: usize,
    words: usize,
}

impl Labeller {
    /// `number` is what the text means, if it is one.
    pub(super) fn add(&mut self, text: &str, number: Option<f32>, line: Option<usize>) -> Result<Label> {
        *(if number.is_some() { &mut self.numbers } else { &mut self.words }) += 1;
        let text = class_name(text);
        let name = match (self.names.get(&*text), self.names.len()) {
            (Some(&(name, _)), _) => name,
            (None, MAX_NUMBERS_AS_NAMES..) if number.is_some() => NO_NAME,
            (None, MAX_NAMES..) => {
                return Err(Error::new(ErrorKind::Limit, format!("the labels name over {MAX_NAMES} classes")));
            }
            (None, next) => self.names.entry(text.into_owned()).or_insert((next as u32, line)).0,
        };
        Ok(Label { number: number.unwrap_or(f32::NAN), name })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// The labels are names if most are not numbers, or if all are among the `known` classes.
    pub(super) fn finish(self, file: &Path, known: Option<&[String]>) -> Result<Labels> {
        let sorted: Vec<String> = self.names.keys().cloned().collect();
        let classes = known.unwrap_or(&sorted);
        let numbering: BTreeMap<&String, usize> = classes.iter().zip(0..).collect();
        let all_known = known.is_some() && !self.is_empty() && sorted.iter().all(|name| numbering.contains_key(name));
        if self.words <= self.numbers && !all_known {
            return Ok(Labels::default());
        }
        warn_of_twins(file, &sorted);
        let mut of_name = vec![0.0; sorted.len()];
        for (name, &(order, line)) in &self.names {
            let unknown = || unknown_class(name, classes).at(Location { file: file.to_owned(), line });
            of_name[order as usize] = *numbering.get(name).ok_or_else(unknown)? as f32;
        }
        Ok(Labels { classes: Some(classes.to_vec()), of_name })
    }
}

/// A Mac spells the accents in a folder's name otherwise than a keyboard does.
pub(super) fn class_name(text: &str) -> Cow<'_, str> {
    if is_nfc(text) { Cow::Borrowed(text) } else { Cow::Owned(text.nfc().collect()) }
}

/// `Cat` and `cat.` are likely slips, but `A` and `a` are not, so they stay apart.
fn warn_of_twins(file: &Path, classes: &[String]) {
    let mut seen = BTreeMap::new();
    let twins = classes.iter().filter(|name| name.chars().count() > 2).find_map(|name| {
        let plain = name.nfkc().collect::<String>().to_lowercase().trim_end_matches('.').to_owned();
        Some((seen.insert(plain, name)?, name))
    });
    if let Some((one, other)) = twins {
        tracing::warn!("{}: `{one}` and `{other}` are taken as two classes", file.display());
    }
}

pub(super) fn unknown_class(name: &str, classes: &[String]) -> Error {
    let (shown, more) = (classes[..classes.len().min(10)].join(", "), if classes.len() > 10 { ", ..." } else { "" });
    Error::invalid(format!("the class `{name}` is not one of the {} that are trained", classes.len()))
        .with_help(format!("those are: {shown}{more}"))
}

/// What a file's labels mean. By default they are numbers.
#[derive(Default)]
pub(super) struct Labels {
    pub(super) classes: Option<Vec<String>>,
    of_name: Vec<f32>,
}

impl Labels {
    pub(super) fn value(&self, label: Label) -> Result<f32> {
        match (&self.classes, self.of_name.get(label.name as usize)) {
            (Some(_), Some(&class)) => Ok(class),
            (None, _) if !label.number.is_nan() => Ok(label.number),
            (None, _) if label.name != NO_NAME => Err(malformed("the label is not a number, as the others are")),
            _ => Err(malformed("the label is missing")),
        }
    }

    pub(super) fn read(&self, label: Label, slot: &mut Slot) -> Result<()> {
        self.value(label).map(|value| slot.begin(&[]).push(value))
    }
}
