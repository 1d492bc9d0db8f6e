//! `sextant series train`.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use clap::Args;
use serde_json::json;
use sextant::Ending;
use sextant::series::{Outcome, Series, Trainer};
use sextant_graph::Result;

use super::picture::Picture;
use super::{is_built_in, open, sketch, spare, svg};
use crate::cli::options::Globals;
use crate::cli::progress::{Progress, Unit};
use crate::cli::training::signals::{Effect, Signals};
use crate::cli::training::words::short;
use crate::cli::{terminal, values};

/// The most positions that the plot shows.
const MAX_PLOTTED: usize = 2000;

#[derive(Args)]
pub struct Train {
    /// A CSV file with a row for each time, or mackey-glass for that chaotic series, made from its equation
    #[arg(value_name = "FILE")]
    data: PathBuf,
    /// The column to forecast, by name or by number from 1 [default: the only one of numbers, beside the times]
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    /// A further column whose past may help; may be repeated
    #[arg(long = "input", value_name = "NAME", requires = "column")]
    inputs: Vec<String>,
    /// The rows ahead to forecast
    #[arg(long, value_name = "N", default_value = "1", value_parser = values::positive)]
    horizon: usize,
    /// The most rows that a forecast may read [default: as many as help]
    #[arg(long, value_name = "N", value_parser = values::positive)]
    window: Option<usize>,
    /// The most updates of the LSTM [default: from 375 to 3000, by the series' length]
    #[arg(long, value_name = "N")]
    max_iter: Option<u64>,
    /// Draw the forecasts of the held-out end against the truth, as an SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// The .sextant file for the model [default: it is not saved]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// As one word that a shell takes as it is.
fn word(path: &Path) -> String {
    let text = path.to_string_lossy();
    match text.chars().all(|letter| letter.is_alphanumeric() || "_-./:+".contains(letter)) {
        true => text.into_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

fn rows(count: usize) -> String {
    format!("{count} row{}", if count == 1 { "" } else { "s" })
}

fn verdict(Outcome { rmse, naive_rmse, .. }: &Outcome) -> String {
    match rmse / naive_rmse {
        ratio if ratio < 1e-4 => "next to none".into(),
        ratio if ratio < 0.5 => format!("{:.*} times lower", usize::from(ratio > 0.1), ratio.recip()),
        ratio if ratio < 0.99 => format!("{:.0}% lower", 100.0 * (1.0 - ratio)),
        _ => "no lower".into(),
    }
}

impl Train {
    fn trainer(&self, series: &Series, globals: &Globals) -> Trainer {
        let mut trainer = Trainer::new(series).horizon(self.horizon).seed(globals.seed());
        trainer = self.window.into_iter().fold(trainer, Trainer::window);
        trainer = self.max_iter.into_iter().fold(trainer, Trainer::iterations);
        self.output.iter().fold(trainer, Trainer::output)
    }

    pub fn execute(&self, globals: &Globals) -> Result<()> {
        spare(self.output.as_deref(), &[("the data", Some(&self.data))])?;
        spare(self.plot.as_deref(), &[("the data", Some(&self.data)), ("the model", self.output.as_deref())])?;
        self.plot.iter().try_for_each(|path| svg::check(path))?;
        let signals = Signals::install(Effect::Stop, None)?;
        let series = open(&self.data, &self.column.iter().chain(&self.inputs).map(String::as_str).collect::<Vec<_>>())?;
        let (device, mut bar) = (globals.open_device()?, None);
        let outcome = self.trainer(&series, globals).fit_with(&device, |progress| {
            let bar = bar.get_or_insert_with(|| {
                signals.protect();
                let gaps = series.values().filter(|value| value.is_nan()).count();
                let gaps = if gaps > 0 { format!(" ({gaps} missing)") } else { String::new() };
                terminal::note(format!("learning `{}` from {}{gaps}", series.name(), rows(series.rows())));
                Progress::new(Unit::Items("iterations"), Some(progress.iterations))
            });
            bar.advance_to(progress.iteration);
            if signals.stop.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        drop(bar);
        if outcome.ending == Ending::Stopped {
            let saved = if self.output.is_some() { ", and is saved" } else { "" };
            terminal::warning(&format!("training was interrupted{saved}; the model is less exact than it could be"));
        }

        let title = format!("{}, {} ahead", series.name(), rows(self.horizon));
        if let Some(path) = &self.plot {
            let errors = format!("RMSE {}, naive {}", short(outcome.rmse), short(outcome.naive_rmse));
            svg::save(&Picture::held_out(&series, &outcome.held_out, MAX_PLOTTED, format!("{title}: {errors}")), path)?;
        }
        if globals.json {
            terminal::json(&json!({
                "rows": series.rows(),
                "rmse": outcome.rmse,
                "naive_rmse": outcome.naive_rmse,
                "held_out": outcome.held_out.len(),
                "column": series.name(),
                "horizon": self.horizon,
                "window": outcome.forecaster.window(),
                "iterations": outcome.iterations,
                "ending": if outcome.ending == Ending::Stopped { "stopped" } else { "finished" },
                "device": device.id(),
            }));
            return Ok(());
        }
        if !terminal::is_quiet() {
            sketch::print(&Picture::held_out(&series, &outcome.held_out, sketch::positions(), title));
        }
        self.print(&outcome);
        Ok(())
    }

    fn print(&self, outcome: &Outcome) {
        let (count, ahead) = (outcome.held_out.len(), rows(self.horizon));
        terminal::result(format!("Error (RMSE) {ahead} ahead, over {count} forecasts of the held-out end"));
        terminal::result(format!("  forecast: {:<10} {}", short(outcome.rmse), verdict(outcome)));
        terminal::result(format!("  naive:    {:<10} the last known value", short(outcome.naive_rmse)));
        if let Some(output) = &self.output {
            terminal::result(format!("  model:    {}, which then learned from that end too", output.display()));
        }
        self.plot.iter().for_each(|plot| terminal::result(format!("  plot:     {}", plot.display())));
        let steps = self.horizon.max(12);
        terminal::note(match &self.output {
            Some(output) => {
                format!("to forecast: sextant series predict {} {} --steps {steps}", word(output), word(&self.data))
            }
            None if is_built_in(&self.data) => "now try a CSV file of your own:\n\
                sextant series train sales.csv --column sales --output sales.sextant\n\
                sextant series predict sales.sextant sales.csv --steps 12"
                .into(),
            None => "to keep the model for `sextant series predict`, add --output model.sextant".into(),
        });
    }
}
