//! Putting a kernel's text together.

use std::fmt::Write;
use std::sync::Arc;

use sextant_drivers::{Dialect, Geometry};
use sextant_plan::{
    Conv, Core, FilterGradient, Gradient, Nchw, Packing, Panels, Pool, PoolGradient, Precision, Step, View,
};

use crate::codegen::{Coordinate, Generator, elements};
use crate::sizes::Sizes;

/// OpenCL 1.1 allows no more for a kernel's arguments.
const MAX_ARGUMENT_BYTES: usize = 1024;

/// One variant for one step, ready to compile.
pub struct Prepared {
    /// The whole text of the launch that stores.
    pub source: String,
    /// How it is launched.
    pub geometry: Geometry,
    /// The launches before that one, in order. They take the same arguments.
    pub earlier: Vec<(String, Geometry)>,
    /// Whether the first of those reads only a live filter, so that it need not wait for the other tensors.
    pub packs_first: bool,
    /// How many times the launch that stores is made, if it takes its number, from 0, as a last argument.
    pub repeats: Option<usize>,
    /// In floats.
    pub scratch: usize,
    /// The arguments of a flexible kernel that follow its memory.
    pub sizes: Vec<i32>,
    /// How it wants a fixed filter. None means row-major.
    pub packing: Option<Arc<dyn Packing>>,
    /// What it rounds its factors to.
    pub precision: Precision,
}

impl Prepared {
    /// The name of the kernel in every source.
    pub const ENTRY: &str = "run";

    /// The text and the geometry of each launch, in order.
    pub fn launches(&self) -> impl Iterator<Item = (&str, Geometry)> {
        let earlier = self.earlier.iter().map(|(source, geometry)| (source.as_str(), *geometry));
        earlier.chain([(self.source.as_str(), self.geometry)])
    }
}

/// What a variant decides.
pub struct Recipe {
    /// A file of `kernels/`.
    pub body: &'static str,
    /// What goes before it.
    pub header: String,
    pub macros: Vec<(&'static str, usize)>,
    /// The macros that are arguments if the step is flexible.
    pub sizes: Vec<(&'static str, usize)>,
    /// With none, the launch has no use for the step's expression.
    pub coordinates: Vec<Coordinate>,
    /// See [`Generator::width`].
    pub width: usize,
    /// See [`Generator::along`].
    pub along: usize,
    pub geometry: Geometry,
    pub panels: Option<Panels>,
    /// For a fixed filter that is not in panels.
    pub packing: Option<Arc<dyn Packing>>,
    pub precision: Precision,
    pub earlier: Vec<Recipe>,
    /// Whether a live filter is all that it reads.
    pub only_packs: bool,
    /// See [`Prepared::repeats`].
    pub repeats: Option<usize>,
    pub scratch: usize,
}

impl Recipe {
    /// One launch, with one value to a store and no packing.
    pub fn new(
        body: &'static str,
        geometry: Geometry,
        macros: &[(&'static str, usize)],
        coordinates: Vec<Coordinate>,
    ) -> Self {
        let macros = macros.to_vec();
        Self {
            body,
            macros,
            sizes: Vec::new(),
            along: coordinates.len().saturating_sub(1),
            coordinates,
            width: 1,
            geometry,
            header: String::new(),
            panels: None,
            packing: None,
            precision: Precision::F32,
            earlier: Vec::new(),
            only_packs: false,
            repeats: None,
            scratch: 0,
        }
    }

    /// As [`Self::new`], for a step that gives images.
    pub fn windowed(body: &'static str, geometry: Geometry, macros: &[(&'static str, usize)]) -> Self {
        Self::new(body, geometry, macros, Self::image_coordinates())
    }

    pub fn image_coordinates() -> Vec<Coordinate> {
        vec![("image", vec![0]), ("channel", vec![1]), ("pixel", vec![2, 3])]
    }

    /// With these [`Self::sizes`].
    pub fn sized(self, sizes: &[(&'static str, usize)]) -> Self {
        Self { sizes: sizes.to_vec(), ..self }
    }

    pub fn prepare(self, step: &Step, dialect: Dialect) -> Prepared {
        let write = |is_flexible: bool| {
            let sizes = Sizes::new(is_flexible);
            let parts: Vec<_> = self.earlier.iter().chain([&self]).map(|one| (one, one.parts(step, &sizes))).collect();
            (parts, sizes.finish())
        };
        let (mut parts, mut sizes) = write(step.is_flexible);
        // A pointer and its offset take 16 bytes, with their alignment.
        if 16 * (step.views().count() + 2) + 4 * sizes.len() > MAX_ARGUMENT_BYTES {
            (parts, sizes) = write(false);
        }
        let parameters = parameters(step, self.scratch > 0, &sizes);
        let launch = |(recipe, [macros, functions]): (&Self, [String; 2])| {
            let text = [
                prelude(dialect),
                include_str!("kernels/shared.cl"),
                &macros,
                include_str!("kernels/vectors.cl"),
                &parameters,
                &functions,
                &recipe.header,
                recipe.body,
            ];
            (text.join("\n"), recipe.geometry)
        };
        let mut earlier: Vec<(String, Geometry)> = parts.into_iter().map(launch).collect();
        let (source, geometry) = earlier.remove(self.earlier.len());
        let packing = self.panels.map(|panels| Arc::new(panels) as Arc<dyn Packing>).or(self.packing);
        let sizes = sizes.into_iter().map(|(_, value)| value).collect();
        Prepared {
            source,
            geometry,
            earlier,
            packs_first: self.earlier.first().is_some_and(|first| first.only_packs),
            repeats: self.repeats,
            scratch: self.scratch,
            sizes,
            packing,
            precision: self.precision,
        }
    }

    /// The text of the macros, and that of the generated functions.
    fn parts(&self, step: &Step, sizes: &Sizes) -> [String; 2] {
        let halves = step.halves().or(Some(self.precision).filter(|own| own.is_half())).unwrap_or_default();
        let general = [("GROUP_SIZE", self.geometry.group_size), ("WIDTH", self.width), ("HALVES", halves as usize)];
        let has_live_filter = matches!(&step.core, Core::Conv(conv) if conv.filter.live().is_some());
        let (free, fixed): (Vec<_>, Vec<_>) = (window_macros(step).into_iter()).partition(|(name, value)| {
            IMAGE_SIZES.contains(name)
                || (*name == "COLUMN_STEP" && *value > 1)
                || (has_live_filter && CHANNEL_SIZES.contains(name))
        });
        let mut macros = String::new();
        for (name, value) in general.iter().chain(&fixed).chain(&self.macros) {
            let _ = writeln!(macros, "#define {name} {value}");
        }
        for (name, value) in free.iter().chain(&self.sizes) {
            let _ = writeln!(macros, "#define {name} {}", sizes.signed(format_args!("given_{name}"), *value));
        }
        let generator =
            Generator { step, coordinates: self.coordinates.clone(), width: self.width, along: self.along, sizes };
        [macros, if self.coordinates.is_empty() { String::new() } else { generator.functions() }]
    }
}

pub fn prelude(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Cuda(_) => include_str!("kernels/prelude.cu"),
        Dialect::OpenCl => include_str!("kernels/prelude.cl"),
    }
}

/// Those of [`window_macros`] that are free in a flexible step, and those that are too if no weight fixes them.
const IMAGE_SIZES: [&str; 8] =
    ["BATCH", "OUT_HEIGHT", "OUT_WIDTH", "IN_HEIGHT", "IN_WIDTH", "IMAGE_STEP", "CHANNEL_STEP", "ROW_STEP"];
const CHANNEL_SIZES: [&str; 4] = ["OUTPUTS", "GROUPS", "GROUP_CHANNELS", "GROUP_OUTPUTS"];

/// Each of [`Step::views`] as a pointer and an offset from it, then a fixed filter, then the scratch memory and the
/// sizes. Offsets are arguments so that steps of one shape share a kernel, and because OpenCL has no pointers into a buffer.
fn parameters(step: &Step, has_scratch: bool, sizes: &[(String, i32)]) -> String {
    let reads = match step.core {
        Core::FilterGradient(_) => ["source", "gradient"],
        Core::PoolGradient(_) => ["gradient", "source"],
        Core::Gather(_) | Core::ScatterAdd(_) => ["source", "indices"],
        _ => ["source", "live"],
    };
    let reads: Vec<String> = match &step.core {
        Core::Sequence(sequence, _) => sequence.operands().into_iter().map(|(part, _)| part.name()).collect(),
        core => reads.into_iter().take(core.reads(&step.shape).len()).map(str::to_owned).collect(),
    };
    let kind = |view: &View| if view.format.is_half() { "Half" } else { "float" };
    let mut declared = vec![format!("GLOBAL {}* RESTRICT output, int output_at", kind(&step.output))];
    // For the images that a core reads: the type, and the names in `kernels/vectors.cl` that suit it.
    let mut readers = String::new();
    let mut passed = vec!["output, output_at".to_owned()];
    let names = reads.into_iter().chain((0..step.operands.len()).map(|index| format!("operand{index}")));
    for (name, view) in names.zip(step.views().skip(1)) {
        if matches!(&*name, "source" | "gradient") && !matches!(step.core, Core::Sequence(..)) {
            let (upper, own, elements) = (name.to_uppercase(), kind(view), elements(view));
            let _ = writeln!(readers, "#define {upper}_TYPE {own}\n#define FOR_{upper}(name) name##_{elements}");
        }
        declared.push(format!("GLOBAL const {}* RESTRICT {name}, int {name}_at", kind(view)));
        passed.push(format!("{name}, {name}_at"));
    }
    if step.fixed_filter().is_some() {
        declared.push("GLOBAL const float* RESTRICT filter".to_owned());
        passed.push("filter".to_owned());
    }
    passed.extend(sizes.iter().map(|(name, _)| name.clone()));
    let sizes: String = sizes.iter().flat_map(|(name, _)| [", int ", name]).collect();
    let (mut declared, passed) = (declared.join(", "), passed.join(", "));
    // Oclgrind cannot run an inlined function that has `restrict` parameters, and the kernel's own are enough.
    let plain = declared.replace("RESTRICT ", "") + &sizes;
    if has_scratch {
        declared += ", GLOBAL float* RESTRICT scratch";
    }
    declared += &sizes;
    let filter = match &step.core {
        Core::Conv(conv) if conv.filter.live().is_some() && has_scratch => "#define filter scratch\n",
        Core::Conv(conv) if conv.filter.live().is_some() => "#define filter (live + live_at)\n",
        _ => "",
    };
    format!(
        "#define KERNEL_PARAMETERS {declared}\n#define PARAMETERS {plain}\n#define ARGUMENTS {passed}\n{filter}{readers}"
    )
}

/// The sizes of the convolution or the pooling that a step does, or takes a gradient of. A `_STRIDE` is a window's, in
/// pixels; a `_STEP` is a tensor's, in memory.
fn window_macros(step: &Step) -> Vec<(&'static str, usize)> {
    let own = || Nchw::of(&step.shape);
    let (input, steps, [down, across], groups, gradient) = match &step.core {
        Core::Conv(Conv { source, groups, .. }) => (source.shape, source.strides(), source.windows, *groups, None),
        Core::Pool(Pool { source, .. }) => (source.shape, source.strides(), source.windows, step.shape[1], None),
        Core::FilterGradient(FilterGradient { source, gradient, groups }) => {
            (source.shape, source.strides(), source.windows, *groups, Some(gradient))
        }
        Core::PoolGradient(PoolGradient { gradient, windows, input }) => (
            own(),
            Nchw::of(input.as_ref().map_or(&[0; 4], |view| &view.strides)),
            *windows,
            step.shape[1],
            Some(gradient),
        ),
        Core::Map | Core::Rows { .. } | Core::Gather(_) | Core::ScatterAdd(_) | Core::Sequence(..) => {
            return Vec::new();
        }
    };
    let output = gradient.map_or_else(own, |gradient| gradient.shape);
    let mut macros = vec![
        ("BATCH", output.batch),
        ("OUTPUTS", output.channels),
        ("OUT_HEIGHT", output.height),
        ("OUT_WIDTH", output.width),
        ("GROUPS", groups),
        ("GROUP_CHANNELS", input.channels / groups),
        ("GROUP_OUTPUTS", output.channels / groups),
        ("IN_HEIGHT", input.height),
        ("IN_WIDTH", input.width),
        ("IMAGE_STEP", steps.batch),
        ("CHANNEL_STEP", steps.channels),
        ("ROW_STEP", steps.height),
        ("COLUMN_STEP", if input.width > 1 { steps.width } else { 1 }),
        ("ROWS", down.kernel),
        ("COLUMNS", across.kernel),
        ("ROW_STRIDE", down.stride),
        ("COLUMN_STRIDE", across.stride),
        ("ROW_DILATION", down.dilation),
        ("COLUMN_DILATION", across.dilation),
        ("PAD_TOP", down.pad_before),
        ("PAD_LEFT", across.pad_before),
        ("IS_PADDED", [down, across].iter().any(|window| window.pad_before + window.pad_after > 0).into()),
    ];
    if let Some(Nchw { batch, channels, height, width }) = gradient.map(Gradient::strides) {
        macros.extend([
            ("GRADIENT_IMAGE_STEP", batch),
            ("GRADIENT_CHANNEL_STEP", channels),
            ("GRADIENT_ROW_STEP", height),
            ("GRADIENT_COLUMN_STEP", if output.width > 1 { width } else { 1 }),
        ]);
    }
    macros
}
