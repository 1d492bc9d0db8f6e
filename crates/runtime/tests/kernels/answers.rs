//! Programs, inputs for them, and their right answers.

use sextant_graph::{Graph, Program, State, Tensor, Value, Weight};

pub fn random_inputs(program: &Program, seed: u64) -> Vec<Tensor> {
    let draw = |(shape, seed): (&Vec<usize>, u64)| Weight::uniform(shape, seed, 0.0, 2.0).unwrap().load().unwrap();
    program.inputs.iter().zip(seed * 100..).map(draw).collect()
}

pub fn reference(program: &Program, inputs: &[Tensor]) -> Vec<Tensor> {
    sextant_reference::evaluate(program, inputs, &|_, error| error).unwrap()
}

/// The program that gives `outputs`. Each state has a name, the index of its input, and perhaps an update.
pub fn stateful(graph: &Graph, states: &[(&str, usize, Option<Value<'_>>)], outputs: &[Value<'_>]) -> Program {
    let mut all = outputs.to_vec();
    let mut state = |&(name, input, update): &(&str, usize, Option<_>)| {
        all.extend(update);
        State { name: name.into(), input, update: update.map(|_| all.len() - 1) }
    };
    let states = states.iter().map(&mut state).collect();
    Program { states, ..graph.program(&all) }
}
