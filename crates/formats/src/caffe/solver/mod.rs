//! A `solver.prototxt` as plain values, with the networks that it names.

mod nets;
mod update;

use std::path::{Path, PathBuf};

use sextant_graph::{Location, Result};

use super::message::Message;
use super::paths::NamedPath;
use super::{Net, Phase, Selection, schema};
pub use nets::TestNet;
pub use update::{Method, MomentumPolicy, RatePolicy, Regularization, Update};

/// Caffe's `SolverParameter`. The names are Caffe's, and an interval of 0 means never.
#[derive(Clone, Debug)]
pub struct Solver {
    /// The network to train.
    pub train: Net,
    /// In Caffe's order. Each knows a weight by the name that it has in `train`.
    pub tests: Vec<TestNet>,
    /// How the weights change.
    pub update: Update,
    /// The updates in all, if the file says.
    pub max_iter: Option<u64>,
    /// The updates between tests. It is not 0 where there are `tests`.
    pub test_interval: u64,
    /// Whether there is a test before the first update.
    pub test_initialization: bool,
    /// Whether a test also shows its weighted loss.
    pub test_compute_loss: bool,
    /// The updates between lines of progress.
    pub display: u64,
    /// The loss that is shown is the mean of this many updates', which is at least 1.
    pub average_loss: usize,
    /// The updates between snapshots.
    pub snapshot: u64,
    /// What `_iter_N.caffemodel` and `_iter_N.solverstate` are appended to. By default it is the solver's own path
    /// without its extension.
    pub snapshot_prefix: PathBuf,
    /// Whether `snapshot` or `snapshot_prefix` is given at all.
    pub states_snapshots: bool,
    /// Whether there is a snapshot at the end.
    pub snapshot_after_train: bool,
    /// `solver_mode`, if it is given: true for GPU, which is Caffe's default.
    pub on_gpu: Option<bool>,
    /// Which GPU, if it is given.
    pub device_id: Option<usize>,
    /// None for Caffe's -1.
    pub random_seed: Option<u64>,
    /// The files to start from. Later ones prevail.
    pub weights: Vec<NamedPath>,
    /// Not Caffe's. Training ends once more than this many tests in a row gave no lower loss.
    pub early_stopping_patience: Option<u64>,
    /// Not Caffe's. Whether the result is the weights with the lowest test loss, and not the last.
    pub keep_best: bool,
    /// The file.
    pub origin: Location,
}

/// Reads a solver's definition and those of its networks.
pub fn read_solver(path: &Path) -> Result<Solver> {
    read_solver_for(path, &Phase::Train.into())
}

/// As [`read_solver`], with a level and stages laid over its `train_state`.
pub fn read_solver_for(path: &Path, training: &Selection) -> Result<Solver> {
    super::parse_text(path, |text| {
        schema::check_solver(&text)?;
        solver(text, path, training)
    })
}

fn solver(mut text: Message<'_>, path: &Path, training: &Selection) -> Result<Solver> {
    let update = update::read(&text)?;
    let (train, tests) = nets::read(&mut text, training)?;
    let (test_interval, keep_best) = (text.or("test_interval", 0)?, text.or("keep_best", false)?);
    let early_stopping_patience = text.optional("early_stopping_patience")?;
    let needs_tests = [
        ("test_iter", !tests.is_empty()),
        ("lr_policy", matches!(update.lr_policy, RatePolicy::Plateau { .. })),
        ("early_stopping_patience", early_stopping_patience.is_some()),
        ("keep_best", keep_best),
    ];
    for (name, _) in needs_tests.into_iter().filter(|&(_, is_needed)| is_needed) {
        if test_interval == 0 {
            return Err(text.reject(name, "needs a `test_interval` of at least 1"));
        } else if tests.is_empty() {
            return Err(text.reject(name, "needs a test net, and so a `test_iter`"));
        }
    }
    if text.choice("snapshot_format", &[("HDF5", true), ("BINARYPROTO", false)])? == Some(true) {
        tracing::warn!("{}: snapshots are written as BINARYPROTO, not as HDF5; Caffe reads both", path.display());
    }
    for name in ["debug_info", "snapshot_diff"] {
        if text.or(name, false)? {
            tracing::warn!("{}: `{name}` has no effect", path.display());
        }
    }
    text.optional::<bool>("layer_wise_reduce")?;
    Ok(Solver {
        train,
        tests,
        update,
        max_iter: text.optional("max_iter")?,
        test_interval,
        test_initialization: text.or("test_initialization", true)?,
        test_compute_loss: text.or("test_compute_loss", false)?,
        display: text.or("display", 0)?,
        average_loss: text.count("average_loss")?.unwrap_or(1),
        snapshot: text.or("snapshot", 0)?,
        snapshot_prefix: snapshot_prefix(&text, path)?,
        states_snapshots: text.fields.iter().any(|field| ["snapshot", "snapshot_prefix"].contains(&field.name)),
        snapshot_after_train: text.or("snapshot_after_train", true)?,
        on_gpu: text.choice("solver_mode", &[("CPU", false), ("GPU", true)])?,
        device_id: text.optional("device_id")?,
        random_seed: text.or("random_seed", -1_i64)?.try_into().ok(),
        weights: weights(&text)?,
        early_stopping_patience,
        keep_best,
        origin: Location { file: path.to_owned(), line: None },
    })
}

/// As in Caffe, a prefix that is a folder gets the solver's name.
fn snapshot_prefix(text: &Message<'_>, solver: &Path) -> Result<PathBuf> {
    let own = solver.with_extension("");
    let name = own.file_name().unwrap_or_default();
    let Some(mut stated) = NamedPath::optional(text, "snapshot_prefix", None)? else { return Ok(own) };
    if stated.written.to_string_lossy().ends_with(std::path::is_separator) || stated.for_writing().is_dir() {
        stated.written.push(name);
    }
    Ok(stated.for_writing())
}

/// Each field may name several files, with commas between them.
fn weights(text: &Message<'_>) -> Result<Vec<NamedPath>> {
    let mut paths = Vec::new();
    for field in text.each("weights") {
        let (whole, list) = (NamedPath::of(field, None)?, field.value::<String>()?);
        let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
        paths.extend(names.map(|name| NamedPath { written: name.into(), ..whole.clone() }));
    }
    Ok(paths)
}
