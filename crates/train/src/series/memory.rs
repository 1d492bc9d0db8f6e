//! The LSTM's path: training it, and deciding how much it counts.

use std::ops::ControlFlow;
use std::sync::Arc;

use sextant_graph::{Error, Filler, Model, Result, Tensor, Term, Weight};
use sextant_runtime::Target;

use super::changes::{Changes, Scaling, scattered};
use super::leads::deviations;
use super::least_squares::dot;
use super::linear::{Line, Sight};
use super::network::{self, tensor};
use crate::{Decay, Learner, Method, Policy, Schedule, Setup, Solver, Tick};

const BATCH: usize = 32;
/// Every inference has a batch of this size, so that it needs one set of kernels.
pub const TEST_BATCH: usize = 256;
const MAX_TESTED: usize = 4 * TEST_BATCH;
/// The tests in a lesson, and how many in a row may give no lower loss.
const TESTS: u64 = 20;
const PATIENCE: u64 = 5;

/// The rows on which it is tested fall into so many stretches, which must agree that it helps.
const STRETCHES: usize = 8;

/// One spell of training.
pub struct Lesson<'a> {
    pub changes: &'a Changes,
    pub iterations: u64,
    pub rate: f64,
    pub seed: u64,
    pub target: &'a Target,
}

/// An LSTM, and the linear path whose errors it learns. That reads no more than the LSTM does, because the errors of a
/// longer one would be noise to it.
pub struct Memory {
    sight: Sight,
    base: Vec<Line>,
    /// For each step, the root mean square of those errors.
    sizes: Vec<f64>,
    pupil: Model,
    /// What this path counts for, from 0 to 1. The long linear path has the rest.
    pub share: f64,
}

fn root_mean_square(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value * value, count + 1.0));
    (sum / f64::max(count, 1.0)).sqrt().max(1e-3)
}

impl Memory {
    pub fn new(changes: &Changes, sight: Sight, base: Vec<Line>, seed: u64) -> Result<Self> {
        let origins = changes.origins(sight.frames, 1, MAX_TESTED);
        let size = |(step, line): (usize, &Line)| {
            root_mean_square(origins.iter().filter_map(|&at| Some(changes.after(at, step)? - line.at(changes, at))))
        };
        let sums: Vec<Vec<f64>> = deviations(sight.frames).collect();
        let spread = |column: usize| {
            let frames = origins.iter().map(|&origin| changes.before(column, origin, sight.frames));
            root_mean_square(frames.flat_map(|frames| sums.iter().map(|taps| dot(taps, frames))))
        };
        let pupil = network::pupil(sight, BATCH, &(0..changes.columns.len()).map(spread).collect::<Vec<_>>(), seed)?;
        Ok(Self { sight, sizes: (1..).zip(&base).map(size).collect(), base, pupil, share: 0.0 })
    }

    /// What a step counts for. The mean is 1, of which the horizon has a third.
    fn emphasis(&self, step: usize) -> f64 {
        (2.0 + if step == self.sight.horizon { self.sight.reach as f64 } else { 0.0 }) / 3.0
    }

    fn frames(&self, changes: &Changes, origins: &[usize]) -> Result<Tensor> {
        let (columns, frames) = (changes.columns.len(), self.sight.frames);
        let sample = |&origin: &usize| (0..columns).flat_map(move |column| changes.before(column, origin, frames));
        tensor(&[origins.len(), columns, frames], origins.iter().flat_map(sample).copied())
    }

    /// For each origin and step, the target and what it counts for, which is 0 from row `end` on.
    fn targets(&self, changes: &Changes, origins: &[usize], end: usize) -> (Vec<f64>, Vec<f64>) {
        let target = |origin: usize, step: usize| match changes.after(origin, step).filter(|_| origin + step < end) {
            Some(moved) => {
                ((moved - self.base[step - 1].at(changes, origin)) / self.sizes[step - 1], self.emphasis(step))
            }
            None => (0.0, 0.0),
        };
        origins.iter().flat_map(|&origin| (1..=self.sight.reach).map(move |step| target(origin, step))).unzip()
    }

    fn answers(&self, learner: &mut Learner, net: &Arc<Model>, batches: &[Tensor]) -> Result<Vec<f64>> {
        let mut answers = Vec::new();
        for batch in batches {
            let outputs = learner.infer(net, &[(net.inputs[0].tensor, batch.clone())], &net.outputs)?;
            answers.extend(outputs[0].values::<f32>()?.iter().copied().map(f64::from));
        }
        Ok(answers)
    }

    /// Trains on all but the latest rows, keeps the weights that did best on those, and weighs the result against
    /// `rival` there. `watch` is told of each update.
    pub fn learn(
        &mut self,
        Lesson { changes, iterations, rate, seed, target }: Lesson<'_>,
        rival: &[Line],
        watch: &mut dyn FnMut() -> ControlFlow<()>,
    ) -> Result<()> {
        let (rows, Sight { horizon, reach, frames, longest }) = (changes.rows(), self.sight);
        let end = (rows - (rows * 3 / 20).max(horizon + 4)).max(longest + 1);
        let (taught, tested) = changes.origins(frames, 1, usize::MAX).into_iter().partition(|origin| origin + 1 < end);
        let (taught, tested): (Vec<usize>, _) = (taught, scattered(tested, MAX_TESTED));
        if taught.is_empty() || tested.is_empty() {
            return Ok(());
        }
        let filled: Vec<_> = tested.iter().copied().cycle().take(tested.len().next_multiple_of(TEST_BATCH)).collect();
        let batches = filled.chunks(TEST_BATCH).map(|part| self.frames(changes, part)).collect::<Result<Vec<_>>>()?;
        let (targets, shares) = self.targets(changes, &tested, rows);
        let loss = |answers: &[f64]| -> f64 {
            answers.iter().zip(&targets).zip(&shares).map(|((got, wanted), share)| share * (got - wanted).powi(2)).sum()
        };

        let method = Method::Adam { second_momentum: 0.99, delta: 1e-8 };
        let solver = Solver { method, decay: Decay::L2(0.0), clip: Some(1.0), batches: 1 };
        let setup = Setup {
            solver,
            shapes: self.pupil.default_shapes()?,
            reported: Vec::new(),
            averaged: 1,
            seed,
            ranks: Default::default(),
        };
        let net = Arc::new(self.pupil.clone());
        let mut learner = Learner::new(net.clone(), target.clone(), setup)?;
        let rates = Schedule { warm_up: 30, ..Schedule::new(rate, Policy::Poly { power: 1.0, end: iterations }) };
        let (mut best, mut waited) = (self.answers(&mut learner, &net, &batches)?, 0);
        let untaught = loss(&vec![0.0; targets.len()]);
        for iteration in 0..iterations {
            let draws = Filler::Uniform { min: 0.0, max: 1.0 }.draw(&[BATCH], seed.rotate_left(32) ^ iteration)?;
            let pick = |&draw: &f32| taught[(f64::from(draw) * taught.len() as f64) as usize % taught.len()];
            let origins: Vec<usize> = draws.values::<f32>()?.iter().map(pick).collect();
            learner.step(Tick { iteration, rate: rates.at(iteration) as f32, momentum: 0.9 }, || {
                let (targets, shares) = self.targets(changes, &origins, end);
                let shape = [BATCH, reach];
                Ok(vec![self.frames(changes, &origins)?, tensor(&shape, targets)?, tensor(&shape, shares)?])
            })?;
            let is_last = watch().is_break() || iteration + 1 == iterations;
            if is_last || (iteration + 1).is_multiple_of(iterations.div_ceil(TESTS)) {
                if let Some(batch) = learner.failure()? {
                    return Err(Error::invalid(format!("the loss of update {} is not finite", batch + 1))
                        .with_help(format!("check the device with {}", Term::Doctor(target.id()))));
                }
                let answers = self.answers(&mut learner, &net, &batches)?;
                waited += 1;
                if loss(&answers) < loss(&best) {
                    (best, waited) = (answers, 0);
                    for (name, values) in learner.weights()? {
                        self.pupil.weights.insert(name, Weight::from_tensor(&values)?);
                    }
                }
                // One that has learned much goes on, because most of its precision comes as the rate falls.
                if is_last || waited >= PATIENCE && loss(&best) > 0.7 * untaught {
                    break;
                }
            }
        }
        self.share = self.weigh(changes, &tested, &best, rival);
        Ok(())
    }

    /// The share that gives the least error at these origins, or 0 if that may be chance.
    fn weigh(&self, changes: &Changes, origins: &[usize], answers: &[f64], rival: &[Line]) -> f64 {
        let (mut agreements, mut errors, mut distances) = ([0.0; STRETCHES], 0.0, 0.0);
        for (index, (&origin, answers)) in origins.iter().zip(answers.chunks(self.sight.reach)).enumerate() {
            for (at, (answer, size)) in answers.iter().zip(&self.sizes).enumerate() {
                let Some(moved) = changes.after(origin, at + 1) else { continue };
                let (other, weight) = (rival[at].at(changes, origin), self.emphasis(at + 1) / (size * size));
                let (error, distance) = (moved - other, self.base[at].at(changes, origin) + answer * size - other);
                agreements[index * STRETCHES / origins.len()] += weight * error * distance;
                errors += weight * error * error;
                distances += weight * distance * distance;
            }
        }
        let (total, count) = (agreements.iter().sum::<f64>(), STRETCHES as f64);
        let doubt = ((dot(&agreements, &agreements) * count - total * total).max(0.0) / (count - 1.0)).sqrt();
        let is_plain =
            origins.len() >= 2 * STRETCHES && total > 3.0 * doubt && total * total > 0.02 * errors * distances;
        match is_plain {
            // Where it is far ahead, the rival would only lengthen the window.
            true if errors - 2.0 * total + distances < 0.25 * errors => 1.0,
            true => ((total - doubt) / distances).min(1.0),
            false => 0.0,
        }
    }

    /// The forecaster that mixes this path with `rival`.
    pub fn product(&self, scaling: &Scaling, rival: &[Line]) -> Result<Model> {
        let mut lines = vec![Line::default(); self.sight.reach];
        for ((line, own), other) in lines.iter_mut().zip(&self.base).zip(rival) {
            line.add(own, self.share);
            line.add(other, 1.0 - self.share);
        }
        let gains: Vec<f64> = self.sizes.iter().map(|size| size * self.share).collect();
        network::product(scaling, self.sight, &lines, &self.pupil, &gains)
    }
}
