//! Random weights that keep the variance from layer to layer.

use crate::moments::estimate;
use crate::primitive::Primitive;
use crate::{Model, Node, Result, Weight, lower};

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
        let moments = estimate(&program);
        for node in program.nodes.iter().filter(|node| is_product(node)) {
            if let Some(layer) = node.layer {
                input_power[layer.0] = moments[node.operands[0].0].mean_square().clamp(1e-12, 1e12);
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
