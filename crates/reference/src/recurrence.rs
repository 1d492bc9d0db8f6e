//! Recurrences and their gradients, one sample and one direction at a time.

use sextant_graph::sequence::{Cell, Part, Recurrence, Sequence, real_frames};

use crate::array::Array;

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// One sample in one direction.
struct Track<'a> {
    sequence: Sequence,
    sizes: Recurrence,
    operands: &'a [&'a Array],
    sample: usize,
    direction: usize,
}

impl Track<'_> {
    /// Where its row starts in a tensor of `[any, B, D, width]`.
    fn at(&self, outer: usize, width: usize) -> usize {
        ((outer * self.sizes.batch + self.sample) * self.sizes.direction.count() + self.direction) * width
    }

    fn operand(&self, part: Part) -> &[f64] {
        self.sequence.position(part).map_or(&[], |position| &self.operands[position].values)
    }

    fn read(&self, part: Part, outer: usize, width: usize) -> &[f64] {
        &self.operand(part)[self.at(outer, width)..][..width]
    }

    fn write(&self, result: &mut [f64], part: Part, outer: usize, row: &[f64]) {
        if let Some(offset) = self.sequence.offset(part) {
            result[offset + self.at(outer, row.len())..][..row.len()].copy_from_slice(row);
        }
    }

    /// Its real frames, in the order of the forward pass.
    fn frames(&self) -> Vec<usize> {
        let len = real_frames(self.operand(Part::Lengths)[self.sample] as f32, self.sizes.frames);
        if self.sizes.direction.is_reverse(self.direction) { (0..len).rev().collect() } else { (0..len).collect() }
    }

    fn states(&self, part: Part) -> Vec<Vec<f64>> {
        (0..self.sizes.cell.states()).map(|state| self.read(part, state, self.sizes.hidden).to_vec()).collect()
    }

    fn carry(&self, frame: usize, states: &mut [Vec<f64>]) {
        if let Some(factor) = self.operand(Part::Carry).get(frame * self.sizes.batch + self.sample) {
            states.iter_mut().flatten().for_each(|value| *value *= factor);
        }
    }

    fn weights(&self, gate: usize) -> impl Iterator<Item = &[f64]> {
        let (hidden, block) = (self.sizes.hidden, self.direction * self.sizes.cell.gates() + gate);
        self.operand(Part::Weights)[block * hidden * hidden..].chunks(hidden).take(hidden)
    }

    fn product(&self, gate: usize, inputs: &[f64]) -> Vec<f64> {
        self.weights(gate).map(|row| row.iter().zip(inputs).map(|(weight, input)| weight * input).sum()).collect()
    }

    /// Adds the product with a gate's transposed weights to `sums`.
    fn spread(&self, gate: usize, gradients: &[f64], sums: &mut [f64]) {
        for (row, gradient) in self.weights(gate).zip(gradients) {
            sums.iter_mut().zip(row).for_each(|(sum, weight)| *sum += weight * gradient);
        }
    }

    fn each(&self, unit: impl Fn(usize) -> f64) -> Vec<f64> {
        (0..self.sizes.hidden).map(unit).collect()
    }

    /// The new states, and the tape's planes after the first.
    fn advance(&self, frame: usize, states: &[Vec<f64>]) -> (Vec<Vec<f64>>, Vec<Vec<f64>>) {
        let (Recurrence { cell, hidden, .. }, h) = (self.sizes, &states[0]);
        let x = self.read(Part::Projected, frame, cell.gates() * hidden);
        let gate = |index: usize, inputs: &[f64], function: fn(f64) -> f64| {
            let product = self.product(index, inputs);
            self.each(|u| function(x[index * hidden + u] + product[u]))
        };
        match cell {
            Cell::Tanh | Cell::Relu => {
                let next =
                    gate(0, h, if cell == Cell::Tanh { f64::tanh } else { |sum| if sum < 0.0 { 0.0 } else { sum } });
                (vec![next.clone()], vec![next])
            }
            Cell::Lstm => {
                let [i, f, g, o] =
                    [0, 1, 2, 3].map(|index| gate(index, h, if index == 2 { f64::tanh } else { sigmoid }));
                let c = self.each(|u| f[u] * states[1][u] + i[u] * g[u]);
                (vec![self.each(|u| o[u] * c[u].tanh()), c], vec![i, f, g, o, states[1].clone()])
            }
            Cell::Gru | Cell::GruResetFirst => {
                let (r, z) = (gate(0, h, sigmoid), gate(1, h, sigmoid));
                let (n, kept) = if cell == Cell::Gru {
                    let (product, bias) = (self.product(2, h), &self.operand(Part::Bias)[self.direction * hidden..]);
                    let biased = self.each(|u| product[u] + bias[u]);
                    (self.each(|u| (x[2 * hidden + u] + r[u] * biased[u]).tanh()), biased)
                } else {
                    let reset = self.each(|u| r[u] * h[u]);
                    (gate(2, &reset, f64::tanh), reset)
                };
                (vec![self.each(|u| (1.0 - z[u]) * n[u] + z[u] * h[u])], vec![r, z, n, kept])
            }
        }
    }

    fn forward(&self, result: &mut [f64]) {
        let mut states = self.states(Part::Initial);
        for frame in self.frames() {
            self.carry(frame, &mut states);
            let (next, planes) = self.advance(frame, &states);
            for (plane, row) in std::iter::once(&states[0]).chain(&planes).enumerate() {
                self.write(result, Part::Tape, plane * self.sizes.frames + frame, row);
            }
            self.write(result, Part::Outputs, frame, &next[0]);
            states = next;
        }
        states.iter().enumerate().for_each(|(state, row)| self.write(result, Part::Finals, state, row));
    }

    /// From the gradients of the states that leave a frame, those of the states that enter it.
    fn retreat(&self, frame: usize, leaving: &[Vec<f64>], result: &mut [f64]) -> Vec<Vec<f64>> {
        let Recurrence { cell, hidden, frames, .. } = self.sizes;
        let plane = |index: usize| self.read(Part::Tape, index * frames + frame, hidden);
        let output = self.read(Part::OutputGradient, frame, hidden);
        let dh = self.each(|u| leaving[0][u] + output[u]);
        let mut entering = vec![vec![0.0; hidden]; cell.states()];
        let sums = match cell {
            Cell::Tanh => vec![self.each(|u| dh[u] * (1.0 - plane(1)[u].powi(2)))],
            Cell::Relu => vec![self.each(|u| if plane(1)[u] > 0.0 { dh[u] } else { 0.0 })],
            Cell::Lstm => {
                let [i, f, g, o, c] = [1, 2, 3, 4, 5].map(plane);
                let squashed = self.each(|u| (f[u] * c[u] + i[u] * g[u]).tanh());
                let dc = self.each(|u| leaving[1][u] + dh[u] * o[u] * (1.0 - squashed[u].powi(2)));
                entering[1] = self.each(|u| dc[u] * f[u]);
                vec![
                    self.each(|u| dc[u] * g[u] * i[u] * (1.0 - i[u])),
                    self.each(|u| dc[u] * c[u] * f[u] * (1.0 - f[u])),
                    self.each(|u| dc[u] * i[u] * (1.0 - g[u].powi(2))),
                    self.each(|u| dh[u] * squashed[u] * o[u] * (1.0 - o[u])),
                ]
            }
            Cell::Gru | Cell::GruResetFirst => {
                let [h, r, z, n, kept] = [0, 1, 2, 3, 4].map(plane);
                let dn = self.each(|u| dh[u] * (1.0 - z[u]) * (1.0 - n[u].powi(2)));
                let dr = if cell == Cell::Gru {
                    let product = self.each(|u| dn[u] * r[u]);
                    self.write(result, Part::ProductGradient, frame, &product);
                    self.spread(2, &product, &mut entering[0]);
                    self.each(|u| dn[u] * kept[u])
                } else {
                    let mut reset = vec![0.0; hidden];
                    self.spread(2, &dn, &mut reset);
                    entering[0] = self.each(|u| reset[u] * r[u]);
                    self.each(|u| reset[u] * h[u])
                };
                entering[0] = self.each(|u| entering[0][u] + dh[u] * z[u]);
                let dz = self.each(|u| dh[u] * (h[u] - n[u]) * z[u] * (1.0 - z[u]));
                vec![self.each(|u| dr[u] * r[u] * (1.0 - r[u])), dz, dn]
            }
        };
        let plain = if cell.gates() == 3 { 2 } else { cell.gates() };
        (0..plain).for_each(|gate| self.spread(gate, &sums[gate], &mut entering[0]));
        self.write(result, Part::ProjectedGradient, frame, &sums.concat());
        entering
    }

    fn backward(&self, result: &mut [f64]) {
        let mut gradients = self.states(Part::FinalGradient);
        for frame in self.frames().into_iter().rev() {
            gradients = self.retreat(frame, &gradients, result);
            self.carry(frame, &mut gradients);
        }
        gradients.iter().enumerate().for_each(|(state, row)| self.write(result, Part::InitialGradient, state, row));
    }
}

/// Fills in `result`, which holds zeros.
pub fn walk(sequence: Sequence, sizes: Recurrence, operands: &[&Array], result: &mut [f64]) {
    for sample in 0..sizes.batch {
        for direction in 0..sizes.direction.count() {
            let track = Track { sequence, sizes, operands, sample, direction };
            if let Sequence::Recurrence(_) = sequence { track.forward(result) } else { track.backward(result) }
        }
    }
}
