//! Checkpoints: where they go, what they hold, and whether one fits the run that resumes from it.

mod identity;
mod native;
mod snapshot;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sextant_graph::{Error, ErrorKind, Model, Result, Weight};

use crate::source::Position;
use crate::{Evaluation, History, Plateau};
pub use identity::Identity;
pub use native::write as write_checkpoint;
pub use snapshot::Snapshots;

/// Weights by name.
pub type Weights = BTreeMap<String, Weight>;

/// The files of a run.
#[derive(Clone, Debug, Default)]
pub struct Storage {
    /// The `.sextant` file, which is the model and its checkpoint at once.
    pub output: Option<PathBuf>,
    /// Caffe's files.
    pub snapshots: Option<Snapshots>,
    /// The updates between checkpoints, or 0 for none but those that time calls for.
    pub interval: u64,
    /// The `.sextant` or `.solverstate` file to go on from.
    pub resume: Option<PathBuf>,
}

/// The test with the lowest loss.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Best {
    pub iteration: u64,
    pub loss: f64,
}

/// Where a run stands, but for its tensors. It is the JSON of a checkpoint, so a field is never renamed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    pub iteration: u64,
    pub seed: u64,
    /// Empty if it is not known.
    pub position: Position,
    /// The iteration of the last test that was due and was taken.
    pub tested: Option<u64>,
    /// How many times the rate was lowered for a stall.
    pub stalls: u32,
    pub rate_watch: Plateau,
    pub stop_watch: Plateau,
    /// Only where its weights are kept.
    pub best: Option<Best>,
    /// Its results, which the history may have thinned out.
    pub best_tests: Vec<Evaluation>,
    /// Those of the latest batches.
    pub losses: Vec<f32>,
    pub seconds: f64,
    pub history: History,
    pub identity: Option<Identity>,
    /// Of a fork, the updates in all that its run was planned for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub planned: Option<u64>,
    /// In a file, that of [`Moment::fork`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fork: Option<Box<Standing>>,
}

impl Standing {
    fn encode(&self) -> Result<String> {
        serde_json::to_string(self).map_err(|cause| Error::invalid(format!("cannot describe the run: {cause}")))
    }

    fn decode(text: &str) -> Result<Self> {
        serde_json::from_str(text)
            .map_err(|cause| Error::new(ErrorKind::Format, format!("the state of its run cannot be read: {cause}")))
    }
}

/// All that a run needs to go on as if it had not stopped.
#[derive(Clone, Debug, Default)]
pub struct Moment {
    pub standing: Standing,
    /// All the model's, frozen ones too.
    pub weights: Weights,
    /// Those of [`Standing::best`].
    pub best: Option<Weights>,
    pub slots: Vec<Weights>,
    /// Once the run is past [`crate::Course::fork`], where it stood then.
    pub fork: Option<Box<Moment>>,
}

/// Refuses to resume from nothing.
pub fn check_exists(checkpoint: &Path) -> Result<()> {
    if !checkpoint.exists() {
        let error = Error::new(ErrorKind::Io, "there is no checkpoint to resume from").in_file(checkpoint);
        return Err(error.with_help("check the path, or start afresh without resuming"));
    }
    Ok(())
}

/// Refuses to put a checkpoint under the name of another format.
pub fn check_extension(path: &Path) -> Result<()> {
    let kinds = ["caffemodel", "safetensors", "onnx", "prototxt", "solverstate"];
    if path.extension().is_some_and(|end| kinds.iter().any(|kind| end.eq_ignore_ascii_case(kind))) {
        let error = Error::invalid("training writes a .sextant file, which is also its checkpoint").in_file(path);
        return Err(error.with_help("name the output NAME.sextant, and convert it afterwards"));
    }
    Ok(())
}

impl Storage {
    /// Refuses a place that cannot be written, before any time is spent.
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(folder) = self.output.as_ref().filter(|output| output.is_dir()) {
            let error = Error::new(ErrorKind::Io, "the output is a folder").in_file(folder);
            return Err(error.with_help("name a file, such as model.sextant"));
        }
        self.output.iter().try_for_each(|output| check_extension(output))?;
        let replaced = self.output.iter().filter(|output| output.is_file() || !output.exists());
        replaced.chain(self.snapshots.iter().map(|it| &it.prefix)).try_for_each(|path| {
            let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
            tempfile::tempfile_in(folder).map(drop).map_err(|cause| {
                let message = format!("cannot write in the folder `{}`: {cause}", folder.display());
                let help = if folder.exists() { "choose another folder" } else { "make that folder first" };
                Error::new(ErrorKind::Io, message).in_file(path).with_help(help)
            })
        })
    }

    /// What is to be resumed, if anything. `model` must be like the one that the file was written for.
    pub(crate) fn read(&self, model: &Model, identity: &Identity, slots: usize) -> Result<Option<Moment>> {
        let Some(path) = &self.resume else { return Ok(None) };
        check_exists(path)?;
        let read = || {
            let moment = match sextant_formats::native::is_native(path) {
                true => native::read(path)?,
                false => snapshot::read(path, model, self.snapshots.as_ref())?,
            };
            moment.standing.identity.iter().try_for_each(|earlier| identity.check_against(earlier))?;
            if moment.slots.len() > slots || moment.slots.len() < slots && moment.slots.iter().any(|it| !it.is_empty())
            {
                return Err(identity.other_solver("another kind of solver"));
            }
            Ok(Some(moment))
        };
        read().map_err(|error: Error| error.in_file(path))
    }
}
