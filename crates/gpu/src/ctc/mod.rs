//! CTC in four launches: the labels, the softmax, each sample's lattice, and the gradient of the label's classes.
//! `kernels/ctc_shared.cl` gives the method and the layout of the scratch memory. Variants differ in the lattice,
//! and on CUDA one keeps it in local memory and has launches of its own.

mod chip;

use std::fmt;

use sextant_drivers::{Dialect, Geometry, Properties};
use sextant_graph::sequence::{Ctc, Sequence};
use sextant_plan::Step;

use crate::shapes::geometry;
use crate::source::Recipe;
use chip::Chip;

const WARP: usize = 32;
/// The most pairs that a work-item keeps in registers.
const MOST_OWN: usize = 8;
/// The most logits that it keeps there on CUDA. Other devices may have half the registers.
const MOST_HELD: usize = 50;
/// The frames that a work-item of the last launch takes.
const SPAN: usize = 4;
/// The most zeros that a work-item writes in a frame, for a label that no path spells.
const MOST_CLEARED: usize = 256;
/// The most pairs that are walked from both ends, and the steps in a run of theirs.
const MOST_HALVED: usize = 256;
const HALVES_RUN: usize = 8;

macro_rules! kernel {
    ($($file:literal),+) => {
        concat!(include_str!("../kernels/ctc_shared.cl"), $(include_str!(concat!("../kernels/", $file))),+)
    };
}
use kernel;

/// Who walks a sample's lattice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Walkers {
    /// One work-item, with no local memory.
    Plain,
    /// A work-group of `size`, with `own` pairs to a work-item, which reads its cells in runs of `run` steps.
    Group { size: usize, own: usize, run: usize },
    /// Two sides of `size` threads on CUDA, which start from the two ends.
    Halves { size: usize },
    /// Two warps likewise, over cells in local memory, beside the softmax.
    Chip(Chip),
}

/// The local memory of `kernels/ctc_walk.cu`.
fn walk_bytes(size: usize, own: usize) -> usize {
    4 * (8 * size * (1 + own) + 6 * size / WARP)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Method {
    walkers: Walkers,
    /// Of the other launches, unless a row of the softmax has more `lanes`.
    group_size: usize,
    lanes: usize,
    has_warps: bool,
}

impl Method {
    /// Those that can do it on this device: the best guess first, the plainest last.
    pub fn all(sequence: Sequence, device: &Properties) -> Vec<Self> {
        let Sequence::Ctc(ctc) = sequence else { return Vec::new() };
        let usual = 1 << device.max_group_size.clamp(1, if device.fast_local_memory { 256 } else { 64 }).ilog2();
        let plain = |group_size| Self { walkers: Walkers::Plain, group_size, lanes: 1, has_warps: false };
        // A driver may allow a kernel fewer work-items than the device's limit.
        let mut all: Vec<Self> =
            [1024, 32].into_iter().filter_map(|most| Self::shared(ctc, device, usual, most)).collect();
        if let Some(&first) = all.first().filter(|one| one.has_warps && ctc.longest < MOST_HALVED) {
            if ctc.has_gradient {
                let size = (ctc.longest + 1).next_multiple_of(WARP);
                all.insert(0, Self { walkers: Walkers::Halves { size }, ..first });
            }
            if let Some(chip) = Chip::fit(ctc, device).filter(|_| ctc.has_gradient || ctc.takes_logarithms) {
                all.insert(0, Self { walkers: Walkers::Chip(chip), ..first });
            }
        }
        // Barriers only cost time on a CPU, unless a work-item may not loop for long.
        let prefers_plain = !device.is_gpu && device.max_iterations == usize::MAX;
        all.insert(if prefers_plain { 0 } else { all.len() }, plain(usual));
        all.push(plain(1));
        let mut names = std::collections::HashSet::new();
        all.retain(|method| names.insert(method.to_string()));
        all
    }

    /// With work-groups of up to `most` that share a row or a lattice, if the label fits in their registers.
    fn shared(ctc: Ctc, device: &Properties, usual: usize, most: usize) -> Option<Self> {
        let has_warps = matches!(device.dialect, Dialect::Cuda(_));
        let most = 1 << most.min(device.max_group_size).min(device.local_bytes / 16).checked_ilog2()?;
        let (pairs, group_size) = (ctc.longest + 1, usual.min(most));
        // A step is quickest with the fewest pairs to a work-item, but only CUDA is sure to allow a large work-group.
        let size = match has_warps {
            true => pairs.div_ceil(pairs.div_ceil(most)),
            false => pairs.min(group_size).max(pairs.div_ceil(MOST_OWN)),
        };
        let size = size.next_multiple_of(WARP).min(most);
        let own = pairs.div_ceil(size);
        // Two runs of cells are in registers at once.
        let run = match (own, size) {
            (1, ..=512) if has_warps => 8,
            (1, _) if device.is_gpu => 4,
            _ => 2,
        };
        let filling = (ctc.classes.max(pairs) / 4).clamp(1, WARP);
        // Sharing a row gains little where local memory is slow, and rusticl gets it wrong.
        let widest = if has_warps {
            most
        } else if device.fast_local_memory {
            group_size
        } else {
            1
        };
        let lanes = ctc.classes.div_ceil(20).max(filling).next_power_of_two().min(widest);
        (most > 1 && own <= MOST_OWN).then_some(Self {
            walkers: Walkers::Group { size, own, run },
            group_size,
            lanes,
            has_warps,
        })
    }

    fn is_warp(&self) -> bool {
        self.has_warps && matches!(self.walkers, Walkers::Group { size: WARP, .. })
    }

    /// See `Variant::iterations`. It is those of the longest launch.
    pub fn iterations(&self, sequence: Sequence) -> usize {
        let Sequence::Ctc(ctc) = sequence else { return 0 };
        let (pairs, steps) = (ctc.longest + 1, self.steps(ctc));
        let softmax = 4 * (ctc.classes.div_ceil(self.lanes) + 12) + pairs.div_ceil(self.lanes);
        // Each way has a loop over the pairs for each step; a work-group has four, one of them for some steps only.
        let each_step = match self.walkers {
            Walkers::Plain => pairs + 2,
            Walkers::Group { own, .. } => 4 * (own + 2),
            Walkers::Halves { .. } | Walkers::Chip(_) => 4,
        };
        let lattice = (steps + 2).saturating_mul(each_step).saturating_mul(1 + usize::from(ctc.has_gradient));
        lattice.max(softmax).max((SPAN + 2) * (pairs + MOST_CLEARED))
    }

    /// One more than the frames, in whole runs.
    fn steps(&self, ctc: Ctc) -> usize {
        match self.walkers {
            Walkers::Plain | Walkers::Halves { .. } | Walkers::Chip(_) => ctc.frames + 1,
            Walkers::Group { run, .. } => (ctc.frames + 1).next_multiple_of(run),
        }
    }

    pub fn recipe(&self, sequence: Sequence, _: &Step, device: &Properties) -> Option<Recipe> {
        let Sequence::Ctc(ctc) = sequence else { return None };
        let Ctc { frames, batch, classes, longest, blank, has_gradient, takes_logarithms } = ctc;
        let (Self { group_size, lanes, .. }, pairs, steps, rows) =
            (*self, longest + 1, self.steps(ctc), frames * batch);
        let sizes = [
            ("FRAMES", frames),
            ("BATCH", batch),
            ("CLASSES", classes),
            ("PAIRS", pairs),
            ("STEPS", steps),
            ("BLANK", blank),
            ("HAS_GRADIENT", has_gradient.into()),
            ("TAKES_LOGARITHMS", takes_logarithms.into()),
        ];
        let launch = |body, geometry, macros: &[_]| Recipe::new(body, geometry, &[&sizes, macros].concat(), Vec::new());

        let labels = launch(kernel!("ctc_labels.cl"), geometry(batch * pairs, group_size, 0), &[]);
        let (row_group, is_held) =
            (group_size.max(lanes), classes.div_ceil(lanes) <= if self.has_warps { MOST_HELD } else { MOST_HELD / 2 });
        let softmax = launch(
            kernel!("ctc_softmax.cl"),
            geometry(rows * lanes, row_group, if lanes > 1 { 2 * row_group } else { 0 }),
            &[
                ("LANES", lanes),
                ("IS_HELD", is_held.into()),
                ("HAS_WARPS", self.has_warps.into()),
                ("IS_BESIDE", matches!(self.walkers, Walkers::Chip(_)).into()),
            ],
        );
        let (lattice, rest) = match self.walkers {
            Walkers::Plain => (launch(kernel!("ctc_lattice_plain.cl"), geometry(batch, 1, 0), &[]), 4 * pairs),
            Walkers::Group { size, own, run } => {
                let geometry = Geometry { groups: batch, group_size: size, local_bytes: 16 * size };
                let macros = [("OWN", own), ("RUN", run), ("IS_WARP", self.is_warp().into())];
                (launch(kernel!("ctc_lattice.cl"), geometry, &macros), 0)
            }
            Walkers::Halves { size } => {
                let geometry = Geometry { groups: batch, group_size: 2 * size, local_bytes: walk_bytes(size, 1) };
                let macros = [("SIZE", size), ("OWN", 1), ("RUN", HALVES_RUN)];
                (launch(kernel!("ctc_walk.cu", "ctc_halves.cu"), geometry, &macros), 0)
            }
            Walkers::Chip(chip) => return Some(chip.recipe(ctc, &sizes, softmax, row_group / lanes, device)),
        };
        let lanes = pairs.max(classes.div_ceil(MOST_CLEARED));
        let items = (frames.div_ceil(SPAN) * batch).saturating_mul(lanes);
        let gradient =
            launch(kernel!("ctc_gradient.cl"), geometry(items, group_size, 0), &[("LANES", lanes), ("SPAN", SPAN)]);

        let each_sample = steps.saturating_mul(2 * pairs).saturating_add(2 * frames + 2 * pairs + 4 + rest);
        let (earlier, last) = match has_gradient {
            true => (vec![labels, softmax, lattice], gradient),
            false => (vec![labels, softmax], lattice),
        };
        Some(Recipe { earlier, scratch: each_sample.saturating_mul(batch), ..last })
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.walkers {
            Walkers::Plain => f.write_str("ctc/plain")?,
            Walkers::Halves { .. } => f.write_str("ctc/halves")?,
            Walkers::Chip(_) => f.write_str("ctc/chip")?,
            Walkers::Group { .. } => f.write_str(if self.is_warp() { "ctc/warp" } else { "ctc/shared" })?,
        }
        write!(f, "-group{}", self.group_size)
    }
}
