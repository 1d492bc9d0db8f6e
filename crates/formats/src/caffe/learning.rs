//! What a layer's definition says about training: rates, fillers, loss weights, and where gradients stop.

use std::collections::HashMap;

use sextant_graph::layers::Op;
use sextant_graph::{Fan, Filler, Layer, Learning, Result, Training};

use super::message::{Field, Message};
use super::{schema, weights};

const ZERO: Filler = Filler::Constant(0.0);

/// What the layers that share a weight state about its rate and its decay, by the weight's name.
#[derive(Default)]
pub struct Factors(HashMap<String, [Option<f32>; 2]>);

impl Factors {
    /// Reads a layer's part. `zero_by_default` says whether a filter with no filler starts as zeros, as in Caffe.
    pub fn read(&mut self, layer: &Layer, text: &Message<'_>, zero_by_default: bool) -> Result<Training> {
        schema::check_training(text)?;
        let roles = weights::roles(layer);
        for name in ["param", "blobs_lr", "weight_decay"] {
            if let Some(extra) = text.each(name).nth(roles.len()) {
                let count = roles.len();
                return Err(extra.place.error(format!("`{name}` is given more often than it has weights ({count})")));
            }
        }
        let mut training = Training { loss_weights: loss_weights(layer, text)?, ..Training::default() };
        for (position, &role) in roles.iter().enumerate() {
            let param = text.each("param").nth(position).and_then(|param| param.message().ok());
            let mut learning =
                Learning { filler: first_values(layer, role, text, zero_by_default)?, ..Learning::default() };
            learning.max_norm = param.map(|param| param.positive("max_norm")).transpose()?.flatten().map(|x| x as f32);
            let stated = self.0.entry(layer.weight_name(role)).or_default();
            for (factor, (name, old_name)) in
                stated.iter_mut().zip([("lr_mult", "blobs_lr"), ("decay_mult", "weight_decay")])
            {
                let field = param.map(|param| param.field(name)).transpose()?.flatten();
                field.or(text.each(old_name).nth(position)).map_or(Ok(()), |field| agree(factor, field))?;
            }
            training.weights.insert(role.to_owned(), learning);
        }
        let propagates: Vec<bool> = text.list("propagate_down")?;
        if !propagates.is_empty() && propagates.len() != text.each("bottom").count() {
            return Err(text.reject("propagate_down", "must be given once for each `bottom`"));
        }
        training.detached = (0..propagates.len()).filter(|&position| !propagates[position]).collect();
        Ok(training)
    }

    /// Gives each weight the factors that any of its layers states.
    pub fn apply(&self, layer: &mut Layer) {
        for role in weights::roles(layer) {
            let (stated, learning) = (self.0.get(&layer.weight_name(role)), layer.training.weights.get_mut(*role));
            if let (Some([rate, decay]), Some(learning)) = (stated, learning) {
                (learning.rate_factor, learning.decay_factor) = (rate.unwrap_or(1.0), decay.unwrap_or(1.0));
            }
        }
    }
}

fn agree(factor: &mut Option<f32>, field: &Field<'_>) -> Result<()> {
    let value = field.finite()? as f32;
    match *factor.get_or_insert(value) {
        same if same == value => Ok(()),
        other => {
            Err(field.place.error(format!("`{}` is {value}, but {other} where this weight is shared", field.name)))
        }
    }
}

fn loss_weights(layer: &Layer, text: &Message<'_>) -> Result<Vec<f32>> {
    let stated = text.each("loss_weight").map(|field| Ok(field.finite()? as f32)).collect::<Result<Vec<_>>>()?;
    match stated.len() {
        0 if layer.kind.ends_with("Loss") => Ok(vec![1.0]),
        count if count == 0 || count == layer.outputs.len() => Ok(stated),
        _ => Err(text.reject("loss_weight", "must be given once for each `top`")),
    }
}

fn first_values(layer: &Layer, role: &str, text: &Message<'_>, zero_by_default: bool) -> Result<Option<Filler>> {
    let filter = |block| match role {
        "bias" | "bias_ho" => (block, "bias_filler", Some(ZERO)),
        _ => (block, "weight_filler", zero_by_default.then_some(ZERO)),
    };
    let (block, name, default) = match &layer.op {
        Op::Conv(_) | Op::Deconv(_) => filter("convolution_param"),
        Op::Linear(_) => filter("inner_product_param"),
        Op::Embedding(_) => filter("embed_param"),
        Op::StreamRecurrent(_) => filter("recurrent_param"),
        Op::Scale(_) if role == "bias" => filter("scale_param"),
        Op::Scale(_) => ("scale_param", "filler", Some(Filler::Constant(1.0))),
        Op::Bias(_) => ("bias_param", "filler", Some(ZERO)),
        Op::Prelu(_) => ("prelu_param", "filler", Some(Filler::Constant(0.25))),
        Op::L2Norm(_) => ("norm_param", "scale_filler", Some(Filler::Constant(1.0))),
        _ => return Ok(zero_by_default.then_some(ZERO)),
    };
    text.block(block, |block| block.field(name)?.map_or(Ok(default), |field| filler(field.message()?).map(Some)))
}

/// A `FillerParameter`.
pub fn filler(block: &Message<'_>) -> Result<Filler> {
    const TYPES: [&str; 8] =
        ["constant", "uniform", "gaussian", "positive_unitball", "xavier", "msra", "bilinear", "orthogonal"];
    let number = |name, default| block.finite(name, default).map(|value| value as f32);
    let fans = [("FAN_IN", Fan::In), ("FAN_OUT", Fan::Out), ("AVERAGE", Fan::Average)];
    let fan = block.choice("variance_norm", &fans)?.unwrap_or(Fan::In);
    let sparse = match block.or("sparse", -1_isize)? {
        ..-1 => return Err(block.reject("sparse", "must be -1 or more")),
        count => usize::try_from(count).ok(),
    };
    let kind = block.named("type", &TYPES)?.unwrap_or("constant");
    if sparse.is_some() && kind != "gaussian" {
        return Err(block.reject("sparse", "is only for the gaussian filler"));
    }
    Ok(match kind {
        "constant" => Filler::Constant(number("value", 0.0)?),
        "uniform" => match (number("min", 0.0)?, number("max", 1.0)?) {
            (min, max) if min > max => return Err(block.reject("min", "must not be above `max`")),
            (min, max) => Filler::Uniform { min, max },
        },
        "gaussian" => {
            Filler::Gaussian { mean: number("mean", 0.0)?, std: block.positive("std")?.unwrap_or(1.0) as f32, sparse }
        }
        "positive_unitball" => Filler::PositiveUnitball,
        "xavier" => Filler::Xavier(fan),
        "msra" => Filler::Msra(fan),
        "bilinear" => Filler::Bilinear,
        _ => Filler::Orthogonal { gain: number("gain", 1.0)? },
    })
}
