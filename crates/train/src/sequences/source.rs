//! Batches of samples of like length.
//!
//! The draws, which take every sample once an epoch, are cut into *pools* of some batches. A pool is sorted by size
//! class alone, so that batches are no more alike than padding asks, and its batches are then shuffled. So a batch
//! follows from the seed and its number, which is the whole position.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use sextant_data::{Order, Share, hash};
use sextant_decoding::Alphabet;
use sextant_graph::{Error, Model, Result, Tensor, limits, lower_for_training, shape};
use sextant_runtime::{parallel, refusal};

use super::wiring::{Role, padded};
use super::{Chance, Sequences, Wiring, size_class};
use crate::source::{Batch, Fault, Position, Source, Start, own_samples};

const POOL_BATCHES: usize = 128;
const LEAST_WIDTH: usize = 8;
/// The most unreadable samples that are named.
const MAX_WARNINGS: usize = 20;

/// All that making a batch needs, which a thread that reads ahead shares.
struct Stock {
    data: Arc<dyn Sequences>,
    wiring: Wiring,
    alphabet: Alphabet,
    labels: Vec<Vec<usize>>,
    /// For each size class, the width of its labels: a power of two that holds those of every sample that fits in it.
    widths: BTreeMap<usize, usize>,
    batch_size: usize,
    shuffle: bool,
    unreadable: Mutex<BTreeSet<usize>>,
}

/// The draws of one batch.
type Draws = Vec<u64>;

/// A [`Source`] over [`Sequences`], with one set of shapes for each size class.
pub struct SequenceFeed {
    stock: Arc<Stock>,
    shapes: Vec<Vec<usize>>,
    /// The samples of each batch that are read here.
    own: Range<usize>,
    seed: u64,
    batches: u64,
    /// The latest pool, with its number.
    pool: Option<(u64, Vec<Draws>)>,
    /// The next batch, where that is being read.
    ahead: Option<JoinHandle<Result<Batch>>>,
}

impl SequenceFeed {
    /// It is an error if a text has a character that the alphabet lacks.
    pub fn new(
        model: &Model,
        alphabet: &Alphabet,
        data: Arc<dyn Sequences>,
        batch_size: usize,
        shuffle: bool,
    ) -> Result<Self> {
        if batch_size == 0 || data.len() == 0 {
            return Err(Error::invalid("training needs at least one sample, and a batch size of at least 1"));
        }
        let encode = |index: usize| alphabet.encode(data.text(index)).map_err(|error| data.place(index).blame(error));
        let labels = (0..data.len()).map(encode).collect::<Result<Vec<_>>>()?;
        let mut widths = BTreeMap::new();
        for (index, label) in labels.iter().enumerate() {
            let width = widths.entry(size_class(data.frames(index))).or_insert(LEAST_WIDTH);
            *width = label.len().next_power_of_two().max(*width);
        }
        let (mut largest, mut widest) = (0, 0);
        for (&class, width) in &mut widths {
            (largest, widest) = (class, widest.max(*width));
            *width = widest;
        }
        let (wiring, alphabet) = (Wiring::of(model)?, alphabet.clone());
        let input = model.inputs.iter().zip(&wiring.roles).find(|(_, role)| **role == Role::Values);
        if let Some([_, stated @ .., _]) = input.and_then(|(input, _)| input.shape.as_deref())
            && stated != data.frame_shape()
        {
            let (stated, found) = (shape::text(stated), shape::text(data.frame_shape()));
            return Err(Error::shape(format!("the model takes frames of {stated}, but the samples' are {found}"))
                .with_help("a sample has no batch axis, and its frames lie along its last"));
        }
        let shapes = wiring.shapes(batch_size, data.frame_shape(), largest, widest);
        shapes.iter().try_for_each(|shape| shape::checked_len(shape).map(drop))?;
        let unreadable = Mutex::default();
        let stock = Arc::new(Stock { data, wiring, alphabet, labels, widths, batch_size, shuffle, unreadable });
        Ok(Self { stock, shapes, own: 0..batch_size, seed: 0, batches: 0, pool: None, ahead: None })
    }

    fn draws(&mut self, batch: u64) -> Draws {
        let size = self.stock.pool_size();
        let kept = self.pool.take().filter(|(number, _)| *number == batch / size);
        let pool = kept.unwrap_or_else(|| (batch / size, self.stock.pool(self.seed, batch / size)));
        self.pool.insert(pool).1[(batch % size) as usize].clone()
    }
}

impl Stock {
    fn order(&self, seed: u64) -> Order {
        Order { len: self.data.len() as u64, seed, shuffle: self.shuffle }
    }

    fn class(&self, index: usize) -> usize {
        size_class(self.data.frames(index))
    }

    fn unreadable(&self) -> MutexGuard<'_, BTreeSet<usize>> {
        self.unreadable.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The batches in a pool.
    fn pool_size(&self) -> u64 {
        if self.shuffle { (self.data.len() / self.batch_size).clamp(1, POOL_BATCHES) as u64 } else { 1 }
    }

    fn pool(&self, seed: u64, number: u64) -> Vec<Draws> {
        let (order, size) = (self.order(seed), self.pool_size() * self.batch_size as u64);
        let mut draws: Draws = (0..size).map(|draw| number.wrapping_mul(size).wrapping_add(draw)).collect();
        draws.sort_by_cached_key(|&draw| self.class(order.index(draw)));
        let mut batches: Vec<Draws> = draws.chunks(self.batch_size).map(<[u64]>::to_vec).collect();
        batches.sort_by_key(|batch| hash(hash(seed, 2), batch[0]));
        batches
    }

    /// The model's inputs, given the samples and their lengths.
    fn tensors(&self, indexes: &[usize], class: usize, values: &Tensor, lengths: &Tensor) -> Result<Vec<Tensor>> {
        let (rows, width) = (indexes.len(), self.widths[&class]);
        let labels = || indexes.iter().map(|&index| &self.labels[index]);
        let tensor = |role: &Role| match role {
            Role::Values => Ok(values.clone()),
            Role::Lengths => Ok(lengths.clone()),
            Role::LabelLengths => Tensor::new(&[rows], labels().map(|label| label.len() as f32).collect()),
            Role::Labels => {
                let mut all = limits::filled(rows * width, -1f32)?;
                for (row, label) in all.chunks_mut(width).zip(labels()) {
                    row.iter_mut().zip(label).for_each(|(entry, &class)| *entry = class as f32);
                }
                Tensor::new(&[rows, width], all)
            }
        };
        self.wiring.roles.iter().map(tensor).collect()
    }

    /// The `own` part of a batch. Another sample of the batch stands in for one that cannot be read.
    fn batch(&self, seed: u64, number: u64, draws: &[u64], own: Range<usize>) -> Result<Batch> {
        let order = self.order(seed);
        let room = draws.iter().map(|&draw| self.class(order.index(draw))).max().unwrap_or(0);
        let read = |&draw: &u64| {
            let index = order.index(draw);
            Ok((index, self.data.read(index, Some(Chance { bits: order.chance(draw), room }))))
        };
        let mut outcomes = parallel::map((!self.data.is_slow()).then_some(1), &draws[own.clone()], read)?;
        if own.len() < draws.len() && outcomes.iter().all(|(_, outcome)| outcome.is_err()) {
            outcomes = parallel::map(Some(1), draws, read)?;
        }
        let mut good = Vec::new();
        for (index, outcome) in &outcomes {
            match outcome {
                Ok(values) => good.push((*index, &values[..])),
                Err(error) => self.skip(*index, error),
            }
        }
        if let (true, Some((index, Err(error)))) = (good.is_empty(), outcomes.first()) {
            return Err(self.data.place(*index).blame(error.clone()).prefixed("no sample of a batch can be read: "));
        }
        let (indexes, samples): (Vec<usize>, Vec<&[f32]>) = good.into_iter().cycle().take(own.len()).unzip();
        let (values, lengths) = padded(&samples, self.data.frame_shape(), room)?;
        let tensors = self.tensors(&indexes, room, &values, &lengths)?;
        Ok(Batch { tensors, indexes: vec![indexes], start: vec![number], end: vec![number.wrapping_add(1)] })
    }

    fn skip(&self, index: usize, error: &Error) {
        let mut unreadable = self.unreadable();
        if unreadable.insert(index) && unreadable.len() <= MAX_WARNINGS {
            tracing::warn!("skipped {}: {}", self.data.place(index), error.message());
        }
    }

    /// Holds the lengths and labels of one class's samples to what the layers demand.
    fn check_class(&self, model: &Model, class: usize) -> Result<()> {
        let shapes = self.wiring.shapes(self.batch_size, self.data.frame_shape(), class, self.widths[&class]);
        let demands = lower_for_training(model, &model.whole(), &shapes)?.program.demands;
        let shape = [&[self.batch_size], self.data.frame_shape(), &[class]].concat();
        let values = Tensor::new(&shape, limits::filled(shape::len(&shape), 0f32)?)?;
        let members: Vec<usize> = (0..self.data.len()).filter(|&index| self.class(index) == class).collect();
        for members in members.chunks(self.batch_size) {
            let indexes: Vec<usize> = members.iter().copied().cycle().take(self.batch_size).collect();
            let lengths = indexes.iter().map(|&index| self.data.frames(index) as f32).collect();
            let tensors = self.tensors(&indexes, class, &values, &Tensor::new(&[self.batch_size], lengths)?)?;
            if let Some((sample, error)) = refusal(model, &demands, &tensors)? {
                return Err(self.data.place(indexes[sample % indexes.len()]).blame(error));
            }
        }
        Ok(())
    }
}

impl Source for SequenceFeed {
    fn shapes(&self) -> &[Vec<usize>] {
        &self.shapes
    }

    fn batch_size(&self) -> usize {
        self.stock.batch_size
    }

    fn samples(&self) -> Option<usize> {
        Some(self.stock.data.len())
    }

    fn check(&self, model: &Model) -> Result<()> {
        let Stock { wiring, alphabet, widths, .. } = &*self.stock;
        super::exam::check_alphabet(wiring, wiring.classes(model, &self.shapes)?, alphabet)?;
        widths.keys().try_for_each(|&class| self.stock.check_class(model, class))
    }

    fn divide(&mut self, share: Share) -> Result<()> {
        self.own = own_samples(share, self.stock.batch_size)?;
        self.shapes.iter_mut().for_each(|shape| shape[0] = self.own.len());
        Ok(())
    }

    fn seek(&mut self, seed: u64, start: Start<'_>) -> Result<Position> {
        self.batches = match start {
            Start::At(&[batches]) | Start::After(batches) => batches,
            Start::At(_) => return Err(Error::invalid("the checkpoint is of a run with another kind of data")),
        };
        (self.seed, self.pool, self.ahead) = (seed, None, None);
        Ok(vec![self.batches])
    }

    fn next(&mut self) -> Result<Batch> {
        let (seed, number, stock) = (self.seed, self.batches, self.stock.clone());
        let batch = match self.ahead.take().and_then(|thread| thread.join().ok()) {
            Some(batch) => batch?,
            None => stock.batch(seed, number, &self.draws(number), self.own.clone())?,
        };
        self.batches = batch.end[0];
        if stock.data.is_slow() {
            let (number, draws, own) = (self.batches, self.draws(self.batches), self.own.clone());
            self.ahead = std::thread::Builder::new().spawn(move || stock.batch(seed, number, &draws, own)).ok();
        }
        Ok(batch)
    }

    fn fetch(&self, start: &[u64]) -> Result<Batch> {
        let (number, size) = (start[0], self.stock.pool_size());
        self.stock.batch(
            self.seed,
            number,
            &self.stock.pool(self.seed, number / size)[(number % size) as usize],
            self.own.clone(),
        )
    }

    fn blame(&self, batch: &Batch, fault: Fault) -> Error {
        match batch.indexes[0].get(fault.sample) {
            Some(&index) => self.stock.data.place(index).blame(fault.error),
            None => fault.in_batch(),
        }
    }

    fn skipped(&self) -> usize {
        self.stock.data.skipped() + self.stock.unreadable().len()
    }
}
