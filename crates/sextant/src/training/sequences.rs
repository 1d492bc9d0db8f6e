//! Data sets whose samples have lengths of their own, and a sequence of labels each.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sextant_data::{Media, Place};
use sextant_decoding::Alphabet;
use sextant_graph::layers::Op;
use sextant_graph::{Error, Location, Result, limits, lower, shape};
use sextant_runtime::parallel;
use sextant_train::sequences::{Chance, Sequences, Wiring};

use crate::lines::LineFormat;
use crate::{Model, Tensor};

/// The most unreadable pictures that are named.
const MAX_WARNINGS: usize = 20;

/// Training works on text, so numbered classes are written as the private-use characters from this one on.
const FIRST_STAND_IN: usize = 0xf0000;

#[derive(Clone)]
enum Content {
    Values(Tensor),
    Picture(PathBuf),
}

#[derive(Clone)]
pub(super) enum Label {
    Text(String),
    Classes(Vec<usize>),
}

#[derive(Clone)]
struct Entry {
    content: Content,
    label: Label,
    place: Place,
}

/// At least one sample, all with one kind of content and one kind of label.
#[derive(Clone)]
pub(crate) struct SequenceSet(Arc<[Entry]>);

impl SequenceSet {
    pub(super) fn in_memory(samples: impl Iterator<Item = (Tensor, Label)>) -> Result<Self> {
        let mut common: Option<Vec<usize>> = None;
        let entry = |(index, (values, label)): (usize, (Tensor, Label))| {
            let place = Place { location: None, name: Some(format!("sample {index}")) };
            let fault = |what: String| {
                let error = Error::shape(format!("it is {}, {what}", shape::text(values.shape())));
                place.blame(error.with_help("a sample's frames lie along its last axis, and only that may vary"))
            };
            let frame = match values.shape().split_last() {
                Some((_, frame)) if !values.is_empty() => frame,
                _ => return Err(fault("which has no frames".to_owned())),
            };
            let first = common.get_or_insert_with(|| frame.to_vec());
            if first.as_slice() != frame {
                return Err(fault(format!("but the frames of sample 0 are {}", shape::text(first))));
            }
            Ok(Entry { content: Content::Values(values.to_f32()?), label, place })
        };
        let entries = samples.enumerate().map(entry).collect::<Result<Arc<[Entry]>>>()?;
        if entries.is_empty() { Err(Error::invalid("the data set has no samples")) } else { Ok(Self(entries)) }
    }

    pub(super) fn listed(list: &Path) -> Result<Self> {
        let entries = sextant_data::read_transcripts(list, Media::Images)?.into_iter().map(|row| {
            let location = Some(Location { file: list.to_owned(), line: Some(row.line) });
            let place = Place { location, name: None };
            Entry { content: Content::Picture(row.path), label: Label::Text(row.transcript), place }
        });
        Ok(Self(entries.collect()))
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn hold_out(&self, every: usize) -> Result<[Self; 2]> {
        if every < 2 || every > self.len() {
            return Err(Error::invalid(format!("cannot hold out one in {every} of {} samples", self.len())));
        }
        Ok([false, true].map(|is_held| {
            let part = (1..).zip(self.0.iter()).filter(|(number, _)| (number % every == 0) == is_held);
            Self(part.map(|(_, entry)| entry.clone()).collect())
        }))
    }

    pub(super) fn has_texts(&self) -> bool {
        matches!(self.0[0].label, Label::Text(_))
    }

    /// Of its own texts.
    pub(super) fn alphabet(&self) -> Result<Alphabet> {
        Alphabet::from_transcripts(self.0.iter().filter_map(|entry| match &entry.label {
            Label::Text(text) => Some(text),
            Label::Classes(_) => None,
        }))
    }

    /// As this model takes it. Pictures are read once now, for their widths.
    pub(super) fn prepared(&self, model: &Model, alphabet: &Alphabet) -> Result<Arc<dyn Sequences>> {
        let (format, frame_shape) = match &self.0[0].content {
            Content::Values(first) => (None, first.shape()[..first.shape().len() - 1].to_vec()),
            Content::Picture(_) => {
                let format = LineFormat::of(&model.graph)?;
                let frame_shape = vec![format.channels, format.height];
                (Some(format), frame_shape)
            }
        };
        let mut prepared = Prepared { set: self.clone(), format, frame_shape, usable: Vec::new() };
        let threads = prepared.format.is_none().then_some(1);
        let measured = parallel::map(threads, &self.0, |entry| Ok(prepared.measure(entry)))?;
        let mut faults = Vec::new();
        for (index, (entry, frames)) in self.0.iter().zip(measured).enumerate() {
            let text = entry.label.text(alphabet).map_err(|error| entry.place.blame(error))?;
            match frames {
                Ok(frames) => prepared.usable.push(Usable { index, frames, text }),
                Err(error) => faults.push((&entry.place, error)),
            }
        }
        if let (true, Some((place, error))) = (prepared.usable.is_empty(), faults.first()) {
            return Err(place.blame(error.clone()).prefixed("no picture of the list can be read: "));
        }
        for (place, error) in faults.iter().take(MAX_WARNINGS) {
            tracing::warn!("skipped {place}: {}", error.message());
        }
        Ok(Arc::new(prepared))
    }
}

impl fmt::Debug for SequenceSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dataset({} sequences)", self.len())
    }
}

/// An alphabet for a model whose classes are only numbers.
pub(super) fn stand_ins(model: &Model) -> Result<Alphabet> {
    let (graph, wiring) = (&*model.graph, Wiring::of(&model.graph)?);
    let program = lower(graph, &graph.whole(), &graph.default_shapes()?)?;
    let loss = graph.layers.iter().rfind(|layer| matches!(layer.op, Op::CtcLoss(_)));
    let classes = loss.and_then(|loss| program[program.outputs[loss.inputs[0].0].node].shape.last().copied());
    let (classes, blank) = classes.map_or((0, 0), |classes| (classes, wiring.blank(classes)));
    let characters = (0..classes).filter(|&class| class != blank).map(stand_in).collect::<Option<String>>();
    let too_many = || Error::invalid(format!("the model has {classes} classes, and the most is 131072"));
    Alphabet::new(&characters.ok_or_else(too_many)?, blank)
}

fn stand_in(class: usize) -> Option<char> {
    char::from_u32(FIRST_STAND_IN.checked_add(class)?.try_into().ok()?)
}

impl Label {
    fn text(&self, alphabet: &Alphabet) -> Result<String> {
        let character = |(at, &class): (usize, &usize)| {
            alphabet.characters().get(class).copied().flatten().ok_or_else(|| {
                let (last, blank) = (alphabet.classes() - 1, alphabet.blank());
                let rule = format!("the classes are 0 to {last}, of which {blank} is the blank");
                Error::invalid(format!("entry {at} of its label is {class}, but {rule}"))
            })
        };
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::Classes(classes) => classes.iter().enumerate().map(character).collect(),
        }
    }
}

struct Usable {
    index: usize,
    frames: usize,
    text: String,
}

struct Prepared {
    set: SequenceSet,
    /// For pictures.
    format: Option<LineFormat>,
    frame_shape: Vec<usize>,
    usable: Vec<Usable>,
}

impl Prepared {
    fn entry(&self, index: usize) -> &Entry {
        &self.set.0[self.usable[index].index]
    }

    fn values(&self, entry: &Entry) -> Result<Tensor> {
        match (&entry.content, &self.format) {
            (Content::Values(values), _) => Ok(values.clone()),
            (Content::Picture(path), Some(format)) => format.prepare(&sextant_data::Image::open(path)?),
            (Content::Picture(_), None) => Err(Error::invalid("a picture is among samples that are not")),
        }
    }

    fn measure(&self, entry: &Entry) -> Result<usize> {
        Ok(self.values(entry)?.len() / shape::len(&self.frame_shape))
    }
}

impl Sequences for Prepared {
    fn len(&self) -> usize {
        self.usable.len()
    }

    fn frame_shape(&self) -> &[usize] {
        &self.frame_shape
    }

    fn frames(&self, index: usize) -> usize {
        self.usable[index].frames
    }

    fn text(&self, index: usize) -> &str {
        &self.usable[index].text
    }

    fn read(&self, index: usize, _: Option<Chance>) -> Result<Vec<f32>> {
        let values = self.values(self.entry(index))?;
        if values.shape().last() != Some(&self.frames(index)) {
            return Err(Error::invalid("the picture has changed its size since the run started"));
        }
        limits::collected(values.values::<f32>()?.iter().copied())
    }

    fn place(&self, index: usize) -> Place {
        self.entry(index).place.clone()
    }

    fn skipped(&self) -> usize {
        self.set.len() - self.usable.len()
    }

    fn is_slow(&self) -> bool {
        self.format.is_some()
    }
}
