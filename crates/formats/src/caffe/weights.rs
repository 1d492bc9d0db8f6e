//! From a layer's blobs, which Caffe knows by position, to its weights, which have roles.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use sextant_graph::layers::{BatchNorm, Op, Statistics};
use sextant_graph::{Layer, LayerId, Model, Result, Tensor, Weight, shape};

use super::blobs::Blob;
use super::message::Message;
use super::{blobs, inputs, recurrent};
use crate::malformed;

/// The role of a BatchNorm's third blob, which only training needs.
pub const FACTOR: &str = "running_factor";

/// The roles of the blobs of the Scale layer that goes with an affine BatchNorm.
pub const AFFINE_ROLES: [&str; 2] = ["weight", "bias"];

/// The name of the Scale layer that holds the rest of an affine BatchNorm, which Caffe's is not.
pub fn scale_name(layer: &Layer) -> Option<String> {
    matches!(layer.op, Op::BatchNorm(BatchNorm { affine: true, .. })).then(|| format!("{}_scale", layer.name))
}

/// The roles of a layer's blobs, in Caffe's order.
pub fn roles(layer: &Layer) -> &'static [&'static str] {
    let (weight, bias) = match &layer.op {
        Op::BatchNorm(_) => return &["running_mean", "running_var", FACTOR],
        Op::StreamRecurrent(layer) => return recurrent::roles(layer),
        Op::Conv(conv) => (true, conv.bias),
        Op::Deconv(deconv) => (true, deconv.bias),
        Op::Embedding(embedding) => (true, embedding.bias),
        Op::Linear(linear) => (true, linear.bias),
        Op::Scale(scale) => (layer.inputs.len() == 1, scale.bias),
        Op::Bias(_) => (false, layer.inputs.len() == 1),
        Op::L2Norm(_) | Op::Parameter(_) | Op::Prelu(_) => (true, false),
        _ => (false, false),
    };
    &["weight", "bias"][usize::from(!weight)..1 + usize::from(bias)]
}

/// Checks, with no need of shapes, that the layers which Caffe has lack no weight that a run needs.
pub fn check_present(model: &Model) -> Result<()> {
    for (index, layer) in model.layers.iter().enumerate() {
        let is_optional = matches!(layer.op, Op::BatchNorm(BatchNorm { statistics: Statistics::Batch, .. }));
        let mut names = roles(layer).iter().filter(|&&role| role != FACTOR).map(|role| layer.weight_name(role));
        if let Some(name) = names.find(|name| !is_optional && !model.weights.contains_key(name)) {
            return Err(model.missing_weight(LayerId(index), &name));
        }
    }
    Ok(())
}

pub fn load(model: &mut Model, caffemodel: &Path) -> Result<()> {
    let stored = blobs::read_layers(caffemodel)?;
    let by_name: HashMap<&str, &[Blob]> = stored.iter().map(|layer| (&*layer.name, &*layer.blobs)).collect();
    let (mut weights, mut claimed) = (Vec::new(), HashSet::new());
    for layer in model.layers.iter().filter(|layer| !roles(layer).is_empty()) {
        if stored.is_empty() && !model.weights.contains_key(&layer.weight_name(roles(layer)[0])) {
            return Err(malformed("the file is empty, or holds no weights").in_file(caffemodel));
        }
        if let Some(blobs) = by_name.get(&*layer.name) {
            weights.extend(named(layer, blobs).map_err(|error| layer.blame(error).in_file(caffemodel))?);
            claimed.insert(&*layer.name);
        }
        if let Some((&name, [factor, shift])) = scale_name(layer).and_then(|name| by_name.get_key_value(&*name)) {
            let names = AFFINE_ROLES.map(|role| layer.weight_name(role));
            weights.extend(names.into_iter().zip([factor.weight.clone(), shift.weight.clone()]));
            claimed.insert(name);
        }
    }
    model.unclaimed = stored.iter().map(|layer| layer.name.clone()).filter(|name| !claimed.contains(&**name)).collect();
    model.weights.extend(weights);
    Ok(())
}

/// The weights that a layer's own definition gives: its `blobs`, or the matrix that an InfogainLoss names.
pub fn stated(layer: &Layer, text: &Message<'_>) -> Result<Vec<(String, Weight)>> {
    if let (Op::InfogainLoss(_), [_, _]) = (&layer.op, &layer.inputs[..]) {
        let source: String = text.block("infogain_loss_param", |block| block.required("source"))?;
        // The rest of the network runs without it, so a file that is not there is no error yet.
        let path = [text.place.file.with_file_name(&source), source.into()].into_iter().find(|path| path.is_file());
        return path.iter().map(|path| Ok((layer.weight_name("weight"), blobs::read_blob(path)?))).collect();
    }
    let blobs = text.blocks("blobs", |blob| written_blob(blob).map_err(|error| error.at(blob.place.location())))?;
    if blobs.is_empty() { Ok(Vec::new()) } else { named(layer, &blobs) }
}

fn written_blob(blob: &Message<'_>) -> Result<Blob> {
    let old = ["num", "channels", "height", "width"].map(|axis| blob.optional(axis));
    let extents = match old.iter().all(|extent| matches!(extent, Ok(None))) {
        true => blob.block("shape", inputs::extents)?,
        false => old.into_iter().map(|extent| Ok(extent?.unwrap_or(0))).collect::<Result<_>>()?,
    };
    let field = if blob.each("double_data").next().is_some() { "double_data" } else { "data" };
    Weight::from_tensor(&Tensor::new(&extents, blob.list::<f32>(field)?)?).map(Blob::from)
}

fn named(layer: &Layer, blobs: &[Blob]) -> Result<Vec<(String, Weight)>> {
    let (roles, is_batch_norm) = (roles(layer), matches!(layer.op, Op::BatchNorm(_)));
    let (needed, found) = (roles.len(), blobs.len());
    if needed != found {
        let help = match needed.abs_diff(found) {
            1 if matches!(layer.op, Op::StreamRecurrent(_)) => "check that it has a static input only if it had one",
            1 if !is_batch_norm => "check that `bias_term` is as it was in training",
            _ => "check that the weights belong to this network, and come from BVLC Caffe or SSD",
        };
        return Err(malformed(format!("it takes {needed} blobs of weights, but {found} are stored")).with_help(help));
    }
    let weights = if is_batch_norm {
        statistics(&blobs[..2], &blobs[2].weight)?
    } else {
        blobs.iter().map(|blob| blob.weight.clone()).collect()
    };
    Ok(roles.iter().map(|role| layer.weight_name(role)).zip(weights).collect())
}

/// Caffe's BatchNorm stores running sums, and in a third blob the total weight of their terms.
fn statistics(sums: &[Blob], total: &Weight) -> Result<Vec<Weight>> {
    if shape::len(total.shape()) != 1 {
        return Err(malformed(format!("its third blob must be one number, not {}", shape::text(total.shape()))));
    }
    let factor = total.load()?.values::<f32>()?[0];
    sums.iter().map(|sum| sum.divided(factor)).chain([total.reshape(&[1])]).collect()
}
