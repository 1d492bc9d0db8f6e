//! Fills batches from consecutive draws, passing over the samples that cannot be read.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use sextant_graph::{Error, ErrorKind, Result, Tensor, limits};

use super::recipe::{Recipe, nothing_readable};
use super::workers::{Workers, stopped};
use super::{Batch, Position};
use crate::sets::{MAX_WARNINGS, Slot};

/// A batch, or none at the end of a pass, and what was skipped on the way to it.
pub(super) struct Delivery {
    pub(super) batch: Result<Option<Batch>>,
    pub(super) skipped: Vec<usize>,
    /// Why the first few were.
    pub(super) causes: Vec<Error>,
}

pub(super) struct Assembler {
    recipe: Arc<Recipe>,
    size: usize,
    draw: u64,
    /// How many draws in a row have failed.
    failures: u64,
    slots: Vec<Slot>,
    workers: Option<Workers>,
    stop: Arc<AtomicBool>,
}

impl Assembler {
    /// With fewer than two workers, it reads the samples itself.
    pub(super) fn new(
        recipe: &Arc<Recipe>,
        size: usize,
        start: Position,
        workers: usize,
        stop: Arc<AtomicBool>,
    ) -> Result<Self> {
        let workers = (workers > 1).then(|| Workers::spawn(recipe, start.draws, workers, &stop)).transpose()?;
        Ok(Self { recipe: recipe.clone(), size, draw: start.draws, failures: 0, slots: recipe.slots(), workers, stop })
    }

    pub(super) fn next(&mut self) -> Delivery {
        let (mut skipped, mut causes) = (Vec::new(), Vec::new());
        let batch = self.fill(|index, cause| {
            skipped.push(index);
            causes.extend((causes.len() < MAX_WARNINGS).then_some(cause));
        });
        Delivery { batch, skipped, causes }
    }

    fn fill(&mut self, mut skip: impl FnMut(usize, Error)) -> Result<Option<Batch>> {
        let (recipe, start) = (&*self.recipe, Position { draws: self.draw });
        let (data, shapes, order) = (&recipe.fitted.data, &recipe.fitted.shapes, recipe.order);
        let size = recipe.end.saturating_sub(self.draw).min(self.size as u64) as usize;
        let (mut buffers, mut indexes) = (recipe.buffers(size)?, limits::reserved(size)?);
        let first = self.draw.saturating_add(recipe.stride.map_or(0, |stride| stride.first));
        let ahead = recipe.stride.map_or(u64::MAX, |stride| first.saturating_add(stride.len));
        self.draw = first;
        while indexes.len() < size && self.draw < recipe.end {
            if self.stop.load(Ordering::Relaxed) {
                return Err(stopped());
            }
            let index = order.index(self.draw);
            let outcome = match self.workers.as_mut().filter(|_| self.draw < ahead) {
                Some(workers) => workers.append(shapes, &mut buffers)?,
                None => recipe.append(self.draw, index, &mut self.slots, &mut buffers),
            };
            self.draw += 1;
            self.failures = if outcome.is_ok() { 0 } else { self.failures + 1 };
            match outcome {
                Ok(()) => indexes.push(index),
                // That is no fault of the sample's, and another run would not skip it.
                Err(error) if error.kind() == ErrorKind::Memory => return Err(data.place(index).blame(error)),
                Err(error) if self.failures >= order.len && self.draw.is_multiple_of(order.len) => {
                    return Err(nothing_readable(data, index, error));
                }
                Err(error) => skip(index, error),
            }
        }
        self.draw = recipe.stride.map_or(self.draw, |stride| start.draws.saturating_add(stride.whole));
        if indexes.is_empty() {
            return Ok(None);
        }
        let tensor =
            |(values, sample): (_, &Vec<usize>)| Tensor::new(&[&[indexes.len()], &sample[..]].concat(), values);
        let tensors = buffers.into_iter().zip(shapes).map(tensor).collect::<Result<_>>()?;
        Ok(Some(Batch { tensors, indexes, start, end: Position { draws: self.draw } }))
    }
}
