//! The launches of a product on tensor cores.

use std::sync::Arc;

use sextant_drivers::{Geometry, Properties};
use sextant_plan::{Conv, FilterGradient, Packing, Panels, Precision, Step, TermOrder};

use super::Product;
use super::packing::Fragments;
use super::problem::Problem;
use crate::shapes::geometry;
use crate::source::Recipe;
use crate::{filter_gradient, live};

/// The work-items in a group that packs.
const PACKERS: usize = 256;

impl Product {
    /// The launch that multiplies these lines, and one that packs its factors.
    fn launches(&self, lines: usize, extra: (&'static str, usize)) -> [Recipe; 2] {
        let Self { problem, tile, channels, .. } = *self;
        // The chunks whose factors lie together.
        let run = if problem.by_tap && problem.taps > 1 { problem.taps } else { 4 };
        let macros = [
            ("FORMAT", problem.precision as usize),
            ("IS_GROUPED", tile.is_grouped.into()),
            ("TILE_CHANNELS", channels),
            ("TILE_LINES", tile.lines()),
            ("STRIPS", tile.strips),
            ("SPLIT", tile.split),
            ("SLAB", self.slab),
            ("STAGES", self.stages),
            ("PARTS", self.parts),
            ("PIECE", problem.piece),
            ("LOCAL_FLOATS", self.local_floats()),
            ("GROUPS_AT_ONCE", tile.at_once),
            ("RUN", run),
            extra,
        ];
        let own = if problem.is_gradient {
            include_str!("../kernels/tensor_filter.cl")
        } else {
            include_str!("../kernels/tensor_conv.cl")
        };
        let header = [include_str!("../kernels/tensor.cl"), own].join("\n");
        let launch = |header, body, geometry| Recipe { header, ..Recipe::new(body, geometry, &macros, Vec::new()) };
        let main = Geometry {
            groups: self.groups(lines),
            group_size: tile.group_size(),
            local_bytes: 4 * self.local_floats(),
        };
        let main = match tile.is_grouped {
            true => launch(header.clone() + &self.instruction(), include_str!("../kernels/tensor_group.cl"), main),
            false => launch(header.clone(), include_str!("../kernels/tensor_warp.cl"), main),
        };
        let packers = 32 * self.panels() * channels / 8 * self.chunks().div_ceil(run);
        [main, launch(header, include_str!("../kernels/tensor_pack.cl"), geometry(packers, PACKERS, 0))]
    }

    /// The macro for one `wgmma`, which names each of its sums.
    fn instruction(&self) -> String {
        let (count, listed) = (self.channels / 2, |items: Vec<String>| items.join(", "));
        let registers = |range: std::ops::Range<usize>| listed(range.map(|index| format!("%{index}")).collect());
        let (shape, transposed) = match self.problem.precision {
            Precision::F32 | Precision::Tf32 => ("k8.f32.tf32.tf32", ""),
            Precision::F16 => ("k16.f32.f16.f16", ", 0"),
            Precision::Bf16 => ("k16.f32.bf16.bf16", ", 0"),
        };
        format!(
            "#define MULTIPLY(sums, inputs, words, adds) asm volatile(SM_90A(\"{{ .reg .pred p; setp.ne.b32 p, %{}, 0; \
             wgmma.mma_async.sync.aligned.m64n{}{shape} {{{}}}, {{{}}}, %{}, p, 1, 1{transposed}; }}\") : {} : {}, \
             \"l\"(words), \"r\"((int)(adds)))\n",
            count + 5,
            self.channels,
            registers(0..count),
            registers(count..count + 4),
            count + 4,
            listed((0..count).map(|index| format!("\"+f\"(sums[{}][{}])", index / 4, index % 4)).collect()),
            listed((0..4).map(|index| format!("\"r\"(inputs[{index}])")).collect()),
        )
    }

    pub fn convolution(&self, step: &Step, conv: &Conv) -> Recipe {
        let Problem { precision, by_tap, width, .. } = self.problem;
        let [main, mut pack] = self.launches(step.extent(&[0, 2, 3]), ("BY_TAP", by_tap.into()));
        let main = Recipe { width, precision, coordinates: Recipe::image_coordinates(), along: 2, ..main };
        let Some(filter) = conv.filter.live() else {
            let (panels, is_grouped) = (Panels::new(conv, self.channels, TermOrder::ByChannel), self.tile.is_grouped);
            let fragments = Fragments { panels, precision, is_grouped, by_tap, chunks: self.chunks() };
            return Recipe { packing: Some(Arc::new(fragments) as Arc<dyn Packing>), ..main };
        };
        pack.macros.extend(live::steps(filter).into_iter().chain([("FLIPPED", filter.flipped.into())]));
        Recipe { earlier: vec![Recipe { only_packs: true, ..pack }], scratch: self.packed(), ..main }
    }

    /// The launch that adds the parts has work-groups of `group_size`.
    pub fn gradient(&self, core: &FilterGradient, group_size: usize, device: &Properties) -> Recipe {
        let sums = if self.parts > 1 { self.parts * core.gradient.shape.channels * core.depth() } else { 0 };
        let packed_at = sums.next_multiple_of(32);
        let [main, pack] = self.launches(core.depth(), ("PACKED_AT", packed_at));
        let (scratch, precision) = (packed_at + self.packed(), self.problem.precision);
        match self.parts {
            1 => {
                Recipe { earlier: vec![pack], scratch, precision, coordinates: filter_gradient::coordinates(), ..main }
            }
            parts => Recipe {
                earlier: vec![pack, main],
                scratch,
                precision,
                ..filter_gradient::adding(core, parts, group_size, device)
            },
        }
    }
}
