//! Random weights that keep the variance from layer to layer.

use crate::primitive::{Function, Primitive, Reduction};
use crate::{Model, Node, Program, Result, Weight, lower, shape};

/// How random values are drawn for a weight. All are uniform.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Init {
    /// Centred, and scaled so that sums of this many products with the layer's input have a variance near 1.
    FanIn(usize),
    /// Within 0.1 of this value: 0 for a bias or a mean, 1 for a scale or a variance.
    Around(f32),
}

impl Model {
    /// Replaces all weights by random ones, shaped for the inputs' stated shapes. Inputs should have a variance near
    /// 1. The values are drawn when they are read, so they take no memory here.
    pub fn randomize_weights(&mut self, seed: u64) -> Result<()> {
        self.weights.clear();
        self.unclaimed.clear();
        let program = lower(self, &self.whole(), &self.default_shapes()?)?;
        let mut input_power = vec![1.0; self.layers.len()];
        let powers = mean_squares(&program);
        for node in program.nodes.iter().filter(|node| is_product(node)) {
            if let Some(layer) = node.layer {
                input_power[layer.0] = powers[node.operands[0].0].clamp(1e-12, 1e12);
            }
        }
        for (index, (node, parameter)) in program.parameters().enumerate() {
            let (centre, reach) = match parameter.init {
                Init::Around(centre) => (centre, 0.1),
                Init::FanIn(terms) => {
                    let power = node.layer.map_or(1.0, |layer| input_power[layer.0]);
                    (0.0, (3.0 / (terms.max(1) as f32 * power)).sqrt())
                }
            };
            let weight = Weight::uniform(&node.shape, mix(seed).wrapping_add(index as u64), centre, reach)?;
            self.weights.entry(parameter.name.clone()).or_insert(weight);
        }
        Ok(())
    }
}

impl Weight {
    /// Values within `reach` of `centre`, each a function of the seed and its position alone.
    pub fn uniform(shape: &[usize], seed: u64, centre: f32, reach: f32) -> Result<Self> {
        let stream = mix(seed);
        Self::from_ranges(shape, move |start, values| {
            for (position, value) in (start as u64..).zip(values) {
                let bits = mix(stream.wrapping_add(position.wrapping_mul(0x9e37_79b9_7f4a_7c15))) >> 32;
                *value = centre + reach * (bits as i32 as f32 / 2_147_483_648.0);
            }
            Ok(())
        })
    }
}

/// The output function of SplitMix64.
fn mix(bits: u64) -> u64 {
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

fn is_product(node: &Node) -> bool {
    matches!(node.primitive, Primitive::Conv { .. } | Primitive::MatMul)
}

/// A rough mean square for each node, given that every convolution and matrix product brings it back to 1.
fn mean_squares(program: &Program) -> Vec<f32> {
    let mut powers: Vec<f32> = Vec::with_capacity(program.nodes.len());
    for node in &program.nodes {
        let of = |index: usize| powers[node.operands[index].0];
        let operand_len = |index: usize| shape::len(&program[node.operands[index]].shape) as f32;
        let len = shape::len(&node.shape) as f32;
        // Neighbours after a rectifier share a mean and are correlated, so they add up nearly in step.
        let reduced = |reduction: Reduction, count: f32| match reduction {
            Reduction::Sum => of(0) * count * (0.25 + 0.75 * count),
            Reduction::Max => of(0) * (1.0 + 0.3 * count.ln()),
        };
        let power = match &node.primitive {
            Primitive::Parameter(parameter) => match parameter.init {
                Init::Around(centre) => centre * centre,
                Init::FanIn(_) => 1.0,
            },
            Primitive::Constant(tensor) => {
                tensor.values::<f32>().map_or(1.0, |values| values.iter().map(|x| x * x).sum::<f32>() / len)
            }
            Primitive::Map(Function::Add | Function::Sub) => of(0) + of(1),
            Primitive::Map(Function::Mul) => of(0) * of(1),
            Primitive::Map(Function::Div) => of(0) / of(1),
            Primitive::Map(Function::Max) => (of(0) + of(1)) / 2.0,
            Primitive::Map(Function::Min) => of(0).min(of(1)),
            Primitive::Map(Function::Select) => (of(1) + of(2)) / 2.0,
            Primitive::Map(Function::Sqrt) => of(0).sqrt(),
            Primitive::Map(Function::Tanh) => of(0).min(0.5),
            Primitive::Map(Function::Abs | Function::Neg) => of(0),
            Primitive::Reduce(reduction) => reduced(*reduction, operand_len(0) / len),
            Primitive::Pool(reduction, [rows, columns]) => {
                reduced(*reduction, rows.kernel as f32 * columns.kernel as f32)
            }
            Primitive::Concat(_) => (0..node.operands.len()).map(|index| of(index) * operand_len(index) / len).sum(),
            view if view.is_view() => of(0),
            _ => 1.0,
        };
        powers.push(if power.is_finite() { power } else { 1.0 });
    }
    powers
}
