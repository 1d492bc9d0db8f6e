//! Matrix products.

use super::constants::diagonals;
use super::site::{Site, require};
use super::{Definition, one};
use crate::primitive::Window;
use crate::{Error, Result, Value, shape};

pub const ALL: &[Definition] = &[
    one("MatMul", "", |s| matmul(s.x()?, s.input(1)?)),
    one("Gemm", "alpha beta transA transB", |s| {
        require(s.input(1)?.rank() == 2, &[s.x()?, s.input(1)?], "a matrix as its second input")?;
        let factor = |position, name| if s.flag(name) { transposed(s.input(position)?) } else { s.input(position) };
        let y = weighted(matmul(factor(0, "transA")?, factor(1, "transB")?)?, s.float("alpha", 1.0))?;
        let addend = s.optional(2).filter(|_| s.float("beta", 1.0) != 0.0);
        addend.map_or(Ok(y), |addend| y.add(weighted(addend, s.float("beta", 1.0))?))
    }),
    one("Einsum", "equation", einsum),
];

fn weighted(x: Value<'_>, factor: f32) -> Result<Value<'_>> {
    if factor == 1.0 { Ok(x) } else { x.mul(factor) }
}

/// With its last two axes swapped.
pub fn transposed(x: Value<'_>) -> Result<Value<'_>> {
    let mut order = Vec::from_iter(0..x.rank());
    order[x.rank().saturating_sub(2)..].reverse();
    // Weights that are turned twice stay the stored ones.
    match x.node() {
        node if matches!(&node.primitive, crate::primitive::Primitive::Permute(own) if *own == order) => {
            Ok(x.graph().value(node.operands[0]))
        }
        _ => x.permute(&order),
    }
}

/// NumPy's `matmul`.
pub fn matmul<'g>(a: Value<'g>, b: Value<'g>) -> Result<Value<'g>> {
    let (left, right) =
        (shape::with_rank(&a.shape(), 2), [&b.shape()[..], if b.rank() == 1 { &[1] } else { &[] }].concat());
    let fits = a.rank() > 0 && b.rank() > 0 && left[left.len() - 1] == right[right.len() - 2];
    require(fits, &[a, b], "matrices whose inner sizes match")?;
    let ((a_batch, a_own), (b_batch, b_own)) = (left.split_at(left.len() - 2), right.split_at(right.len() - 2));
    let (batch, rows, depth, columns) = (shape::broadcast(a_batch, b_batch)?, a_own[0], a_own[1], b_own[1]);
    let kept = [(a.rank() > 1).then_some(rows), (b.rank() > 1).then_some(columns)];
    let result: Vec<usize> = batch.iter().copied().chain(kept.into_iter().flatten()).collect();
    if depth == 0 || shape::checked_len(&result)? == 0 {
        return a.graph().full(&result, 0.0);
    }
    let groups = shape::len(&batch);
    if shape::len(b_batch) == 1 {
        return a
            .reshape(&[groups * rows, depth])?
            .matmul(transposed(b.reshape(&[depth, columns])?)?)?
            .reshape(&result);
    }
    // Each matrix of the batch is one group of a convolution, whose pixels are the rows.
    let rank = batch.len();
    let rows_first: Vec<usize> = [rank].into_iter().chain(0..rank).chain([rank + 1]).collect();
    let pixels = a.reshape(&left)?.broadcast(&[&batch, a_own].concat())?.permute(&rows_first)?;
    let pixels = pixels.reshape(&[1, 1, rows, groups * depth])?.permute(&[0, 3, 1, 2])?;
    let filter = transposed(b.broadcast(&[&batch, b_own].concat())?)?.reshape(&[groups * columns, depth, 1, 1])?;
    let y = pixels.conv(filter, [Window::POINT; 2], groups)?.permute(&[0, 2, 3, 1])?;
    y.reshape(&[&[rows], &batch[..], &[columns]].concat())?.permute(&shape::inverse(&rows_first))?.reshape(&result)
}

/// A letter, or an axis of the ellipsis as the negative of its distance from the ellipsis' end.
type Label = i32;

/// A tensor with a label for each axis.
#[derive(Clone)]
struct Labelled<'g>(Value<'g>, Vec<Label>);

fn labels(term: &str, rank: usize) -> Vec<Label> {
    let letters = |text: &str| text.bytes().map(Label::from).collect::<Vec<_>>();
    match term.split_once("...") {
        Some((before, after)) => {
            let dots = rank.saturating_sub(before.len() + after.len()) as Label;
            [letters(before), (-dots..0).collect(), letters(after)].concat()
        }
        None => letters(term),
    }
}

impl<'g> Labelled<'g> {
    fn extent(&self, label: Label) -> usize {
        self.1.iter().position(|&own| own == label).map_or(1, |axis| self.0.shape()[axis])
    }

    /// With these of its labels in this order, summed over the others.
    fn arranged(&self, wanted: &[Label]) -> Result<Value<'g>> {
        let kept = wanted.iter().filter_map(|label| self.1.iter().position(|own| own == label));
        let summed = Vec::from_iter((0..self.1.len()).filter(|&axis| !wanted.contains(&self.1[axis])));
        let ordered = self.0.sum(&summed)?.permute(&kept.chain(summed.iter().copied()).collect::<Vec<_>>())?;
        ordered.reshape(&wanted.iter().map(|&label| self.extent(label)).collect::<Vec<_>>())
    }

    /// With the diagonal in place of two axes that have one label.
    fn without_repeats(mut self, s: &Site<'_, 'g>) -> Result<Self> {
        while let Some(second) = (0..self.1.len()).find(|&axis| self.1[..axis].contains(&self.1[axis])) {
            let (label, mut from) = (self.1[second], self.0.shape());
            let first = self.1.iter().position(|&own| own == label).unwrap_or(0);
            let laid = Vec::from_iter(
                (0..from.len()).map(|axis| if axis == first || axis == second { from[axis] } else { 1 }),
            );
            let diagonal =
                diagonals(s, &[from[first], from[second]])?.reshape(&laid)?.select(0.0, self.0)?.sum(&[second])?;
            from.remove(second);
            self.1.remove(second);
            self.0 = diagonal.reshape(&from)?;
        }
        Ok(self)
    }

    /// The product, summed over the shared labels that are not `needed`.
    fn times(&self, other: &Self, needed: &[Label]) -> Result<Self> {
        let those = |of: &Self, rest: &Self, is_shared: bool, is_needed: bool| -> Vec<Label> {
            of.1.iter()
                .copied()
                .filter(|label| rest.1.contains(label) == is_shared && needed.contains(label) == is_needed)
                .collect()
        };
        let (batch, summed) = (those(self, other, true, true), those(self, other, true, false));
        let (rows, columns) = (those(self, other, false, true), those(other, self, false, true));
        let both = |&label: &Label| if self.extent(label) == 1 { other.extent(label) } else { self.extent(label) };
        let sizes = |labels: &[Label]| labels.iter().map(both).collect::<Vec<_>>();
        let matrix = |of: &Self, first: &[Label], second: &[Label]| {
            let all = [&batch, first, second].concat();
            let whole = of.arranged(&all)?.broadcast(&sizes(&all))?;
            whole.reshape(&[&batch[..], first, second].map(|part| shape::len(&sizes(part))))
        };
        let all = [&batch[..], &rows, &columns].concat();
        Ok(Self(matmul(matrix(self, &rows, &summed)?, matrix(other, &summed, &columns)?)?.reshape(&sizes(&all))?, all))
    }
}

fn einsum<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>> {
    let equation = s.operator.text("equation").unwrap_or_default().replace(' ', "");
    let refusal = || Error::shape(format!("the equation `{equation:.100}` does not fit its inputs"));
    let (terms, result) = equation.split_once("->").map_or((&*equation, None), |(terms, result)| (terms, Some(result)));
    let operands: Vec<_> =
        terms.split(',').zip(&s.layer.inputs).map(|(term, &x)| Labelled(x, labels(term, x.rank()))).collect();
    if terms.split(',').count() != s.layer.inputs.len() || operands.iter().any(|one| one.1.len() != one.0.rank()) {
        return Err(refusal());
    }
    let mut all: Vec<Label> = operands.iter().flat_map(|one| one.1.clone()).collect();
    all.sort_unstable();
    let dots = -all.first().copied().unwrap_or(0).min(0);
    let wanted: Vec<Label> = match result {
        Some(result) => labels(result, dots as usize + result.replace("...", "").len()),
        None => (-dots..0)
            .chain(all.chunk_by(|a, b| a == b).filter(|run| run.len() == 1 && run[0] >= 0).map(|run| run[0]))
            .collect(),
    };
    if wanted.iter().any(|label| !all.contains(label)) {
        return Err(refusal());
    }
    let mut product = operands[0].clone().without_repeats(s)?;
    for (index, next) in operands.iter().enumerate().skip(1) {
        let needed: Vec<Label> = operands[index + 1..].iter().flat_map(|one| &one.1).chain(&wanted).copied().collect();
        product = product.times(&next.clone().without_repeats(s)?, &needed)?;
    }
    product.arranged(&wanted)
}
