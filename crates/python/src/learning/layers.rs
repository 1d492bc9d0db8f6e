//! The layers, from the arguments of their classes in `sextant.layers`.

use std::sync::Arc;

use pyo3::prelude::*;
use sextant::layers::*;
use sextant::{Builder, Node};

use super::arguments::{Arguments, arguments, choice, valid, with};
use super::formula::formula;
use super::settings::made;

type Adding = dyn Fn(&mut Builder, &str, &[Node], bool) -> Vec<Node> + Send + Sync;

/// A layer of any type.
#[derive(Clone)]
pub struct AnyLayer {
    add: Arc<Adding>,
    /// What its `lengths` or `last_layer` gives.
    companion: Option<Formula>,
}

impl AnyLayer {
    fn new<const RESULTS: usize>(
        layer: impl Layer + Clone + Send + Sync + 'static,
        companion: Option<Formula>,
    ) -> Self {
        let add = move |builder: &mut Builder, name: &str, inputs: &[Node], all_results: bool| match all_results {
            true => builder.add_with_results::<RESULTS>(name, layer.clone(), inputs).to_vec(),
            false => vec![builder.add(name, layer.clone(), inputs)],
        };
        Self { add: Arc::new(add), companion }
    }

    /// Adds it, and gives all its results or only the first.
    pub fn add_to(&self, builder: &mut Builder, name: &str, inputs: &[Node], all_results: bool) -> Vec<Node> {
        (self.add)(builder, name, inputs, all_results)
    }
}

fn plain(layer: impl Layer + Clone + Send + Sync + 'static) -> AnyLayer {
    AnyLayer::new::<1>(layer, None)
}

/// One size is not two equal ones: it also serves a convolution of another rank.
enum Size {
    Every(usize),
    Each([usize; 2]),
}

type Reduction = fn(CtcLoss) -> CtcLoss;

const REDUCTIONS: [(&str, Reduction); 4] = [
    ("mean", |loss| loss),
    ("sum", CtcLoss::sum),
    ("batch_mean", CtcLoss::batch_mean),
    ("per_sample", CtcLoss::per_sample),
];

arguments! {
    AnyLayer: "a layer, such as Relu()", |value| made(value);
    Reduction: "'mean', 'sum', 'batch_mean' or 'per_sample'", |value| choice(value, &REDUCTIONS);
    Size: "a whole number that is not negative, or (height, width)", |value| match value.len() {
        Ok(_) => <(usize, usize)>::read(value).map(|sizes| Size::Each(sizes.into())),
        Err(_) => usize::read(value).map(Size::Every),
    };
}

/// Starts a layer from its `kernel`, and applies each further size that is given through the method of its name.
macro_rules! windowed {
    ($given:ident, |$kernel:ident| $start:expr, $($name:ident),*) => {{
        let mut layer = match $given.required("kernel")? {
            Size::Every($kernel) => $start,
            Size::Each($kernel) => $start,
        };
        $(match $given.optional(stringify!($name))? {
            Some(Size::Every(size)) => layer = layer.$name(size),
            Some(Size::Each(sizes)) => layer = layer.$name(sizes),
            None => {}
        })*
        layer
    }};
}

macro_rules! recurrent {
    ($given:ident, $type:ident, $results:literal $(, $flag:ident)?) => {{
        $given.exclusive(["bidirectional", "reversed"], |is_set: bool| is_set)?;
        let layer = with!($given, $type::new($given.required("hidden")?), layers, dropout, bias;
            bidirectional, reversed, batch_first, initial_state $(, $flag)?);
        AnyLayer::new::<$results>(layer.clone(), Some(layer.last_layer()))
    }};
}

pub fn layer(given: &Arguments<'_>) -> PyResult<AnyLayer> {
    let count = |name| given.required::<usize>(name);
    let pool = |pool: Pool| AnyLayer::new::<1>(pool.clone(), Some(pool.lengths()));
    Ok(match given.callee.as_str() {
        "Conv" => {
            let conv = windowed!(given, |kernel| Conv::new(count("outputs")?, kernel), stride, pad, dilation);
            let conv = with!(given, conv, groups, bias);
            AnyLayer::new::<1>(conv.clone(), Some(conv.lengths()))
        }
        "Deconv" => {
            let deconv = windowed!(given, |kernel| Deconv::new(count("outputs")?, kernel), stride, pad);
            plain(with!(given, deconv, groups, bias))
        }
        "Linear" => plain(with!(given, Linear::new(count("outputs")?), bias, axis)),
        "Embedding" => plain(Embedding::new(count("rows")?, count("outputs")?)),
        "Pool.max" => pool(with!(given, windowed!(given, |kernel| Pool::max(kernel), stride, pad); round_up)),
        "Pool.average" => pool(with!(given, windowed!(given, |kernel| Pool::average(kernel), stride, pad); round_up)),
        "Pool.global_average" => pool(Pool::global_average()),
        "ChannelPool.max" => plain(with!(given, ChannelPool::max(count("kernel")?), stride, pad)),
        "ChannelPool.average" => plain(with!(given, ChannelPool::average(count("kernel")?), stride, pad)),
        "BatchNorm" => plain(with!(given, BatchNorm::new(), epsilon, momentum, affine)),
        "LayerNorm" => plain(with!(given, LayerNorm::new(), axis, epsilon, affine)),
        "Dropout" => plain(Dropout::new(given.required("ratio")?)),
        "Relu" => plain(Relu::new()),
        "Relu.leaky" => plain(Relu::leaky(given.required("negative_slope")?)),
        "Sigmoid" => plain(Sigmoid::new()),
        "Tanh" => plain(Tanh::new()),
        "Softmax" => plain(with!(given, Softmax::new(), axis)),
        "LogSoftmax" => plain(with!(given, LogSoftmax::new(), axis)),
        "Add" => plain(Add::new()),
        "Concat" => plain(Concat::new()),
        "Flatten" => plain(Flatten::new()),
        "Permute" => plain(Permute::new(given.required::<Vec<usize>>("order")?)),
        "Mask" => plain(with!(given, Mask::new(), axis)),
        "Lstm" => recurrent!(given, Lstm, 3),
        "Gru" => recurrent!(given, Gru, 2, reset_first),
        "Rnn" => recurrent!(given, Rnn, 2, relu),
        "Formula" => plain(formula(given)?),
        "Formula.lengths" | "Formula.last_layer" => plain(valid(given.required::<AnyLayer>("self")?.companion)?),
        _ => loss(given)?,
    })
}

fn loss(given: &Arguments<'_>) -> PyResult<AnyLayer> {
    Ok(match given.callee.as_str() {
        "CrossEntropyLoss" => plain(with!(given, CrossEntropyLoss::new(), class_weights: Vec<f32>, ignore_label, axis)),
        "NegativeLogLikelihoodLoss" => {
            plain(with!(given, NegativeLogLikelihoodLoss::new(), class_weights: Vec<f32>, ignore_label, axis))
        }
        "SquaredErrorLoss" => plain(SquaredErrorLoss::new()),
        "L1Loss" => plain(L1Loss::new()),
        "SigmoidCrossEntropyLoss" => plain(with!(given, SigmoidCrossEntropyLoss::new(), ignore_label)),
        "HingeLoss" => plain(with!(given, HingeLoss::new(), margin; squared)),
        "ContrastiveLoss" => plain(with!(given, ContrastiveLoss::new(), margin)),
        "InfogainLoss" => plain(with!(given, InfogainLoss::new(given.required("matrix")?), ignore_label, axis)),
        "GaussianKlLoss" => plain(GaussianKlLoss::new()),
        "WassersteinLoss" => {
            let loss = with!(given, WassersteinLoss::new(given.required("ground_metric")?), iterations);
            plain(given.optional("lambda_")?.into_iter().fold(loss, WassersteinLoss::lambda))
        }
        "CtcLoss" => {
            let loss = with!(given, CtcLoss::new(), blank; batch_first, zero_infinity);
            AnyLayer::new::<2>(given.required::<Reduction>("reduction")?(loss), None)
        }
        "Accuracy" => plain(with!(given, Accuracy::new(), ignore_label, axis)),
        "Accuracy.top" => plain(with!(given, Accuracy::top(given.required("top_k")?), ignore_label, axis)),
        _ => return Err(given.unknown()),
    })
}
