//! What the data layers ask for. Nothing here opens a data set.

use std::path::Path;

use sextant_graph::{Filler, Location, Result, TensorId};

use super::message::Message;
use super::paths::NamedPath;
use super::selection::Phase;
use super::{inputs, learning, schema};

/// A layer whose tops are inputs of the model.
#[derive(Clone, Debug, PartialEq)]
pub struct DataLayer {
    /// As the user wrote it.
    pub name: String,
    /// The inputs that it gives, in order.
    pub tops: Vec<TensorId>,
    /// Where their values come from.
    pub source: DataSource,
    /// At least 1. Only `Input` and `Dummy` have none.
    pub batch_size: Option<usize>,
    /// Whether the order is drawn anew for each pass. Caffe reads a database in its order.
    pub shuffle: bool,
    /// If not 0, reading starts at a random one of this many first samples.
    pub rand_skip: usize,
    /// What is done to the first top.
    pub transform: Transform,
    /// The network's, or the layer's own. In `Train` a crop is at a random place, and in `Test` centred.
    pub phase: Phase,
    /// The layer's file and line.
    pub origin: Location,
}

/// Where a data layer's values come from. Caffe gives the channels of a picture blue first.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum DataSource {
    /// `Data`. Caffe's default backend is LevelDB.
    Database { path: NamedPath, backend: Backend },
    /// `ImageData`. Caffe puts the text of `root_folder` before each path of the list, with no separator, and resizes
    /// as OpenCV does. `new_height` and `new_width` are both 0 for no resizing.
    Images { list: NamedPath, root_folder: Option<NamedPath>, new_height: usize, new_width: usize, is_color: bool },
    /// `HDF5Data`. The list names a file a line, and each top is the data set of its name.
    Hdf5 { list: NamedPath },
    /// `MemoryData`, which the caller must feed.
    Memory { channels: usize, height: usize, width: usize },
    /// `DummyData`: for each top, the filler that draws it anew for each batch. The inputs state the shapes. A top with
    /// a constant filler is a layer of the model, and is not here.
    Dummy { fillers: Vec<Filler> },
    /// `Input`, or an `input` outside the layers, which the caller must feed.
    Input,
}

/// The kind of a database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Backend {
    LevelDb,
    Lmdb,
}

/// Caffe's `transform_param`: `(pixel - mean) * scale`, then the crop and the mirror.
#[derive(Clone, Debug, PartialEq)]
pub struct Transform {
    /// Applied after the mean.
    pub scale: f32,
    /// Whether half of the samples, at random, are flipped left to right. Caffe does so in both phases.
    pub mirror: bool,
    /// The side of a square.
    pub crop_size: Option<usize>,
    /// An image of the size before cropping. It never comes with `mean_values`.
    pub mean_file: Option<NamedPath>,
    /// None, one for all channels, or one for each.
    pub mean_values: Vec<f32>,
    /// Whether encoded pictures are decoded to three channels.
    pub force_color: bool,
    /// Whether they are decoded to one.
    pub force_gray: bool,
}

impl Default for Transform {
    fn default() -> Self {
        let (mirror, force_color, force_gray) = (false, false, false);
        Self { scale: 1.0, mirror, crop_size: None, mean_file: None, mean_values: Vec::new(), force_color, force_gray }
    }
}

impl DataLayer {
    /// A layer that leaves everything to the caller.
    pub(super) fn input(name: &str, tops: Vec<TensorId>, phase: Phase, origin: Location) -> Self {
        let (name, source, transform) = (name.to_owned(), DataSource::Input, Transform::default());
        Self { name, tops, source, batch_size: None, shuffle: false, rand_skip: 0, transform, phase, origin }
    }

    /// With what the definition of a layer of this type says.
    pub(super) fn described(self, kind: &str, layer: &Message<'_>, solver: Option<&Path>) -> Result<Self> {
        schema::check_training(layer)?;
        let block_name = match kind {
            "Input" => return Ok(self),
            "DummyData" => return Ok(Self { source: DataSource::Dummy { fillers: noise(layer)? }, ..self }),
            "Data" => "data_param",
            "ImageData" => "image_data_param",
            "HDF5Data" => "hdf5_data_param",
            "MemoryData" => "memory_data_param",
            _ => {
                return Err((layer.place.unsupported(format!("`{kind}` cannot be read for training or testing")))
                    .with_help("cut out the samples beforehand, and give them with an ImageData or Data layer"));
            }
        };
        if kind == "HDF5Data" && layer.field("transform_param")?.is_some() {
            return Err(layer.reject("transform_param", "is not applied by HDF5Data"));
        }
        if self.tops.is_empty() || kind != "HDF5Data" && self.tops.len() > 2 {
            return Err(layer.reject("top", "must be given for the data, and at most once more, for the labels"));
        }
        layer.block(block_name, |block| {
            let batch_size =
                if kind == "ImageData" { block.or("batch_size", 1)? } else { block.required("batch_size")? };
            if batch_size == 0 {
                return Err(block.reject("batch_size", "must be at least 1"));
            }
            Ok(Self {
                source: source(kind, block, solver)?,
                batch_size: Some(batch_size),
                shuffle: block.or("shuffle", false)?,
                rand_skip: block.or("rand_skip", 0)?,
                transform: layer.block("transform_param", |fields| transform(fields, block, solver))?,
                ..self
            })
        })
    }
}

fn source(kind: &str, block: &Message<'_>, solver: Option<&Path>) -> Result<DataSource> {
    let path = || NamedPath::optional(block, "source", solver)?.ok_or_else(|| block.reject("source", "is missing"));
    Ok(match kind {
        "Data" => {
            let backend = block.choice("backend", &[("LEVELDB", Backend::LevelDb), ("LMDB", Backend::Lmdb)])?;
            DataSource::Database { path: path()?, backend: backend.unwrap_or(Backend::LevelDb) }
        }
        "ImageData" => {
            let (new_height, new_width) = (block.or("new_height", 0)?, block.or("new_width", 0)?);
            if (new_height == 0) != (new_width == 0) {
                let given = if new_width == 0 { "new_height" } else { "new_width" };
                return Err(block.reject(given, "is not enough: give both `new_height` and `new_width`"));
            }
            let (root_folder, is_color) =
                (NamedPath::optional(block, "root_folder", solver)?, block.or("is_color", true)?);
            DataSource::Images { list: path()?, root_folder, new_height, new_width, is_color }
        }
        "HDF5Data" => DataSource::Hdf5 { list: path()? },
        _ => DataSource::Memory {
            channels: block.required("channels")?,
            height: block.required("height")?,
            width: block.required("width")?,
        },
    })
}

/// Old files have some of the fields beside the source, and there they prevail, as in Caffe.
fn transform(new: &Message<'_>, old: &Message<'_>, solver: Option<&Path>) -> Result<Transform> {
    let holder = |name| if old.each(name).next().is_some() { old } else { new };
    let transform = Transform {
        scale: holder("scale").finite("scale", 1.0)? as f32,
        mirror: holder("mirror").or("mirror", false)?,
        crop_size: holder("crop_size").optional("crop_size")?.filter(|&side| side > 0),
        mean_file: NamedPath::optional(holder("mean_file"), "mean_file", solver)?,
        mean_values: new.list("mean_value")?,
        force_color: new.or("force_color", false)?,
        force_gray: new.or("force_gray", false)?,
    };
    if transform.mean_file.is_some() && !transform.mean_values.is_empty() {
        return Err(new.reject("mean_value", "cannot be given together with `mean_file`"));
    }
    if transform.force_color && transform.force_gray {
        return Err(new.reject("force_gray", "cannot be given together with `force_color`"));
    }
    Ok(transform)
}

/// The fillers of those tops of a DummyData layer that are not constant.
fn noise(layer: &Message<'_>) -> Result<Vec<Filler>> {
    layer.block("dummy_data_param", |block| {
        let fillers = block.blocks("data_filler", learning::filler)?;
        let fillers = inputs::for_each_top(block, "data_filler", fillers, layer.each("top").count())?;
        Ok(fillers.into_iter().filter(|filler| !matches!(filler, Filler::Constant(_))).collect())
    })
}
