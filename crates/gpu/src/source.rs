//! Putting a kernel's text together.

use std::sync::Arc;

use sextant_drivers::{Dialect, Geometry};
use sextant_plan::{Core, Nchw, Packing, Source, Step};

use crate::codegen::{Coordinate, Generator};

/// One variant for one step, ready to compile.
pub struct Prepared {
    /// The whole text.
    pub source: String,
    /// How it is launched.
    pub geometry: Geometry,
    /// How it wants a convolution's filter. None means row-major.
    pub packing: Option<Arc<dyn Packing>>,
}

impl Prepared {
    /// The name of the kernel in every source.
    pub const ENTRY: &str = "run";
}

/// What a variant decides.
pub struct Recipe {
    /// A file of `kernels/`.
    pub body: &'static str,
    pub macros: Vec<(&'static str, usize)>,
    pub coordinates: Vec<Coordinate>,
    /// See [`Generator::width`].
    pub width: usize,
    pub geometry: Geometry,
    pub packing: Option<Arc<dyn Packing>>,
}

impl Recipe {
    /// For a convolution or a pooling, with one value to a store and no packing.
    pub fn windowed(body: &'static str, geometry: Geometry, macros: &[(&'static str, usize)]) -> Self {
        let coordinates = vec![("image", vec![0]), ("channel", vec![1]), ("pixel", vec![2, 3])];
        Self { body, macros: macros.to_vec(), coordinates, width: 1, geometry, packing: None }
    }

    pub fn prepare(self, step: &Step, dialect: Dialect) -> Prepared {
        let prelude = match dialect {
            Dialect::Cuda(_) => include_str!("kernels/prelude.cu"),
            Dialect::OpenCl => include_str!("kernels/prelude.cl"),
        };
        let general = [("GROUP_SIZE", self.geometry.group_size), ("WIDTH", self.width)];
        let window = step.source().map(|source| window_macros(step, source)).unwrap_or_default();
        let all = general.iter().chain(&window).chain(&self.macros);
        let macros: String = all.map(|(name, value)| format!("#define {name} {value}\n")).collect();
        let functions = Generator { step, coordinates: self.coordinates, width: self.width }.functions();
        let source = [prelude, include_str!("kernels/shared.cl"), &macros, &parameters(step), &functions, self.body];
        Prepared { source: source.join("\n"), geometry: self.geometry, packing: self.packing }
    }
}

/// Each of [`Step::views`] as a pointer and an offset from it, then the filter. Offsets are arguments so that steps of
/// one shape share a kernel, and because OpenCL has no pointers into a buffer.
fn parameters(step: &Step) -> String {
    let operands = (0..step.operands.len()).map(|index| format!("operand{index}"));
    let mut declared = vec!["GLOBAL float* RESTRICT output, int output_at".to_owned()];
    let mut passed = vec!["output, output_at".to_owned()];
    for name in step.source().map(|_| "source".to_owned()).into_iter().chain(operands) {
        declared.push(format!("GLOBAL const float* RESTRICT {name}, int {name}_at"));
        passed.push(format!("{name}, {name}_at"));
    }
    if let Core::Conv(_) = step.core {
        declared.push("GLOBAL const float* RESTRICT filter".to_owned());
        passed.push("filter".to_owned());
    }
    let (declared, passed) = (declared.join(", "), passed.join(", "));
    // Oclgrind cannot run an inlined function that has `restrict` parameters, and the kernel's own are enough.
    let plain = declared.replace("RESTRICT ", "");
    format!("#define KERNEL_PARAMETERS {declared}\n#define PARAMETERS {plain}\n#define ARGUMENTS {passed}\n")
}

/// A `_STRIDE` is a window's, in pixels; a `_STEP` is the source's, in memory.
fn window_macros(step: &Step, source: &Source) -> Vec<(&'static str, usize)> {
    let (output, steps, [down, across]) = (Nchw::of(&step.shape), source.strides(), source.windows);
    let groups = if let Core::Conv(conv) = &step.core { conv.groups } else { output.channels };
    vec![
        ("BATCH", output.batch),
        ("OUTPUTS", output.channels),
        ("OUT_HEIGHT", output.height),
        ("OUT_WIDTH", output.width),
        ("GROUPS", groups),
        ("GROUP_CHANNELS", source.shape.channels / groups),
        ("GROUP_OUTPUTS", output.channels / groups),
        ("IN_HEIGHT", source.shape.height),
        ("IN_WIDTH", source.shape.width),
        ("IMAGE_STEP", steps.batch),
        ("CHANNEL_STEP", steps.channels),
        ("ROW_STEP", steps.height),
        ("ROWS", down.kernel),
        ("COLUMNS", across.kernel),
        ("ROW_STRIDE", down.stride),
        ("COLUMN_STRIDE", across.stride),
        ("ROW_DILATION", down.dilation),
        ("COLUMN_DILATION", across.dilation),
        ("PAD_TOP", down.pad_before),
        ("PAD_LEFT", across.pad_before),
        ("IS_PADDED", source.is_padded().into()),
    ]
}
