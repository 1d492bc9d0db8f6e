//! Caffe's types of layer, with their fields and defaults.

use sextant_graph::Result;
use sextant_graph::layers::*;

use super::inputs::{self, Shapes};
use super::message::{Message, excerpt};
use super::selection::Phase;
use super::{recurrent, schema, ssd, windows};
use Role::{Computes, Feeds, Invents, Measures, Saves};

/// What a type of layer does in a network, with the function that reads its fields.
#[derive(Clone, Copy)]
pub enum Role {
    Computes(fn(&Message<'_>) -> Result<Op>),
    /// Computes a loss, and need not name its top.
    Measures(fn(&Message<'_>) -> Result<Op>),
    /// Its tops, of which the function is told the number, are inputs of the model.
    Feeds(fn(&Message<'_>, usize) -> Result<Shapes>),
    /// Its tops are constants or noise.
    Invents,
    /// Writes its bottoms to a file. It is left out, so that they are outputs of the model.
    Saves,
}

/// A function that builds a layer from one block of its fields.
macro_rules! reads {
    ($block:literal, |$fields:ident| $layer:expr) => {
        |layer| layer.block($block, |$fields| Ok($layer.into()))
    };
}

#[rustfmt::skip]
const TYPES: &[(&str, Role)] = &[
    ("AbsVal", Computes(|_| Ok(Abs.into()))),
    ("Accuracy", Measures(reads!("accuracy_param", |p| Accuracy {
        top_k: p.or("top_k", 1)?, axis: p.or("axis", 1)?, ignore_label: p.optional("ignore_label")?,
    }))),
    ("AnnotatedData", Feeds(inputs::unknown)),
    ("ArgMax", Computes(reads!("argmax_param", |p| ArgMax {
        top_k: p.or("top_k", 1)?, axis: p.optional("axis")?, values: p.or("out_max_val", false)?,
    }))),
    ("BatchNorm", Computes(batch_norm)),
    ("BatchReindex", Computes(|_| Ok(BatchReindex.into()))),
    ("Bias", Computes(reads!("bias_param", |p| Bias { axis: p.or("axis", 1)?, axes: axis_count(p, 1)? }))),
    ("BNLL", Computes(|_| Ok(Softplus.into()))),
    ("Clip", Computes(reads!("clip_param", |p| Clip { min: p.required("min")?, max: p.required("max")? }))),
    ("Concat", Computes(reads!("concat_param", |p| Concat { axis: renamed_axis(p, "concat_dim")? }))),
    ("ContrastiveLoss", Measures(reads!("contrastive_loss_param", |p| ContrastiveLoss {
        margin: p.or("margin", 1.0)?, squared_margin: p.or("legacy_version", false)?,
    }))),
    ("Convolution", Computes(reads!("convolution_param", |p| windows::convolution(p)?))),
    ("Crop", Computes(reads!("crop_param", |p| crop(p)?))),
    ("Data", Feeds(|layer, tops| inputs::images(layer, "data_param", tops))),
    ("Deconvolution", Computes(reads!("convolution_param", |p| windows::deconvolution(p)?))),
    ("DetectionOutput", Computes(reads!("detection_output_param", |p| ssd::detection_output(p)?))),
    ("Dropout", Computes(dropout)),
    ("DummyData", Invents),
    ("Eltwise", Computes(reads!("eltwise_param", |p| eltwise(p)?))),
    ("ELU", Computes(reads!("elu_param", |p| Elu { alpha: p.or("alpha", 1.0)? }))),
    ("Embed", Computes(reads!("embed_param", |p| Embedding {
        rows: p.required("input_dim")?, outputs: p.required("num_output")?, bias: p.or("bias_term", true)?,
    }))),
    ("EuclideanLoss", Measures(|_| Ok(EuclideanLoss.into()))),
    ("Exp", Computes(reads!("exp_param", |p| Exp {
        base: base(p)?, scale: p.or("scale", 1.0)?, shift: p.or("shift", 0.0)?,
    }))),
    ("Filter", Computes(|_| Ok(Filter.into()))),
    ("Flatten", Computes(reads!("flatten_param", |p| Flatten {
        axis: p.or("axis", 1)?, end_axis: p.or("end_axis", -1)?,
    }))),
    ("HDF5Data", Feeds(inputs::unknown)),
    ("HDF5Output", Saves),
    ("HingeLoss", Measures(reads!("hinge_loss_param", |p| HingeLoss {
        squared: p.choice_from(1, "norm", &[("L1", false), ("L2", true)])?.unwrap_or(false),
    }))),
    ("Im2col", Computes(reads!("convolution_param", |p| Unfold {
        windows: windows::sliding(p)?, axis: p.or("axis", 1)?,
    }))),
    ("ImageData", Feeds(|layer, tops| inputs::images(layer, "image_data_param", tops))),
    ("InfogainLoss", Measures(infogain_loss)),
    ("InnerProduct", Computes(reads!("inner_product_param", |p| Linear {
        outputs: p.required("num_output")?, bias: p.or("bias_term", true)?,
        axis: p.or("axis", 1)?, transposed: p.or("transpose", false)?,
    }))),
    ("Input", Feeds(inputs::input)),
    ("Log", Computes(reads!("log_param", |p| Log {
        base: base(p)?, scale: p.or("scale", 1.0)?, shift: p.or("shift", 0.0)?,
    }))),
    ("LRN", Computes(reads!("lrn_param", |p| lrn(p)?))),
    ("LSTM", Computes(|layer| recurrent::read(layer, StreamCell::LstmIfog))),
    ("LSTMUnit", Computes(|_| Ok(LstmUnit.into()))),
    ("MemoryData", Feeds(|layer, tops| inputs::images(layer, "memory_data_param", tops))),
    ("MultinomialLogisticLoss", Measures(|_| Ok(LogisticLoss.into()))),
    ("MVN", Computes(reads!("mvn_param", |p| MeanVarianceNorm {
        normalize_variance: p.or("normalize_variance", true)?,
        across_channels: p.or("across_channels", false)?, epsilon: p.or("eps", 1e-9)?,
    }))),
    ("Normalize", Computes(reads!("norm_param", |p| L2Norm {
        across_spatial: p.or("across_spatial", true)?,
        shared: p.or("channel_shared", true)?, epsilon: p.or("eps", 1e-10)?,
    }))),
    ("Parameter", Computes(reads!("parameter_param", |p| Parameter { shape: p.block("shape", inputs::extents)? }))),
    ("Permute", Computes(reads!("permute_param", |p| Permute { order: per_axis(p, "order")? }))),
    ("Pooling", Computes(reads!("pooling_param", |p| windows::pool(p)?))),
    ("Power", Computes(reads!("power_param", |p| Power {
        power: p.or("power", 1.0)?, scale: p.or("scale", 1.0)?, shift: p.or("shift", 0.0)?,
    }))),
    ("PReLU", Computes(reads!("prelu_param", |p| Prelu { shared: p.or("channel_shared", false)? }))),
    ("PriorBox", Computes(reads!("prior_box_param", |p| ssd::prior_box(p)?))),
    ("Reduction", Computes(reads!("reduction_param", |p| reduction(p)?))),
    ("ReLU", Computes(reads!("relu_param", |p| Relu { negative_slope: p.or("negative_slope", 0.0)? }))),
    ("Reshape", Computes(reads!("reshape_param", |p| Reshape {
        extents: p.block("shape", new_extents)?, axis: p.or("axis", 0)?, axes: axis_count(p, -1)?,
    }))),
    ("RNN", Computes(|layer| recurrent::read(layer, StreamCell::ProjectedTanh))),
    ("Scale", Computes(reads!("scale_param", |p| Scale {
        axis: p.or("axis", 1)?, axes: axis_count(p, 1)?, bias: p.or("bias_term", false)?,
    }))),
    ("Sigmoid", Computes(|_| Ok(Sigmoid.into()))),
    ("SigmoidCrossEntropyLoss", Measures(reads!("loss_param", |p| SigmoidLoss {
        ignore_label: p.optional("ignore_label")?, averaging: averaging(p, Averaging::Batch)?,
    }))),
    ("Silence", Computes(|_| Ok(Silence.into()))),
    ("Slice", Computes(reads!("slice_param", |p| Slice {
        axis: renamed_axis(p, "slice_dim")?, points: p.list("slice_point")?,
    }))),
    ("Softmax", Computes(reads!("softmax_param", |p| Softmax { axis: p.or("axis", 1)? }))),
    ("SoftmaxWithLoss", Measures(|layer| Ok(softmax_loss(layer, "softmax_param")?.into()))),
    ("Split", Computes(|_| Ok(Split.into()))),
    ("SPP", Computes(reads!("spp_param", |p| PyramidPool {
        pooling: windows::pooling(p)?, levels: p.required("pyramid_height")?,
    }))),
    ("Swish", Computes(reads!("swish_param", |p| Swish { beta: p.or("beta", 1.0)? }))),
    ("TanH", Computes(|_| Ok(Tanh.into()))),
    ("Threshold", Computes(reads!("threshold_param", |p| Threshold { threshold: p.or("threshold", 0.0)? }))),
    ("Tile", Computes(reads!("tile_param", |p| Tile { axis: p.or("axis", 1)?, tiles: p.required("tiles")? }))),
    ("WindowData", Feeds(|layer, tops| inputs::images(layer, "window_data_param", tops))),
];

/// The type that `written` names, by its present name. Old files write `INNER_PRODUCT` for `InnerProduct`.
pub fn find(layer: &Message<'_>, written: &str) -> Result<(&'static str, Role)> {
    let old = if written == "SOFTMAX_LOSS" { "SOFTMAXWITHLOSS".to_owned() } else { written.replace('_', "") };
    let is_old = !old.contains(char::is_lowercase);
    if let Some(&found) = TYPES.iter().find(|(name, _)| *name == written || is_old && name.eq_ignore_ascii_case(&old)) {
        return Ok(found);
    }
    let place = layer.field("type")?.map_or(layer.place, |field| field.place);
    Err(match written {
        "Python" => place.unsupported("`Python` layers are not supported: their code is not part of the model"),
        _ => (place.unsupported(format!("unknown layer type `{}`", excerpt(written))))
            .with_help(schema::advice(written, TYPES.iter().map(|&(name, _)| name))),
    })
}

/// The layer as it is in a network of this phase. One with a `phase` of its own behaves as in that one.
pub fn in_phase(op: Op, layer: &Message<'_>, phase: Phase) -> Result<Op> {
    Ok(match (op, Phase::of(layer)?, phase) {
        (Op::Dropout(_), Some(Phase::Train), Phase::Test) => {
            return Err(layer.place.unsupported("with `phase: TRAIN` it would drop values at random on every run"));
        }
        (Op::Dropout(_), Some(Phase::Test), _) => Dropout { ratio: 0.0 }.into(),
        // A trained model may be saved with these layers, and must then run on the statistics that it gathered.
        (Op::BatchNorm(norm @ BatchNorm { statistics: Statistics::Batch, .. }), _, Phase::Train) => {
            BatchNorm { statistics: Statistics::BatchInTraining, ..norm }.into()
        }
        (op, ..) => op,
    })
}

/// A list with at most one entry for each axis of a tensor.
pub fn per_axis<T: super::message::Scalar>(block: &Message<'_>, name: &str) -> Result<Vec<T>> {
    let values = block.list(name)?;
    if values.len() > sextant_graph::limits::MAX_RANK {
        return Err(block.reject(name, "is given more often than a tensor has axes"));
    }
    Ok(values)
}

/// `num_axes`, where -1 means all that remain.
fn axis_count(block: &Message<'_>, default: isize) -> Result<Option<usize>> {
    match block.or("num_axes", default)? {
        ..-1 => Err(block.reject("num_axes", "must be -1 or more")),
        count => Ok(count.try_into().ok()),
    }
}

fn renamed_axis(block: &Message<'_>, old_name: &str) -> Result<isize> {
    block.exclusive("axis", &[old_name])?;
    block.or("axis", block.or(old_name, 1)?)
}

/// `base`, where -1 means e.
fn base(block: &Message<'_>) -> Result<Option<f32>> {
    match block.or("base", -1.0)? {
        -1.0 => Ok(None),
        base if base > 0.0 => Ok(Some(base)),
        _ => Err(block.reject("base", "must be positive, or -1 for e")),
    }
}

fn new_extents(shape: &Message<'_>) -> Result<Vec<NewExtent>> {
    let extent = |dim: isize| match dim {
        0 => Ok(NewExtent::Same),
        -1 => Ok(NewExtent::Rest),
        _ => dim.try_into().map(NewExtent::Fixed).map_err(|_| shape.reject("dim", "must be -1 or more")),
    };
    per_axis(shape, "dim")?.into_iter().map(extent).collect()
}

fn batch_norm(layer: &Message<'_>) -> Result<Op> {
    // A second one would be taken for the samples' lengths.
    if let Some(second) = layer.each("bottom").nth(1) {
        return Err(second.place.error("it takes one `bottom`"));
    }
    // A layer's own `phase` holds whatever the net's is.
    let by_own_phase = Phase::of(layer)?.map(|phase| phase == Phase::Test);
    layer.block("batch_norm_param", |block| {
        let statistics = match block.optional("use_global_stats")?.or(by_own_phase) {
            None => Statistics::BatchInTraining,
            Some(true) => Statistics::Running,
            Some(false) => Statistics::Batch,
        };
        let average = RunningAverage::Normalized { decay: block.or("moving_average_fraction", 0.999)? };
        Ok(BatchNorm { epsilon: block.or("eps", 1e-5)?, affine: false, statistics, average }.into())
    })
}

fn dropout(layer: &Message<'_>) -> Result<Op> {
    layer.block("dropout_param", |block| Ok(Dropout { ratio: block.or("dropout_ratio", 0.5)? }.into()))
}

fn crop(block: &Message<'_>) -> Result<Crop> {
    let offsets = per_axis(block, "offset")?;
    Ok(Crop { axis: block.or("axis", 2)?, offsets: if offsets.is_empty() { vec![0] } else { offsets } })
}

fn eltwise(block: &Message<'_>) -> Result<Eltwise> {
    let options = [("PROD", Combination::Product), ("SUM", Combination::Sum), ("MAX", Combination::Max)];
    let combination = block.choice("operation", &options)?.unwrap_or(Combination::Sum);
    let coefficients = match (combination, block.list("coeff")?) {
        (Combination::Product, given) if !given.is_empty() => return Err(block.reject("coeff", "is only for SUM")),
        (Combination::Sum, given) => given,
        // Caffe accepts them for MAX, and does not use them.
        _ => Vec::new(),
    };
    Ok(Eltwise { combination, coefficients })
}

fn lrn(block: &Message<'_>) -> Result<Lrn> {
    let size: usize = block.or("local_size", 5)?;
    if size.is_multiple_of(2) {
        return Err(block.reject("local_size", "must be odd"));
    }
    let regions = [("ACROSS_CHANNELS", false), ("WITHIN_CHANNEL", true)];
    let within_channel = block.choice("norm_region", &regions)?.unwrap_or(false);
    // Within a channel, Caffe adds 1 whatever `k` says.
    let k = if within_channel { 1.0 } else { block.or("k", 1.0)? };
    Ok(Lrn { size, alpha: block.or("alpha", 1.0)?, beta: block.or("beta", 0.75)?, k, within_channel })
}

fn reduction(block: &Message<'_>) -> Result<Reduce> {
    let options =
        [("SUM", Summary::Sum), ("ASUM", Summary::AbsoluteSum), ("SUMSQ", Summary::SquareSum), ("MEAN", Summary::Mean)];
    let summary = block.choice_from(1, "operation", &options)?.unwrap_or(Summary::Sum);
    Ok(Reduce { summary, axis: block.or("axis", 0)?, scale: block.or("coeff", 1.0)? })
}

fn averaging(block: &Message<'_>, default: Averaging) -> Result<Averaging> {
    use Averaging::{All, Batch, Counted};
    let stated = block.choice(
        "normalization",
        &[("FULL", All), ("VALID", Counted), ("BATCH_SIZE", Batch), ("NONE", Averaging::None)],
    )?;
    let old = block.optional("normalize")?.map(|normalize| if normalize { Counted } else { Batch });
    Ok(stated.or(old).unwrap_or(default))
}

fn softmax_loss(layer: &Message<'_>, axis_block: &str) -> Result<SoftmaxLoss> {
    let axis = layer.block(axis_block, |block| block.or("axis", 1))?;
    layer.block("loss_param", |block| {
        let ignore_label = block.optional("ignore_label")?;
        Ok(SoftmaxLoss { axis, ignore_label, averaging: averaging(block, Averaging::Counted)? })
    })
}

fn infogain_loss(layer: &Message<'_>) -> Result<Op> {
    let SoftmaxLoss { axis, ignore_label, averaging } = softmax_loss(layer, "infogain_loss_param")?;
    Ok(InfogainLoss { axis, ignore_label, averaging }.into())
}
