//! The one list of kernel cases, for `doctor` and the tests.
//!
//! A case is a small program whose inputs may be any values between -2 and 2. Its extents differ from one another, and
//! few are multiples of a tile. A GPU compiles every variant of every step, and a dense convolution or a product has
//! about twenty, so each of those covers several things at once. The names of those that only training needs
//! begin with `train`.

mod backward;
pub mod building;
mod dense;
mod halves;
mod learning;
mod maps;
mod rows;
mod sequences;
mod sliding;
mod tail;
mod trials;

use sextant_graph::{Program, Result, Value};
use sextant_plan::Description;

pub use halves::halves;
pub use trials::{thorough_trials, trials};

/// A program that tries one use of a kernel.
#[derive(Clone, Debug)]
pub struct Case {
    /// Unique, and as users see it in a report.
    pub name: String,
    /// Its weights are all present. It may have no step for a device, or several.
    pub program: Program,
}

/// The cases that are also tried with their sizes free: one for each kernel that can be flexible.
const FLEXIBLE: [&str; 11] = [
    "conv dilated",
    "product of one row in scalars",
    "train conv in groups",
    "depthwise dilated",
    "standardise over separate axes",
    "train softmax of few long rows",
    "map over six axes",
    "transpose of a matrix",
    "train gather of labels",
    "gru reset first",
    "lstm of one sample",
];

/// Every case, always in the same order and with the same weights.
pub fn all() -> Result<Vec<Case>> {
    let mut cases = dense::cases()?;
    cases.extend(sliding::cases()?);
    cases.extend(rows::cases()?);
    cases.extend(maps::cases()?);
    cases.extend(backward::cases()?);
    cases.extend(learning::cases()?);
    cases.extend(sequences::cases()?);
    let flexible = |case: &Case| Case {
        name: format!("free {}", case.name),
        program: Program { is_flexible: true, ..case.program.clone() },
    };
    cases.extend(Vec::from_iter(cases.iter().filter(|case| FLEXIBLE.contains(&&*case.name)).map(flexible)));
    Ok(cases)
}

/// The cases that bear on a device, each with the description to schedule it for.
pub fn for_device(device: &Description) -> Result<Vec<(Case, Description)>> {
    let mut cases = Vec::from_iter(all()?.into_iter().map(|case| (case, device.clone())));
    let narrow = if device.widens { device.widened() } else { device.clone() };
    if narrow.storage.is_half() {
        cases.extend(halves()?.into_iter().map(|case| (case, narrow.clone())));
    }
    Ok(cases)
}

impl Case {
    fn new(name: &str, program: Result<Program>) -> Result<Self> {
        let program = program.map_err(|error| error.prefixed(format_args!("kernel case `{name}`: ")))?;
        Ok(Self { name: name.to_owned(), program })
    }
}

/// A name, the shape of the first input, and what is made of that input.
type Formula = (&'static str, &'static [usize], for<'g> fn(Value<'g>) -> Result<Value<'g>>);

fn from_formulas(formulas: &[Formula]) -> impl Iterator<Item = Result<Case>> {
    formulas.iter().map(|&(name, shape, build)| Case::new(name, building::program(shape, build)))
}
