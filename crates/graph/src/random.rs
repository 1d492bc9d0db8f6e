//! Random weights that keep the variance from layer to layer.

use std::collections::{BTreeMap, BTreeSet};

use crate::layers::Op;
use crate::moments::estimate;
use crate::primitive::Primitive;
use crate::sequence::{Part, Sequence};
use crate::{Error, Filler, LayerId, Model, Node, NodeId, Program, Result, Weight, lower, lower_for_training};

/// How random values are drawn for a weight. All are uniform.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Init {
    /// Centred, and scaled so that sums of this many products with the layer's input have a variance near 1.
    FanIn(usize),
    /// Within 0.1 of this value, or at the start of training exactly it: 0 for a bias or a mean,
    /// 1 for a scale or a variance.
    Around(f32),
}

impl Model {
    /// Replaces all weights but a loss's matrix by random ones, shaped for the inputs' stated shapes. Inputs should
    /// have a variance near 1. The values are drawn when they are read, so they take no memory here.
    pub fn randomize_weights(&mut self, seed: u64) -> Result<()> {
        self.weights.clear();
        self.unclaimed.clear();
        let program = lower(self, &self.whole(), &self.default_shapes()?)?;
        let powers = input_powers(&program);
        for (index, (node, parameter)) in program.parameters().enumerate() {
            let (centre, reach) = match parameter.init {
                Init::Around(centre) => (centre, 0.1),
                Init::FanIn(terms) => (0.0, reach(terms, powers[&parameter.name])),
            };
            let weight = match self.stated_weights.get(&parameter.name) {
                Some(stated)
                    if node.layer.is_some_and(|layer| {
                        has_given_matrix(&self.layers[layer.0].op) || matches!(self.layers[layer.0].op, Op::Operator(_))
                    }) =>
                {
                    stated.clone()
                }
                _ => Weight::uniform(&node.shape, mix(seed).wrapping_add(index as u64), centre, reach)?,
            };
            self.weights.entry(parameter.name.clone()).or_insert(weight);
        }
        Ok(())
    }

    /// Gives each weight that training needs and the model lacks its first values, for inputs of these shapes. They
    /// follow from the seed and the weight's name. The result is the layers that got any; a failure changes nothing.
    pub fn initialize_missing(&mut self, shapes: &[Vec<usize>], seed: u64) -> Result<Vec<LayerId>> {
        let training = lower_for_training(self, &self.whole(), shapes)?;
        let powers = input_powers(&lower(self, &self.whole(), shapes)?);
        let (mut drawn, mut filled) = (BTreeMap::new(), BTreeSet::new());
        for (node, parameter) in training.program.parameters().filter(|(_, parameter)| parameter.weight.is_none()) {
            let (Some(id), name) = (node.layer, &parameter.name) else { continue };
            let layer = &self.layers[id.0];
            if let Some(stated) = self.stated_weights.get(name) {
                drawn.insert(name.clone(), stated.clone());
                continue;
            }
            // Files of other formats than Caffe's have no such count, and the layer is no less trained for that.
            if *name != layer.weight_name("running_factor") {
                filled.insert(id);
            }
            let filler = match (training.learning[name].filler, parameter.init) {
                _ if drawn.contains_key(name) => continue,
                (Some(filler), _) => filler,
                _ if has_given_matrix(&layer.op) => {
                    return Err(layer.blame(Error::invalid(format!("its matrix `{name}` is not given"))));
                }
                (None, Init::Around(centre)) => Filler::Constant(centre),
                (None, Init::FanIn(terms)) => {
                    // The estimate takes all weights for random ones, which those that were trained are not.
                    let reach = reach(terms, powers.get(name).map_or(1.0, |power| power.clamp(0.5, 8.0)));
                    Filler::Uniform { min: -reach, max: reach }
                }
            };
            let own_seed = name.bytes().fold(mix(seed), |bits, byte| mix(bits.wrapping_add(STRIDE) ^ u64::from(byte)));
            let blame = |error: Error| layer.blame(error.prefixed(format_args!("`{name}`: ")));
            drawn.insert(name.clone(), Weight::from_tensor(&filler.draw(&node.shape, own_seed).map_err(blame)?)?);
        }
        let mut model = self.clone();
        model.weights.extend(drawn);
        // Layers that share a weight may disagree on its shape, which shows only once it has one.
        lower_for_training(&model, &model.whole(), shapes)?;
        *self = model;
        Ok(filled.into_iter().collect())
    }
}

/// For each weight, by name, about the mean square of what it multiplies where it is first used.
fn input_powers(program: &Program) -> BTreeMap<String, f32> {
    let (moments, mut of_nodes, mut of_layers) = (estimate(program), BTreeMap::new(), BTreeMap::new());
    // From a product back to the weights that its second operand is laid out from.
    for (id, node) in program.iter().rev() {
        let mut note = |operand: NodeId, power: f32| _ = of_nodes.entry(operand).or_insert(power);
        match node.primitive {
            _ if is_product(node) => {
                let power = moments[node.operands[0].0].mean_square().clamp(1e-12, 1e12);
                of_layers.entry(node.layer).or_insert(power);
                note(node.operands[1], power);
            }
            // Weights that were raised to suit a small state would make the recurrence chaotic.
            Primitive::Sequence(sequence @ Sequence::Recurrence(_)) => {
                sequence.position(Part::Weights).into_iter().for_each(|position| note(node.operands[position], 1.0));
            }
            _ if node.primitive.is_view() || matches!(node.primitive, Primitive::Concat(_)) => {
                if let Some(&power) = of_nodes.get(&id) {
                    node.operands.iter().for_each(|&operand| _ = of_nodes.entry(operand).or_insert(power));
                }
            }
            _ => {}
        }
    }
    let named = program.iter().rev().filter_map(|(id, node)| {
        let Primitive::Parameter(parameter) = &node.primitive else { return None };
        Some((parameter.name.clone(), of_nodes.get(&id).or(of_layers.get(&node.layer)).copied().unwrap_or(1.0)))
    });
    named.collect()
}

/// How far from 0 uniform weights go, if sums of `terms` products with values of this mean square have a variance of 1.
fn reach(terms: usize, power: f32) -> f32 {
    (3.0 / (terms.max(1) as f32 * power)).sqrt()
}

impl Weight {
    /// Values within `reach` of `centre`, each a function of the seed and its position alone.
    pub fn uniform(shape: &[usize], seed: u64, centre: f32, reach: f32) -> Result<Self> {
        let stream = mix(seed);
        Self::from_ranges(shape, move |start, values| {
            for (position, value) in (start as u64..).zip(values) {
                let bits = mix(stream.wrapping_add(position.wrapping_mul(STRIDE))) >> 32;
                *value = centre + reach * (bits as i32 as f32 / 2_147_483_648.0);
            }
            Ok(())
        })
    }
}

/// What SplitMix64 adds to its state.
const STRIDE: u64 = 0x9e37_79b9_7f4a_7c15;

/// Random numbers that are the same on every platform.
pub(crate) struct Stream(u64);

impl Stream {
    pub fn new(seed: u64) -> Self {
        Self(mix(seed))
    }

    /// Evenly from `low` to below `high`.
    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        self.0 = self.0.wrapping_add(STRIDE);
        low + (high - low) * ((mix(self.0) >> 11) as f64 / (1u64 << 53) as f64)
    }

    /// With a mean of 0 and a variance of 1, by Marsaglia's polar method.
    pub fn normal(&mut self) -> f64 {
        loop {
            let (x, y) = (self.between(-1.0, 1.0), self.between(-1.0, 1.0));
            let square = x * x + y * y;
            if square > 0.0 && square < 1.0 {
                return x * (-2.0 * libm::log(square) / square).sqrt();
            }
        }
    }
}

/// The output function of SplitMix64.
fn mix(bits: u64) -> u64 {
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Whether its weight is part of the task, so that no other values can stand in for it.
fn has_given_matrix(op: &Op) -> bool {
    matches!(op, Op::InfogainLoss(_) | Op::WassersteinLoss(_))
}

fn is_product(node: &Node) -> bool {
    matches!(node.primitive, Primitive::Conv { .. } | Primitive::MatMul)
}
