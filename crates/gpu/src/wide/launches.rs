//! The launches of a product of channels-last halves.

use std::sync::Arc;

use sextant_drivers::{Geometry, Properties};
use sextant_plan::{Conv, FilterGradient, Panels, Step, TermOrder};

use super::Product;
use super::packing::Rows;
use super::problem::{Problem, lies_in_pieces};
use crate::shapes::geometry;
use crate::source::Recipe;
use crate::{filter_gradient, live};

/// The work-items in a group that packs or stages.
const MOVERS: usize = 256;
/// The floats of a piece.
const PIECE: usize = 4;

type Macros = Vec<(&'static str, usize)>;

impl Product {
    /// One launch, with the headers and macros that all have.
    fn launch(&self, recipe: Recipe, places: &Macros) -> Recipe {
        let Self { problem, tile, .. } = *self;
        let macros = vec![
            ("TILE_CHANNELS", self.channels),
            ("TILE_LINES", tile.lines()),
            ("STRIPS", tile.strips),
            ("STAGES", self.stages),
            ("LAG", tile.lag),
            ("GROUPS_AT_ONCE", tile.at_once),
            ("IS_PAIRED", problem.is_paired.into()),
            ("IS_NEAR", (problem.taps > 1 && problem.pieces <= 4).into()),
        ];
        let own = match problem.is_gradient {
            true => include_str!("../kernels/wide_filter.cl"),
            false => include_str!("../kernels/wide_conv.cl"),
        };
        let header = [include_str!("../kernels/wide.cl"), own, &recipe.header].join("\n");
        let macros = [macros, places.clone(), recipe.macros].concat();
        Recipe { header, macros, precision: problem.precision, ..recipe }
    }

    fn product(&self, lines: usize) -> Recipe {
        let geometry =
            Geometry { groups: self.groups(lines), group_size: 128 * self.tile.teams, local_bytes: self.local_bytes() };
        let recipe =
            Recipe::new(include_str!("../kernels/wide_product.cl"), geometry, &[("PARTS", self.parts)], Vec::new());
        Recipe { header: self.instruction(), ..recipe }
    }

    /// The macro for one `wgmma`, which names each of its sums.
    fn instruction(&self) -> String {
        let (count, listed) = (self.channels / 2, |items: Vec<String>| items.join(", "));
        let (format, transposed) = (self.problem.precision, usize::from(self.problem.is_gradient));
        format!(
            "#define MULTIPLY(sums, lines, words) asm volatile(\"wgmma.mma_async.sync.aligned.m64n{}k16.f32.{format}.{format} \
             {{{}}}, %{count}, %{}, 1, 1, 1, {transposed}, {transposed};\" : {} : \"l\"(lines), \"l\"(words))\n",
            self.channels,
            listed((0..count).map(|index| format!("%{index}")).collect()),
            count + 1,
            listed((0..count).map(|index| format!("\"+f\"(sums[{}][{}])", index / 4, index % 4)).collect()),
        )
    }

    pub fn convolution(&self, step: &Step, conv: &Conv) -> Recipe {
        let Problem { precision, outputs, slabs, is_paired, pieces, .. } = self.problem;
        let (filter, staged) = (conv.filter.live(), self.problem.staged(&conv.source, step.shape[3]));
        let rows = self.panels() * self.channels;
        let packed = if filter.is_some() { rows * slabs * 8 * PIECE } else { 0 };
        let places = vec![("STAGED", (staged > 0).into()), ("STAGED_AT", packed)];
        let pack = filter.map(|filter| {
            let geometry = geometry(rows * (8 * slabs).next_multiple_of(pieces), MOVERS, 0);
            let macros = [&live::steps(filter)[..], &[("FLIPPED", filter.flipped.into())]].concat();
            Recipe {
                only_packs: true,
                ..Recipe::new(include_str!("../kernels/wide_pack.cl"), geometry, &macros, Vec::new())
            }
        });
        let (panels, columns) = (Panels::new(conv, self.channels, TermOrder::ByTap), conv.source.windows[1].kernel);
        let main = Recipe {
            earlier: pack.into_iter().chain(staging(staged, false)).map(|one| self.launch(one, &places)).collect(),
            scratch: packed.saturating_add(staged.saturating_mul(PIECE)),
            packing: filter.is_none().then(|| Arc::new(Rows { panels, precision, columns, is_paired, slabs }) as _),
            coordinates: Recipe::image_coordinates(),
            width: if outputs.is_multiple_of(8) { 8 } else { 1 },
            along: 1,
            ..self.product(step.extent(&[0, 2, 3]))
        };
        self.launch(main, &places)
    }

    /// The launch that adds the parts has work-groups of `group_size`.
    pub fn gradient(&self, core: &FilterGradient, group_size: usize, device: &Properties) -> Recipe {
        let (Problem { groups, outputs, lines, .. }, gradient) = (self.problem, &core.gradient);
        let images = self.problem.staged(&core.source, gradient.shape.width);
        let is_in_place = lies_in_pieces(&gradient.view, gradient.shape, groups);
        let gradients = if is_in_place { 0 } else { core.pixels() * groups * outputs.div_ceil(8) };
        let sums = self.parts * groups * outputs * lines;
        let places = vec![
            ("STAGED", (images > 0).into()),
            ("STAGED_AT", sums),
            ("GRADIENT_STAGED", (gradients > 0).into()),
            ("GRADIENT_STAGED_AT", sums + PIECE * images),
        ];
        let earlier = staging(images, false).into_iter().chain(staging(gradients, true)).chain([self.product(lines)]);
        let last = Recipe {
            earlier: earlier.map(|one| self.launch(one, &places)).collect(),
            scratch: sums + PIECE * (images + gradients),
            ..filter_gradient::adding(core, self.parts, group_size, device)
        };
        self.launch(last, &places)
    }
}

fn staging(pieces: usize, is_gradient: bool) -> Option<Recipe> {
    let (body, macros) = (include_str!("../kernels/wide_stage.cl"), [("IS_GRADIENT", is_gradient.into())]);
    (pieces > 0).then(|| Recipe::new(body, geometry(pieces, MOVERS, 0), &macros, Vec::new()))
}
