//! The page of a run's curves: one file, with no script and nothing to fetch.

use super::chart::{Chart, Scale};
use super::row::Row;
use super::words::{percent, short};
use crate::cli::compare_page::escaped;

const STYLE: &str = include_str!("page.css");

/// How often a browser loads the page again while the run goes on.
const REFRESH_SECONDS: u32 = 10;

/// Of the network's own outputs, the page shows this many. The log has them all.
const MAX_OUTPUTS: usize = 24;

/// Where a run stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing<'a> {
    Running,
    Ended(&'a str),
    Failed(&'a str),
}

pub struct Page {
    model: String,
    device: String,
    iterations: u64,
    usual: [Chart; 4],
    outputs: Vec<Chart>,
    latest: Option<Row>,
    latest_test: Option<Row>,
}

impl Page {
    pub fn new(model: &str, device: &str, iterations: u64) -> Self {
        let usual = [
            Chart::new("Loss", Scale::Wide),
            Chart::new("Accuracy", Scale::Percent),
            Chart::new("Learning rate", Scale::FromZero),
            Chart::new("Samples a second", Scale::FromZero),
        ];
        let (model, device) = (escaped(model), escaped(device));
        Self { model, device, iterations, usual, outputs: Vec::new(), latest: None, latest_test: None }
    }

    pub fn add(&mut self, row: &Row) {
        let (phase, colour) = (row.phase(), row.test_net.map_or(0, |net| 2 * net + 1));
        for (chart, value) in self.usual.iter_mut().zip([row.loss, row.accuracy, row.rate, row.samples_per_second]) {
            chart.push(&phase, colour, row.iteration, value);
        }
        self.usual[1].push(&format!("{phase}, top 5"), colour + 1, row.iteration, row.top5);
        // An output that is the loss or the accuracy is drawn already.
        let is_usual = |value: f64| [row.loss, row.accuracy, row.top5].into_iter().flatten().any(|it| near(it, value));
        for (name, value) in &row.outputs {
            let is_new = self.outputs.iter().all(|chart| chart.title != *name);
            if is_new && !is_usual(*value) && self.outputs.len() < MAX_OUTPUTS {
                self.outputs.push(Chart::new(name, Scale::Plain));
            }
            let charts = self.outputs.iter_mut().filter(|chart| chart.title == *name);
            charts.for_each(|chart| chart.push(&phase, colour, row.iteration, Some(*value)));
        }
        match row.test_net {
            None => self.latest = Some(row.clone()),
            Some(0) => self.latest_test = Some(row.clone()),
            Some(_) => {}
        }
    }

    fn figures(&self) -> String {
        let (train, test) = (self.latest.as_ref(), self.latest_test.as_ref());
        let iteration = train.into_iter().chain(test).map(|row| row.iteration).max().unwrap_or(0);
        let figures = [
            ("Iteration", Some(format!("{iteration} of {}", self.iterations))),
            ("Epoch", train.and_then(|row| row.epoch).map(|epoch| format!("{epoch:.1}"))),
            ("Training loss", train.and_then(|row| row.loss).map(short)),
            ("Training accuracy", train.and_then(|row| row.accuracy).map(percent)),
            ("Test loss", test.and_then(|row| row.loss).map(short)),
            ("Test accuracy", test.and_then(|row| row.accuracy).map(percent)),
            ("Character error", test.and_then(|row| row.cer).map(percent)),
            ("Word error", test.and_then(|row| row.wer).map(percent)),
        ];
        let item = |(name, text): (&str, Option<String>)| Some(format!("<div><dt>{name}</dt><dd>{}</dd></div>", text?));
        figures.into_iter().filter_map(item).collect()
    }

    pub fn render(&self, standing: Standing<'_>) -> String {
        let Self { model, device, .. } = self;
        let (refresh, state) = match standing {
            Standing::Running => (
                format!("<meta http-equiv=\"refresh\" content=\"{REFRESH_SECONDS}\">"),
                format!("<p>Training on {device}. This page follows the run.</p>"),
            ),
            Standing::Ended(text) => (String::new(), format!("<p>{} on {device}.</p>", escaped(text))),
            Standing::Failed(text) => (String::new(), format!("<p class=\"failed\">Failed: {}</p>", escaped(text))),
        };
        let charts: String =
            self.usual.iter().chain(&self.outputs).map(|chart| chart.render(self.iterations)).collect();
        format!(
            r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">{refresh}
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<title>Training {model}</title>
<style>{STYLE}</style>
</head>
<body>
<h1>{model}</h1>
{state}
<dl>{figures}</dl>
<main>
{charts}</main>
</body>
</html>
"#,
            figures = self.figures(),
        )
    }
}

fn near(one: f64, other: f64) -> bool {
    (one - other).abs() <= 1e-5 * one.abs()
}
