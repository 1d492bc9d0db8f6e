//! A data set as a user gave it, and how it is brought to a model's inputs.

use std::path::Path;

use sextant_data::{Batching, Dataset, Kind, Loader, Options, Position, Transform};
use sextant_graph::layers::Op;
use sextant_graph::{Model, Result, shape};

use crate::product::{inputs_of, judged_scores};
use crate::{Feed, Supply};

/// A data set that can be opened again, to number its classes as another does.
#[derive(Clone, Debug)]
pub struct Samples {
    /// As it is numbered now.
    pub set: Dataset,
    options: Options,
    /// How it was cut from the file's: each time, one in how many was held out, and which part this is.
    cuts: Vec<(usize, usize)>,
}

impl Samples {
    /// Opens a file or a folder.
    pub fn open(path: &Path, options: Options) -> Result<Self> {
        Ok(Self { set: Dataset::open(path, &options)?, options, cuts: Vec::new() })
    }

    /// For a set that has no file.
    pub fn in_memory(set: Dataset) -> Self {
        Self { set, options: Options::default(), cuts: Vec::new() }
    }

    /// The rest, and one sample in `every`.
    pub fn hold_out(&self, every: usize) -> Result<[Self; 2]> {
        let [rest, held] = self.set.hold_out(every)?;
        let part = |set, which| Self { set, cuts: [&self.cuts[..], &[(every, which)]].concat(), ..self.clone() };
        Ok([part(rest, 0), part(held, 1)])
    }

    /// With its named classes numbered by their places in `classes`, unless that is empty.
    pub(crate) fn numbered_as(&self, classes: &[String]) -> Result<Self> {
        let classes = &classes[..classes.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)];
        let differs = !classes.is_empty() && self.set.classes().is_some_and(|own| own != classes);
        let Some(path) = self.set.path().filter(|_| differs) else { return Ok(self.clone()) };
        let whole = Self::open(path, Options { classes: Some(classes.to_vec()), ..self.options.clone() })?;
        self.cuts.iter().try_fold(whole, |set, &(every, which)| Ok(set.hold_out(every)?[which].clone()))
    }

    /// Whether the model has a name for each of its classes.
    pub(crate) fn is_known_to(&self, model: &Model) -> bool {
        self.set.classes().is_some_and(|names| names.iter().all(|name| model.labels.contains(name)))
    }
}

/// Whether its samples are picture files, which may be of any size.
pub fn has_files(set: &Dataset) -> bool {
    matches!(set.kind(), Kind::Folder | Kind::List)
}

/// Whether the model has one of Caffe's recurrent layers, whose frames are a batch's rows, and must keep their order.
pub fn has_streams(model: &Model) -> bool {
    model.layers.iter().any(|layer| matches!(layer.op, Op::StreamRecurrent(_)))
}

/// The fields for these inputs, with the first in the shape of a picture if the model takes one.
pub fn select(model: &Model, set: &Dataset, inputs: &[usize]) -> Result<Dataset> {
    let names: Vec<_> = inputs.iter().map(|&input| model.tensor_name(model.inputs[input].tensor)).collect();
    shaped(model, &set.select(&names)?, inputs[0])
}

/// With its first field in the shape of a picture, if this input takes one.
pub fn shaped(model: &Model, set: &Dataset, input: usize) -> Result<Dataset> {
    let first = &model.inputs[input];
    let mut readers = model.layers.iter().filter(|layer| layer.inputs.first() == Some(&first.tensor));
    let is_convolved = readers.any(|layer| matches!(&layer.op, Op::Conv(conv) if conv.windows.len() <= 2));
    let square = |len: usize, channels: usize| {
        let side = (len / channels).isqrt();
        (side * side * channels == len).then(|| vec![channels, side, side])
    };
    let picture = match (&set.fields()[0].shape[..], first.shape.as_deref()) {
        (&[len], Some([_, stated @ ..])) if stated.len() == 3 && shape::len(stated) == len => Some(stated.to_vec()),
        (&[len], None | Some([_, _, _, _])) if is_convolved => square(len, 1).or(square(len, 3)),
        (&[height, width], None) if is_convolved => Some(vec![1, height, width]),
        _ => None,
    };
    picture.map_or(Ok(set.clone()), |picture| set.reshape(0, &picture))
}

/// The model's inputs, with those that only its losses read last. Fields without their names come in this order.
pub fn inputs_in_order(model: &Model) -> Vec<usize> {
    let scores: Vec<_> = judged_scores(model).into_iter().map(|(tensor, _)| tensor).collect();
    let (computed, mut inputs) = (inputs_of(model, &scores), (0..model.inputs.len()).collect::<Vec<_>>());
    inputs.sort_by_key(|&input| !computed.contains(&model.inputs[input].tensor));
    inputs
}

/// The model's own preprocessing; without any, what brings pictures to its input's layout and size.
fn transform(model: &Model, input: usize, set: &Dataset, mirror: bool) -> Result<Transform> {
    let (input, sample) = (&model.inputs[input], &set.fields()[0].shape[..]);
    let (channels, needs_steps) = match (input.shape.as_deref(), sample) {
        (Some(&[_, channels, _, _]), &[found, _, _]) if found == channels => (channels, has_files(set)),
        (Some(&[_, 1, height, width]), &[rows, columns]) => (1, [rows, columns] != [height, width]),
        (Some(&[_, channels @ (1 | 3), _, _]), [_, _] | [_, _, _]) => (channels, true),
        (None, [_, _, _]) => (model.image_channels(input)?, has_files(set)),
        (_, [3, _, _] | [_, _, 3]) => (3, false),
        _ => (1, false),
    };
    match needs_steps || mirror || model.preprocessing.is_some() {
        true => Transform::pictures(model.image_steps(input), channels, mirror),
        false => Ok(Transform::default()),
    }
}

/// How a data set is drawn from.
#[derive(Clone, Copy, Debug)]
pub struct Drawing {
    pub batch_size: usize,
    pub shuffle: bool,
    pub mirror: bool,
}

impl Drawing {
    pub fn plain(batch_size: usize) -> Self {
        Self { batch_size, shuffle: true, mirror: false }
    }
}

/// All the model's inputs from one data set, prepared as the model says.
pub fn feed(model: &Model, set: &Dataset, Drawing { batch_size, shuffle, mirror }: Drawing) -> Result<Feed> {
    let inputs = inputs_in_order(model);
    let Some(&first) = inputs.first() else { return Feed::new(model, Vec::new(), Vec::new()) };
    let data = select(model, set, &inputs)?;
    let transform = transform(model, first, &data, mirror)?;
    Feed::new(model, vec![Supply { data, transform, inputs, batch_size, shuffle, random_start: 0 }], Vec::new())
}

/// For each channel of the first field (one, unless it is a picture), the mean and the mean square over some samples.
pub fn moments(data: &Dataset, transform: &Transform) -> Result<Vec<[f64; 2]>> {
    const BATCH: usize = 16;
    const MOST_VALUES: usize = 1 << 24;
    let batching = Batching { size: BATCH, shuffle: true, seed: 0, threads: 0 };
    let loader = Loader::training(data, transform, batching, Position::default())?;
    let sample = loader.shapes()[0].clone();
    let (len, channels) = (shape::len(&sample).max(1), if sample.len() == 3 { sample[0].max(1) } else { 1 });
    let batches = data.len().min(MOST_VALUES / len).clamp(1, 4096).div_ceil(BATCH);
    let (mut sums, count) = (vec![[0.0; 2]; channels], (batches * BATCH * len / channels) as f64);
    for batch in loader.take(batches) {
        for (index, plane) in batch?.tensors[0].values::<f32>()?.chunks((len / channels).max(1)).enumerate() {
            let finite = plane.iter().filter(|value| value.is_finite()).map(|&value| f64::from(value));
            let sum = &mut sums[index % channels];
            *sum = finite.fold(*sum, |[sum, squares], value| [sum + value, squares + value * value]);
        }
    }
    Ok(sums.into_iter().map(|sums| sums.map(|sum| sum / count)).collect())
}
