//! A model as a file states it. The names of these fields and variants, like those of `Op` and `Training`, are part
//! of the format.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sextant_graph::layers::Op;
use sextant_graph::preprocessing::{Centring, Interpolation, Mean, Preprocessing, Resize};
use sextant_graph::types::Declared;
use sextant_graph::{Error, Input, Layer, Location, Model, Result, Tensor, TensorId, Training, Weight, shape};

use crate::malformed;

/// Tensors are known by their positions in `tensors`, because names repeat where layers work in place.
#[derive(Serialize, Deserialize)]
pub struct Definition {
    name: String,
    tensors: Vec<String>,
    inputs: Vec<StoredInput>,
    layers: Vec<StoredLayer>,
    outputs: Vec<usize>,
    stated_weights: Vec<String>,
    preprocessing: Option<StoredSteps>,
    labels: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    metadata: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    declared: BTreeMap<String, Declared>,
}

#[derive(Serialize, Deserialize)]
struct StoredInput {
    tensor: usize,
    shape: Option<Vec<usize>>,
}

#[derive(Serialize, Deserialize)]
struct StoredLayer {
    name: String,
    kind: String,
    op: Op,
    inputs: Vec<usize>,
    outputs: Vec<usize>,
    weight_names: BTreeMap<String, String>,
    training: Training,
}

#[derive(Serialize, Deserialize)]
pub struct StoredSteps {
    exif: bool,
    resize: Option<StoredResize>,
    #[serde(with = "StoredInterpolation")]
    interpolation: Interpolation,
    crop: Option<usize>,
    #[serde(with = "StoredCentring")]
    centring: Centring,
    bgr: bool,
    /// None where the mean is an image, which is a tensor of the file.
    mean: Option<Vec<f32>>,
    scale: f32,
    std: Vec<f32>,
}

#[derive(Serialize, Deserialize)]
enum StoredResize {
    Exact { width: usize, height: usize },
    ShorterSide(usize),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Interpolation")]
enum StoredInterpolation {
    Bilinear,
    BilinearAliased,
    Bicubic,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Centring")]
enum StoredCentring {
    Down,
    Even,
}

impl Definition {
    pub fn of(model: &Model) -> Self {
        let positions = |tensors: &[TensorId]| tensors.iter().map(|tensor| tensor.0).collect();
        let layer = |layer: &Layer| {
            // The origin is left out: it is a path on the writer's machine.
            let Layer { name, kind, op, inputs, outputs, weight_names, training, origin: _ } = layer.clone();
            let (inputs, outputs) = (positions(&inputs), positions(&outputs));
            StoredLayer { name, kind, op, inputs, outputs, weight_names, training }
        };
        let input = |input: &Input| StoredInput { tensor: input.tensor.0, shape: input.shape.clone() };
        Self {
            name: model.name.clone(),
            tensors: model.tensors.clone(),
            inputs: model.inputs.iter().map(input).collect(),
            layers: model.layers.iter().map(layer).collect(),
            outputs: positions(&model.outputs),
            stated_weights: model.stated_weights.keys().cloned().collect(),
            preprocessing: model.preprocessing.clone().map(StoredSteps::of),
            labels: model.labels.clone(),
            metadata: model.metadata.clone(),
            declared: model.declared.clone(),
        }
    }

    pub fn into_model(self, file: &Path, weights: BTreeMap<String, Weight>, mean: Option<Tensor>) -> Result<Model> {
        self.check().map_err(|error| error.prefixed("the model's definition is damaged: "))?;
        let ids = |positions: Vec<usize>| positions.into_iter().map(TensorId).collect();
        let layer = |StoredLayer { name, kind, op, inputs, outputs, weight_names, training }| {
            let origin = Some(Location { file: file.to_owned(), line: None });
            Layer { name, kind, op, inputs: ids(inputs), outputs: ids(outputs), weight_names, training, origin }
        };
        let input = |StoredInput { tensor, shape }| Input { tensor: TensorId(tensor), shape };
        let stated = |name: String| weights.get(&name).map(|weight| (name, weight.clone()));
        Ok(Model {
            name: self.name,
            tensors: self.tensors,
            inputs: self.inputs.into_iter().map(input).collect(),
            layers: self.layers.into_iter().map(layer).collect(),
            outputs: ids(self.outputs),
            stated_weights: self.stated_weights.into_iter().filter_map(stated).collect(),
            weights,
            unclaimed: Vec::new(),
            preprocessing: self.preprocessing.map(|steps| steps.into_steps(mean)).transpose()?,
            labels: self.labels,
            metadata: self.metadata,
            declared: self.declared,
        })
    }

    /// Checks what all that takes a model relies on: each tensor is written once, before it is read. That rules out
    /// cycles too.
    fn check(&self) -> Result<()> {
        let mut written = vec![false; self.tensors.len()];
        let fault = |tensor: usize, what: &str| -> Error {
            malformed(match self.tensors.get(tensor) {
                Some(name) => format!("the tensor `{name:.200}` {what}"),
                None => format!("there is no tensor {tensor}"),
            })
        };
        let mut step = |reads: &[usize], writes: &[usize]| {
            if let Some(&tensor) = reads.iter().find(|&&tensor| written.get(tensor) != Some(&true)) {
                return Err(fault(tensor, "is read before it is written"));
            }
            for &tensor in writes {
                let fresh = written.get_mut(tensor).filter(|is_written| !**is_written);
                *fresh.ok_or_else(|| fault(tensor, "is written twice"))? = true;
            }
            Ok(())
        };
        for input in &self.inputs {
            step(&[], &[input.tensor])?;
            shape::checked_len(input.shape.as_deref().unwrap_or_default())?;
        }
        for StoredLayer { name, inputs, outputs, .. } in &self.layers {
            step(inputs, outputs).map_err(|error| error.prefixed(format_args!("layer `{name:.200}`: ")))?;
        }
        step(&self.outputs, &[])?;
        written
            .iter()
            .position(|is_written| !is_written)
            .map_or(Ok(()), |tensor| Err(fault(tensor, "is never written")))
    }
}

impl StoredSteps {
    pub fn of(
        Preprocessing { exif, resize, interpolation, crop, centring, bgr, mean, scale, std }: Preprocessing,
    ) -> Self {
        let resize = resize.map(|resize| match resize {
            Resize::Exact { width, height } => StoredResize::Exact { width, height },
            Resize::ShorterSide(side) => StoredResize::ShorterSide(side),
        });
        let mean = match mean {
            Mean::Channels(means) => Some(means),
            Mean::Image(_) => None,
        };
        Self { exif, resize, interpolation, crop, centring, bgr, mean, scale, std }
    }

    pub fn into_steps(self, image: Option<Tensor>) -> Result<Preprocessing> {
        let Self { exif, resize, interpolation, crop, centring, bgr, mean, scale, std } = self;
        let resize = resize.map(|resize| match resize {
            StoredResize::Exact { width, height } => Resize::Exact { width, height },
            StoredResize::ShorterSide(side) => Resize::ShorterSide(side),
        });
        let mean = mean.map(Mean::Channels).or(image.map(Mean::Image));
        let mean = mean.ok_or_else(|| malformed("the file is damaged: it lacks its mean image"))?;
        Ok(Preprocessing { exif, resize, interpolation, crop, centring, bgr, mean, scale, std })
    }
}
