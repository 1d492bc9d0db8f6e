//! Branches and loops. A body is layers of the same model, which run as stages of their own.

use sextant_graph::layers::Op;
use sextant_graph::operators::Operator;
use sextant_graph::types::{numbers_of, tensor_of};
use sextant_graph::{DType, Error, ErrorKind, Layer, Result, Tensor, TensorId, limits, shape};

use crate::Instance;
use crate::instance::{Run, Scope};

/// The most turns that all the loops of one run may take.
const MAX_ITERATIONS: usize = 100_000;
const MAX_DEPTH: usize = 32;

struct Body<'b> {
    instance: &'b Instance,
    layer: &'b Layer,
    scope: Scope,
    inputs: Vec<TensorId>,
    outputs: Vec<TensorId>,
}

impl Body<'_> {
    fn call(&self, run: &mut Run<'_>, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let mut scope = self.scope.clone();
        scope.values.extend(self.inputs.iter().copied().zip(arguments));
        run.depth += 1;
        let results = self.instance.compute(run, scope, &self.outputs);
        run.depth -= 1;
        results
    }

    /// Fails unless this many more turns are within the limit.
    fn afford(&self, run: &Run<'_>, turns: usize) -> Result<()> {
        if run.iterations.saturating_add(turns) > MAX_ITERATIONS {
            let message = format!("the loops of one run may take {MAX_ITERATIONS} iterations, which is the limit");
            return Err(self.layer.blame(Error::new(ErrorKind::Limit, message)));
        }
        Ok(())
    }

    /// One turn of a loop, which gives `carried` values and then one part of each of `parts`.
    fn turn(
        &self,
        run: &mut Run<'_>,
        arguments: Vec<Tensor>,
        carried: usize,
        parts: &mut [Vec<Tensor>],
    ) -> Result<Vec<Tensor>> {
        self.afford(run, 1)?;
        run.iterations += 1;
        let mut results = self.call(run, arguments)?;
        parts.iter_mut().zip(results.split_off(carried)).for_each(|(parts, part)| parts.push(part));
        Ok(results)
    }

    fn check(&self, inputs: usize, carried: usize) -> Result<()> {
        let fits = self.inputs.len() == inputs && self.outputs.len() >= carried;
        if fits { Ok(()) } else { Err(self.layer.blame(Error::invalid("its body does not fit its inputs"))) }
    }

    /// For each of the body's last outputs, its parts joined along a new axis.
    fn stacked(&self, parts: &[Vec<Tensor>], axes: &[i64]) -> Result<Vec<Tensor>> {
        let types = self.outputs[self.outputs.len() - parts.len()..].iter().map(|&id| self.instance.model.dtype(id));
        let whole = |(index, dtype): (usize, DType)| stack(&parts[index], axes.get(index).copied().unwrap_or(0), dtype);
        types.enumerate().map(whole).collect::<Result<_>>().map_err(|error| self.layer.blame(error))
    }
}

fn only(tensor: &Tensor) -> Result<f64> {
    match numbers_of(tensor)?[..] {
        [number] => Ok(number),
        _ => Err(Error::shape(format!(
            "a condition or a count must be one value, but is {}",
            shape::text(tensor.shape())
        ))),
    }
}

fn stack(parts: &[Tensor], axis: i64, dtype: DType) -> Result<Tensor> {
    let Some(each) = parts.first().map(Tensor::shape) else { return tensor_of(&[0], &[], dtype) };
    if let Some(other) = parts.iter().find(|part| part.shape() != each) {
        let (one, other) = (shape::text(each), shape::text(other.shape()));
        return Err(Error::shape(format!("an output is {one} in one iteration and {other} in another")));
    }
    let (outer, inner) = each.split_at(shape::axis(&[each, &[1]].concat(), axis as isize)?);
    let (whole, run) = ([outer, &[parts.len()], inner].concat(), shape::len(inner));
    let mut values = limits::filled(shape::checked_len(&whole)?, 0.0)?;
    for (index, part) in parts.iter().enumerate() {
        for (row, numbers) in numbers_of(part)?.chunks(run.max(1)).enumerate() {
            values[(row * parts.len() + index) * run..][..run].copy_from_slice(numbers);
        }
    }
    tensor_of(&whole, &values, dtype)
}

fn unstack(whole: &Tensor, axis: i64) -> Result<Vec<Tensor>> {
    let (values, mut each) = (numbers_of(whole)?, whole.shape().to_vec());
    let axis = shape::axis(&each, axis as isize)?;
    let (count, run) = (each.remove(axis).min(MAX_ITERATIONS + 1), shape::len(&each[axis..]));
    let part = |index: usize| {
        let runs = values.chunks(run.max(1)).skip(index).step_by(whole.shape()[axis]);
        tensor_of(&each, &runs.flatten().copied().collect::<Vec<_>>(), whole.dtype())
    };
    (0..count).map(part).collect()
}

impl Instance {
    /// The outputs of a layer that is a branch or a loop. `read` is what it takes from the scope.
    pub(crate) fn drive(
        &self,
        run: &mut Run<'_>,
        layer: &Layer,
        scope: &Scope,
        read: &[TensorId],
    ) -> Result<Vec<Tensor>> {
        let blame = |error| layer.blame(error);
        let (Op::Operator(operator), ..MAX_DEPTH) = (&layer.op, run.depth) else {
            return Err(blame(Error::new(
                ErrorKind::Limit,
                format!("bodies may nest {MAX_DEPTH} deep, which is the limit"),
            )));
        };
        let count = layer.inputs.len();
        let explicit = self.fetch(scope, &layer.inputs[..count.saturating_sub(operator.captures())])?;
        let positions = 0..explicit.len() + operator.absent.len();
        let inputs: Vec<Option<Tensor>> =
            positions.map(|at| Some(explicit[operator.index_of(at, count)?].clone())).collect();
        let body = |name: &str| -> Result<Body<'_>> {
            let tensors = |part: &str| {
                operator.texts(&format!("{name}.{part}")).iter().map(|name| self.model.find_tensor(name)).collect()
            };
            let (inputs, outputs): (Result<Vec<_>>, Result<_>) = (tensors("inputs"), tensors("outputs"));
            let (inputs, outputs) = (inputs.map_err(blame)?, outputs.map_err(blame)?);
            let scope = Scope { values: scope.values.clone(), given: [&scope.given, read, &inputs].concat() };
            Ok(Body { instance: self, layer, scope, inputs, outputs })
        };
        match (operator.name.as_str(), &inputs[..]) {
            ("If", [Some(condition)]) => {
                body(if only(condition).map_err(blame)? != 0.0 { "then_branch" } else { "else_branch" })?
                    .call(run, Vec::new())
            }
            ("Loop", _) => repeat(run, &body("body")?, inputs),
            ("Scan", _) => scan(run, &body("body")?, operator, explicit),
            _ => Err(blame(Error::invalid("it needs one condition"))),
        }
    }
}

fn repeat(run: &mut Run<'_>, body: &Body<'_>, mut inputs: Vec<Option<Tensor>>) -> Result<Vec<Tensor>> {
    let number = |tensor: &Tensor| only(tensor).map_err(|error| body.layer.blame(error));
    inputs.resize(inputs.len().max(2), None);
    let (most, has_condition) = (inputs[0].as_ref().map_or(Ok(f64::INFINITY), number)? as usize, inputs[1].is_some());
    inputs[1].get_or_insert(Tensor::new(&[], vec![true])?);
    let mut carried: Vec<Tensor> = inputs.into_iter().skip(1).flatten().collect();
    let count = carried.len();
    body.check(1 + count, count)?;
    body.afford(run, if has_condition { 0 } else { most })?;
    let mut parts = vec![Vec::new(); body.outputs.len() - count];
    for iteration in 0..most {
        if has_condition && number(&carried[0])? == 0.0 {
            break;
        }
        carried.insert(0, Tensor::new(&[], vec![iteration as i64])?);
        carried = body.turn(run, carried, count, &mut parts)?;
    }
    Ok(carried.into_iter().skip(1).chain(body.stacked(&parts, &[])?).collect())
}

fn scan(run: &mut Run<'_>, body: &Body<'_>, operator: &Operator, mut carried: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let scanned = operator.int("num_scan_inputs").unwrap_or(0).clamp(0, carried.len() as i64) as usize;
    let count = carried.len() - scanned;
    body.check(carried.len(), count)?;
    let list = |name: &str| operator.ints(name).unwrap_or_default();
    let turn_round = |all: &mut [Vec<Tensor>], name: &str| {
        all.iter_mut().zip(list(name)).filter(|(_, direction)| **direction != 0).for_each(|(parts, _)| parts.reverse());
    };
    let cut =
        |(index, whole): (usize, &Tensor)| unstack(whole, list("scan_input_axes").get(index).copied().unwrap_or(0));
    let slices = carried.split_off(count).iter().enumerate().map(cut).collect::<Result<Vec<_>>>();
    let mut slices = slices.map_err(|error| body.layer.blame(error))?;
    turn_round(&mut slices, "scan_input_directions");
    let len = slices.first().map_or(0, Vec::len);
    if slices.iter().any(|parts| parts.len() != len) {
        return Err(body.layer.blame(Error::shape("the inputs that it scans differ in length")));
    }
    body.afford(run, len)?;
    let mut parts = vec![Vec::new(); body.outputs.len() - count];
    for index in 0..len {
        carried.extend(slices.iter().map(|parts| parts[index].clone()));
        carried = body.turn(run, carried, count, &mut parts)?;
    }
    turn_round(&mut parts, "scan_output_directions");
    Ok(carried.into_iter().chain(body.stacked(&parts, list("scan_output_axes"))?).collect())
}
