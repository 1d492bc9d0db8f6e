//! `sextant classify`.

use clap::Args;
use serde_json::json;
use sextant::Prediction;
use sextant_graph::Result;

use crate::cli::options::Globals;
use crate::cli::photos::{Findings, Photos, class_text};
use crate::cli::{terminal, values};

#[derive(Args)]
pub struct Classify {
    /// How many classes to show
    #[arg(long, value_name = "K", default_value_t = 5, value_parser = values::positive)]
    top: usize,
    #[command(flatten)]
    photos: Photos,
}

impl Classify {
    pub fn execute(&self, globals: &Globals) -> Result<()> {
        let line = |one: &Prediction| {
            format!("{:6.2}%  {}", 100.0 * one.probability, class_text(one.class, one.label.as_deref()))
        };
        let entry = |one: &Prediction| json!({ "class": one.class, "label": one.label, "probability": terminal::number(one.probability) });
        self.photos.examine_all(globals, self.photos.files(), "top", |instance, _, image| {
            let top = instance.classify(image, self.top)?;
            Ok(Findings { lines: top.iter().map(line).collect(), json: top.iter().map(entry).collect() })
        })
    }
}
