//! The element-wise work that is fused into a step.

use std::fmt;

use serde::{Deserialize, Serialize};
use sextant_graph::primitive::{Function, Reduction};

/// One operation. The numbers in `Apply` and `Reduce` are the positions of earlier terms.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Term {
    /// The result of the step's convolution or pooling.
    Core,
    /// An element of the step's operand of this index.
    Operand(usize),
    /// A number.
    Number(f32),
    /// A function of earlier terms.
    Apply(Function, Vec<usize>),
    /// An earlier term, reduced over the whole row. Only in [`crate::Core::Rows`].
    Reduce(Reduction, usize),
}

/// Terms in an order in which they can be computed. The last is what the step stores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expression {
    /// Never empty.
    pub terms: Vec<Term>,
}

impl Expression {
    /// The position of the result.
    pub fn result(&self) -> usize {
        self.terms.len() - 1
    }

    /// The terms to compute for each element to get `term`, in order. Reductions count as already known.
    pub fn needed_for(&self, term: usize) -> Vec<usize> {
        let mut needed = vec![false; term + 1];
        needed[term] = true;
        for position in (0..=term).rev() {
            if let (true, Term::Apply(_, arguments)) = (needed[position], &self.terms[position]) {
                arguments.iter().for_each(|&argument| needed[argument] = true);
            }
        }
        (0..=term).filter(|&position| needed[position] && !matches!(self.terms[position], Term::Reduce(..))).collect()
    }

    /// Each reduction in order: its position, its kind and the position of its argument.
    pub fn reductions(&self) -> impl Iterator<Item = (usize, Reduction, usize)> {
        self.terms.iter().enumerate().filter_map(|(position, term)| match *term {
            Term::Reduce(reduction, argument) => Some((position, reduction, argument)),
            _ => None,
        })
    }
}

impl fmt::Display for Expression {
    /// The operations by name, in order.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |term: &Term| match term {
            Term::Apply(function, _) => Some(format!("{function:?}")),
            Term::Reduce(reduction, _) => Some(format!("row-{reduction:?}")),
            _ => None,
        };
        f.write_str(&self.terms.iter().filter_map(name).collect::<Vec<_>>().join(" ").to_lowercase())
    }
}
