//! Simple models of the next change: each takes away a baseline, and regresses what is left on its own past.

use super::changes::{Changes, running_sums};
use super::least_squares::{Regression, dot};

const MAX_ORDER: usize = 28;
/// The latest rows that a model is fitted to, and how many of those are used.
const MAX_ROWS: usize = 1 << 15;
const MAX_SAMPLES: usize = 4096;

/// The fit allows for noise of this variance, in units. Without it, a smooth series gets coefficients that magnify a
/// rounded or filled value a thousand times.
const NOISE: f64 = 0.01;

/// What a coefficient costs in the criterion for the order. Akaike's 2 takes too many from a random walk.
const PRICE: f64 = 3.5;

/// The mean of some earlier rows: the last, the latest few, or those of this time in past seasons.
pub struct Baseline {
    lags: Vec<usize>,
    /// Whether it is that of the changes, and not of the level. It then follows a trend that bends.
    of_changes: bool,
}

/// Those that reach back `longest` rows at most.
pub fn baselines(periods: &[f64], longest: usize) -> Vec<Baseline> {
    let mut all: Vec<Vec<usize>> = [1, 4, 16, 64].map(|rows| (1..=rows).collect()).into();
    for &period in periods {
        // In a long season, the neighbouring rows average the noise out.
        let blur = (period / 24.0) as usize;
        for blur in [0].into_iter().chain((blur >= 2).then_some(blur)) {
            let around = |season: u8| {
                let lag = (f64::from(season) * period).round() as usize;
                lag - blur..=lag + blur
            };
            all.extend([1, 2, 3, 5, 8].map(|seasons| (1..=seasons).flat_map(around).collect()));
        }
    }
    all.retain(|lags| lags[lags.len() - 1] <= longest);
    all.iter().flat_map(|lags| [false, true].map(|of_changes| Baseline { lags: lags.clone(), of_changes })).collect()
}

/// The next change, as a weighted sum of the latest.
#[derive(Clone, Default)]
pub struct Autoregression {
    /// The oldest first.
    pub taps: Vec<f64>,
    pub drift: f64,
    /// Those that were fitted, but for the drift.
    pub coefficients: usize,
    /// What they were fitted to.
    pub samples: usize,
}

impl Baseline {
    /// What is left of a row, as factors of its change and of each earlier one.
    fn polynomial(&self) -> Vec<f64> {
        let mut factors = vec![0.0; self.lags[self.lags.len() - 1] + 1];
        factors[0] = 1.0;
        self.lags.iter().for_each(|&lag| factors[lag] -= 1.0 / self.lags.len() as f64);
        if self.of_changes { factors } else { running_sums(&factors[..factors.len() - 1]) }
    }

    /// What is left of each row from `first` on.
    fn remainders(&self, changes: &Changes, first: usize) -> Vec<f64> {
        let values = if self.of_changes { &changes.columns[0] } else { &changes.level };
        let (mut left, share) = (values[first..].to_vec(), 1.0 / self.lags.len() as f64);
        for lag in &self.lags {
            left.iter_mut().zip(&values[first - lag..]).for_each(|(left, earlier)| *left -= share * earlier);
        }
        left
    }

    /// A model without a drift, and one with, that read `longest` changes at most.
    pub fn fit(&self, changes: &Changes, longest: usize) -> Vec<Autoregression> {
        let polynomial = self.polynomial();
        let first = polynomial.len().max(changes.rows().saturating_sub(MAX_ROWS));
        let left = self.remainders(changes, first);
        let most = MAX_ORDER.min(left.len() / 5).min((longest + 1).saturating_sub(polynomial.len()));
        let rows = changes.origins(first + most - 1, 1, MAX_SAMPLES);
        let lagged = |lag: usize| -> Vec<f64> { rows.iter().map(|origin| left[origin + 1 - first - lag]).collect() };
        let (target, count) = (lagged(0), rows.len() as f64);
        let features: Vec<Vec<f64>> = [vec![1.0; rows.len()]].into_iter().chain((1..=most).map(lagged)).collect();
        let variance = dot(&target, &target) / count - (target.iter().sum::<f64>() / count).powi(2);
        let ridge = |feature| if feature == 0 { 0.0 } else { count * (NOISE * variance.clamp(0.0, 1.0) + 1e-9) };
        let start = Regression::new(&features, ridge).aimed_at(&features, &target);

        let model = |has_drift: bool| {
            let mut fit = start.clone();
            if has_drift {
                fit.take(0);
            }
            let cost = |fit: &Regression, order: usize| {
                count * (fit.error / count + 1e-9).ln() + PRICE * order as f64 * count / (count - order as f64 - 1.0)
            };
            let (mut best, mut order) = (fit.clone(), 0);
            for lag in 1..=most.min(rows.len() / 4) {
                fit.take(lag);
                if cost(&fit, lag) < cost(&best, order) {
                    (best, order) = (fit.clone(), lag);
                }
            }
            let coefficients = damped((1..=order).map(|lag| best.coefficient(lag)).collect());
            let taps = taps(&polynomial, &coefficients);
            Autoregression { taps, drift: best.coefficient(0), coefficients: order, samples: rows.len() }
        };
        // A drift of the changes would be a parabola.
        [false].into_iter().chain((!self.of_changes).then_some(true)).filter(|_| rows.len() >= 4).map(model).collect()
    }
}

/// Whether a disturbance dies away, which it does if every reflection coefficient is within 1.
fn is_stable(coefficients: &[f64]) -> bool {
    let mut rest = coefficients.to_vec();
    while let Some(last) = rest.pop() {
        if last.abs() >= 1.0 {
            return false;
        }
        rest = rest.iter().zip(rest.iter().rev()).map(|(a, b)| (a + last * b) / (1.0 - last * last)).collect();
    }
    true
}

/// With the roots drawn inwards, until no forecast explodes.
fn damped(mut coefficients: Vec<f64>) -> Vec<f64> {
    while !is_stable(&coefficients) {
        (1..).zip(&mut coefficients).for_each(|(lag, coefficient)| *coefficient *= 0.998f64.powi(lag));
    }
    coefficients
}

/// Multiplies the two polynomials out, and solves for the newest change.
fn taps(polynomial: &[f64], coefficients: &[f64]) -> Vec<f64> {
    let mut product = vec![0.0; polynomial.len() + coefficients.len()];
    for (lag, coefficient) in [-1.0].iter().chain(coefficients).enumerate() {
        product[lag..].iter_mut().zip(polynomial).for_each(|(sum, factor)| *sum += coefficient * factor);
    }
    product[1..].iter().rev().copied().collect()
}
