//! A checkpoint as Caffe's `.caffemodel` and `.solverstate`.

use std::path::{Path, PathBuf};

use sextant_formats::caffe::{self, SolverState};
use sextant_graph::{Model, Result};

use super::{Identity, Moment, Standing, Weights};
use crate::{Policy, Schedule};

const BEST: &str = "_best.caffemodel";

/// Where and when snapshots are written.
#[derive(Clone, Debug)]
pub struct Snapshots {
    /// Caffe's `snapshot_prefix`.
    pub prefix: PathBuf,
    /// Caffe's `snapshot_after_train`.
    pub at_end: bool,
}

impl Snapshots {
    fn path(&self, ending: &str) -> PathBuf {
        let mut path = self.prefix.clone().into_os_string();
        path.push(ending);
        path.into()
    }

    /// Gives the files' paths. The state comes last, so that whoever finds it finds its weights too.
    pub(crate) fn write(&self, model: &Model, moment: &Moment, rate: &Schedule) -> Result<Vec<PathBuf>> {
        let iteration = moment.standing.iteration;
        let [weights, state] = ["caffemodel", "solverstate"].map(|end| self.path(&format!("_iter_{iteration}.{end}")));
        let last = Model { weights: moment.weights.clone(), ..model.clone() };
        caffe::write_weights(&weights, &last)?;
        let identity = moment.standing.identity.clone().map(Identity::without_layers);
        let contents = SolverState {
            iteration,
            learned_net: Some(weights.clone()),
            current_step: drops(rate, iteration),
            slots: moment.slots.clone(),
            extra: Some(Standing { identity, ..moment.standing.clone() }.encode()?),
        };
        caffe::write_state(&state, &last, &contents)?;
        Ok(vec![weights, state])
    }

    /// Caffe's files have no room for a second set of weights, so the best have a file of their own.
    pub(crate) fn write_best(&self, model: &Model, best: &Weights) -> Result<PathBuf> {
        let path = self.path(BEST);
        caffe::write_weights(&path, &Model { weights: best.clone(), ..model.clone() }).map(|()| path)
    }
}

/// Caffe's `current_step`, which its `multistep` policy goes on from.
fn drops(rate: &Schedule, iterations: u64) -> u64 {
    match &rate.policy {
        Policy::Step { size, .. } => iterations.saturating_sub(1) / size.max(&1),
        Policy::MultiStep { steps, .. } => steps.iter().filter(|&&step| step < iterations).count() as u64,
        _ => 0,
    }
}

pub fn read(path: &Path, model: &Model, snapshots: Option<&Snapshots>) -> Result<Moment> {
    let with_weights = |caffemodel: &Path| {
        let mut model = Model { weights: model.stated_weights.clone(), ..model.clone() };
        caffe::load_weights(&mut model, caffemodel).map(|()| model)
    };
    let last = with_weights(&caffe::read_state(path, model)?.find_weights(path)?)?;
    // With the weights at hand, each slot is checked against its weight and takes its shape.
    let SolverState { iteration, slots, extra, .. } = caffe::read_state(path, &last)?;
    let mut standing = Standing { iteration, ..extra.as_deref().map_or(Ok(Standing::default()), Standing::decode)? };
    let best = snapshots.map(|it| it.path(BEST)).filter(|best| standing.best.is_some() && best.is_file());
    let best = best.map(|best| with_weights(&best)).transpose()?.map(|best| best.weights);
    standing.best = standing.best.filter(|_| best.is_some());
    Ok(Moment { standing, weights: last.weights, best, slots, fork: None })
}
