//! Holding images in 16 bits between steps.
//!
//! That suits *activations*: values that come from a product and go to another, by way of steps that keep them of a like
//! size. The next product may round them anyway. Anything else may be an index, a mask or a sum of squares.

use sextant_graph::LayerId;
use sextant_graph::primitive::{Function, Reduction};

use super::emit::Draft;
use super::placement::Storage;
use super::states::views_mut;
use crate::{Core, Nchw, Precision, Step, Task, Term, View};

/// A number beyond this leaves `f16` no room.
const LARGE: f32 = 4096.0;

/// Matrices and sequences are images of one row.
pub fn is_planar(images: Nchw) -> bool {
    images.height > 1 && images.width > 1
}

/// What is known of a slot.
#[derive(Clone, Copy, Default)]
struct Facts {
    /// A convolution or a pooling reads or writes it.
    is_image: bool,
    comes_from_product: bool,
    goes_to_product: bool,
    /// Something needs its very values, or cannot take halves.
    stays: bool,
    /// It may be tested against a copy of itself, which must not have been rounded otherwise.
    is_compared: bool,
}

/// Whether the result stays of the size of what the step reads, as squares and exponentials do not.
fn is_tame(step: &Step) -> bool {
    use Function::*;
    let mut tame: Vec<bool> = Vec::new();
    for term in &step.expression.terms {
        tame.push(match term {
            Term::Core | Term::Operand(_) => true,
            Term::Number(number) => number.abs() <= LARGE,
            Term::Reduce(_, argument) => tame[*argument],
            Term::Apply(Exp | Pow, _) => false,
            Term::Apply(Tanh | Erf | Sin | Cos | Atan | Log | Sqrt | Greater | Equal | Random, _) => true,
            Term::Apply(Mul, factors) if factors[0] == factors[1] => false,
            Term::Apply(Div, pair) => tame[pair[0]],
            // An infinite or huge limit is no limit.
            Term::Apply(Max | Min, pair) => {
                pair.iter().all(|&one| tame[one] || matches!(step.expression.terms[one], Term::Number(_)))
            }
            Term::Apply(_, arguments) => arguments.iter().all(|&argument| tame[argument]),
        });
    }
    tame[step.expression.result()]
}

/// The views whose very values the step may compare with something that `format` does not hold, or store if
/// `is_result_compared`. Gradients of maxima and the suppression of keypoints test for equal copies like that.
fn compared(step: &Step, format: Precision, is_result_compared: bool) -> Vec<&View> {
    use Function::*;
    let terms = &step.expression.terms;
    let is_held = |&term: &usize| matches!(terms[term], Term::Number(number) if format.round(number) == number);
    let (mut wanted, mut views) = (vec![false; terms.len()], Vec::new());
    wanted[step.expression.result()] = is_result_compared;
    for (position, term) in terms.iter().enumerate().rev() {
        let passed: &[usize] = match (term, &step.core) {
            (Term::Apply(Greater | Equal, pair), _) if !pair.iter().any(is_held) => pair,
            _ if !wanted[position] => &[],
            (Term::Apply(Max | Min | Neg | Abs, arguments), _) => arguments,
            (Term::Apply(Select, arguments), _) => &arguments[1..],
            (Term::Reduce(Reduction::Max, argument), _) => std::slice::from_ref(argument),
            (Term::Operand(index), _) => {
                views.push(&step.operands[*index]);
                &[]
            }
            (Term::Core, Core::Pool(pool)) if pool.reduction == Reduction::Max => {
                views.push(&pool.source.view);
                &[]
            }
            _ => &[],
        };
        passed.iter().for_each(|&argument| wanted[argument] = true);
    }
    views
}

/// Notes what the step's core makes of its tensors.
fn note_core(step: &Step, facts: &mut [Facts]) {
    let reads = step.core.reads(&step.shape);
    let (takes_halves, is_image) = match &step.core {
        Core::Map | Core::Rows { .. } => (true, false),
        Core::Conv(conv) => (is_planar(conv.source.shape), is_planar(conv.source.shape)),
        Core::FilterGradient(core) => (is_planar(core.source.shape), is_planar(core.source.shape)),
        Core::Pool(pool) => (true, is_planar(pool.source.shape)),
        Core::PoolGradient(_) => (true, is_planar(Nchw::of(&step.shape))),
        Core::Gather(_) | Core::ScatterAdd(_) | Core::Sequence(..) => (false, false),
    };
    let is_product = matches!(step.core, Core::Conv(_) | Core::FilterGradient(_));
    for (index, (view, _)) in reads.iter().enumerate() {
        let own = &mut facts[view.slot.0];
        own.stays |= !takes_halves || (index == 1 && matches!(step.core, Core::Conv(_)));
        own.is_image |= is_image;
        own.goes_to_product |= is_product;
    }
    let output = &mut facts[step.output.slot.0];
    output.is_image |= is_image;
    output.stays |= matches!(step.core, Core::FilterGradient(_)) || !(takes_halves || is_product);
}

/// Gives `format` to the temporary images that are activations, but for what `exact` layers write.
pub fn narrow(draft: &mut Draft, format: Precision, exact: &[LayerId]) {
    if !format.is_half() {
        return;
    }
    let mut facts = vec![Facts::default(); draft.slots.0.len()];
    for view in draft.inputs.iter().chain(draft.outputs.iter().map(|(view, _)| view)) {
        facts[view.slot.0].stays = true;
    }
    for task in &mut draft.tasks {
        let Task::Device(step) = task else {
            views_mut(task).into_iter().for_each(|view| facts[view.slot.0].stays = true);
            continue;
        };
        note_core(step, &mut facts);
        let comes = matches!(step.core, Core::Conv(_))
            || step.views().skip(1).any(|view| facts[view.slot.0].comes_from_product);
        let output = &mut facts[step.output.slot.0];
        output.comes_from_product |= comes;
        output.stays |= !comes || !is_tame(step) || step.layers.iter().any(|layer| exact.contains(layer));
    }
    for step in draft.tasks.iter().rev().filter_map(Task::on_device) {
        let Facts { goes_to_product, is_compared, .. } = facts[step.output.slot.0];
        compared(step, format, is_compared).into_iter().for_each(|view| facts[view.slot.0].is_compared = true);
        if goes_to_product && is_tame(step) && !matches!(step.core, Core::Gather(_) | Core::ScatterAdd(_)) {
            step.views().skip(1).for_each(|view| facts[view.slot.0].goes_to_product = true);
        }
    }

    let narrow = |(storage, own): (&mut Storage, Facts)| match storage {
        Storage::Temporary(len) if own.is_image && own.goes_to_product && !own.stays && !own.is_compared => {
            *len = len.div_ceil(2);
            true
        }
        _ => false,
    };
    let is_narrow = Vec::from_iter(draft.slots.0.iter_mut().zip(facts).map(narrow));
    let stored = draft.stores.iter_mut().flatten().map(|store| &mut store.view);
    for view in draft.tasks.iter_mut().flat_map(views_mut).chain(stored).filter(|view| is_narrow[view.slot.0]) {
        view.format = format;
    }
}
