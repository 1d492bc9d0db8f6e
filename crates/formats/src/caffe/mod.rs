//! Caffe's networks and solvers (`.prototxt`), weights (`.caffemodel`), solver states (`.solverstate`) and mean
//! images (`.binaryproto`).
//!
//! Text goes through `syntax` to a `message` tree, is checked against `schema`, and becomes a model in `net`. Binary
//! files go through `wire` to `blobs`, which `weights` hands to the layers. Caffe's quirks end here: each becomes an
//! attribute of a layer.

mod blobs;
mod caffemodel;
mod data;
mod encoding;
mod inputs;
mod layers;
mod learning;
mod message;
mod net;
mod oldest;
mod paths;
mod recurrent;
mod schema;
mod selection;
pub mod solver;
mod ssd;
mod state;
mod syntax;
mod weights;
mod windows;

use std::path::{Path, PathBuf};

use sextant_graph::{Model, Result, Tensor, shape};

use crate::malformed;
use crate::source::Source;
pub use caffemodel::write_weights;
pub use data::{Backend, DataLayer, DataSource, Transform};
use message::Message;
pub use net::Net;
use net::Purpose;
pub use paths::NamedPath;
pub use selection::{Phase, Selection};
pub use state::{SolverState, read_state, write_state};
pub(crate) use weights::check_present;

const MAX_TEXT: u64 = 32 << 20;

/// The network that a `.prototxt` file defines for the TEST phase, without the weights of a `.caffemodel`.
pub fn read_net(prototxt: &Path) -> Result<Model> {
    Ok(build(prototxt, &Phase::Test.into(), Purpose::Inference)?.model)
}

/// The network for training or testing, with its data layers. Unlike [`read_net`], this refuses a fault in a filler, a
/// rate or a source, and gives a weight with no filler Caffe's zeros.
pub fn read_net_for(prototxt: &Path, selection: &Selection) -> Result<Net> {
    build(prototxt, selection, Purpose::Training { solver: None })
}

fn build(prototxt: &Path, selection: &Selection, purpose: Purpose<'_>) -> Result<Net> {
    parse_text(prototxt, |mut net| {
        oldest::upgrade(&mut net)?;
        net::build(&net, selection, purpose)
    })
}

fn parse_text<T>(prototxt: &Path, read: impl FnOnce(Message<'_>) -> Result<T>) -> Result<T> {
    let source = Source::open(prototxt, MAX_TEXT)?;
    if source.head()?.iter().any(|&byte| byte < b'\t' || (0x0e..0x1b).contains(&byte)) {
        let binary = malformed("this is not a definition in plain text").in_file(prototxt);
        return Err(binary.with_help("give the .prototxt file, in UTF-8; a .caffemodel holds only the weights"));
    }
    let bytes = source.read_vec(0, source.len())?;
    read(syntax::parse(prototxt, &String::from_utf8_lossy(&bytes))?)
}

/// Gives each layer the weights that a `.caffemodel` file holds under its name. Their values are read when they are
/// needed. A layer that finds none is no error here; after an error, the model is as it was.
pub fn load_weights(model: &mut Model, caffemodel: &Path) -> Result<()> {
    weights::load(model, caffemodel)
}

/// The weights that go with a `.prototxt` file: those of the same name, or for `NAME_deploy.prototxt` and
/// `deploy.prototxt`, the only ones in the folder whose name starts with `NAME`.
pub fn weights_beside(prototxt: &Path) -> Option<PathBuf> {
    const ENDINGS: [&str; 2] = [".caffemodel", ".caffemodel.gz"];
    let name = prototxt.file_name()?.to_str()?;
    let name = name.strip_suffix(".gz").unwrap_or(name);
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let named = |stem: &str| {
        ENDINGS.iter().map(|ending| prototxt.with_file_name(format!("{stem}{ending}"))).find(|path| path.is_file())
    };
    named(stem).or_else(|| {
        let network = stem.strip_suffix("deploy").or(stem.strip_prefix("deploy"))?.trim_matches(['_', '-', '.']);
        named(network).or_else(|| {
            let entries = std::fs::read_dir(prototxt.with_file_name(".")).ok()?;
            let mut fitting = (entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()))
                .filter(|name| name.starts_with(network) && ENDINGS.iter().any(|ending| name.ends_with(ending)));
            fitting.next().filter(|_| fitting.next().is_none()).map(|name| prototxt.with_file_name(name))
        })
    })
}

/// The image in a `.binaryproto` file, as channels x height x width.
pub fn read_mean(path: &Path) -> Result<Tensor> {
    let blob = blobs::read_blob(path)?;
    let extents = shape::with_rank(blob.shape(), 3);
    let (leading, image) = extents.split_at(extents.len() - 3);
    if shape::len(leading) != 1 || blob.shape().len() < 2 || image.contains(&0) {
        return Err(malformed(format!("a blob of {} is not one image", shape::text(blob.shape()))).in_file(path));
    }
    blob.load()?.reshape(image)
}
