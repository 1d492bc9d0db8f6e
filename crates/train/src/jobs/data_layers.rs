//! A Caffe net's data layers as a [`Feed`].

use sextant_data::{CaffeTransform, Dataset, Kind, Options, Size, Transform};
use sextant_formats::caffe::{self, DataLayer, DataSource, Net, Phase};
use sextant_graph::preprocessing::{Mean, Preprocessing};
use sextant_graph::{Error, Model, Result, Tensor, Term};

use crate::samples::{self, Drawing, has_files, has_streams};
use crate::{Feed, Supply};

/// ImageNet's databases hold pictures of this side, and nets crop 224 or 227 of it.
const STORED_SIDE: usize = 256;

/// What stands in for the net's own settings.
#[derive(Clone, Copy, Default)]
pub struct Overrides<'a> {
    /// For every input that is not drawn at random.
    pub data: Option<&'a Dataset>,
    /// Whose mean stands in for a `mean_file` that is not there, and by whose classes others are numbered.
    pub training_data: Option<&'a Dataset>,
    pub batch_size: Option<usize>,
    pub shuffle: Option<bool>,
    pub mirror: Option<bool>,
}

/// The net in a phase, read again from the `.prototxt` that a model came from.
pub fn net_behind(model: &Model, phase: Phase) -> Option<Result<Net>> {
    let origin = model.layers.first()?.origin.as_ref().filter(|origin| origin.line.is_some())?;
    Some(caffe::read_net_for(&origin.file, &phase.into()))
}

/// The first data layer that reads samples, which decides how they are prepared.
pub fn reading_layer(net: &Net) -> Option<&DataLayer> {
    net.data.iter().find(|layer| layer.batch_size.is_some())
}

/// Whether the net can be fed with no data set from outside.
pub fn check_sources(net: &Net) -> Result<()> {
    net.data
        .iter()
        .filter(|layer| !matches!(layer.source, DataSource::Dummy { .. }))
        .try_for_each(|layer| own_source(layer).map(drop))
}

fn own_source(layer: &DataLayer) -> Result<(std::path::PathBuf, Options)> {
    let instead = match layer.phase {
        Phase::Train => Term::SolverTrainingData,
        Phase::Test => Term::SolverTestData,
    };
    let (path, root) = match &layer.source {
        DataSource::Database { path, .. } | DataSource::Hdf5 { list: path } => (path, None),
        DataSource::Images { list, root_folder, .. } => (list, root_folder.as_ref()),
        _ => {
            let error = Error::invalid(format!("`{}` has no source of its own", layer.name));
            return Err(error.at(layer.origin.clone()).with_help(format!("give {instead}")));
        }
    };
    let found = path.find().map_err(|error| {
        let help = error.help().map_or_else(String::new, |help| format!("{help}; or "));
        Error::new(error.kind(), error.message()).at(path.origin.clone()).with_help(format!("{help}give {instead}"))
    })?;
    let root = root.map(|root| root.find().unwrap_or_else(|_| root.written.clone()));
    Ok((found, Options { root, ..Options::default() }))
}

/// The net's inputs, from its own sources or from the data set that stands in for them.
pub fn feed(net: &Net, overrides: Overrides<'_>) -> Result<Feed> {
    let model = &net.model;
    let positions = |layer: &DataLayer| -> Vec<usize> {
        layer.tops.iter().filter_map(|&top| model.inputs.iter().position(|input| input.tensor == top)).collect()
    };
    let (mut read, mut noise) = (Vec::new(), Vec::new());
    for layer in &net.data {
        match &layer.source {
            DataSource::Dummy { fillers } => noise.extend(positions(layer).into_iter().zip(fillers.iter().copied())),
            _ => read.push(layer),
        }
    }
    let supplies = match (overrides.data, reading_layer(net)) {
        (Some(data), Some(layer)) => {
            let others = read.iter().filter(|other| other.tops != layer.tops).flat_map(|other| positions(other));
            vec![supply(model, layer, data, positions(layer).into_iter().chain(others).collect(), overrides)?]
        }
        (Some(data), None) => {
            let stated = model.inputs.first().and_then(|input| input.shape.as_ref()?.first().copied());
            let batch_size = overrides.batch_size.or(stated).unwrap_or(1);
            let (shuffle, mirror) =
                (overrides.shuffle.unwrap_or(!has_streams(model)), overrides.mirror.unwrap_or(false));
            return samples::feed(model, data, Drawing { batch_size, shuffle, mirror });
        }
        (None, _) => {
            let open = |layer: &DataLayer| {
                let (path, options) = own_source(layer)?;
                let classes = overrides.training_data.and_then(Dataset::classes).map(<[String]>::to_vec);
                supply(
                    model,
                    layer,
                    &Dataset::open(&path, &Options { classes, ..options })?,
                    positions(layer),
                    overrides,
                )
            };
            read.into_iter().map(open).collect::<Result<_>>()?
        }
    };
    Feed::new(model, supplies, noise)
}

/// The net's own sources are read in Caffe's order. Another may well be sorted by class, and is shuffled; but a
/// database was shuffled when it was made, and reading it in order is far faster from a disk.
fn supply(
    model: &Model,
    layer: &DataLayer,
    set: &Dataset,
    inputs: Vec<usize>,
    overrides: Overrides<'_>,
) -> Result<Supply> {
    // Only HDF5 goes by name. A database of masks gives them as its first top, also where that is called `label`.
    let is_by_position = overrides.data.is_none() && matches!(layer.source, DataSource::Database { .. });
    let data = match set.fields().get(..inputs.len()).filter(|_| is_by_position && set.kind() == Kind::Lmdb) {
        Some(fields) => {
            let names: Vec<_> = fields.iter().map(|field| &field.name).collect();
            samples::shaped(model, &set.select(&names)?, inputs[0])?
        }
        None => samples::select(model, set, &inputs)?,
    };
    let is_foreign = overrides.data.is_some() && data.kind() != Kind::Lmdb;
    let transform = match layer.source {
        DataSource::Hdf5 { .. } if !has_files(&data) => Transform::default(),
        _ => Transform::caffe(parameters(model, layer, &data, overrides)?)?,
    };
    Ok(Supply {
        batch_size: overrides.batch_size.or(layer.batch_size).unwrap_or(1),
        shuffle: overrides.shuffle.unwrap_or(layer.shuffle || is_foreign && !has_streams(model)),
        random_start: layer.rand_skip,
        data,
        transform,
        inputs,
    })
}

fn parameters(model: &Model, layer: &DataLayer, data: &Dataset, overrides: Overrides<'_>) -> Result<CaffeTransform> {
    let given = &layer.transform;
    let mut param = CaffeTransform {
        scale: given.scale,
        mirror: overrides.mirror.unwrap_or(given.mirror),
        crop_size: given.crop_size,
        mean_image: None,
        mean_values: given.mean_values.clone(),
        channels: given.force_color.then_some(3).or(given.force_gray.then_some(1)),
        resize: None,
    };
    let mean_file = given.mean_file.as_ref().map(caffe::NamedPath::find);
    if let Some(Ok(path)) = &mean_file {
        param.mean_image = Some(caffe::read_mean(path)?);
    }
    match layer.source {
        DataSource::Images { new_height: height, new_width: width, is_color, .. } => {
            param.channels = Some(if is_color { 3 } else { 1 });
            param.resize = (height > 0).then_some(Size { width, height });
        }
        DataSource::Memory { channels, height, width } if has_files(data) => {
            (param.channels, param.resize) = (Some(channels), Some(Size { width, height }));
        }
        _ if overrides.data.is_some() && data.kind() != Kind::Lmdb => {
            param.resize = stored_size(&param, data);
            let means = param.mean_image.as_ref().map_or(param.mean_values.len(), |mean| mean.shape()[0]);
            let trained = model.inputs.first().filter(|_| !model.weights.is_empty() && has_files(data));
            let trained = trained.and_then(|input| model.image_channels(input).ok());
            param.channels = param.channels.or((means == 3).then_some(3)).or(trained);
        }
        _ => {}
    }
    if let Some(Err(missing)) = mean_file {
        let Some(training) = overrides.training_data else { return Err(missing) };
        let plain = Transform::caffe(CaffeTransform { scale: 1.0, ..param.clone() })?;
        let moments = samples::moments(&samples::select(model, training, &[0])?, &plain)?;
        param.mean_values = moments.into_iter().map(|[mean, _]| mean as f32).collect();
        if layer.phase == Phase::Train {
            let means: Vec<_> = param.mean_values.iter().map(|mean| format!("{mean:.1}")).collect();
            tracing::warn!("{}, so the training data's own mean is used: {}", missing.message(), means.join(", "));
        }
    }
    Ok(param)
}

/// The size that pictures would have been given when the net's database was made, unless they have one that serves.
fn stored_size(param: &CaffeTransform, data: &Dataset) -> Option<Size> {
    if let Some(&[_, height, width]) = param.mean_image.as_ref().map(Tensor::shape) {
        return (data.fields()[0].shape.len() > 1).then_some(Size { width, height });
    }
    let crop = param.crop_size?;
    let sample = Transform::caffe(CaffeTransform::default()).and_then(|plain| plain.shapes(data));
    let serves = |side: &usize| *side >= crop && (!has_files(data) || *side <= crop.saturating_add(crop / 2));
    if sample.is_ok_and(|shapes| shapes[0].iter().skip(1).all(serves)) {
        return None;
    }
    let side = if (224..=STORED_SIDE).contains(&crop) { STORED_SIDE } else { crop.saturating_add(crop / 7) };
    Some(Size { width: side, height: side })
}

/// The steps that prepare a new sample as the feed prepares its own for a test.
pub fn preprocessing(net: &Net, feed: &Feed) -> Result<Option<Preprocessing>> {
    let (Some(supply), Some(layer)) = (feed.supplies().first(), reading_layer(net)) else {
        return Ok(net.model.preprocessing.clone());
    };
    let (scale, means) = (layer.transform.scale, &layer.transform.mean_values);
    let of_numbers = (supply.data.fields()[0].shape.len() == 1 && (scale != 1.0 || !means.is_empty())).then(|| {
        let mean = Mean::Channels(if means.is_empty() { vec![0.0] } else { means.clone() });
        Preprocessing { mean, scale, ..Preprocessing::default() }
    });
    Ok(supply.transform.preprocessing(&supply.data)?.or(of_numbers))
}
