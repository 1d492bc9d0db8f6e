//! RNN, GRU and LSTM, over the recurrence primitive.

use super::site::{Site, require, unsupported};
use super::{Definition, Many, many};
use crate::sequence::{Cell, Direction, RecurrenceInputs};
use crate::{Condition, Result, Value};

const fn recurrent(name: &'static str, rule: Many) -> Definition {
    let attributes =
        "activation_alpha activation_beta activations direction hidden_size input_forget layout linear_before_reset";
    many(name, attributes, rule).indices(&[4]).but("`clip`, peepholes, `input_forget` and unusual activations")
}

pub const ALL: &[Definition] = &[
    recurrent("RNN", |s| {
        match s.operator.texts("activations").first().is_some_and(|name| name.eq_ignore_ascii_case("relu")) {
            true => recur(s, Cell::Relu, &["Relu"], &[0]),
            false => recur(s, Cell::Tanh, &["Tanh"], &[0]),
        }
    }),
    recurrent("GRU", |s| {
        recur(
            s,
            if s.flag("linear_before_reset") { Cell::Gru } else { Cell::GruResetFirst },
            &["Sigmoid", "Tanh"],
            &[1, 0, 2],
        )
    }),
    recurrent("LSTM", |s| recur(s, Cell::Lstm, &["Sigmoid", "Tanh", "Tanh"], &[0, 2, 3, 1])),
];

/// `order` gives ONNX's place of each of our gates.
fn recur<'g>(s: &Site<'_, 'g>, cell: Cell, activations: &[&str], order: &[usize]) -> Result<Vec<Value<'g>>> {
    let mut stated = s.operator.texts("activations").iter().zip(activations.iter().cycle());
    if let Some((name, _)) = stated.find(|(name, usual)| !name.eq_ignore_ascii_case(usual)) {
        return Err(unsupported(format_args!("the activation `{name:.40}` here")));
    }
    let is_zero =
        |peepholes: Value<'g>| matches!(peepholes.folded(), Ok(Some(all)) if all.iter().all(|&weight| weight == 0.0));
    if s.flag("input_forget") || !s.optional(7).is_none_or(is_zero) {
        return Err(unsupported("an LSTM with peepholes or `input_forget`"));
    }
    let direction = match s.choice("direction", &["forward", "reverse", "bidirectional"])? {
        "forward" => Direction::Forward,
        "reverse" => Direction::Reverse,
        _ => Direction::Both,
    };
    let batch_first = s.flag("layout");
    let x = s.x()?.permute(if batch_first { &[1, 0, 2] } else { &[0, 1, 2] })?;
    let ([frames, batch, features], [_, _, hidden]) = (x.extents()?, s.input(2)?.extents()?);
    require(frames * batch * features > 0 && hidden > 0, &[x, s.input(2)?], "frames, samples, features and units")?;
    let (directions, gates) = (direction.count(), order.len());
    let regated = |stored: Value<'g>, width: usize| {
        let all = stored.reshape(&[directions, gates, hidden, width])?;
        s.graph.concat(&order.iter().map(|&gate| all.narrow(1, gate, 1)).collect::<Result<Vec<_>>>()?, 1)
    };

    let weights = regated(s.input(1)?, features)?.reshape(&[directions * gates * hidden, features])?;
    let (mut projected, mut bias) = (x.reshape(&[frames * batch, features])?.matmul(weights)?, None);
    if let Some(both) = s.optional(3) {
        let both = both.reshape(&[directions, 2, gates * hidden])?;
        let (outer, mut inner) = (regated(both.narrow(1, 0, 1)?, 1)?, regated(both.narrow(1, 1, 1)?, 1)?);
        if cell == Cell::Gru {
            bias = Some(inner.narrow(1, 2, 1)?.reshape(&[directions, hidden])?);
            inner = inner.narrow(1, 0, 2)?.pad(1, [0, 1], 0.0)?;
        }
        projected = projected.add(outer.add(inner)?.reshape(&[directions * gates * hidden])?)?;
    }
    let state = |position: usize| match s.optional(position) {
        Some(given) => {
            let given = given.permute(if batch_first { &[0, 1, 2] } else { &[1, 0, 2] })?;
            require(
                given.shape() == [batch, directions, hidden],
                &[s.x()?, s.input(position)?],
                "a state for each sample",
            )?;
            given.reshape(&[1, batch, directions, hidden])
        }
        None => s.graph.full(&[1, batch, directions, hidden], 0.0),
    };
    let lengths = s.optional(4).map(|lengths| lengths.reshape(&[batch])?.detach()).transpose()?;
    lengths.inspect(|&lengths| s.layer.demand(Condition::Lengths(frames), &[lengths]));
    let inputs = RecurrenceInputs {
        projected: projected.reshape(&[frames, batch, directions, gates, hidden])?,
        weights: regated(s.input(2)?, hidden)?,
        lengths,
        initial: Some(s.graph.concat(&(5..5 + cell.states()).map(state).collect::<Result<Vec<_>>>()?, 0)?),
        bias,
        carry: None,
    };
    let results = inputs.recur(cell, direction, s.layer.is_training())?;
    let last = |index: usize| {
        let state = results.finals.narrow(0, index, 1)?.reshape(&[batch, directions, hidden])?;
        if batch_first { Ok(state) } else { state.permute(&[1, 0, 2]) }
    };
    let y = results.outputs.permute(if batch_first { &[1, 0, 2, 3] } else { &[0, 2, 1, 3] });
    [y].into_iter().chain((0..cell.states()).map(last)).collect()
}
