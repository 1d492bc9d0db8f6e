//! A rough mean and variance for each node of a program that has random weights.

use crate::primitive::{Function, Primitive, Reduction};
use crate::sequence::{Cell, Sequence};
use crate::{Init, Node, Program, shape};

#[derive(Clone, Copy)]
pub struct Moments {
    mean: f32,
    variance: f32,
}

const STANDARD: Moments = Moments { mean: 0.0, variance: 1.0 };

impl Moments {
    fn exactly(mean: f32) -> Self {
        Self { mean, variance: 0.0 }
    }

    fn from_mean_square(mean: f32, mean_square: f32) -> Self {
        Self { mean, variance: (mean_square - mean * mean).max(0.0) }
    }

    /// Of values drawn from each part with the given share.
    fn mixture(parts: impl Iterator<Item = (Self, f32)>) -> Self {
        let add = |(mean, square): (f32, f32), (part, share): (Self, f32)| {
            (mean + share * part.mean, square + share * part.mean_square())
        };
        let (mean, mean_square) = parts.fold((0.0, 0.0), add);
        Self::from_mean_square(mean, mean_square)
    }

    pub fn mean_square(self) -> f32 {
        self.mean * self.mean + self.variance
    }

    fn negated(self) -> Self {
        Self { mean: -self.mean, ..self }
    }

    fn plus(self, other: Self) -> Self {
        Self { mean: self.mean + other.mean, variance: self.variance + other.variance }
    }

    fn times(self, other: Self) -> Self {
        Self::from_mean_square(self.mean * other.mean, self.mean_square() * other.mean_square())
    }

    /// Of the greater of two independent normal values. The mean matters here: a rectifier halves what is centred, but
    /// takes little from a residual sum, which is mostly positive already.
    fn greater(self, other: Self) -> Self {
        let spread = (self.variance + other.variance).sqrt().max(f32::MIN_POSITIVE);
        let lead = (self.mean - other.mean) / spread;
        let share = 1.0 / (1.0 + (-1.702 * lead).exp());
        let lift = spread * (-lead * lead / 2.0).exp() / std::f32::consts::TAU.sqrt();
        let both = Self::mixture([(self, share), (other, 1.0 - share)].into_iter());
        Self::from_mean_square(both.mean + lift, both.mean_square() + (self.mean + other.mean) * lift)
    }

    /// Of `count` neighbours reduced to one. Most of the variance is between channels, so neighbours share it.
    fn reduced(self, reduction: Reduction, count: f32) -> Self {
        match reduction {
            Reduction::Sum => Self { mean: self.mean * count, variance: self.variance * count * (0.25 + 0.75 * count) },
            Reduction::Max => Self { mean: self.mean + (0.5 * self.variance * count.ln()).sqrt(), ..self },
        }
    }
}

fn of_node(program: &Program, node: &Node, known: &[Moments]) -> Moments {
    let of = |index: usize| known[node.operands[index].0];
    let len = shape::len(&node.shape) as f32;
    let share = |index: usize| shape::len(&program[node.operands[index]].shape) as f32 / len;
    match &node.primitive {
        Primitive::Parameter(parameter) => match parameter.init {
            Init::Around(centre) => Moments::exactly(centre),
            Init::FanIn(_) => STANDARD,
        },
        Primitive::Constant(tensor) => {
            Moments::mixture(tensor.values::<f32>().into_iter().flatten().map(|&x| (Moments::exactly(x), 1.0 / len)))
        }
        Primitive::Map(function) => match function {
            Function::Neg => of(0).negated(),
            Function::Add => of(0).plus(of(1)),
            Function::Sub => of(0).plus(of(1).negated()),
            Function::Mul => of(0).times(of(1)),
            Function::Div => of(0).times(Moments::exactly(of(1).mean_square().sqrt().recip())),
            Function::Max => of(0).greater(of(1)),
            Function::Min => of(0).negated().greater(of(1).negated()).negated(),
            // A mask, which keeps what counts.
            Function::Select if of(2).mean_square() == 0.0 => of(1),
            // Nearly always a leaky rectifier.
            Function::Select => of(1).greater(Moments::exactly(0.0)),
            Function::Abs => Moments::from_mean_square(0.8 * of(0).mean_square().sqrt(), of(0).mean_square()),
            Function::Sqrt => Moments::exactly(of(0).mean.sqrt()),
            Function::Round | Function::Half | Function::Brain => of(0),
            Function::Tanh | Function::Erf | Function::Sin | Function::Cos | Function::Atan => {
                Moments { mean: 0.0, variance: of(0).mean_square().min(0.5) }
            }
            Function::Exp | Function::Pow => Moments::exactly(1.0),
            Function::Log | Function::Greater | Function::Equal | Function::Random => STANDARD,
        },
        Primitive::Reduce(reduction) => of(0).reduced(*reduction, share(0)),
        Primitive::Pool(reduction, [down, across]) => {
            of(0).reduced(*reduction, down.kernel as f32 * across.kernel as f32)
        }
        Primitive::Concat(_) => Moments::mixture((0..node.operands.len()).map(|index| (of(index), share(index)))),
        // As measured, for projected inputs with a variance of 1.
        Primitive::Sequence(Sequence::Recurrence(recurrence)) => match recurrence.cell {
            Cell::Tanh => Moments { mean: 0.0, variance: 0.46 },
            Cell::Relu => Moments::from_mean_square(0.56, 1.0),
            Cell::Lstm => Moments { mean: 0.0, variance: 0.05 },
            Cell::Gru | Cell::GruResetFirst => Moments { mean: 0.0, variance: 0.21 },
        },
        view if view.is_view() => of(0),
        _ => STANDARD,
    }
}

/// For each node, given that the inputs, every convolution and every matrix product are centred with a variance of 1.
pub fn estimate(program: &Program) -> Vec<Moments> {
    let mut known = Vec::with_capacity(program.nodes.len());
    for node in &program.nodes {
        let moments = of_node(program, node, &known);
        known.push(if moments.mean_square().is_finite() { moments } else { STANDARD });
    }
    known
}
