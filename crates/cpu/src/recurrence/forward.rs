//! The cells, going forward.
//!
//! A track's state is rows of `H`: the hidden state that enters an even step, that of an odd step, then an LSTM's `c`,
//! or a reset-first GRU's `r h` and `z`. The carry has already been applied to them.

use std::ops::Range;

use sextant_graph::sequence::{Cell, Part};

use super::activation::Squash::{Sigmoid, Tanh};
use super::activation::{complement, squash, tanh};
use super::track::{Lanes, Pass, Phase, Places, Sizes, Track, Turn, clear};
use crate::routine::Memory;
use crate::vector::Vector;

pub struct Forward {
    sizes: Sizes,
    projected: *const f32,
    initial: *const f32,
    bias: *const f32,
    carry: *const f32,
    outputs: *mut f32,
    finals: *mut f32,
    tape: *mut f32,
}

// SAFETY: threads write separate units or separate tracks of the results, and only read the operands.
unsafe impl Sync for Forward {}

impl Forward {
    /// Where the states go that a track has after so many steps, and what they are multiplied by.
    #[inline(always)]
    unsafe fn destination(&self, track: Track, steps: usize) -> ([*mut f32; 2], f32) {
        let sizes = &self.sizes;
        if steps == track.len {
            return ([0, 1].map(|state| self.finals.wrapping_add(track.at(sizes, state))), 1.0);
        }
        // SAFETY: the caller vouches for the operands, and the frame is real.
        let carry = unsafe { track.carry(sizes, self.carry, track.frame(sizes, steps)) };
        ([steps % 2, 2].map(|row| track.state.wrapping_add(row * sizes.hidden)), carry)
    }
}

impl Pass for Forward {
    const IS_TRANSPOSED: bool = false;

    fn phases(sizes: &Sizes) -> Vec<Phase> {
        let inputs = [0, sizes.hidden];
        match sizes.cell {
            Cell::GruResetFirst => {
                vec![Phase { gates: 0..2, inputs }, Phase { gates: 2..3, inputs: [2 * sizes.hidden; 2] }]
            }
            cell => vec![Phase { gates: 0..cell.gates(), inputs }],
        }
    }

    fn state_len(sizes: &Sizes) -> usize {
        4 * sizes.hidden
    }

    fn bind(sizes: Sizes, places: &Places, memory: &Memory) -> Self {
        let [projected, initial, bias, carry] =
            [Part::Projected, Part::Initial, Part::Bias, Part::Carry].map(|part| places.operand(memory, part));
        let [outputs, finals, tape] = [Part::Outputs, Part::Finals, Part::Tape].map(|part| places.result(memory, part));
        Self { sizes, projected, initial, bias, carry, outputs, finals, tape }
    }

    #[inline(always)]
    unsafe fn begin<V: Vector>(&self, track: Track, units: Range<usize>) {
        let sizes = &self.sizes;
        // SAFETY: passed on from the caller.
        unsafe {
            let (to, carry) = self.destination(track, 0);
            for state in 0..sizes.states {
                let from = self.initial.add(track.at(sizes, state));
                Lanes::each::<V>(
                    &units,
                    #[inline(always)]
                    |lanes| lanes.store(to[state], lanes.load::<V>(from).mul(V::splat(carry))),
                );
            }
            for at in (track.len..sizes.frames).map(|frame| track.at(sizes, frame)) {
                clear(self.outputs.add(at), 1, 0, &units);
                clear(self.tape.wrapping_add(at), sizes.planes, self.sizes.plane, &units);
            }
        }
    }

    fn touched(&self, track: Track, step: usize, mut row: impl FnMut(*const f32)) {
        let Sizes { hidden, .. } = self.sizes;
        let at = track.at(&self.sizes, track.frame(&self.sizes, step));
        (0..self.sizes.gates).for_each(|gate| row(self.projected.wrapping_add(at * self.sizes.gates + gate * hidden)));
        row(self.outputs.wrapping_add(at));
        (0..self.sizes.planes).for_each(|plane| row(self.tape.wrapping_add(at + plane * self.sizes.plane)));
    }

    #[inline(always)]
    unsafe fn finish<V: Vector>(&self, track: Track, turn: Turn, units: Range<usize>, sums: *const f32) {
        let (sizes, Sizes { cell, hidden, plane, .. }) = (&self.sizes, self.sizes);
        let at = track.at(sizes, track.frame(sizes, turn.step));
        // SAFETY: passed on from the caller.
        unsafe {
            let (projected, output) = (self.projected.add(at * self.sizes.gates), self.outputs.add(at));
            let (tape, bias) = (self.tape.wrapping_add(at), self.bias.wrapping_add(track.direction * hidden));
            let [entering, kept, update] = [turn.step % 2, 2, 3].map(|row| track.state.add(row * hidden));
            let ([next, next_kept], carry) = self.destination(track, turn.step + 1);
            let carry = V::splat(carry);
            // Names each gate's product, and what is projected for it, in the work for each vector.
            macro_rules! cell {
                ($first:literal, |$lanes:ident, $($product:ident $x:ident),*| $work:block) => {
                    Lanes::each::<V>(&units, #[inline(always)] |$lanes| {
                        let gates = [$(stringify!($x)),*].len();
                        let mut sum = sums.add(($lanes.first - units.start) * gates);
                        let mut row = projected.add($first * hidden);
                        $(
                            let ($product, $x) = (V::load(sum), $lanes.load::<V>(row));
                            (sum, row) = (sum.add(V::LANES), row.wrapping_add(hidden));
                        )*
                        let _ = (sum, row);
                        $work
                    })
                };
            }
            macro_rules! leave {
                ($lanes:ident, $h:expr, $first_plane:literal, $taped:expr) => {{
                    let h = $h;
                    if sizes.planes > 0 {
                        $lanes.store_rows(tape.add($first_plane * plane), plane, $taped);
                    }
                    $lanes.store(output, h);
                    $lanes.store(next, h.mul(carry));
                }};
            }
            match (cell, turn.phase) {
                (Cell::Tanh, _) => cell!(0, |lanes, product x| {
                    let h = tanh(product.add(x));
                    leave!(lanes, h, 0, [lanes.load(entering), h])
                }),
                (Cell::Relu, _) => cell!(0, |lanes, product x| {
                    let h = V::splat(0.0).greater_or(product.add(x));
                    leave!(lanes, h, 0, [lanes.load(entering), h])
                }),
                (Cell::Lstm, _) => cell!(0, |lanes, i x_i, f x_f, g x_g, o x_o| {
                    let totals = [i.add(x_i), f.add(x_f), g.add(x_g), o.add(x_o)];
                    let [i, f, g, o] = squash([Sigmoid, Sigmoid, Tanh, Sigmoid], totals);
                    let c = lanes.load::<V>(kept);
                    let next_c = f.mul_add(c, i.mul(g));
                    lanes.store(next_kept, next_c.mul(carry));
                    leave!(lanes, o.mul(tanh(next_c)), 0, [lanes.load(entering), i, f, g, o, c])
                }),
                (Cell::Gru, _) => cell!(0, |lanes, r x_r, z x_z, n x_n| {
                    let ([r, z], biased) = (squash([Sigmoid; 2], [r.add(x_r), z.add(x_z)]), n.add(lanes.load(bias)));
                    let (n, h) = (tanh(r.mul_add(biased, x_n)), lanes.load(entering));
                    leave!(lanes, complement(z).mul_add(n, z.mul(h)), 0, [h, r, z, n, biased])
                }),
                (Cell::GruResetFirst, 0) => cell!(0, |lanes, r x_r, z x_z| {
                    let ([r, z], h) = (squash([Sigmoid; 2], [r.add(x_r), z.add(x_z)]), lanes.load(entering));
                    lanes.store_rows(kept, hidden, [r.mul(h), z]);
                    if sizes.planes > 0 {
                        lanes.store_rows(tape, plane, [h, r, z]);
                    }
                }),
                (Cell::GruResetFirst, _) => cell!(2, |lanes, n x_n| {
                    let (n, z, h) = (tanh(n.add(x_n)), lanes.load::<V>(update), lanes.load(entering));
                    leave!(lanes, complement(z).mul_add(n, z.mul(h)), 3, [n, lanes.load(kept)])
                }),
            }
        }
    }
}
