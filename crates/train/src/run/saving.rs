//! Taking a run's weights and state off the device.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sextant_formats::own_weights;
use sextant_graph::{Model, Result, Tensor, Weight};

use super::Run;
use crate::keeping::{Moment, Standing, Weights, check_extension, write_checkpoint};
use crate::{Learner, Memory};

impl Run {
    /// The latest weights, all of which are finite.
    pub(super) fn weights(&mut self) -> Result<Weights> {
        self.check_loss()?;
        let learned = self.learner.as_ref().map(Learner::weights).transpose()?.unwrap_or_default();
        learned.iter().try_for_each(|(name, values)| self.check_finite(name, values))?;
        let mut weights = own_weights(&self.job.model);
        weights.extend(as_weights(learned)?);
        Ok(weights)
    }

    fn moment(&mut self) -> Result<Moment> {
        let weights = self.weights()?;
        let Memory { slots, losses } =
            self.learner.as_ref().map_or_else(|| Ok(self.memory.clone()), Learner::memory)?;
        Ok(Moment {
            standing: Standing { losses, ..self.standing.clone() },
            weights,
            best: self.best.clone(),
            slots: slots.into_iter().map(as_weights).collect::<Result<_>>()?,
            fork: self.fork.clone(),
        })
    }

    /// Keeps where the run stands, for one that is resumed with a higher total.
    pub(super) fn keep_fork(&mut self) -> Result<()> {
        let mut fork = Moment { fork: None, ..self.moment()? };
        fork.standing.planned = Some(self.job.course.iterations);
        self.fork = Some(Box::new(fork));
        Ok(())
    }

    /// Whether the best weights that were kept are the result. A run's last test need not be one that was due, and
    /// such a test changes nothing that a resumed run goes on from; but it may show the latest weights to be better.
    pub(super) fn best_is_earlier(&self) -> bool {
        let mut tests = self.standing.history.tests.iter();
        let latest = tests.rfind(|test| test.net == 0).filter(|test| test.iteration == self.standing.iteration);
        self.standing.best.is_some_and(|best| !latest.is_some_and(|test| test.badness() < best.loss))
    }

    fn product(&self, latest: &Weights) -> Model {
        let mut product = self.job.product.clone();
        product.weights.extend(self.best.as_ref().filter(|_| self.best_is_earlier()).unwrap_or(latest).clone());
        product.weights = own_weights(&product);
        product.unclaimed.clear();
        product
    }

    /// The model for inference, with the best weights where those are kept, else the latest.
    pub fn model(&mut self) -> Result<Model> {
        self.weights().map(|latest| self.product(&latest))
    }

    /// Writes [`Self::model`] with a checkpoint, on rank 0.
    pub fn save(&mut self, path: &Path) -> Result<()> {
        check_extension(path)?;
        if self.ranks.rank() > 0 {
            return Ok(());
        }
        let moment = self.moment()?;
        write_checkpoint(path, &self.product(&moment.weights), &moment)
    }

    /// Writes the job's own files on rank 0, and gives their paths.
    pub(super) fn store(&mut self, with_snapshot: bool) -> Result<Vec<PathBuf>> {
        let snapshots = self.job.storage.snapshots.clone().filter(|_| with_snapshot);
        let mut written: Vec<PathBuf> = self.job.storage.output.iter().cloned().collect();
        if written.is_empty() && snapshots.is_none() || self.ranks.rank() > 0 {
            return Ok(Vec::new());
        }
        let moment = self.moment()?;
        written.iter().try_for_each(|path| write_checkpoint(path, &self.product(&moment.weights), &moment))?;
        if let Some(snapshots) = snapshots {
            let best = moment.best.as_ref().map(|best| if self.best_is_earlier() { best } else { &moment.weights });
            written.extend(best.map(|best| snapshots.write_best(&self.job.model, best)).transpose()?);
            written.extend(snapshots.write(&self.job.model, &moment, &self.job.rules.rate)?);
        }
        Ok(written)
    }
}

fn as_weights(tensors: BTreeMap<String, Tensor>) -> Result<Weights> {
    tensors.into_iter().map(|(name, tensor)| Ok((name, Weight::from_tensor(&tensor)?))).collect()
}
