//! The periods at which a series may repeat itself. They are guesses, which the linear path puts to the test.

use sextant_data::series::Step;

use super::least_squares::dot;

const MAX_PERIOD: usize = 2048;
/// The latest rows that are searched.
const MAX_ROWS: usize = 8 * MAX_PERIOD;

const DAY: f64 = 86_400.0;

/// Those of the calendar and the clock, in steps.
fn customary(step: Step) -> Vec<f64> {
    match step {
        Step::Index(_) => Vec::new(),
        Step::Seconds(seconds) => [DAY, 7.0 * DAY, 365.25 * DAY].map(|period| period / seconds).into(),
        Step::Weekday => vec![5.0, 365.25 * 5.0 / 7.0],
        Step::Months(months) | Step::MonthEnds(months) => vec![12.0 / f64::from(months)],
    }
}

/// For each lag, the variance of the difference over it, to which a straight trend adds nothing.
fn variogram(level: &[f64], lags: usize) -> Vec<f64> {
    let slope = (level[level.len() - 1] - level[0]) / level.len() as f64;
    let flat: Vec<f64> = level.iter().enumerate().map(|(row, value)| value - level[0] - slope * row as f64).collect();
    let variance = |lag: usize| {
        let differences: Vec<f64> = flat[lag..].iter().zip(&flat).map(|(late, early)| late - early).collect();
        let count = differences.len() as f64;
        dot(&differences, &differences) / count - (differences.iter().sum::<f64>() / count).powi(2)
    };
    (0..=lags).map(variance).collect()
}

/// The lags after which the series is much nearer to itself than it was on the way, and nearer than after any shorter.
fn observed(level: &[f64], longest: usize) -> Vec<f64> {
    let variances = variogram(level, (longest + longest / 4).min(level.len() - 2));
    let (mut periods, mut peak, mut record) = (Vec::new(), 0f64, 0.85);
    for (lag, &variance) in variances.iter().enumerate().take(longest + 1) {
        peak = peak.max(variance);
        let around = &variances[lag - lag.div_ceil(4)..variances.len().min(lag + lag.div_ceil(4) + 1)];
        if variance < record * peak && around.iter().all(|&other| variance <= other) {
            periods.push(lag as f64);
            record = 0.85 * variance / peak;
        }
    }
    // The first is the plainest, and the last fit best.
    periods.drain(periods.len().min(1)..periods.len().saturating_sub(2).max(periods.len().min(1)));
    periods
}

/// In steps, and none above `longest`.
pub fn periods(level: &[f64], step: Option<Step>, longest: usize) -> Vec<f64> {
    let longest = longest.min(MAX_PERIOD);
    let mut periods = step.map_or(Vec::new(), customary);
    periods.retain(|period| (2.0..=longest as f64).contains(period));
    for period in observed(&level[level.len().saturating_sub(MAX_ROWS)..], longest) {
        if periods.iter().all(|other| (other - period).abs() > 0.03 * period) {
            periods.push(period);
        }
    }
    periods
}
