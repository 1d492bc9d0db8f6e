//! An expression as instructions for [`super::machine`], which keeps the latest value in registers.
//!
//! Each term that is read from memory has the port of its own position. After those come the output's port, one that
//! holds infinity, and the operands' own.

use sextant_graph::primitive::{Function, Reduction};
use sextant_plan::Term;

/// The most values that are set aside for one vector of each row.
pub const MAX_HELD: usize = 48;

/// What becomes of the value `x` in the registers. `a` and `b` are what the instruction's ports hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Load,
    /// Loads one float for each row, into all its lanes.
    Spread,
    Store,
    Add,
    Sub,
    /// `a - x`.
    SubFrom,
    Mul,
    Div,
    /// `a / x`.
    DivInto,
    Max,
    Min,
    Greater,
    Less,
    Equal,
    Square,
    /// `x * a + b`.
    MulAdd,
    /// `a` where `x` is not 0, else `b`.
    Select,
    /// As `Add`, `Mul` and `MulAdd`, where the ports are the same for all rows.
    Shift,
    Scale,
    Affine,
    /// From `a` to `b`, which are numbers and not NaN.
    Clamp,
    /// Folds `x` into the totals at `a`.
    Total(Reduction),
    /// Any other function of `x` and `a`.
    Call(Function),
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub operation: Operation,
    pub a: u16,
    pub b: u16,
}

/// How often a value changes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    Never,
    ByRow,
    ByElement,
}

/// Where a term's port points.
#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    /// It only passes through the registers.
    None,
    Number(f32),
    /// The step's view of this index: the output, then the operands.
    View(usize),
    /// A vector for each row, or one for all if its pace is `Never`.
    Held(usize),
    /// Whole rows, for a later pass.
    Kept(usize),
}

/// One sweep along the rows: for a reduction, or the last, to store.
pub struct Sweep {
    /// Run once for each row, before it.
    pub by_row: Vec<Instruction>,
    pub by_element: Vec<Instruction>,
    pub total: Option<(usize, Reduction)>,
}

pub struct Code {
    /// Run before any row.
    pub once: Vec<Instruction>,
    pub sweeps: Vec<Sweep>,
    /// For each term.
    pub homes: Vec<Home>,
    pub paces: Vec<Pace>,
    pub kept: usize,
}

/// How an operand lies: whether it changes from row to row, and along a row.
#[derive(Clone, Copy)]
pub struct Changes {
    pub by_row: bool,
    pub along: bool,
}

struct Compiler<'a> {
    terms: &'a [Term],
    operands: &'a [Changes],
    homes: Vec<Home>,
    paces: Vec<Pace>,
    held: usize,
}

fn arguments(term: &Term) -> &[usize] {
    if let Term::Apply(_, arguments) = term { arguments } else { &[] }
}

fn instruction(operation: Operation, a: usize, b: usize) -> Instruction {
    Instruction { operation, a: a as u16, b: b as u16 }
}

impl Code {
    /// None if it sets too many values aside.
    pub fn new(terms: &[Term], operands: &[Changes]) -> Option<Self> {
        let mut compiler = Compiler { terms, operands, homes: Vec::new(), paces: Vec::new(), held: 0 };
        terms.iter().for_each(|term| compiler.place(term));
        let total = |(position, term): (usize, &Term)| match *term {
            Term::Reduce(reduction, argument) => Some((argument, Some((position, reduction)))),
            _ => None,
        };
        let targets = Vec::from_iter(terms.iter().enumerate().filter_map(total).chain([(terms.len() - 1, None)]));
        let (mut is_done, mut kept) = (vec![false; terms.len()], 0);
        let lists: Vec<_> =
            targets.iter().map(|&(target, _)| compiler.needed(target, &mut is_done, &mut kept)).collect();
        let paces = compiler.paces.clone();
        let at = |list: &[usize], pace| Vec::from_iter(list.iter().copied().filter(|&term| paces[term] == pace));
        let once = compiler.emit(&at(&lists.concat(), Pace::Never), None);
        let sweep = |(&(target, total), list): (&(usize, _), &Vec<usize>)| {
            let (by_row, mut by_element) =
                (compiler.emit(&at(list, Pace::ByRow), None), compiler.emit(&at(list, Pace::ByElement), Some(target)));
            by_element.push(match total {
                Some((term, reduction)) => instruction(Operation::Total(reduction), term, 0),
                None => instruction(Operation::Store, terms.len(), 0),
            });
            Sweep { by_row, by_element, total }
        };
        let sweeps = targets.iter().zip(&lists).map(sweep).collect();
        (compiler.held <= MAX_HELD).then_some(Self { once, sweeps, homes: compiler.homes, paces, kept })
    }
}

impl Compiler<'_> {
    fn hold(&mut self) -> Home {
        self.held += 1;
        Home::Held(self.held - 1)
    }

    fn place(&mut self, term: &Term) {
        let (pace, home) = match *term {
            Term::Number(number) => (Pace::Never, Home::Number(number)),
            Term::Core => (Pace::ByElement, Home::View(0)),
            Term::Operand(index) => match self.operands[index] {
                Changes { along: true, .. } => (Pace::ByElement, Home::View(1 + index)),
                Changes { by_row, .. } => (if by_row { Pace::ByRow } else { Pace::Never }, self.hold()),
            },
            Term::Reduce(..) => (Pace::ByRow, self.hold()),
            Term::Apply(..) => match arguments(term).iter().map(|&argument| self.paces[argument]).max() {
                Some(Pace::ByElement) => (Pace::ByElement, Home::None),
                pace => (pace.unwrap_or(Pace::Never), self.hold()),
            },
        };
        self.paces.push(pace);
        self.homes.push(home);
    }

    /// The terms to compute for `target`, in order. Those of earlier sweeps that it reads are kept for it.
    fn needed(&mut self, target: usize, is_done: &mut [bool], kept: &mut usize) -> Vec<usize> {
        let (mut is_read, mut list) = (vec![false; target + 1], Vec::new());
        is_read[target] = true;
        for term in (0..=target).rev() {
            match (&self.terms[term], self.homes[term]) {
                _ if !is_read[term] => {}
                (Term::Apply(..), Home::None) if is_done[term] => {
                    self.homes[term] = Home::Kept(*kept);
                    *kept += 1;
                }
                (Term::Apply(..), _) | (Term::Operand(_), Home::Held(_)) if !is_done[term] => {
                    arguments(&self.terms[term]).iter().for_each(|&argument| is_read[argument] = true);
                    is_done[term] = true;
                    list.insert(0, term);
                }
                _ => {}
            }
        }
        list
    }

    /// Whether one vector serves all rows.
    fn is_uniform(&self, term: u16) -> bool {
        match self.terms[usize::from(term)] {
            Term::Operand(index) => !self.operands[index].by_row,
            _ => self.paces[usize::from(term)] == Pace::Never,
        }
    }

    /// Computes `list`, and leaves `target` in the registers.
    fn emit(&mut self, list: &[usize], target: Option<usize>) -> Vec<Instruction> {
        // Every result is first stored, and then the stores go that nothing reads.
        let (mut code, mut current) = (Vec::new(), None);
        for &term in list {
            match &self.terms[term] {
                Term::Apply(function, arguments) => {
                    let (first, step) = self.applied(*function, arguments, current);
                    code.extend((current != Some(first)).then_some(instruction(Operation::Load, first, 0)));
                    code.push(step);
                }
                Term::Operand(index) => code.push(instruction(Operation::Spread, self.terms.len() + 2 + index, 0)),
                _ => continue,
            }
            code.push(instruction(Operation::Store, term, 0));
            current = Some(term);
        }
        code.extend(target.filter(|_| current != target).map(|target| instruction(Operation::Load, target, 0)));
        let mut fused: Vec<Instruction> = Vec::new();
        for (index, &next) in code.iter().enumerate() {
            if next.operation == Operation::Store && self.homes[usize::from(next.a)] == Home::None {
                if !code[index + 1..].iter().any(|later| later.reads().contains(&Some(next.a))) {
                    continue;
                }
                self.homes[usize::from(next.a)] = self.hold();
            }
            match fused.last_mut() {
                Some(last) if last.operation == Operation::Mul && next.operation == Operation::Add => {
                    (last.operation, last.b) = (Operation::MulAdd, next.a);
                }
                _ => fused.push(next),
            }
        }
        self.specialised(&fused)
    }

    /// The argument that must be in the registers, and what is then done.
    fn applied(&self, function: Function, arguments: &[usize], current: Option<usize>) -> (usize, Instruction) {
        use Operation::*;
        let (straight, reversed) = match (function, arguments) {
            (Function::Select, &[test, a, b]) => return (test, instruction(Select, a, b)),
            (Function::Mul, &[x, y]) if x == y => return (x, instruction(Square, 0, 0)),
            (Function::Add, _) => (Add, Add),
            (Function::Sub, _) => (Sub, SubFrom),
            (Function::Mul, _) => (Mul, Mul),
            (Function::Div, _) => (Div, DivInto),
            (Function::Max, _) => (Max, Max),
            (Function::Min, _) => (Min, Min),
            (Function::Greater, _) => (Greater, Less),
            (Function::Equal, _) => (Equal, Equal),
            _ => return (arguments[0], instruction(Call(function), arguments[arguments.len() - 1], 0)),
        };
        let (x, y) = (arguments[0], arguments[1]);
        let prefers_second = current == Some(y) || (current != Some(x) && self.is_uniform(x as u16));
        if prefers_second { (y, instruction(reversed, x, 0)) } else { (x, instruction(straight, y, 0)) }
    }

    /// With the cheaper operations wherever their ports allow.
    fn specialised(&self, code: &[Instruction]) -> Vec<Instruction> {
        use Operation::*;
        let is_bound = |port: u16| matches!(self.terms[usize::from(port)], Term::Number(number) if !number.is_nan());
        let (mut done, no_bound): (Vec<Instruction>, _) = (Vec::new(), self.terms.len() as u16 + 1);
        for &Instruction { operation, a, b } in code {
            let (operation, a, b) = match operation {
                Add if self.is_uniform(a) => (Shift, a, b),
                Mul if self.is_uniform(a) => (Scale, a, b),
                MulAdd if self.is_uniform(a) && self.is_uniform(b) => (Affine, a, b),
                Max if is_bound(a) => (Clamp, a, no_bound),
                Min if is_bound(a) && done.last().is_some_and(|last| (last.operation, last.b) == (Clamp, no_bound)) => {
                    (Clamp, done.pop().map_or(a, |last| last.a), a)
                }
                _ => (operation, a, b),
            };
            done.push(Instruction { operation, a, b });
        }
        done
    }
}

impl Instruction {
    /// The ports of terms that it loads.
    fn reads(&self) -> [Option<u16>; 2] {
        match self.operation {
            Operation::Store | Operation::Spread | Operation::Square => [None, None],
            Operation::Call(function) if function.arity() == 1 => [None, None],
            Operation::Select => [Some(self.a), Some(self.b)],
            _ => [Some(self.a), None],
        }
    }
}
