//! A step's expression as C functions.
//!
//! A kernel names an element by a few coordinates, each of which counts through some of the step's axes. `store` takes
//! those and `known`, an array of the values that the kernel worked out itself: the core's results, or a row's totals.

use sextant_graph::primitive::{Function, Reduction};
use sextant_plan::{Core, Run, Step, Term, View, runs};

use crate::sizes::Sizes;

/// A name, and the axes that it counts through, outermost first.
pub type Coordinate = (&'static str, Vec<usize>);

pub struct Generator<'a> {
    pub step: &'a Step,
    pub coordinates: Vec<Coordinate>,
    /// How many neighbours a function handles: 1, or 4 or 8 starting at a multiple of that.
    pub width: usize,
    /// The coordinate along which they are neighbours.
    pub along: usize,
    pub sizes: &'a Sizes,
}

/// How a view lies along some neighbouring positions.
#[derive(PartialEq)]
pub enum Lie {
    Same,
    Vector,
    Scattered,
}

/// The elements, or for a product the sums of 256 terms, from which on a flexible step may use vectors.
const LARGE: usize = 1 << 22;

/// Whether the step's kernel may depend on what is a multiple of four. That gives a class several kernels, which only
/// a step that takes long makes up for, unless the vectors are of channels, whose number is seldom free.
pub fn may_align(step: &Step) -> bool {
    let depth = if let Core::Conv(conv) = &step.core { step.typical(conv.depth()) } else { 1 };
    !step.is_flexible
        || step.typical_len().saturating_mul(depth.div_ceil(256)) >= LARGE
        || step.views().any(|view| view.format.is_half() && view.strides.get(1) == Some(&1))
}

/// How `width` neighbours along `axes`, from a multiple of that on, lie in a view of this shape.
pub fn spread(shape: &[usize], view: &View, axes: &[usize], width: usize) -> Lie {
    let (along, alignment) = (runs(shape, &view.strides, axes), width.min(4 * view.format.per_float()));
    let others = (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| view.strides[axis]);
    match along.split_last() {
        Some((Run { extent, stride: 0 }, _)) if extent % width == 0 => Lie::Same,
        Some((Run { extent, stride: 1 }, outer)) if extent % width == 0 => {
            let mut steps = outer.iter().map(|run| run.stride).chain(others).chain([view.offset]);
            if steps.all(|step| step % alignment == 0) { Lie::Vector } else { Lie::Scattered }
        }
        _ => Lie::Scattered,
    }
}

/// The [`spread`] of four.
pub fn four(shape: &[usize], view: &View, axes: &[usize]) -> Lie {
    spread(shape, view, axes, 4)
}

/// As [`four`], for a view over the step's own shape, if its kernel may know.
pub fn four_in(step: &Step, view: &View, axes: &[usize]) -> Lie {
    if may_align(step) { four(&step.shape, view, axes) } else { Lie::Scattered }
}

/// The word for a view's elements in the names of `kernels/vectors.cl`.
pub fn elements(view: &View) -> &'static str {
    if view.format.is_half() { "halves" } else { "floats" }
}

fn literal(number: f32) -> String {
    if number.is_normal() || number == 0.0 {
        format!("{number:e}f")
    } else {
        format!("FLOAT_OF_BITS({:#x}u)", number.to_bits())
    }
}

fn apply(function: Function, arguments: &[usize]) -> String {
    let [a, b, c] = [0, 1, 2].map(|index| arguments.get(index).map(|term| format!("t{term}")).unwrap_or_default());
    match function {
        Function::Neg => format!("-{a}"),
        Function::Abs => format!("fabs({a})"),
        Function::Exp => format!("exp({a})"),
        Function::Log => format!("log({a})"),
        Function::Sqrt => format!("sqrt({a})"),
        Function::Tanh => format!("tanh({a})"),
        Function::Round => format!("rint({a})"),
        Function::Erf => format!("erf({a})"),
        Function::Sin => format!("sin({a})"),
        Function::Cos => format!("cos({a})"),
        Function::Atan => format!("atan({a})"),
        Function::Half => format!(
            "fabs({a}) >= 65520.0f ? {a} * 1e38f \
             : fabs({a}) < 6.103515625e-5f ? rint({a} * 16777216.0f) * 5.9604644775390625e-8f : {}",
            shortened(&a, 13)
        ),
        Function::Brain => shortened(&a, 16),
        Function::Add => format!("{a} + {b}"),
        Function::Sub => format!("{a} - {b}"),
        Function::Mul => format!("{a} * {b}"),
        Function::Div => format!("{a} / {b}"),
        Function::Max => format!("!({a} <= {b}) && {b} == {b} ? {a} : {b}"),
        Function::Min => format!("!({a} >= {b}) && {b} == {b} ? {a} : {b}"),
        Function::Pow => format!("pow({a}, {b})"),
        Function::Greater => format!("{a} > {b} ? 1.0f : 0.0f"),
        Function::Equal => format!("{a} == {b} ? 1.0f : 0.0f"),
        Function::Select => format!("{a} != 0.0f ? {b} : {c}"),
        Function::Random => format!("(float)(mixed(mixed(0u, {a}), {b}) >> 8) * 5.9604644775390625e-8f"),
    }
}

impl Generator<'_> {
    /// The address in `tensor` of the element `lane` positions on from the coordinates.
    fn address(&self, tensor: &str, view: &View, lane: usize) -> String {
        self.address_in(&self.step.shape, tensor, view, lane)
    }

    fn address_in(&self, shape: &[usize], tensor: &str, view: &View, lane: usize) -> String {
        let mut sum = format!("{tensor}_at");
        for (index, (coordinate, axes)) in self.coordinates.iter().enumerate() {
            let is_moved = lane > 0 && index == self.along;
            let name = if is_moved { format!("({coordinate} + {lane})") } else { (*coordinate).to_owned() };
            let long: Vec<usize> = axes.iter().copied().filter(|&axis| shape[axis] != 1).collect();
            let extent = |from: usize, to: usize| {
                let product = long[from..to].iter().map(|&axis| shape[axis]).product();
                self.sizes.unsigned(format_args!("{coordinate}_extent{from}_{to}"), product)
            };
            // Each run takes the axes from `start` to `end`.
            let mut end = long.len();
            for run in runs(shape, &view.strides, axes).into_iter().rev() {
                let (mut start, mut covered) = (end, 1);
                while covered < run.extent {
                    start -= 1;
                    covered *= shape[long[start]];
                }
                let inner = || if end == long.len() { "1u".to_owned() } else { extent(end, long.len()) };
                // Unsigned division is the cheaper, and a signed sum lets constants move into the instruction.
                let index = || match (start, end == long.len()) {
                    (0, true) => name.clone(),
                    (0, false) => format!("(int)({name} / {})", inner()),
                    _ => format!("(int)({name} / {} % {})", inner(), extent(start, end)),
                };
                match run.stride {
                    0 => {}
                    1 => sum += &format!(" + {}", index()),
                    stride => {
                        let stride = self.sizes.signed(format_args!("{tensor}_step{}", long[start]), stride);
                        sum += &format!(" + {} * {stride}", index());
                    }
                }
                end = start;
            }
        }
        format!("{tensor} + ({sum})")
    }

    fn spread(&self, view: &View) -> Lie {
        match self.coordinates.get(self.along) {
            Some((_, axes)) if self.width > 1 && may_align(self.step) => {
                spread(&self.step.shape, view, axes, self.width)
            }
            _ => Lie::Scattered,
        }
    }

    /// Statements that leave the value of `result` in `t{result}`, for one lane.
    fn statements(&self, result: usize, lane: usize) -> String {
        let expression = &self.step.expression;
        let totals = expression.reductions().enumerate().filter(|(_, (term, ..))| *term <= result);
        let mut text: String =
            totals.map(|(pass, (term, ..))| format!("    const float t{term} = known[{pass}];\n")).collect();
        let rounds = expression.terms.iter().any(|term| matches!(term, Term::Apply(Function::Round, _)));
        for term in expression.needed_for(result) {
            let value = match &expression.terms[term] {
                Term::Core | Term::Reduce(..) => format!("known[{lane}]"),
                Term::Number(number) => (self.sizes.argument(format_args!("number{term}"), number.to_bits() as i32))
                    .map_or_else(|| literal(*number), |name| format!("FLOAT_OF_BITS((uint){name})")),
                Term::Apply(Function::Div, pair) if rounds => format!("exact_quotient(t{}, t{})", pair[0], pair[1]),
                Term::Apply(function, arguments) => apply(*function, arguments),
                Term::Operand(index) => {
                    let (view, name) = (&self.step.operands[*index], format!("operand{index}"));
                    let one = |lane| format!("one_of_{}({})", elements(view), self.address(&name, view, lane));
                    match self.spread(view) {
                        Lie::Vector => format!("vector{index}[{lane}]"),
                        Lie::Same => one(0),
                        Lie::Scattered => one(lane),
                    }
                }
            };
            text += &format!("    const float t{term} = {value};\n");
        }
        text
    }

    fn signature(&self) -> String {
        let coordinates: String = self.coordinates.iter().map(|(name, _)| format!(", int {name}")).collect();
        format!("PARAMETERS{coordinates}")
    }

    /// Statements that fill the array `values` with each lane's `result`.
    fn lanes(&self, result: usize) -> String {
        let (mut text, width) = (String::new(), self.width);
        for (index, view) in self.step.operands.iter().enumerate().filter(|(_, view)| self.spread(view) == Lie::Vector)
        {
            let (kind, address) = (elements(view), self.address(&format!("operand{index}"), view, 0));
            text += &format!("  float vector{index}[{width}];\n  read_{kind}(vector{index}, {address}, {width});\n");
        }
        for lane in 0..width {
            text += &format!("  {{\n{}    values[{lane}] = t{result};\n  }}\n", self.statements(result, lane));
        }
        text
    }

    /// `reduced_terms`, which gives what a pass adds up in each lane, and `reduced_term`, which gives their total.
    fn reduced_terms(&self) -> String {
        let (signature, width) = (self.signature(), self.width);
        let (mut terms, mut totals) = (String::new(), String::new());
        for (pass, (_, reduction, argument)) in self.step.expression.reductions().enumerate() {
            terms += &format!("  if (pass == {pass}) {{\n{}  }}\n", self.lanes(argument));
            totals += &format!("  if (pass == {pass}) return {};\n", total(reduction, 0, width));
        }
        format!(
            "INLINE void reduced_terms({signature}, const float* known, int pass, float* values) {{\n{terms}}}\n\
             INLINE float reduced_term({signature}, const float* known, int pass) {{\n  float values[{width}];\n  \
             reduced_terms(ARGUMENTS, row, position, known, pass, values);\n{totals}  return 0.0f;\n}}\n"
        )
    }

    /// `store`, with `reduced_term` for a step with reductions, and a reader of each tensor for one with indices.
    pub fn functions(&self) -> String {
        let (step, mut text) = (self.step, String::new());
        match step.core {
            Core::Rows { .. } => text += &self.reduced_terms(),
            Core::Gather(_) | Core::ScatterAdd(_) => {
                for (name, (view, shape)) in ["source", "indices"].into_iter().zip(step.core.reads(&step.shape)) {
                    let (signature, address) = (self.signature(), self.address_in(&shape, name, view, 0));
                    text += &format!("INLINE float {name}_value({signature}) {{\n  return *({address});\n}}\n");
                }
            }
            _ => {}
        }

        if self.width > 1 && matches!(step.core, Core::Rows { reduced: true, .. }) {
            return text + &Generator { width: 1, coordinates: self.coordinates.clone(), ..*self }.store();
        }
        text + &self.store()
    }

    fn store(&self) -> String {
        let (step, result, mut text) = (self.step, self.step.expression.result(), String::new());
        let (signature, width, kind) = (self.signature(), self.width, elements(&step.output));
        text += &format!("INLINE void store({signature}, const float* known) {{\n  float values[{width}];\n");
        text += &self.lanes(result);
        let together = if self.spread(&step.output) == Lie::Vector { width } else { 1 };
        for lane in (0..width).step_by(together) {
            let address = self.address("output", &step.output, lane);
            text += &format!("  write_{kind}({address}, values + {lane}, {together});\n");
        }
        text + "}\n"
    }
}

/// The reduction of `count` of the `values`, in pairs.
fn total(reduction: Reduction, first: usize, count: usize) -> String {
    if count == 1 {
        return format!("values[{first}]");
    }
    let [a, b] = [first, first + count / 2].map(|first| total(reduction, first, count / 2));
    if reduction == Reduction::Max { format!("fmax({a}, {b})") } else { format!("({a} + {b})") }
}

/// A value rounded to the nearest float that ends in this many bits of 0.
fn shortened(value: &str, dropped: u32) -> String {
    let (bits, below_half) = (format!("BITS_OF_FLOAT({value})"), (1u32 << (dropped - 1)) - 1);
    let rounded = format!("({bits} + {below_half}u + ({bits} >> {dropped} & 1u)) >> {dropped} << {dropped}");
    format!("isnan({value}) ? {value} : FLOAT_OF_BITS({rounded})")
}
