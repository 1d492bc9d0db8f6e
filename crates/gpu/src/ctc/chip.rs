//! CTC on CUDA with each sample's lattice in local memory: one launch, or three for a large alphabet.

use sextant_drivers::{Dialect, Geometry, Properties};
use sextant_graph::sequence::Ctc;

use super::{WARP, kernel, walk_bytes};
use crate::source::Recipe;

/// The most pairs of a walker, and the most logits that any thread holds.
const MOST_OWN: usize = 4;
const MOST_HELD: usize = 48;
/// The logits whose softmax one compute unit does while a walk takes one frame.
const LOGITS_IN_A_FRAME: usize = 512;
const REST_GROUP: usize = 256;

/// The sizes of `kernels/ctc_chip.cu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chip {
    group_size: usize,
    lanes: usize,
    local_bytes: usize,
}

impl Chip {
    pub fn fit(ctc: Ctc, device: &Properties) -> Option<Self> {
        let pairs = Some(ctc.longest + 1).filter(|&pairs| pairs <= MOST_OWN * WARP)?;
        let lanes = if pairs <= 2 * WARP { 8 } else { 16 };
        let holds = |size: &usize| ctc.frames.div_ceil(size / lanes).saturating_mul(pairs.div_ceil(lanes)) <= MOST_HELD;
        let group_size = [256, 512].into_iter().find(holds)?;
        let floats = ctc.frames * (2 * pairs + 3) + 2 * pairs + group_size / WARP;
        let local_bytes = 4 * floats + walk_bytes(WARP, pairs.div_ceil(WARP));
        (local_bytes <= device.local_bytes).then_some(Self { group_size, lanes, local_bytes })
    }

    /// `softmax` has `group_rows` rows to a work-group. It runs beside the walk unless the rows are short.
    pub fn recipe(
        &self,
        ctc: Ctc,
        sizes: &[(&'static str, usize)],
        mut softmax: Recipe,
        group_rows: usize,
        device: &Properties,
    ) -> Recipe {
        let (Self { group_size, lanes, local_bytes }, Ctc { frames, batch, classes, .. }) = (*self, ctc);
        let (pairs, rows, units) = (ctc.longest + 1, frames * batch, device.compute_units.max(1));
        let launch = |body, geometry, macros: &[_]| Recipe::new(body, geometry, &[sizes, macros].concat(), Vec::new());
        let (own, has_softmax) = (pairs.div_ceil(WARP), classes <= 32 * lanes || !ctc.has_gradient);
        let is_crowded = batch > units && 2 * local_bytes < device.local_bytes;
        // The softmax needs registers too.
        let at_once = if !has_softmax && own == 1 { 1024 / group_size } else { 1 + usize::from(is_crowded) };
        let macros = [
            ("SIZE", WARP),
            ("OWN", own),
            ("RUN", if own * at_once * group_size > 1024 { 2 } else { 4 }),
            ("UNITS", units),
            ("LANES", lanes),
            ("GROUPS_AT_ONCE", at_once),
            ("HAS_SOFTMAX", has_softmax.into()),
        ];
        let geometry = Geometry { groups: batch, group_size, local_bytes };
        let walk = launch(kernel!("ctc_walk.cu", "ctc_beside.cu", "ctc_chip.cu"), geometry, &macros);
        if has_softmax {
            return walk;
        }

        let overlaps = matches!(device.dialect, Dialect::Cuda(90..));
        let early = if overlaps { frames * units * LOGITS_IN_A_FRAME / classes } else { 0 };
        // Some work-group must wait, so that the walk has ended when the softmax has.
        let late = early.min(rows.saturating_sub(1)) / group_rows * group_rows;
        softmax.body = kernel!("ctc_beside.cu", "ctc_softmax.cl");
        softmax.macros.push(("LATE", late));
        let parts = late.div_ceil(batch).div_ceil(REST_GROUP / pairs).max(units.div_ceil(batch));
        let geometry = Geometry { groups: batch * parts, group_size: REST_GROUP, local_bytes: 0 };
        let rest = launch(kernel!("ctc_beside.cu", "ctc_rest.cu"), geometry, &[("LATE", late), ("PARTS", parts)]);
        Recipe { earlier: vec![walk, softmax], scratch: rows * (pairs + 3) + batch * (pairs + 2), ..rest }
    }
}
