//! The `.solverstate` file. The numbers are those of the fields in `caffe.proto`.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use sextant_graph::{Location, Model, Result, Weight, shape};

use super::blobs::{self, Reader};
use super::caffemodel::{Holder, holders};
use super::encoding::Encoding;
use super::paths::NamedPath;
use crate::malformed;
use crate::wire::Value;

/// Far beyond the fields of Caffe and its forks, which all pass over one that they do not know.
const EXTRA_FIELD: u64 = 21_336;
const MAX_TEXT: u64 = 16 << 20;

/// What a solver needs besides the weights to go on.
#[derive(Clone, Debug, Default)]
pub struct SolverState {
    /// The updates so far.
    pub iteration: u64,
    /// The `.caffemodel` of the same moment, as the file names it.
    pub learned_net: Option<PathBuf>,
    /// How many times the policy `step` or `multistep` has lowered the rate.
    pub current_step: u64,
    /// For each of the method's slots, its tensors by the weights' names. One that is absent is written as zeros. A
    /// BatchNorm's statistics have none.
    pub slots: Vec<BTreeMap<String, Weight>>,
    /// Whatever else the trainer keeps, such as its position in the data. Caffe's own files have none.
    pub extra: Option<String>,
}

impl SolverState {
    /// Finds the weights that go with the state in the file `solverstate`, also where both files have been moved.
    pub fn find_weights(&self, solverstate: &Path) -> Result<PathBuf> {
        let beside = solverstate.with_extension("caffemodel");
        let written = self.learned_net.clone().unwrap_or_else(|| beside.clone());
        // A copied snapshot must not take the weights that a later run wrote under the old path.
        if written.file_name() == beside.file_name() && beside.is_file() {
            return Ok(beside);
        }
        let origin = Location { file: solverstate.to_owned(), line: None };
        NamedPath { written, origin, solver: None }
            .find()
            .or_else(|error| beside.is_file().then_some(beside).ok_or(error))
    }
}

/// Calls `visit` for each blob that Caffe keeps a history of, in its order: all, frozen or not, and shared ones once.
fn each_blob<T>(model: &Model, mut visit: impl FnMut(&Holder<'_>, &str) -> Result<T>) -> Result<Vec<T>> {
    let (mut seen, mut results) = (HashSet::new(), Vec::new());
    for holder in holders(model)? {
        for role in holder.roles.iter().filter(|role| seen.insert(holder.layer.weight_name(role))) {
            results.push(visit(&holder, role)?);
        }
    }
    Ok(results)
}

/// Writes the state of a solver that trains `model`, which must have its weights, whole or not at all.
pub fn write_state(solverstate: &Path, model: &Model, state: &SolverState) -> Result<()> {
    let mut message = Encoding::default();
    message.number(1, state.iteration);
    state.learned_net.iter().for_each(|path| message.bytes(2, path.to_string_lossy().as_bytes()));
    for slot in &state.slots {
        let history = each_blob(model, |holder, role| {
            let weight = holder.weight(model, role)?;
            match slot.get(&holder.layer.weight_name(role)) {
                Some(kept) => kept.reshape(weight.shape()).map_err(|error| holder.layer.blame(error)),
                None => Weight::from_ranges(weight.shape(), |_, values| {
                    values.fill(0.0);
                    Ok(())
                }),
            }
        })?;
        history.iter().for_each(|tensor| message.message(3, Encoding::blob(tensor)));
    }
    message.number(4, state.current_step);
    state.extra.iter().for_each(|extra| message.bytes(EXTRA_FIELD, extra.as_bytes()));
    message.write(solverstate)
}

/// Reads the state of a solver that trains `model`. A slot's tensor is checked against its weight, and takes its
/// shape, if the model has that weight. The caller must check the number of slots against its method.
pub fn read_state(solverstate: &Path, model: &Model) -> Result<SolverState> {
    let (mut state, history) = blobs::read(solverstate, ".solverstate", fields)?;
    let places = each_blob(model, |holder, role| Ok((holder.layer.weight_name(role), holder.kind == "BatchNorm")))?;
    let mismatch = |message: String| {
        malformed(message).in_file(solverstate).with_help("check that the snapshot belongs to this network")
    };
    if ![places.len(), 2 * places.len()].contains(&history.len()) {
        let (found, needed) = (history.len(), places.len());
        return Err(mismatch(format!("it holds {found} blobs of history, but the network has {needed} blobs")));
    }
    for tensors in history.chunks(places.len().max(1)) {
        let mut slot = BTreeMap::new();
        for ((name, _), tensor) in places.iter().zip(tensors).filter(|((_, is_statistic), _)| !is_statistic) {
            let (found, needed) = (tensor.shape(), model.weights.get(name).unwrap_or(tensor).shape());
            if shape::with_rank(found, needed.len()) != shape::with_rank(needed, found.len()) {
                let (found, needed) = (shape::text(found), shape::text(needed));
                return Err(mismatch(format!("the history of `{name}` is {found}, but that weight is {needed}")));
            }
            slot.insert(name.clone(), tensor.reshape(needed)?);
        }
        state.slots.push(slot);
    }
    Ok(state)
}

fn fields(reader: &mut Reader, mut rest: Range<u64>) -> Result<(SolverState, Vec<Weight>)> {
    let other = || malformed("this is not a .solverstate file").with_help("a .caffemodel holds only the weights");
    let (mut state, mut history, mut iteration) = (SolverState::default(), Vec::new(), None);
    while let Some(field) = reader.wire.field(&mut rest)? {
        match field {
            (1, Value::Varint(count @ ..=0x7fff_ffff)) => iteration = Some(count),
            (2, Value::Delimited(range)) => state.learned_net = Some(reader.text(range, "a path", 4096)?.into()),
            (3, Value::Delimited(range)) => history.push(reader.blob(range)?.weight),
            (4, Value::Varint(count @ ..=0x7fff_ffff)) => state.current_step = count,
            (EXTRA_FIELD, Value::Delimited(range)) => state.extra = Some(reader.text(range, "its state", MAX_TEXT)?),
            (1..=4, _) => return Err(other()),
            _ => {}
        }
    }
    Ok((SolverState { iteration: iteration.ok_or_else(other)?, ..state }, history))
}
