//! Batches of a data set, made in the background.
//!
//! Samples are *drawn* one after another, epoch after epoch. Which sample a draw takes, and how it is cropped and
//! mirrored, follow from the seed and the draw's number alone. A batch is the next so many draws that can be read, so
//! one number says where a run stands. Where processes share a batch, it is the next so many draws, readable or not.

mod assembly;
mod order;
mod recipe;
mod share;
mod transform;
mod workers;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::{Deserialize, Serialize};
use sextant_graph::preprocessing::Preprocessing;
use sextant_graph::{Error, Result, Tensor};

use crate::Dataset;
use assembly::{Assembler, Delivery};
pub use order::{Order, hash};
use recipe::{Fitted, Recipe, Stride};
pub use share::Share;
pub use transform::{CaffeTransform, Transform};
use workers::Producer;

/// Small batches are handed over in groups of about this size, since waking a thread costs as much as making one.
const GROUP_BYTES: usize = 1 << 20;
const MAX_GROUP: usize = 16;
const MAX_WORKERS: usize = 16;

/// Where a run stands in its data. The default is the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// How many samples have been drawn, skipped ones too. Over the data set's length, it is the number of epochs.
    pub draws: u64,
}

/// How batches are made.
#[derive(Clone, Copy, Debug)]
pub struct Batching {
    /// The samples in a batch.
    pub size: usize,
    /// Whether each epoch of training has an order of its own.
    pub shuffle: bool,
    /// Decides the order, the crops and the mirroring.
    pub seed: u64,
    /// The most threads that decode pictures, or 0 for one a core. It has no effect on the batches.
    pub threads: usize,
}

/// Some samples.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    /// One of `f32` for each field, whose first axis counts the samples.
    pub tensors: Vec<Tensor>,
    /// The index of each sample, for [`Dataset::place`].
    pub indexes: Vec<usize>,
    /// From where [`Loader::fetch`] gives this batch again.
    pub start: Position,
    /// From where a run resumes after this batch.
    pub end: Position,
}

/// An iterator over batches, which ends after an error. Dropping it stops its threads.
pub struct Loader {
    recipe: Arc<Recipe>,
    size: usize,
    producer: Option<Producer<Vec<Delivery>>>,
    group: std::vec::IntoIter<Delivery>,
}

impl Loader {
    /// Full batches without end, with random crops and mirroring.
    pub fn training(data: &Dataset, transform: &Transform, batching: Batching, start: Position) -> Result<Self> {
        Self::share_of_training(data, transform, batching, start, Share::WHOLE)
    }

    /// One share of each batch, whose positions are the whole batch's. The draws after the share stand in for any of its
    /// own that cannot be read, so that no process needs to know what another has met.
    pub fn share_of_training(
        data: &Dataset,
        transform: &Transform,
        batching: Batching,
        start: Position,
        share: Share,
    ) -> Result<Self> {
        let (order, own) =
            (Order { len: data.len() as u64, seed: batching.seed, shuffle: batching.shuffle }, share.of(batching.size));
        let stride =
            Stride { origin: start.draws, whole: batching.size as u64, first: own.start as u64, len: own.len() as u64 };
        let stride = (share.count > 1).then_some(stride);
        let recipe = Recipe { fitted: Fitted::new(data, transform)?, order, training: true, end: u64::MAX, stride };
        Self::spawn(recipe, Batching { size: own.len(), ..batching }, start)
    }

    /// Every sample once and in order, with centred crops. The last batch may be short.
    pub fn single_pass(data: &Dataset, transform: &Transform, batching: Batching) -> Result<Self> {
        Self::part_of_pass(data, transform, batching, 0..data.len())
    }

    /// As [`Self::single_pass`], over those of these samples that there are.
    pub fn part_of_pass(
        data: &Dataset,
        transform: &Transform,
        batching: Batching,
        samples: Range<usize>,
    ) -> Result<Self> {
        let (order, end) =
            (Order { len: data.len() as u64, seed: 0, shuffle: false }, samples.end.min(data.len()) as u64);
        let recipe = Recipe { fitted: Fitted::new(data, transform)?, order, training: false, end, stride: None };
        Self::spawn(recipe, batching, Position { draws: samples.start as u64 })
    }

    fn spawn(recipe: Recipe, Batching { size, threads, .. }: Batching, start: Position) -> Result<Self> {
        if size == 0 {
            return Err(Error::invalid("the batch size must be at least 1"));
        }
        let (workers, batches) = match (recipe.fitted.is_costly, threads) {
            (false, _) => (1, (GROUP_BYTES / recipe.sample_bytes() / size).clamp(1, MAX_GROUP)),
            (true, 0) => (std::thread::available_parallelism().map_or(1, usize::from), 1),
            (true, _) => (threads, 1),
        };
        let (recipe, stop) = (Arc::new(recipe), Arc::new(AtomicBool::new(false)));
        let mut assembler = Assembler::new(&recipe, size, start, workers.min(MAX_WORKERS), stop.clone())?;
        let waiting = usize::from(recipe.sample_bytes().saturating_mul(size) <= GROUP_BYTES);
        let mut ended = false;
        let producer = Producer::spawn(waiting, stop, move || {
            let mut group = Vec::new();
            while !ended && group.len() < batches {
                let delivery = assembler.next();
                ended = !matches!(delivery.batch, Ok(Some(_)));
                group.push(delivery);
            }
            (!group.is_empty()).then_some(group)
        })?;
        Ok(Self { recipe, size, producer: Some(producer), group: Vec::new().into_iter() })
    }

    /// The shape of one sample of each field, as batches hold it.
    pub fn shapes(&self) -> &[Vec<usize>] {
        &self.recipe.fitted.shapes
    }

    /// The batch that starts at a position, made now. The loader's own position stays.
    pub fn fetch(&self, start: Position) -> Result<Batch> {
        let batch = Assembler::new(&self.recipe, self.size, start, 1, Arc::default())?.next().batch?;
        batch.ok_or_else(|| Error::invalid(format!("the data ends before sample {}", start.draws)))
    }

    fn receive(&mut self) -> Result<Option<Batch>> {
        let Some(producer) = &self.producer else { return Ok(None) };
        if self.group.len() == 0 {
            self.group = producer.take()?.into_iter();
        }
        let Some(Delivery { batch, skipped, causes }) = self.group.next() else { return Ok(None) };
        // Here and not where they are read, so that the count does not depend on how far ahead the threads are.
        for (nth, &index) in skipped.iter().enumerate() {
            self.recipe.fitted.data.skip(index, causes.get(nth));
        }
        batch
    }
}

impl Iterator for Loader {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        let batch = self.receive().transpose();
        if !matches!(batch, Some(Ok(_))) {
            self.producer = None;
        }
        batch
    }
}

impl Transform {
    /// The shape of one sample of each field, as batches will hold it. It is an error if the data does not fit.
    pub fn shapes(&self, data: &Dataset) -> Result<Vec<Vec<usize>>> {
        Ok(Fitted::new(data, self)?.shapes)
    }

    /// The steps that prepare a new picture as this data is prepared for testing, or none if it is not of pictures.
    pub fn preprocessing(&self, data: &Dataset) -> Result<Option<Preprocessing>> {
        Ok(Fitted::new(data, self)?.preprocessing())
    }
}
