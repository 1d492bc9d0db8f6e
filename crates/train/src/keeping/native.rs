//! A checkpoint as a `.sextant` file.
//!
//! Its model is the one for inference. Beside that are `slotN/WEIGHT`, and `last/WEIGHT` and `best/WEIGHT` wherever
//! those are not the model's own. A fork has the same after `fork/`.

use std::path::Path;

use sextant_formats::native::{self, Checkpoint, Contents};
use sextant_graph::{Error, Model, Result};

use super::{Moment, Standing, Weights};

const MAX_SLOTS: usize = 2;
const FORK: &str = "fork/";

/// `product` has the weights that users are to get.
pub fn write(path: &Path, product: &Model, moment: &Moment) -> Result<()> {
    let mut tensors = Weights::new();
    for (prefix, moment) in moment.fork.iter().map(|fork| (FORK, &**fork)).chain([("", moment)]) {
        let slots = moment.slots.iter().enumerate().map(|(slot, tensors)| (format!("slot{slot}"), tensors));
        let best = moment.best.iter().map(|best| ("best".to_owned(), best));
        for (set, weights) in slots.chain(best).chain([("last".to_owned(), &moment.weights)]) {
            let others =
                weights.iter().filter(|(name, one)| product.weights.get(*name).is_none_or(|it| it.id() != one.id()));
            tensors.extend(others.map(|(name, weight)| (format!("{prefix}{set}/{name}"), weight.clone())));
        }
    }
    let fork = moment.fork.as_ref().map(|fork| Box::new(fork.standing.clone()));
    let state = Standing { fork, ..moment.standing.clone() }.encode()?;
    native::write(path, product, Some(&Checkpoint { state, tensors }))
}

pub fn read(path: &Path) -> Result<Moment> {
    let Contents { model, checkpoint: Some(Checkpoint { state, tensors }) } = native::read(path)? else {
        return Err(Error::invalid("this file holds a model, but no checkpoint to resume from")
            .with_help("start a new run from its weights"));
    };
    let moment = |prefix: &str, standing: Standing| {
        let set = |set: &str, mut weights: Weights| {
            let start = format!("{prefix}{set}/");
            let inner = |name: &String| Some(name.strip_prefix(&start)?.to_owned());
            weights.extend(tensors.iter().filter_map(|(name, weight)| Some((inner(name)?, weight.clone()))));
            weights
        };
        let slots = (0..MAX_SLOTS).map(|n| set(&format!("slot{n}"), Weights::new()));
        Moment {
            best: standing.best.map(|_| set("best", model.weights.clone())),
            weights: set("last", model.weights.clone()),
            slots: slots.take_while(|slot| !slot.is_empty()).collect(),
            standing,
            fork: None,
        }
    };
    let mut standing = Standing::decode(&state)?;
    let fork = standing.fork.take().map(|standing| Box::new(moment(FORK, *standing)));
    Ok(Moment { fork, ..moment("", standing) })
}
