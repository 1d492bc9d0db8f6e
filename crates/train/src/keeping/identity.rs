//! What a checkpoint remembers of its run, to refuse one that differs.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sextant_graph::layers::Op;
use sextant_graph::{Error, Model, Result};

use crate::Method;

const CURE: &str = "resume with the same model and solver, or start a new run from this file's weights";

/// Rates, the batch size and the total are no part of it, since users change those on purpose.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    method: String,
    /// Each one's name and attributes. A Caffe snapshot has none, since Caffe lets a net be edited.
    layers: Option<Vec<(String, Value)>>,
    classes: Vec<String>,
    samples: Option<usize>,
}

impl Identity {
    pub fn new(model: &Model, method: Method, classes: &[String], samples: Option<usize>) -> Self {
        let computing = model.layers.iter().filter(|layer| !matches!(layer.op, Op::Accuracy(_)));
        let layers = computing.map(|layer| (layer.name.clone(), serde_json::to_value(&layer.op).unwrap_or_default()));
        Self { method: method.name().to_owned(), layers: Some(layers.collect()), classes: classes.to_vec(), samples }
    }

    pub(super) fn without_layers(self) -> Self {
        Self { layers: None, ..self }
    }

    pub(super) fn other_solver(&self, other: &str) -> Error {
        Error::invalid(format!("the checkpoint is of {other}, but this run uses {}", self.method)).with_help(CURE)
    }

    pub(super) fn check_against(&self, earlier: &Self) -> Result<()> {
        if self.method != earlier.method {
            return Err(self.other_solver(&format!("the solver {}", earlier.method)));
        }
        if self.classes != earlier.classes && !self.classes.is_empty() && !earlier.classes.is_empty() {
            return Err(Error::invalid("the checkpoint is of a run with other classes").with_help(CURE));
        }
        if let Some(difference) = self.layers.as_ref().zip(earlier.layers.as_ref()).and_then(|(a, b)| difference(a, b))
        {
            return Err(Error::invalid(format!("the checkpoint is of another model: {difference}")).with_help(CURE));
        }
        if let Some((now, then)) = self.samples.zip(earlier.samples).filter(|(now, then)| now != then) {
            tracing::warn!("the training data has {now} samples, and had {then} when the checkpoint was written");
        }
        Ok(())
    }
}

fn difference(now: &[(String, Value)], then: &[(String, Value)]) -> Option<String> {
    // Reading gives an earlier version's layer the attributes that were added since.
    let renewed = |op: &Value| serde_json::to_value(Op::deserialize(op).ok()?).ok();
    (0..now.len().max(then.len())).find_map(|index| match (now.get(index), then.get(index)) {
        (Some((name, _)), Some((other, _))) if name != other => {
            Some(format!("it has the layer `{other}` where this one has `{name}`"))
        }
        (Some((name, op)), Some((_, other))) => (op != other && Some(op) != renewed(other).as_ref())
            .then(|| format!("its layer `{name}` has other settings")),
        (Some((name, _)), None) => Some(format!("it has no layer `{name}`")),
        (None, other) => other.map(|(name, _)| format!("it also has a layer `{name}`")),
    })
}
