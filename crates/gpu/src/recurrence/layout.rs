//! How a recurrence's product is dealt out to work-items. `kernels/recurrence.cl` explains the words.

use sextant_graph::sequence::{Cell, Direction, Part, Recurrence, Sequence};

/// A recurrence or its gradient.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Problem {
    pub sizes: Recurrence,
    pub is_gradient: bool,
}

impl Problem {
    pub fn of(sequence: Sequence) -> Option<Self> {
        match sequence {
            Sequence::Recurrence(sizes) => Some(Self { sizes, is_gradient: false }),
            Sequence::RecurrenceGradient(sizes) => Some(Self { sizes, is_gradient: true }),
            Sequence::Ctc(_) => None,
        }
    }

    pub fn directions(&self) -> usize {
        self.sizes.direction.count()
    }

    /// The products that follow one another.
    pub fn ticks(&self) -> usize {
        self.sizes.frames * if self.sizes.cell == Cell::GruResetFirst { 2 } else { 1 }
    }

    /// Those of one direction.
    pub fn weights(&self) -> usize {
        self.sizes.cell.gates() * self.sizes.hidden.pow(2)
    }

    /// The floats in a unit's message.
    pub fn message(&self) -> usize {
        if self.is_gradient && self.sizes.cell.gates() > 1 { 4 } else { 1 }
    }

    /// The floats in a unit's sums.
    pub fn sums(&self) -> usize {
        if !self.is_gradient && self.sizes.cell.gates() > 1 { 4 } else { 1 }
    }

    /// In one sample's messages.
    pub fn chunks(&self) -> usize {
        (self.sizes.hidden * self.message()).div_ceil(4)
    }

    /// The floats of a chunk that are not padding.
    pub fn used_inputs(&self) -> usize {
        if self.message() == 4 { self.sizes.cell.gates() } else { 4 }
    }

    /// The weights between one chunk and one column.
    pub fn chunk_weights(&self) -> usize {
        self.used_inputs() * if self.sums() == 4 { self.sizes.cell.gates() } else { 4 }
    }

    /// The macros that follow from the batch and the frames.
    pub fn free_sizes(&self) -> [(&'static str, usize); 5] {
        let Self { sizes, is_gradient } = *self;
        let sequence = if is_gradient { Sequence::RecurrenceGradient(sizes) } else { Sequence::Recurrence(sizes) };
        let offset = |part| sequence.offset(part).unwrap_or_default();
        [
            ("FRAMES", sizes.frames),
            ("BATCH", sizes.batch),
            ("STATES_AT", offset(if is_gradient { Part::InitialGradient } else { Part::Finals })),
            ("TAPE_AT", offset(Part::Tape)),
            ("PRODUCT_AT", offset(Part::ProductGradient)),
        ]
    }

    fn macros(&self) -> [(&'static str, usize); 9] {
        let Self { sizes, is_gradient } = *self;
        [
            ("DIRECTIONS", self.directions()),
            ("HIDDEN", sizes.hidden),
            ("GATES", sizes.cell.gates()),
            ("IS_GRADIENT", is_gradient.into()),
            ("IS_RELU", (sizes.cell == Cell::Relu).into()),
            ("RESETS_FIRST", (sizes.cell == Cell::GruResetFirst).into()),
            ("IS_REVERSED", (sizes.direction == Direction::Reverse).into()),
            ("HAS_CARRY", sizes.has_carry.into()),
            ("HAS_TAPE", sizes.has_tape.into()),
        ]
    }
}

/// The share of one work-group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub problem: Problem,
    pub units: usize,
    /// The work-groups that share a sample's units.
    pub slices: usize,
    pub teams: usize,
    /// Its samples.
    pub rows: usize,
}

impl Layout {
    /// With as many teams as `items` work-items make, and at least one. Its units must fill whole columns.
    pub fn new(problem: Problem, units: usize, rows: usize, items: usize) -> Self {
        let (slices, chunks) = (problem.sizes.hidden.next_multiple_of(4).div_ceil(units), problem.chunks());
        let most = (items / (units * problem.sums() / 4)).clamp(1, chunks);
        Self {
            problem,
            units,
            slices,
            teams: chunks.div_ceil(chunks.div_ceil(most)),
            rows: rows.min(problem.sizes.batch),
        }
    }

    /// As [`Self::new`], in this many slices.
    pub fn sliced(problem: Problem, slices: usize, rows: usize, items: usize) -> Self {
        // At least two work-items: rusticl gets the gradient wrong with one.
        let units = problem.sizes.hidden.div_ceil(slices).next_multiple_of(4).max(8 / problem.sums());
        Self { slices, ..Self::new(problem, units, rows, items) }
    }

    /// The work-items that multiply.
    pub fn items(&self) -> usize {
        self.units * self.problem.sums() / 4 * self.teams
    }

    /// The chunks of each.
    pub fn depth(&self) -> usize {
        self.problem.chunks().div_ceil(self.teams)
    }

    pub fn groups(&self) -> usize {
        self.problem.directions() * self.problem.sizes.batch.div_ceil(self.rows) * self.slices
    }

    /// The float4s of all the weights, as `kernels/recurrence_pack.cl` lays them out.
    pub fn packed(&self) -> usize {
        (self.problem.directions() * self.slices * self.problem.used_inputs() * self.items())
            .saturating_mul(self.depth())
    }

    pub fn macros(&self) -> Vec<(&'static str, usize)> {
        let own = [("UNITS", self.units), ("SLICES", self.slices), ("TEAMS", self.teams), ("ROWS", self.rows)];
        [&self.problem.macros()[..], &own].concat()
    }
}
