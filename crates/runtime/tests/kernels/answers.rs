//! Inputs for a program, and its right answers.

use sextant_graph::{Program, Tensor, Weight};

pub fn random_inputs(program: &Program, seed: u64) -> Vec<Tensor> {
    let draw = |(shape, seed): (&Vec<usize>, u64)| Weight::uniform(shape, seed, 0.0, 2.0).unwrap().load().unwrap();
    program.inputs.iter().zip(seed * 100..).map(draw).collect()
}

pub fn reference(program: &Program, inputs: &[Tensor]) -> Vec<Tensor> {
    sextant_reference::evaluate(program, inputs, &|_, error| error).unwrap()
}
