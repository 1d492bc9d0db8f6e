//! Figures of training and testing, for people and for `--json`.

use serde_json::{Map, Value, json};
use sextant::{Ending, Evaluation, Outcome};

use super::row::Row;

/// To four figures.
pub fn short(value: f64) -> String {
    crate::cli::caffe::numbers::general(format!("{value:.3e}").parse().unwrap_or(value))
}

pub fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

/// Those of a row's main figures that it has.
pub fn figures(row: &Row) -> String {
    let parts = [
        row.loss.map(|loss| format!("loss {}", short(loss))),
        row.accuracy.map(|share| format!("accuracy {}", percent(share))),
        row.top5.map(|share| format!("top 5 {}", percent(share))),
        row.cer.map(|share| format!("character error {}", percent(share))),
        row.wer.map(|share| format!("word error {}", percent(share))),
        row.rate.map(|rate| format!("rate {}", short(rate))),
        row.samples_per_second.map(|speed| format!("{} samples/s", short(speed))),
    ];
    let mut parts: Vec<String> = parts.into_iter().flatten().collect();
    if parts.is_empty() {
        parts.extend(row.outputs.iter().map(|(name, value)| format!("{name} {}", short(*value))));
    }
    parts.join(", ")
}

pub fn evaluation(test: &Evaluation) -> String {
    let skipped = if test.skipped > 0 { format!(" ({} unusable ones skipped)", test.skipped) } else { String::new() };
    format!("{} on {} samples{skipped}", figures(&test.into()), test.count)
}

pub fn evaluation_json(test: &Evaluation) -> Value {
    let metrics: Map<_, _> = test.metrics.iter().map(|metric| (metric.name.clone(), json!(metric.value))).collect();
    json!({
        "accuracy": test.accuracy,
        "count": test.count,
        "top5": test.top5,
        "loss": test.loss,
        "skipped": test.skipped,
        "metrics": metrics,
    })
}

/// What a command of `sextant speech` gives in place of the accuracies.
pub fn with_error_rates(mut figures: Value, test: Option<&Evaluation>) -> Value {
    if let Some(figures) = figures.as_object_mut() {
        figures.retain(|key, _| !["accuracy", "top5", "metrics", "tests", "best_iteration"].contains(&key.as_str()));
        figures.insert("cer".to_owned(), json!(test.and_then(|test| test.cer)));
        figures.insert("wer".to_owned(), json!(test.and_then(|test| test.wer)));
    }
    figures
}

pub fn ending(outcome: &Outcome) -> String {
    let iterations = outcome.iterations;
    match outcome.ending {
        Ending::Stopped => format!("Interrupted after {iterations} iterations"),
        Ending::Stalled => format!("Stopped early, as the test loss no longer fell, after {iterations} iterations"),
        _ => format!("Trained for {iterations} iterations"),
    }
}

pub fn outcome_json(outcome: &Outcome, device: &str) -> Value {
    let ending = match outcome.ending {
        Ending::Stopped => "stopped",
        Ending::Stalled => "stalled",
        _ => "finished",
    };
    json!({
        "iterations": outcome.iterations,
        "loss": outcome.loss,
        "accuracy": outcome.accuracy(),
        "tests": outcome.tests.iter().map(evaluation_json).collect::<Value>(),
        "best_iteration": outcome.best_iteration,
        "skipped": outcome.skipped,
        "ending": ending,
        "device": device,
    })
}
