//! What comes back from the device: figures, weights, and what a checkpoint needs to go on.

use std::collections::BTreeMap;

use sextant_graph::{Result, Tensor};

use super::{Learner, first, remembered, zeros};
use crate::buckets::Part;
use crate::programs::{self, LOSSES};

/// What the device has kept count of.
#[derive(Clone, Debug)]
pub struct Figures {
    /// Over the latest updates; none before the first.
    pub loss: Option<f32>,
    /// For each of [`Setup::reported`], over the batches since figures were last read; empty if there were none.
    pub means: Vec<f32>,
}

/// What a run must keep, besides its weights, to go on as if it had not stopped.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// For each of the solver's slots, its values by weight.
    pub slots: Vec<BTreeMap<String, Tensor>>,
    /// The losses of the latest batches, the oldest first.
    pub losses: Vec<f32>,
}

impl Learner {
    /// The losses of the latest batches, the oldest first.
    pub fn latest_losses(&self) -> Result<Vec<f32>> {
        let mut losses = self.session.read(LOSSES)?.values::<f32>()?.to_vec();
        match self.losses < losses.len() {
            true => losses.truncate(self.losses),
            false => losses.rotate_left(self.losses % remembered(&self.setup)),
        }
        Ok(losses)
    }

    /// Reads the figures, and starts the means again.
    pub fn figures(&mut self) -> Result<Figures> {
        let losses = self.latest_losses()?;
        let sum: f64 = losses.iter().copied().map(f64::from).sum();
        let mut means = Vec::new();
        for state in (0..self.setup.reported.len()).map(programs::total).filter(|_| self.unread > 0) {
            means.push(first(&self.session.read(&state)?)? / self.unread as f32);
            self.session.write(&state, &zeros(&[])?)?;
        }
        self.unread = 0;
        Ok(Figures { loss: (!losses.is_empty()).then(|| (sum / losses.len() as f64) as f32), means })
    }

    fn read(&self, part: Part) -> Result<BTreeMap<String, Tensor>> {
        let mut tensors = BTreeMap::new();
        for bucket in &self.layout.buckets {
            bucket.scatter(&self.session.read(&bucket.state(part))?, &mut tensors)?;
        }
        Ok(tensors)
    }

    /// The weights that training changes, running statistics among them, by name.
    pub fn weights(&self) -> Result<BTreeMap<String, Tensor>> {
        let mut weights = self.read(Part::Weights)?;
        for name in self.layout.statistics.keys() {
            weights.insert(name.clone(), self.session.read(&programs::statistic(name))?);
        }
        Ok(weights)
    }

    /// What a checkpoint needs besides [`Self::weights`].
    pub fn memory(&self) -> Result<Memory> {
        let slots = (0..self.setup.solver.method.slots()).map(|slot| self.read(Part::Slot(slot)));
        Ok(Memory { slots: slots.collect::<Result<_>>()?, losses: self.latest_losses()? })
    }

    /// Goes on from an earlier run's memory. A slot that it lacks starts from zeros.
    pub fn recall(&mut self, memory: &Memory) -> Result<()> {
        for (slot, tensors) in memory.slots.iter().enumerate().take(self.setup.solver.method.slots()) {
            for bucket in &self.layout.buckets {
                let values = bucket.gather(|member| Ok(tensors.get(&member.name).cloned()))?;
                self.session.write(&bucket.state(Part::Slot(slot)), &values)?;
            }
        }
        let room = remembered(&self.setup);
        let mut losses = memory.losses[memory.losses.len().saturating_sub(room)..].to_vec();
        self.losses = losses.len();
        losses.resize(room, 0.0);
        self.session.write(LOSSES, &Tensor::new(&[room], losses)?)
    }
}
