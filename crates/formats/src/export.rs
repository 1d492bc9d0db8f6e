//! Saving a model in the format that a file's name asks for.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use sextant_graph::layers::Op;
use sextant_graph::{Error, LayerId, Model, Result, Weight, lower};

use crate::{caffe, native, onnx, safetensors};

/// What a model can be saved as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// The whole model.
    Sextant,
    /// What its outputs need.
    Onnx,
    /// The weights, by their names.
    Safetensors,
    /// The weights, by their layers' names.
    Caffemodel,
}

impl Format {
    /// By the extension, in either case.
    pub fn of(path: &Path) -> Result<Self> {
        match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "sextant" => Ok(Self::Sextant),
            "onnx" => Ok(Self::Onnx),
            "safetensors" => Ok(Self::Safetensors),
            "caffemodel" => Ok(Self::Caffemodel),
            _ => Err(Error::invalid("the file's extension names no format that a model can be saved in")
                .in_file(path)
                .with_help("end the name with .onnx, .sextant, .safetensors or .caffemodel")),
        }
    }
}

/// Saves a model that has all its weights, whole or not at all.
pub fn save(path: &Path, model: &Model) -> Result<()> {
    let (format, model) = (Format::of(path)?, ready_to_save(model)?);
    match format {
        Format::Sextant => native::write(path, &model, None),
        Format::Onnx => onnx::write(path, &model),
        Format::Safetensors => safetensors::write(path, &model.weights),
        Format::Caffemodel => caffe::write_weights(path, &model),
    }
}

/// The model's weights without those of layers that it does not have, which a weights file may have brought.
pub fn own_weights(model: &Model) -> BTreeMap<String, Weight> {
    let layers: HashSet<&str> = model.layers.iter().map(|layer| &*layer.name).collect();
    let renamed: HashSet<&String> = model.layers.iter().flat_map(|layer| layer.weight_names.values()).collect();
    let is_own =
        |name: &String| renamed.contains(name) || name.match_indices('.').any(|(dot, _)| layers.contains(&name[..dot]));
    model.weights.iter().filter(|(name, _)| is_own(name)).map(|(name, one)| (name.clone(), one.clone())).collect()
}

/// The model with only its own weights, each in the shape that its layer needs. It is an error if one is missing or,
/// where the inputs' shapes are stated, does not fit.
fn ready_to_save(model: &Model) -> Result<Model> {
    let mut ready = Model { weights: own_weights(model), ..model.clone() };
    // An operator's shapes may be known only in a run.
    if model.layers.iter().any(|layer| matches!(layer.op, Op::Operator(_))) {
        let named = model
            .layers
            .iter()
            .enumerate()
            .flat_map(|(id, layer)| layer.weight_names.values().map(move |name| (id, name)));
        let missing = named.into_iter().find(|(_, name)| !model.weights.contains_key(*name));
        return missing.map_or(Ok(ready), |(id, name)| Err(model.missing_weight(LayerId(id), name)));
    }
    let Ok(shapes) = model.default_shapes() else { return caffe::check_present(&ready).map(|()| ready) };
    for (node, parameter) in lower(model, &model.whole(), &shapes)?.parameters() {
        match (&parameter.weight, node.layer) {
            (Some(weight), _) => drop(ready.weights.insert(parameter.name.clone(), weight.clone())),
            (None, Some(layer)) => return Err(model.missing_weight(layer, &parameter.name)),
            (None, None) => {}
        }
    }
    Ok(ready)
}
