//! A forecaster's layers.
//!
//! `window` (batch x rows x columns) becomes `changes` (batch x columns x rows - 1). `linear` reads all of those, and
//! `lstm` the latest. With `head`, each gives how far the series moves by each step, and `forecast` is where it then is.

use std::cell::RefCell;

use sextant_graph::layers::{Formula, Linear, Operation, Recurrent, Term};
use sextant_graph::primitive::Function::{self, Abs, Add, Div, Exp, Greater, Log, Max, Min, Mul, Select, Sub};
use sextant_graph::sequence::Cell;
use sextant_graph::{Filler, Model, Result, Tensor, TensorId, Weight};

use super::changes::Scaling;
use super::leads::deviations;
use super::linear::{Line, Sight};

pub const HIDDEN: usize = 32;

/// The terms of a formula so far. Each is known by its position, and the inputs come first.
struct Terms(RefCell<Vec<Term>>);

impl Terms {
    fn formula(inputs: usize, write: impl FnOnce(&Self) -> usize) -> Formula {
        let input = |position| Term { operation: Operation::Input(position), operands: Vec::new() };
        let terms = Self(RefCell::new((0..inputs).map(input).collect()));
        Formula { inputs, result: write(&terms), terms: terms.0.take() }
    }

    fn push(&self, operation: Operation, operands: &[usize]) -> usize {
        let mut terms = self.0.borrow_mut();
        terms.push(Term { operation, operands: operands.to_vec() });
        terms.len() - 1
    }

    fn number(&self, number: f64) -> usize {
        self.push(Operation::Number(number), &[])
    }

    fn map(&self, function: Function, operands: &[usize]) -> usize {
        self.push(Operation::Map(function), operands)
    }

    fn with(&self, x: usize, function: Function, number: f64) -> usize {
        self.map(function, &[x, self.number(number)])
    }

    fn narrow(&self, x: usize, axis: isize, start: usize, len: usize) -> usize {
        self.push(Operation::Narrow(axis), &[x, self.number(start as f64), self.number(len as f64)])
    }

    fn rows_of(&self, x: usize, len: usize) -> usize {
        self.push(Operation::Reshape, &[x, self.number(-1.0), self.number(len as f64)])
    }

    fn weight(&self, role: &str, shape: [usize; 2]) -> usize {
        let sizes = shape.map(|size| self.number(size as f64));
        self.push(Operation::Weight { role: role.to_owned(), filler: Filler::Constant(1.0) }, &sizes)
    }

    fn warp(&self, x: usize, knee: Option<f64>) -> usize {
        let Some(ratio) = knee.map(|knee| self.with(x, Div, knee)) else { return x };
        let below = self.with(self.with(ratio, Min, 1.0), Sub, 1.0);
        self.map(Add, &[self.map(Log, &[self.with(ratio, Max, 1.0)]), below])
    }

    fn unwarp(&self, x: usize, knee: Option<f64>) -> usize {
        let Some(knee) = knee else { return x };
        self.with(self.map(Add, &[self.map(Exp, &[self.with(x, Max, 0.0)]), self.with(x, Min, 0.0)]), Mul, knee)
    }
}

pub fn tensor(shape: &[usize], values: impl IntoIterator<Item = f64>) -> Result<Tensor> {
    Tensor::new(shape, values.into_iter().map(|value| value as f32).collect::<Vec<_>>())
}

fn set(model: &mut Model, name: &str, shape: &[usize], values: impl IntoIterator<Item = f64>) -> Result<()> {
    model.weights.insert(name.to_owned(), Weight::from_tensor(&tensor(shape, values)?)?);
    Ok(())
}

fn add_fixed(model: &mut Model, name: &str, formula: Formula, inputs: &[TensorId]) -> TensorId {
    let output = model.add_layer(name, formula, inputs);
    model.layers.last_mut().into_iter().for_each(|layer| layer.training.frozen = true);
    output
}

/// Each frame has each column's change, and its deviation from the mean of the frames.
fn add_lstm(model: &mut Model, changes: TensorId, [columns, lags]: [usize; 2], sight: Sight) -> TensorId {
    let frames = sight.frames;
    let features = Terms::formula(1, |it| {
        let latest = it.narrow(0, 2, lags - frames, frames);
        let sums = it.push(Operation::Transpose(0, 1), &[it.weight("sums", [frames, frames])]);
        let levels = it.map(Div, &[it.push(Operation::MatMul, &[latest, sums]), it.weight("spread", [columns, 1])]);
        it.push(Operation::Permute(vec![2, 0, 1]), &[it.push(Operation::Concat(1), &[latest, levels])])
    });
    let features = add_fixed(model, "frames", features, &[changes]);
    let states = model.add_layer("lstm", Recurrent::new(Cell::Lstm, HIDDEN), &[features]);
    let last = Terms::formula(1, |it| it.rows_of(it.narrow(0, 0, frames - 1, 1), HIDDEN));
    let last = model.add_layer("state", last, &[states]);
    model.add_layer("head", Linear::new(sight.reach), &[last])
}

/// The LSTM with its loss, and a head that gives 0. Its inputs are the latest changes, a target for each step, and what
/// that counts for. `spreads` has the size of each column's deviations.
pub fn pupil(sight: Sight, batch: usize, spreads: &[f64], seed: u64) -> Result<Model> {
    let (mut model, Sight { reach, frames, .. }, columns) = (Model::default(), sight, spreads.len());
    let changes = model.add_input("changes", Some(vec![batch, columns, frames]));
    let [targets, shares] = ["targets", "shares"].map(|name| model.add_input(name, Some(vec![batch, reach])));
    let head = add_lstm(&mut model, changes, [columns, frames], sight);
    let loss = Terms::formula(3, |it| {
        let error = it.map(Sub, &[0, 1]);
        it.push(Operation::Mean(None), &[it.map(Mul, &[it.map(Mul, &[error, error]), 2])])
    });
    model.add_layer("loss", loss, &[head, targets, shares]);
    model.layers.last_mut().into_iter().for_each(|layer| layer.training.loss_weights = vec![1.0]);
    model.outputs = vec![head];
    set(&mut model, "frames.sums", &[frames, frames], deviations(frames).flatten())?;
    set(&mut model, "frames.spread", &[columns, 1], spreads.iter().copied())?;
    set(&mut model, "head.weight", &[reach, HIDDEN], vec![0.0; reach * HIDDEN])?;
    model.initialize_missing(&model.default_shapes()?, seed)?;
    Ok(model)
}

/// The whole forecaster, in which the pupil's output for each step is multiplied by its gain.
pub fn product(scaling: &Scaling, sight: Sight, lines: &[Line], pupil: &Model, gains: &[f64]) -> Result<Model> {
    let (columns, lags) = (scaling.units.len(), lines.iter().map(Line::lags).fold(sight.frames, usize::max));
    let mut model = Model { name: "forecaster".into(), weights: pupil.weights.clone(), ..Model::default() };
    let window = model.add_input("window", Some(vec![1, lags + 1, columns]));
    let changes = Terms::formula(1, |it| {
        let all = it.push(Operation::Transpose(1, 2), &[0]);
        let first = || it.warp(it.narrow(all, 1, 0, 1), scaling.knee);
        let all = match (scaling.knee, columns) {
            (None, _) => all,
            (_, 1) => first(),
            _ => it.push(Operation::Concat(1), &[first(), it.narrow(all, 1, 1, columns - 1)]),
        };
        let change = it.map(Sub, &[it.narrow(all, 2, 1, lags), it.narrow(all, 2, 0, lags)]);
        let is_jump = it.map(Greater, &[it.map(Abs, &[change]), it.weight("jump", [columns, 1])]);
        it.map(Div, &[it.map(Select, &[is_jump, it.number(0.0), change]), it.weight("unit", [columns, 1])])
    });
    let changes = add_fixed(&mut model, "changes", changes, &[window]);
    let linear = model.add_layer("linear", Linear::new(sight.reach), &[changes]);
    let head = add_lstm(&mut model, changes, [columns, lags], sight);
    let forecast = Terms::formula(3, |it| {
        let last = it.warp(it.rows_of(it.narrow(it.narrow(0, 1, lags, 1), 2, 0, 1), 1), scaling.knee);
        let moved = it.map(Add, &[it.with(it.map(Add, &[1, 2]), Mul, scaling.units[0]), last]);
        let value = it.unwarp(moved, scaling.knee);
        if scaling.nonnegative { it.with(value, Max, 0.0) } else { value }
    });
    model.outputs = vec![model.add_layer("forecast", forecast, &[window, linear, head])];

    let jumps = scaling.jumps.iter().map(|jump| jump.unwrap_or(f64::MAX).min(f32::MAX.into()));
    set(&mut model, "changes.jump", &[columns, 1], jumps)?;
    set(&mut model, "changes.unit", &[columns, 1], scaling.units.iter().copied())?;
    let padded = |line: &Line| {
        let mut whole = Line { taps: vec![vec![0.0; lags]; columns], bias: 0.0 };
        whole.add(line, 1.0);
        whole.taps.concat()
    };
    set(&mut model, "linear.weight", &[sight.reach, columns * lags], lines.iter().flat_map(padded))?;
    set(&mut model, "linear.bias", &[sight.reach], lines.iter().map(|line| line.bias))?;
    for name in ["head.weight", "head.bias"] {
        let learned = pupil.weights[name].load()?;
        let rows = learned.values::<f32>()?.chunks(learned.len() / sight.reach).zip(gains);
        let values = rows.flat_map(|(row, gain)| row.iter().map(move |&value| f64::from(value) * gain));
        set(&mut model, name, learned.shape(), values)?;
    }
    Ok(model)
}
