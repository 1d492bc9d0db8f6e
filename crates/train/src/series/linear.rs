//! The linear path: an average of simple models, weighted by how well each forecasts the latest rows.

use sextant_data::series::Step;

use super::autoregression::{Autoregression, baselines};
use super::changes::Changes;
use super::least_squares::dot;
use super::seasons::periods;

/// The most origins at which a model is judged.
const MAX_ORIGINS: usize = 1024;

/// The latest rows that are tested for a random walk, and the t-statistic that refutes one.
const MAX_TESTED: usize = 1 << 15;
const SIGNIFICANT: f64 = 3.3;

/// A model with less than this share of the best one's weight is left out, which keeps the window short.
const MIN_WEIGHT: f64 = 0.05;

/// How far a forecaster looks, in rows.
#[derive(Clone, Copy)]
pub struct Sight {
    /// The step that matters most.
    pub horizon: usize,
    /// The steps that one run gives.
    pub reach: usize,
    /// The changes that the LSTM reads.
    pub frames: usize,
    /// The most that anything may read.
    pub longest: usize,
}

/// How far the series will have moved at one step ahead, as a weighted sum of the latest changes.
#[derive(Clone, Default)]
pub struct Line {
    /// For each of the first columns. Each has a length of its own, and its last is for the origin.
    pub taps: Vec<Vec<f64>>,
    pub bias: f64,
}

impl Line {
    pub fn at(&self, changes: &Changes, origin: usize) -> f64 {
        let part = |(column, taps): (usize, &Vec<f64>)| dot(taps, changes.before(column, origin, taps.len()));
        self.bias + self.taps.iter().enumerate().map(part).sum::<f64>()
    }

    pub fn lags(&self) -> usize {
        self.taps.iter().map(Vec::len).max().unwrap_or(0)
    }

    pub fn add(&mut self, other: &Self, factor: f64) {
        if factor == 0.0 {
            return;
        }
        self.taps.resize(self.taps.len().max(other.taps.len()), Vec::new());
        for (taps, added) in self.taps.iter_mut().zip(&other.taps) {
            taps.splice(..0, vec![0.0; added.len().saturating_sub(taps.len())]);
            taps.iter_mut().rev().zip(added.iter().rev()).for_each(|(tap, added)| *tap += factor * added);
        }
        self.bias += factor * other.bias;
    }
}

/// The line for each step from 1 on, with the model's forecasts fed back into it.
fn unrolled(model: &Autoregression) -> impl Iterator<Item = Line> {
    let (mut change, mut total) = (Line { taps: vec![model.taps.clone()], bias: model.drift }, Line::default());
    std::iter::repeat_with(move || {
        total.add(&change, 1.0);
        let taps = &mut change.taps[0];
        taps.insert(0, 0.0);
        let newest = taps.pop().unwrap_or(0.0);
        taps.iter_mut().zip(&model.taps).for_each(|(tap, own)| *tap += newest * own);
        change.bias += newest * model.drift;
        total.clone()
    })
}

/// Whether the next change owes nothing that shows to a drift, to any one earlier change, or to their sums. Among many
/// models of a random walk some do well by chance, and none does again.
fn is_random_walk(changes: &Changes, periods: &[f64], sight: Sight) -> bool {
    let shows = |first: usize, feature: &dyn Fn(usize) -> f64| {
        let origins = changes.origins(first.max(changes.rows().saturating_sub(MAX_TESTED)), 1, MAX_TESTED);
        let (past, next): (Vec<f64>, Vec<f64>) =
            origins.iter().map(|&origin| (feature(origin), changes.columns[0][origin + 1])).unzip();
        let explained = dot(&past, &next).powi(2) / dot(&past, &past);
        explained * origins.len() as f64 > SIGNIFICANT.powi(2) * (dot(&next, &next) - explained)
    };
    let mut lags = (1..=sight.frames).chain(periods.iter().map(|period| period.round() as usize));
    let mut spans = (1..).map(|power| 1 << power).take_while(|&span| span <= sight.frames * 4 && span <= sight.longest);
    !(shows(0, &|_| 1.0)
        || lags.any(|lag| shows(lag, &|origin| changes.columns[0][origin + 1 - lag]))
        || spans.any(|span| shows(span, &|origin| changes.level[origin] - changes.level[origin - span])))
}

/// The forecasts on which all models are judged alike.
pub struct Trial<'c> {
    changes: &'c Changes,
    /// Steps in rising order, each with its share of the score and its origins.
    probes: Vec<(usize, f64, Vec<usize>)>,
    /// The rows that the origins span.
    span: f64,
}

impl<'c> Trial<'c> {
    pub fn new(changes: &'c Changes, sight: Sight) -> Self {
        let mut steps = vec![1, sight.reach.div_ceil(8), sight.reach.div_ceil(3), sight.reach, sight.horizon];
        steps.sort_unstable();
        steps.dedup();
        let first = sight.longest.max(changes.rows() / 2).min(changes.rows() - sight.reach - 1);
        let probe = |&step: &usize| {
            let share = 0.5 / steps.len() as f64 + if step == sight.horizon { 0.5 } else { 0.0 };
            (step, share, changes.origins(first, step, MAX_ORIGINS))
        };
        let probes = steps.iter().map(probe).filter(|(.., origins)| !origins.is_empty()).collect();
        Self { changes, probes, span: (changes.rows() - first) as f64 }
    }

    /// The mean logarithm of the mean squared error. `error` is given the origin, the forecast and the outcome.
    pub fn score(&self, lines: impl Iterator<Item = Line>, error: impl Fn(usize, f64, f64) -> f64) -> f64 {
        let mut lines = (1..).zip(lines);
        let part = |(step, share, origins): &(usize, f64, Vec<usize>)| {
            let (_, line) = lines.find(|(at, _)| at == step)?;
            let square = |&origin: &usize| {
                Some(error(origin, line.at(self.changes, origin), self.changes.after(origin, *step)?).powi(2))
            };
            Some(share * (origins.iter().filter_map(square).sum::<f64>() / origins.len() as f64 + 1e-300).ln())
        };
        self.probes.iter().filter_map(part).sum()
    }

    /// What a model's score owes to having been fitted to these rows, and to being one of many that are tried.
    fn luck(&self, model: &Autoregression) -> f64 {
        if model.taps.is_empty() && model.drift == 0.0 {
            return 0.0;
        }
        let part = |&(step, share, _): &(usize, f64, _)| {
            // The error of a drift grows with the step, and forecasts that overlap are not so many separate trials.
            let fitted = (model.coefficients + if model.drift == 0.0 { 0 } else { step }) as f64;
            share * ((1.0 + 2.5 * fitted / model.samples as f64) * (1.0 + (step as f64 / self.span).sqrt())).ln()
        };
        // Of two that do as well, the one that needs less of the past is better.
        self.probes.iter().map(part).sum::<f64>() + 0.1 * model.taps.len() as f64 / self.changes.rows() as f64
    }
}

/// Models of the first column alone, each with its score.
pub struct Field {
    models: Vec<(Autoregression, f64)>,
    /// How fast a model's weight falls with its score.
    sharpness: f64,
    reach: usize,
}

impl Field {
    pub fn new(changes: &Changes, sight: Sight, step: Option<Step>) -> Self {
        let trial = Trial::new(changes, sight);
        let periods = periods(&changes.level, step, sight.longest);
        let baselines =
            if is_random_walk(changes, &periods, sight) { Vec::new() } else { baselines(&periods, sight.longest) };
        let fitted = baselines.iter().flat_map(|baseline| baseline.fit(changes, sight.longest));
        let scored = |model: Autoregression| {
            let score = trial.score(unrolled(&model), |_, forecast, outcome| (forecast - outcome).abs() + 1e-6);
            let score = score + trial.luck(&model);
            (model, score)
        };
        // The first is the naive forecast, which any other must beat by more than luck.
        let mut models: Vec<_> = [Autoregression::default()].into_iter().chain(fitted).map(scored).collect();
        if models.iter().all(|(_, score)| *score >= models[0].1) {
            models.truncate(1);
        }
        Self { models, sharpness: trial.span.sqrt().clamp(4.0, 40.0), reach: sight.reach }
    }

    /// Of the models that read at most so many changes.
    pub fn average(&self, lags: usize) -> Vec<Line> {
        let models = || self.models.iter().filter(|(model, _)| model.taps.len() <= lags);
        let best = models().map(|(_, score)| *score).fold(f64::INFINITY, f64::min);
        let weighted = models().map(|(model, score)| (model, (self.sharpness * (best - score)).exp()));
        let weighted: Vec<_> = weighted.filter(|(_, weight)| *weight >= MIN_WEIGHT).collect();
        let (mut lines, total) = (vec![Line::default(); self.reach], weighted.iter().map(|it| it.1).sum::<f64>());
        for (model, weight) in weighted {
            lines.iter_mut().zip(unrolled(model)).for_each(|(line, own)| line.add(&own, weight / total));
        }
        lines
    }
}
