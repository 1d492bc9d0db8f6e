//! What each output of a recurrence, or of its gradient, may be.
//!
//! A recurrence can be chaotic, and then no bound on its distance from the exact one is of use. So once a value has
//! been judged, the kernel's own takes its place, and each frame answers only for its own arithmetic. An error is
//! carried from frame to frame only in what is not stored: an LSTM's cell without a tape, the gradient of that cell,
//! and what a GRU's update gate lets through. Each of those is multiplied by a gate, so the error fades.

use sextant_graph::Result;
use sextant_graph::sequence::{Cell, Part, Recurrence, Sequence, real_frames};

use super::Visit;
use super::near::Near;
use super::products::{Matrix, Sums};
use crate::check::bounds::Bound;
use crate::check::oracle::Inputs;

/// A value for each unit.
type Row = Vec<Near>;

/// One sample in one direction.
struct Track<'a, V> {
    sizes: Recurrence,
    operands: &'a [(Part, &'a [f32])],
    /// Where each result starts.
    results: &'a [(Part, usize)],
    /// For each gate; transposed for the gradient.
    weights: &'a [Matrix<'a>],
    growth: f64,
    sample: usize,
    direction: usize,
    visit: &'a mut V,
}

fn find<T: Copy>(parts: &[(Part, T)], wanted: Part) -> Option<T> {
    parts.iter().find(|(part, _)| *part == wanted).map(|&(_, found)| found)
}

fn each(hidden: usize, unit: impl Fn(usize) -> Near) -> Row {
    (0..hidden).map(unit).collect()
}

impl<'a, V: Visit> Track<'a, V> {
    /// The rows that a part has for each frame of a track, if it is not the tape.
    fn rows(&self, part: Part) -> usize {
        if matches!(part, Part::Projected | Part::ProjectedGradient) { self.sizes.cell.gates() } else { 1 }
    }

    /// Where a row starts. `outer` is a frame or a state, and `inner` a gate or a plane of the tape.
    fn at(&self, part: Part, outer: usize, inner: usize) -> usize {
        let Recurrence { frames, batch, direction, hidden, .. } = self.sizes;
        let (outer, inner) = if part == Part::Tape { (inner * frames + outer, 0) } else { (outer, inner) };
        (((outer * batch + self.sample) * direction.count() + self.direction) * self.rows(part) + inner) * hidden
    }

    fn operand(&self, part: Part) -> &'a [f32] {
        find(self.operands, part).unwrap_or_default()
    }

    fn read(&self, part: Part, outer: usize, inner: usize) -> impl Fn(usize) -> Near + Copy + use<'a, V> {
        let row = &self.operand(part)[self.at(part, outer, inner)..][..self.sizes.hidden];
        move |unit| Near::of(row[unit])
    }

    /// Has a row judged if it is stored, and then gives the kernel's own.
    fn settle(&mut self, part: Part, outer: usize, inner: usize, mut row: Row) -> Row {
        if let Some(start) = find(self.results, part).map(|offset| offset + self.at(part, outer, inner)) {
            row.iter_mut().zip(start..).for_each(|(near, at)| *near = Near::of((self.visit)(at, near.bound())));
        }
        row
    }

    fn len(&self) -> usize {
        real_frames(self.operand(Part::Lengths)[self.sample], self.sizes.frames)
    }

    /// Its real frames, in the order of the forward pass.
    fn frames(&self) -> impl DoubleEndedIterator<Item = usize> + use<V> {
        let (len, is_reverse) = (self.len(), self.sizes.direction.is_reverse(self.direction));
        (0..len).map(move |turn| if is_reverse { len - 1 - turn } else { turn })
    }

    fn carry(&self, frame: usize) -> Option<f32> {
        self.operand(Part::Carry).get(frame * self.sizes.batch + self.sample).copied()
    }

    fn padding(&mut self) {
        for &(part, offset) in self.results {
            let rows = match part {
                Part::Finals | Part::InitialGradient => 0,
                Part::Tape => self.sizes.cell.tape_planes(),
                _ => self.rows(part),
            };
            for (frame, row) in (self.len()..self.sizes.frames).flat_map(|frame| (0..rows).map(move |row| (frame, row)))
            {
                let start = offset + self.at(part, frame, row);
                (start..start + self.sizes.hidden).for_each(|at| _ = (self.visit)(at, Bound::of(0.0)));
            }
        }
    }

    /// A gate whose sum is its projected input and a product with `vector`.
    fn gate(&mut self, frame: usize, gate: usize, vector: &[Near], function: impl Fn(Near) -> Near) -> Row {
        let sums = Sums::zeros(vector.len()).plus(self.read(Part::Projected, frame, gate));
        let row = sums.plus_product(&self.weights[gate], vector).finish(self.growth).map(function).collect();
        self.settle(Part::Tape, frame, 1 + gate, row)
    }

    /// The hidden state that leaves a frame. `c` is an LSTM's other state.
    fn advance(&mut self, frame: usize, h: &[Near], c: &mut Row) -> Row {
        let Recurrence { cell, hidden, .. } = self.sizes;
        match cell {
            Cell::Tanh => self.gate(frame, 0, h, Near::tanh),
            Cell::Relu => self.gate(frame, 0, h, Near::relu),
            Cell::Lstm => {
                let entering = self.settle(Part::Tape, frame, 5, std::mem::take(c));
                let [i, f, o] = [0, 1, 3].map(|gate| self.gate(frame, gate, h, Near::sigmoid));
                let g = self.gate(frame, 2, h, Near::tanh);
                *c = each(hidden, |u| f[u] * entering[u] + i[u] * g[u]);
                each(hidden, |u| o[u] * c[u].tanh())
            }
            Cell::Gru | Cell::GruResetFirst => {
                let [r, z] = [0, 1].map(|gate| self.gate(frame, gate, h, Near::sigmoid));
                let n = if cell == Cell::Gru {
                    let bias = &self.operand(Part::Bias)[self.direction * hidden..];
                    let sums = Sums::zeros(hidden).plus(|u| Near::of(bias[u])).plus_product(&self.weights[2], h);
                    let biased = self.settle(Part::Tape, frame, 4, sums.finish(self.growth).collect());
                    let x = self.read(Part::Projected, frame, 2);
                    self.settle(Part::Tape, frame, 3, each(hidden, |u| (x(u) + r[u] * biased[u]).tanh()))
                } else {
                    let reset = self.settle(Part::Tape, frame, 4, each(hidden, |u| r[u] * h[u]));
                    self.gate(frame, 2, &reset, Near::tanh)
                };
                each(hidden, |u| (n[u] + z[u] * (h[u] - n[u])).or_rounding(2.0 * (n[u].value.abs() + h[u].value.abs())))
            }
        }
    }

    /// An LSTM's second state, or its gradient. Other cells have none.
    fn second(&self, part: Part) -> Row {
        if self.sizes.cell == Cell::Lstm { each(self.sizes.hidden, self.read(part, 1, 0)) } else { Row::new() }
    }

    fn forward(&mut self) {
        let (mut h, mut c) = (each(self.sizes.hidden, self.read(Part::Initial, 0, 0)), self.second(Part::Initial));
        for frame in self.frames() {
            if let Some(factor) = self.carry(frame) {
                h.iter_mut().chain(&mut c).for_each(|state| *state = *state * Near::of(factor));
            }
            let entering = self.settle(Part::Tape, frame, 0, h);
            let leaving = self.advance(frame, &entering, &mut c);
            h = self.settle(Part::Outputs, frame, 0, leaving);
        }
        self.settle(Part::Finals, 0, 0, h);
        self.settle(Part::Finals, 1, 0, c);
    }

    /// Has the gradient of a gate's sum judged, and adds what it sends back through the weights to `sums`.
    fn spread(&mut self, frame: usize, gate: usize, sums: Sums, gradient: impl Fn(usize) -> Near) -> Sums {
        let own = self.settle(Part::ProjectedGradient, frame, gate, each(self.sizes.hidden, gradient));
        sums.plus_product(&self.weights[gate], &own)
    }

    /// From the gradient of the hidden state that leaves a frame, that of the one that enters it. `dc` is that of an
    /// LSTM's other state.
    fn retreat(&mut self, frame: usize, dh: &[Near], dc: &mut Row) -> Sums {
        let Recurrence { cell, hidden, .. } = self.sizes;
        let (plane, sums) = (|index: usize| self.read(Part::Tape, frame, index), Sums::zeros(hidden));
        match cell {
            Cell::Tanh => {
                let y = plane(1);
                self.spread(frame, 0, sums, |u| dh[u] * y(u).tanh_slope())
            }
            Cell::Relu => {
                let y = plane(1);
                self.spread(frame, 0, sums, |u| match y(u).value as f32 {
                    y if y.is_nan() || y.is_subnormal() => dh[u] * Near { value: 0.5, error: 0.5 },
                    y if y > 0.0 => dh[u],
                    _ => Near::of(0.0),
                })
            }
            Cell::Lstm => {
                let [i, f, g, o, c] = [1, 2, 3, 4, 5].map(plane);
                let squashed = each(hidden, |u| (f(u) * c(u) + i(u) * g(u)).tanh());
                let whole = each(hidden, |u| dc[u] + dh[u] * o(u) * squashed[u].tanh_slope());
                *dc = each(hidden, |u| whole[u] * f(u));
                let sums = self.spread(frame, 0, sums, |u| whole[u] * g(u) * i(u).sigmoid_slope());
                let sums = self.spread(frame, 1, sums, |u| whole[u] * c(u) * f(u).sigmoid_slope());
                let sums = self.spread(frame, 2, sums, |u| whole[u] * i(u) * g(u).tanh_slope());
                self.spread(frame, 3, sums, |u| dh[u] * squashed[u] * o(u).sigmoid_slope())
            }
            Cell::Gru | Cell::GruResetFirst => {
                let [h, r, z, n, kept] = [0, 1, 2, 3, 4].map(plane);
                let passed = |u: usize| (dh[u] * (Near::ONE - z(u))).or_rounding(dh[u].value.abs());
                let dn =
                    self.settle(Part::ProjectedGradient, frame, 2, each(hidden, |u| passed(u) * n(u).tanh_slope()));
                let (sums, dr) = if cell == Cell::Gru {
                    let product = self.settle(Part::ProductGradient, frame, 0, each(hidden, |u| dn[u] * r(u)));
                    (sums.plus_product(&self.weights[2], &product), each(hidden, |u| dn[u] * kept(u)))
                } else {
                    let reset: Row =
                        Sums::zeros(hidden).plus_product(&self.weights[2], &dn).finish(self.growth).collect();
                    (sums.plus(|u| reset[u] * r(u)), each(hidden, |u| reset[u] * h(u)))
                };
                let sums = self.spread(frame, 0, sums.plus(|u| dh[u] * z(u)), |u| dr[u] * r(u).sigmoid_slope());
                self.spread(frame, 1, sums, |u| dh[u] * (h(u) - n(u)) * z(u).sigmoid_slope())
            }
        }
    }

    fn backward(&mut self) {
        let mut sums = Sums::zeros(self.sizes.hidden).plus(self.read(Part::FinalGradient, 0, 0));
        let mut dc = self.second(Part::FinalGradient);
        for frame in self.frames().rev() {
            let dh: Row = sums.plus(self.read(Part::OutputGradient, frame, 0)).finish(self.growth).collect();
            sums = self.retreat(frame, &dh, &mut dc);
            if let Some(factor) = self.carry(frame) {
                sums = sums.times(factor);
                dc.iter_mut().for_each(|gradient| *gradient = *gradient * Near::of(factor));
            }
        }
        self.settle(Part::InitialGradient, 0, 0, sums.finish(self.growth).collect());
        self.settle(Part::InitialGradient, 1, 0, dc);
    }
}

/// See [`super::outputs`].
pub fn outputs(
    sequence: Sequence,
    sizes: Recurrence,
    inputs: &Inputs,
    growth: f64,
    mut visit: impl Visit,
) -> Result<()> {
    let parts = sequence.operands().into_iter().map(|(part, _)| part);
    let operands: &Vec<_> = &parts.zip(inputs.memory.iter().map(Vec::as_slice)).collect();
    let start = |(part, _)| Some((part, sequence.offset(part)?));
    let results: &Vec<_> = &sequence.results().into_iter().filter_map(start).collect();
    let (is_gradient, gates) = (matches!(sequence, Sequence::RecurrenceGradient(_)), sizes.cell.gates());
    let all = (find(operands, Part::Weights).unwrap_or_default(), inputs.filter.as_ref());
    for direction in 0..sizes.direction.count() {
        let matrix = |gate| Matrix::new(all, direction * gates + gate, sizes.hidden, is_gradient);
        let weights = &(0..gates).map(matrix).collect::<Result<Vec<_>>>()?;
        for sample in 0..sizes.batch {
            let mut track = Track { sizes, operands, results, weights, growth, sample, direction, visit: &mut visit };
            match is_gradient {
                true => track.backward(),
                false => track.forward(),
            }
            track.padding();
        }
    }
    Ok(())
}
