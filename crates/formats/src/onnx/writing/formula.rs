//! A formula, a term at a time. Its sizes are floats with no axes, as they are in the layer.

use sextant_graph::layers::{Formula, Operation, Term};
use sextant_graph::primitive::Function;
use sextant_graph::{DType, Result};

use super::Site;
use super::draft::{Draft, int, ints};

/// The result, or none if a term has no counterpart. Lowering has checked the formula.
pub fn write(site: &Site<'_>, draft: &mut Draft, formula: &Formula) -> Result<Option<String>> {
    let (mut needed, mut terms) = (vec![false; formula.terms.len()], Vec::<(String, usize)>::new());
    needed[formula.result] = true;
    for (position, Term { operation, operands }) in formula.terms.iter().enumerate().rev() {
        if needed[position] && !matches!(operation, Operation::Weight { .. }) {
            operands.iter().for_each(|&operand| needed[operand] = true);
        }
    }
    for (Term { operation, operands }, is_needed) in formula.terms.iter().zip(needed) {
        let names = Vec::from_iter(operands.iter().map(|&operand| terms[operand].0.as_str()));
        let ranks = Vec::from_iter(operands.iter().map(|&operand| terms[operand].1));
        let written = if is_needed { term(site, draft, operation, &names, &ranks)? } else { Some(Default::default()) };
        let Some(written) = written else { return Ok(None) };
        terms.push(written);
    }
    Ok(Some(terms.swap_remove(formula.result).0))
}

/// Sizes as a list of whole numbers.
fn sizes(draft: &mut Draft, sizes: &[&str]) -> String {
    let lists = Vec::from_iter(sizes.iter().map(|size| draft.with_lists("Reshape", size, &[&[1]])));
    let all = draft.node("Concat", &Vec::from_iter(lists.iter().map(String::as_str)), &[("axis", int(0))]);
    draft.cast(&all, DType::I64)
}

/// Its name and its rank.
fn term(
    site: &Site<'_>,
    draft: &mut Draft,
    operation: &Operation,
    names: &[&str],
    ranks: &[usize],
) -> Result<Option<(String, usize)>> {
    let rank = ranks.iter().copied().max().unwrap_or(0);
    let place = |axis: isize| if axis < 0 { rank.saturating_add_signed(axis) } else { axis.unsigned_abs() };
    let mut reduced = |operator: &str, axes: &Option<Vec<isize>>| match axes {
        Some(axes) if axes.is_empty() => (names[0].to_owned(), rank),
        Some(axes) => {
            (draft.with_lists(operator, names[0], &[&Vec::from_iter(axes.iter().map(|&axis| axis as i64))]), rank)
        }
        None => (draft.node(operator, names, &[("keepdims", int(0))]), 0),
    };
    Ok(Some(match operation {
        Operation::Sum(axes) => reduced("ReduceSum", axes),
        Operation::Mean(axes) => reduced("ReduceMean", axes),
        Operation::Max(axes) => reduced("ReduceMax", axes),
        Operation::Input(index) => (site.inputs[*index].to_owned(), site.rank(*index)),
        Operation::Number(number) => (draft.number(*number as f32), 0),
        Operation::Weight { role, .. } => (site.weight(draft, role)?, names.len()),
        Operation::Extent(axis) => {
            let extent = draft.extent(names[0], *axis);
            (draft.cast(&extent, DType::F32), 0)
        }
        Operation::Map(Function::Random | Function::Half | Function::Brain) | Operation::OneHot => return Ok(None),
        Operation::Map(Function::Select) => {
            let is_chosen = draft.cast(names[0], DType::Bool);
            (draft.apply("Where", &[&is_chosen, names[1], names[2]]), rank)
        }
        Operation::Map(function) => {
            let y = draft.apply(&format!("{function:?}"), names);
            (if matches!(function, Function::Greater | Function::Equal) { draft.cast(&y, DType::F32) } else { y }, rank)
        }
        Operation::MatMul => (draft.apply("MatMul", names), if ranks[1] == 2 { ranks[0] } else { rank }),
        Operation::Transpose(first, second) => {
            let mut order = Vec::from_iter(0..rank);
            order.swap(place(*first), place(*second));
            (draft.node("Transpose", names, &[("perm", ints(order))]), rank)
        }
        Operation::Permute(order) => {
            (draft.node("Transpose", names, &[("perm", ints(order.iter().copied().map(place)))]), rank)
        }
        Operation::Reshape => {
            let shape = if names.len() > 1 { sizes(draft, &names[1..]) } else { draft.list(&[]) };
            (draft.apply("Reshape", &[names[0], &shape]), names.len() - 1)
        }
        Operation::Narrow(axis) => {
            let end = draft.apply("Add", &names[1..]);
            let (start, end, axis) = (sizes(draft, &names[1..2]), sizes(draft, &[&end]), draft.list(&[*axis as i64]));
            (draft.apply("Slice", &[names[0], &start, &end, &axis]), rank)
        }
        Operation::Concat(axis) => (draft.node("Concat", names, &[("axis", int(*axis))]), rank),
        Operation::Detach => (draft.apply("Identity", names), rank),
        Operation::Noise => {
            let shape = draft.apply("Shape", names);
            (draft.apply("ConstantOfShape", &[&shape]), rank)
        }
    }))
}
