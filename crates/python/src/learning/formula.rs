//! A formula, from the terms that `sextant.expression` recorded.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use sextant::expression::{Expression, Scope};
use sextant::layers::Formula;

use super::arguments::{Arguments, Several, checked};
use crate::errors::invalid;

/// An operation, the positions of its operands among the inputs and the earlier terms, and its other arguments.
type Term<'py> = (String, Vec<usize>, Bound<'py, PyDict>);

pub fn formula(given: &Arguments<'_>) -> PyResult<Formula> {
    let (inputs, result) = (given.required::<usize>("inputs")?, given.required("result")?);
    let terms: Vec<Term<'_>> = given.any("terms")?.extract()?;
    macro_rules! by_inputs {
        ($($count:literal)*) => {
            match inputs {
                $($count => written::<$count>(&terms, result),)*
                _ => Err(invalid(format!("a formula takes up to 16 inputs, not {inputs}"))),
            }
        };
    }
    by_inputs!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16)
}

fn written<const INPUTS: usize>(terms: &[Term<'_>], result: usize) -> PyResult<Formula> {
    let mut mistake = None;
    let formula = Formula::new::<INPUTS>(|scope, inputs| {
        replay(scope, inputs.to_vec(), terms, result).unwrap_or_else(|error| {
            mistake = Some(error);
            scope.number(0.0)
        })
    });
    mistake.map_or(Ok(formula), Err)
}

fn replay<'f>(
    scope: Scope<'f>,
    mut known: Vec<Expression<'f>>,
    terms: &[Term<'_>],
    result: usize,
) -> PyResult<Expression<'f>> {
    let at = |known: &[Expression<'f>], position: usize| {
        known.get(position).copied().ok_or_else(|| invalid("an expression is of another formula"))
    };
    for (operation, operands, arguments) in terms {
        let operands = operands.iter().map(|&position| at(&known, position)).collect::<PyResult<Vec<_>>>()?;
        known.push(Arguments::read(operation, arguments, |given| term(scope, &operands, given))?);
    }
    at(&known, result)
}

fn number<'f>(scope: Scope<'f>, value: &Bound<'_, PyAny>) -> PyResult<Expression<'f>> {
    match value.extract::<usize>() {
        // An extent must stay exact where an `f32` is not.
        Ok(whole) if whole > 1 << f32::MANTISSA_DIGITS => Ok(scope.number(0.0) + whole),
        _ => Ok(scope.number(checked("an operand that is no Expression", value)?)),
    }
}

fn term<'f>(scope: Scope<'f>, operands: &[Expression<'f>], given: &Arguments<'_>) -> PyResult<Expression<'f>> {
    let axis = || given.required::<isize>("axis");
    let axes = || given.required::<Several<isize>>("axes").map(|axes| axes.0);
    Ok(match (given.callee.as_str(), operands) {
        ("number", []) => number(scope, &given.any("number")?)?,
        ("weight", shape) => {
            scope.weight(&given.required::<String>("name")?, shape.to_vec(), given.required("filler")?)
        }
        ("concat", parts) => scope.concat(parts, axis()?),
        ("add", &[x, y]) => x + y,
        ("sub", &[x, y]) => x - y,
        ("mul", &[x, y]) => x * y,
        ("div", &[x, y]) => x / y,
        ("neg", &[x]) => -x,
        ("abs", [x]) => x.abs(),
        ("exp", [x]) => x.exp(),
        ("log", [x]) => x.log(),
        ("sqrt", [x]) => x.sqrt(),
        ("tanh", [x]) => x.tanh(),
        ("sigmoid", [x]) => x.sigmoid(),
        ("pow", &[x, y]) => x.pow(y),
        ("maximum", &[x, y]) => x.maximum(y),
        ("minimum", &[x, y]) => x.minimum(y),
        ("greater", &[x, y]) => x.greater(y),
        ("less", &[x, y]) => x.less(y),
        ("equal", &[x, y]) => x.equal(y),
        ("select", &[x, then, otherwise]) => x.select(then, otherwise),
        ("one_hot", &[x, classes]) => x.one_hot(classes),
        ("sum", [x]) => x.sum(axes()?),
        ("mean", [x]) => x.mean(axes()?),
        ("max", [x]) => x.max(axes()?),
        ("sum_all", [x]) => x.sum_all(),
        ("mean_all", [x]) => x.mean_all(),
        ("max_all", [x]) => x.max_all(),
        ("softmax", [x]) => x.softmax(axis()?),
        ("log_softmax", [x]) => x.log_softmax(axis()?),
        ("matmul", &[x, y]) => x.matmul(y),
        ("extent", [x]) => x.extent(axis()?),
        ("reshape", [x, shape @ ..]) => x.reshape(shape.to_vec()),
        ("transpose", [x]) => x.transpose(given.required("first")?, given.required("second")?),
        ("permute", [x]) => x.permute(given.required::<Vec<isize>>("order")?),
        ("narrow", &[x, start, len]) => x.narrow(axis()?, start, len),
        ("detach", [x]) => x.detach(),
        ("noise", [x]) => x.noise(),
        _ => return Err(given.unknown()),
    })
}
