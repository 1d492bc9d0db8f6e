//! What a step's expression asks of the values that it is tried on.

use sextant_graph::primitive::{Function, Reduction};
use sextant_plan::{Step, Term};

/// How the expression uses one of the inputs.
#[derive(Clone, Copy, Default)]
pub struct Role {
    /// A root, a logarithm or a power is taken of it.
    pub is_positive: bool,
    /// It multiplies something whose sign is turned already.
    pub is_factor: bool,
    /// It is a mask: whether it is 0 chooses between two values.
    pub is_condition: bool,
    /// It is tested for equality with another input or a number, as a label is.
    pub is_label: bool,
    /// It multiplies a sum, as one over the count does to make a mean.
    pub averages: bool,
}

/// The role of the core's result, and that of each operand.
pub fn roles(step: &Step) -> (Role, Vec<Role>) {
    use Function::*;
    let terms = &step.expression.terms;
    let mut roles = vec![Role::default(); terms.len()];
    for (position, term) in terms.iter().enumerate().rev() {
        let is_positive = roles[position].is_positive;
        let (function, arguments) = match term {
            Term::Apply(function, arguments) => (*function, arguments.as_slice()),
            Term::Reduce(_, argument) => (Add, std::slice::from_ref(argument)),
            _ => continue,
        };
        let positive = match (function, arguments) {
            (Log | Sqrt | Pow, _) => &arguments[..1],
            (Mul, [a, b]) if a == b => &[],
            (Add | Mul | Div | Max | Min, _) if is_positive => arguments,
            (Sub | Tanh, _) if is_positive => &arguments[..1],
            (Select, _) if is_positive => &arguments[1..],
            _ => &[],
        };
        positive.iter().for_each(|&argument| roles[argument].is_positive = true);
        if let (Mul | Div, &[a, b]) = (function, arguments) {
            let factor = if matches!(terms[b], Term::Operand(_) | Term::Number(_)) { b } else { a };
            roles[factor].is_factor |= a != b && terms[factor] != Term::Core;
        }
        let is_given = |&argument: &usize| matches!(terms[argument], Term::Operand(_) | Term::Number(_));
        match function {
            Mul if arguments.iter().any(|&one| matches!(terms[one], Term::Reduce(Reduction::Sum, _))) => {
                arguments.iter().for_each(|&one| roles[one].averages = true);
            }
            Select => roles[arguments[0]].is_condition = true,
            Equal if arguments.iter().all(is_given) => arguments.iter().for_each(|&one| roles[one].is_label = true),
            _ => {}
        }
    }
    let of = |leaf: Term| terms.iter().position(|term| *term == leaf).map_or_else(Role::default, |at| roles[at]);
    (of(Term::Core), (0..step.operands.len()).map(Term::Operand).map(of).collect())
}

/// For each sum that can be exact, the most operands that are multiplied in one of its terms.
pub fn degrees_of_sums(step: &Step) -> Vec<i32> {
    use Function::*;
    let mut degrees: Vec<Option<i32>> = Vec::new();
    for term in &step.expression.terms {
        let highest = |arguments: &[usize]| arguments.iter().try_fold(0, |most, &one| Some(most.max(degrees[one]?)));
        degrees.push(match term {
            Term::Number(_) | Term::Apply(Greater | Equal, _) => Some(0),
            Term::Core | Term::Operand(_) | Term::Reduce(..) => Some(1),
            Term::Apply(Neg | Abs | Add | Sub | Max | Min, arguments) => highest(arguments),
            Term::Apply(Select, arguments) => highest(&arguments[1..]),
            Term::Apply(Div, arguments) => degrees[arguments[0]].filter(|_| degrees[arguments[1]] == Some(0)),
            Term::Apply(Mul, arguments) => {
                arguments.iter().try_fold(0i32, |sum, &one| Some(sum.saturating_add(degrees[one]?)))
            }
            Term::Apply(..) => None,
        });
    }
    let sums = step.expression.reductions().filter(|(_, reduction, _)| *reduction == Reduction::Sum);
    sums.filter_map(|(.., argument)| degrees[argument]).collect()
}
