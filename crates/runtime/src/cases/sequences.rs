//! Recurrences, their gradients, and CTC.
//!
//! Each case is one step, and gives all its results as one vector. A gradient is made directly, from a made-up tape.

use sextant_graph::sequence::Cell::{self, Gru, GruResetFirst, Lstm, Relu, Tanh};
use sextant_graph::sequence::Direction::{self, Both, Forward, Reverse};
use sextant_graph::sequence::{Ctc, Part, Recurrence, Sequence};
use sextant_graph::{Graph, Program, Result, Value};

use super::Case;
use super::building::{flat, weight};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    Plain,
    Taped,
    Gradient,
}

const CARRY: bool = true;

/// A name, the cell, the direction, the frames, batch and units, whether it has a carry, and the pass.
type Row = (&'static str, Cell, Direction, [usize; 3], bool, Pass);

const RECURRENCES: &[Row] = &[
    ("rnn tanh", Tanh, Forward, [7, 3, 33], !CARRY, Pass::Plain),
    ("rnn relu reversed", Relu, Reverse, [9, 6, 5], CARRY, Pass::Plain),
    ("lstm of one unit", Lstm, Both, [13, 5, 1], !CARRY, Pass::Plain),
    ("lstm of one sample", Lstm, Forward, [6, 1, 130], CARRY, Pass::Plain),
    ("gru of one frame", Gru, Forward, [1, 2, 96], !CARRY, Pass::Plain),
    ("gru reset first", GruResetFirst, Both, [5, 11, 21], !CARRY, Pass::Plain),
    ("train rnn relu", Relu, Both, [4, 7, 130], !CARRY, Pass::Taped),
    ("train lstm", Lstm, Both, [5, 7, 12], CARRY, Pass::Taped),
    ("train lstm of 256 units", Lstm, Forward, [5, 37, 256], !CARRY, Pass::Taped),
    ("train gru", Gru, Both, [6, 19, 96], CARRY, Pass::Taped),
    ("train gru of 523 units", Gru, Reverse, [4, 5, 523], !CARRY, Pass::Taped),
    ("train gru reset first", GruResetFirst, Reverse, [7, 4, 33], CARRY, Pass::Taped),
    ("train rnn tanh gradient", Tanh, Both, [5, 9, 96], CARRY, Pass::Gradient),
    ("train rnn relu gradient", Relu, Forward, [11, 1, 5], !CARRY, Pass::Gradient),
    ("train lstm gradient", Lstm, Both, [6, 3, 33], CARRY, Pass::Gradient),
    ("train lstm gradient of 256 units", Lstm, Forward, [5, 37, 256], !CARRY, Pass::Gradient),
    ("train lstm gradient of 331 units", Lstm, Reverse, [3, 6, 331], !CARRY, Pass::Gradient),
    ("train gru gradient", Gru, Both, [4, 19, 130], !CARRY, Pass::Gradient),
    ("train gru gradient of one unit", Gru, Reverse, [9, 7, 1], CARRY, Pass::Gradient),
    ("train gru reset first gradient", GruResetFirst, Both, [7, 5, 21], CARRY, Pass::Gradient),
];

/// A name, the frames, batch, classes and longest label, the blank, and whether it has a gradient.
const CTCS: &[(&str, [usize; 4], usize, bool)] = &[
    ("ctc loss", [17, 12, 29, 7], 28, false),
    ("train ctc", [23, 13, 11, 9], 0, true),
    ("train ctc of two classes", [9, 37, 2, 1], 1, true),
    ("train ctc of a large alphabet", [7, 11, 5003, 4], 1234, true),
    ("train ctc of a middling alphabet", [19, 13, 301, 9], 300, true),
    ("train ctc of 70 labels", [95, 6, 132, 70], 0, true),
    ("train ctc of 700 labels", [1013, 1, 19, 700], 3, true),
];

/// Likewise, from log probabilities.
const CTCS_OF_LOGARITHMS: &[(&str, [usize; 4], usize, bool)] = &[
    ("ctc loss of logarithms", [17, 12, 301, 7], 28, false),
    ("train ctc of logarithms", [23, 13, 11, 9], 0, true),
    ("train ctc of many logarithms", [7, 11, 1103, 4], 234, true),
];

/// All the frames first, then fewer, none, and some that are not whole.
fn lengths(graph: &Graph, frames: usize, batch: usize) -> Result<Value<'_>> {
    let length = |sample: usize| frames as f32 * [1.0, 0.6, 0.0, 1.0, 0.1, 0.85, 0.4][sample % 7];
    graph.constant(&[batch], (0..batch).map(length).collect())
}

fn program(sequence: Sequence, frames: usize, batch: usize) -> Result<Program> {
    let (graph, parts) = (Graph::default(), sequence.operands());
    let operand = |part: Part| {
        let shape = &parts[sequence.position(part).unwrap_or(0)].1;
        let listed = |entry: &dyn Fn(usize) -> usize| {
            graph.constant(shape, (0..shape.iter().product()).map(|at| entry(at) as f32).collect())
        };
        match (part, sequence) {
            (Part::Lengths, _) => lengths(&graph, frames, batch),
            (Part::Weights, _) => weight(&graph, shape, 0.0, (2.0 / shape[3] as f32).sqrt()),
            (Part::Tape, _) => weight(&graph, shape, 0.4, 0.5),
            (Part::Carry, _) => listed(&|at| usize::from(at % 5 != 3)),
            (Part::Labels, Sequence::Ctc(Ctc { classes, blank, .. })) => {
                listed(&|at| (blank + 1 + (at - at / 5).pow(2) % (classes - 1)) % classes)
            }
            (Part::LabelLengths, Sequence::Ctc(Ctc { longest, .. })) => {
                listed(&|sample| longest * [4, 2, 0, 0, 1, 3][sample % 6] / 4)
            }
            (Part::RowSteps, _) => listed(&|axis| [1, frames][axis]),
            _ => flat(&graph, shape),
        }
    };
    Ok(graph.program(&[sequence.push(&graph, operand)?.vector()]))
}

pub fn cases() -> Result<Vec<Case>> {
    let recurrences = RECURRENCES.iter().map(|&(name, cell, direction, [frames, batch, hidden], has_carry, pass)| {
        let sizes = Recurrence { cell, direction, frames, batch, hidden, has_carry, has_tape: pass != Pass::Plain };
        let sequence = if pass == Pass::Gradient { Sequence::RecurrenceGradient } else { Sequence::Recurrence };
        Case::new(name, program(sequence(sizes), frames, batch))
    });
    let ctcs = CTCS.iter().map(|row| (row, false)).chain(CTCS_OF_LOGARITHMS.iter().map(|row| (row, true)));
    let ctcs = ctcs.map(|(&(name, [frames, batch, classes, longest], blank, has_gradient), takes_logarithms)| {
        let sequence = Sequence::Ctc(Ctc { frames, batch, classes, longest, blank, has_gradient, takes_logarithms });
        Case::new(name, program(sequence, frames, batch))
    });
    recurrences.chain(ctcs).collect()
}
