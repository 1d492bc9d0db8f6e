//! Writing a `.caffemodel`. The numbers are those of the fields in `caffe.proto`.

use std::path::Path;

use sextant_graph::layers::{BatchNorm, Op, Statistics, StreamCell};
use sextant_graph::{Error, ErrorKind, Layer, LayerId, Model, Result, Tensor, Weight, shape};

use super::encoding::Encoding;
use super::weights::{self, AFFINE_ROLES, FACTOR};

/// A layer of Caffe's that has blobs.
pub struct Holder<'m> {
    pub id: LayerId,
    pub layer: &'m Layer,
    pub name: String,
    pub kind: &'static str,
    pub roles: &'static [&'static str],
}

/// The layers as Caffe would have them, in order. An affine BatchNorm is two.
pub fn holders(model: &Model) -> Result<Vec<Holder<'_>>> {
    let mut holders = Vec::new();
    for (index, layer) in model.layers.iter().enumerate() {
        let Some(kind) = caffe_type(&layer.op) else {
            check_weightless(model, layer)?;
            continue;
        };
        let (id, name, roles) = (LayerId(index), layer.name.clone(), weights::roles(layer));
        holders.extend((!roles.is_empty()).then_some(Holder { id, layer, name, kind, roles }));
        if let Some(name) = weights::scale_name(layer) {
            holders.push(Holder { id, layer, name, kind: "Scale", roles: &AFFINE_ROLES });
        }
    }
    Ok(holders)
}

fn caffe_type(op: &Op) -> Option<&'static str> {
    Some(match op {
        Op::Conv(_) => "Convolution",
        Op::Deconv(_) => "Deconvolution",
        Op::Embedding(_) => "Embed",
        Op::L2Norm(_) => "Normalize",
        Op::Linear(_) => "InnerProduct",
        Op::Prelu(_) => "PReLU",
        Op::StreamRecurrent(layer) if layer.cell == StreamCell::LstmIfog => "LSTM",
        Op::StreamRecurrent(_) => "RNN",
        Op::BatchNorm(_) | Op::Bias(_) | Op::Parameter(_) | Op::Scale(_) => op.name(),
        _ => return None,
    })
}

/// What the definition states, such as an InfogainLoss's matrix, is not lost by being left out.
fn check_weightless(model: &Model, layer: &Layer) -> Result<()> {
    let prefix = format!("{}.", layer.name);
    let below =
        model.weights.range(prefix.clone()..).map(|(name, _)| name).take_while(|name| name.starts_with(&prefix));
    let mut own = below.filter(|name| !name[prefix.len()..].contains('.')).chain(layer.weight_names.values());
    let is_namesake = || model.layers.iter().any(|other| other.name == layer.name && caffe_type(&other.op).is_some());
    if own.all(|name| model.stated_weights.contains_key(name)) || is_namesake() {
        return Ok(());
    }
    let error = Error::new(ErrorKind::Unsupported, "Caffe has no such layer, so its files cannot hold these weights");
    Err(layer.blame(error.with_help("write a .sextant or a .safetensors file")))
}

impl Holder<'_> {
    /// The model's weight with this role, in Caffe's shape.
    pub fn weight(&self, model: &Model, role: &str) -> Result<Weight> {
        let name = self.layer.weight_name(role);
        let weight = match model.weights.get(&name) {
            None if role == FACTOR => return Weight::from_tensor(&Tensor::new(&[1], vec![0f32])?),
            weight => weight.ok_or_else(|| model.missing_weight(self.id, &name))?,
        };
        // Old files pad every shape to four axes, and Caffe takes a `shape` only if it is exact.
        let rank = match &self.layer.op {
            Op::Conv(_) | Op::Deconv(_) | Op::Linear(_) | Op::Embedding(_) if role == "bias" => 1,
            Op::Linear(_) | Op::Embedding(_) => 2,
            Op::StreamRecurrent(_) => 1 + usize::from(role.starts_with("weight")),
            Op::Prelu(prelu) => usize::from(!prelu.shared),
            Op::L2Norm(norm) => usize::from(!norm.shared),
            Op::BatchNorm(_) => 1,
            _ => return Ok(weight.clone()),
        };
        let extents = shape::with_rank(weight.shape(), rank);
        weight.reshape(&extents[extents.len() - rank..]).map_err(|error| self.layer.blame(error))
    }

    fn encoding(&self, model: &Model) -> Result<Encoding> {
        let mut layer = Encoding::default();
        layer.bytes(1, &*self.name);
        layer.bytes(2, self.kind);
        let bottoms = if self.name == self.layer.name { &self.layer.inputs } else { &self.layer.outputs };
        for (field, tensors) in [(3, bottoms), (4, &self.layer.outputs)] {
            tensors.iter().for_each(|&tensor| layer.bytes(field, model.tensor_name(tensor)));
        }
        let weights = self.roles.iter().map(|role| self.weight(model, role)).collect::<Result<Vec<_>>>()?;
        let blobs = match (self.kind, &weights[..]) {
            ("BatchNorm", [mean, variance, factor]) => running_sums([mean.load()?, variance.load()?], factor.load()?)?,
            _ => weights.iter().map(Encoding::blob).collect(),
        };
        blobs.into_iter().for_each(|blob| layer.message(7, blob));
        Ok(layer)
    }
}

/// A BatchNorm's blobs: each statistic times the factor, then the factor.
fn running_sums([mean, variance]: [Tensor; 2], factor: Tensor) -> Result<Vec<Encoding>> {
    let statistics: [&[f32]; 2] = [mean.values()?, variance.values()?];
    // Caffe takes a factor of 0 to mean that the statistics are 0.
    let factor = match factor.values::<f32>()? {
        &[factor] if factor.is_normal() => factor,
        _ if statistics.concat().iter().all(|&value| value == 0.0) => 0.0,
        _ => 1.0,
    };
    let blob = |values: Vec<f32>| Ok(Encoding::blob(&Weight::from_tensor(&Tensor::new(&[values.len()], values)?)?));
    let sums = |values: &[f32]| {
        let mut blob = blob(values.iter().map(|value| value * factor).collect())?;
        // In `double_data` the products are exact, so training resumes with the very statistics that it had.
        let exact = values.iter().flat_map(|&value| (f64::from(value) * f64::from(factor)).to_le_bytes());
        blob.bytes(8, exact.collect::<Vec<_>>());
        Ok(blob)
    };
    [sums(statistics[0]), sums(statistics[1]), blob(vec![factor])].into_iter().collect()
}

/// Writes the weights under their layers' names, whole or not at all. A shared weight is written for each layer, and
/// an affine BatchNorm `NAME` is followed by a Scale layer `NAME_scale`.
pub fn write_weights(caffemodel: &Path, model: &Model) -> Result<()> {
    let mut net = Encoding::default();
    net.bytes(1, &*model.name);
    for holder in holders(model)? {
        let needs_none = matches!(holder.layer.op, Op::BatchNorm(BatchNorm { statistics: Statistics::Batch, .. }));
        if !(needs_none && holder.kind == "BatchNorm" && holder.weight(model, holder.roles[0]).is_err()) {
            net.message(100, holder.encoding(model)?);
        }
    }
    net.write(caffemodel)
}
