//! Where a run begins: at a checkpoint, or at the given weights and new ones.

use sextant_graph::{Error, LayerId, Model, Result};

use super::Job;
use crate::keeping::{Moment, Standing};

/// The most initialised layers that a warning names.
const MAX_NAMED: usize = 8;

/// Gives the job's model all its weights: the checkpoint's, or its own and new ones.
pub fn first_moment(job: &mut Job, shapes: &[Vec<usize>], resumed: Option<Moment>) -> Result<Moment> {
    let (model, seed) = (&mut job.model, job.course.seed);
    if let (Some(mut moment), Some(path)) = (resumed, &job.storage.resume) {
        if let Some(fork) = moment.fork.take_if(|fork| fork.standing.planned < Some(job.course.iterations)) {
            let (from, back) = (moment.standing.iteration, fork.standing.iteration);
            tracing::info!("going back from iteration {from} to {back}, where the shorter run's rate began to fall");
            moment = *fork;
            moment.standing.planned = None;
        }
        model.weights = std::mem::take(&mut moment.weights);
        let other = |error: Error| error.prefixed(format_args!("the checkpoint {} does not fit: ", path.display()));
        if let Some(layer) = model.initialize_missing(shapes, seed).map_err(other)?.first() {
            return Err(other(model.layers[layer.0].blame(Error::invalid("there are no weights for it"))));
        }
        if moment.standing.identity.is_none() {
            moment.standing.seed = seed;
        }
        return Ok(moment);
    }
    let was_given = model.weights.len() > model.stated_weights.len() || !model.unclaimed.is_empty();
    let filled = model.initialize_missing(shapes, seed)?;
    if was_given && !filled.is_empty() {
        announce(model, &filled);
    }
    Ok(Moment { standing: Standing { seed, ..Standing::default() }, ..Moment::default() })
}

fn announce(model: &Model, filled: &[LayerId]) {
    let quoted = |names: Vec<&String>| {
        let list: Vec<_> = names.iter().take(MAX_NAMED).map(|name| format!("`{name}`")).collect();
        let more = (names.len() > MAX_NAMED).then(|| format!(" and {} more", names.len() - MAX_NAMED));
        list.join(", ") + &more.unwrap_or_default()
    };
    let layers = quoted(filled.iter().map(|layer| &model.layers[layer.0].name).collect());
    let mut unused: Vec<_> = model.unclaimed.iter().collect();
    unused.dedup();
    let unused = if unused.is_empty() { String::new() } else { format!(" (the file also has {})", quoted(unused)) };
    tracing::warn!("initialising {layers}, for which there are no weights{unused}");
}
