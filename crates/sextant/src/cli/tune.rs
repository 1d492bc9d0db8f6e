//! `sextant tune`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use serde_json::json;
use sextant::{Tuner, internal};
use sextant_graph::{Result, shape};
use sextant_runtime::Change;

use crate::cli::inspect::{layer_names, layers_text};
use crate::cli::options::{Globals, ModelOptions, WorkerOptions};
use crate::cli::table::{self, Align};
use crate::cli::{progress, terminal, values};

#[derive(Args)]
pub struct Tune {
    #[command(flatten)]
    model: ModelOptions,
    /// Try no more kernels after this long
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = values::seconds)]
    budget: Duration,
    /// Also fill this folder, for like devices to use as SEXTANT_CACHE_DIR
    #[arg(long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    #[command(flatten)]
    worker: WorkerOptions,
}

impl Tune {
    pub fn execute(&self, globals: &Globals) -> Result<()> {
        let model = self.model.load_local()?;
        let graph = internal::graph(&model);
        let shapes: Vec<_> = graph.default_shapes()?.iter().map(|extents| shape::text(extents)).collect();
        let tuner = Tuner::open(globals.device.as_deref(), &self.worker.device_options(globals))?;
        let lab = internal::tuner_lab(&tuner);
        let (id, name) = (lab.description().id.clone(), lab.description().name.clone());
        globals.announce(&id, &name, lab.passed_over());
        if self.model.shapes.is_empty()
            && graph.inputs.len() == 1
            && let Ok(input) = graph.image_input()
            && let Some(&[batch, channels, height, width]) = input.shape.as_deref()
            && batch > 1
        {
            let flag = format!("--shape {}=1x{channels}x{height}x{width}", graph.tensor_name(input.tensor));
            terminal::note(format!("tuning for a batch of {batch}; `classify` and `detect` need {flag} instead"));
        }
        let tuner = self.output.iter().fold(tuner.budget(self.budget), Tuner::output);
        let tuning = tuner.progress(progress::shared(progress::Unit::Percent)).run(&model)?;
        let sextant_runtime::Tuning { before_ms, after_ms, tried, candidates, changes } = internal::tuning(&tuning);
        if globals.json {
            let entry = |Change { layers, before, after }: &Change| {
                let layers = layer_names(graph, layers);
                json!({ "layers": layers, "variant": after.variant, "before_ms": before.ms, "after_ms": after.ms })
            };
            terminal::json(&json!({
                "model": model.name(),
                "device": id,
                "before_ms": before_ms,
                "after_ms": after_ms,
                "tried": tried,
                "untried": candidates - tried,
                "changes": changes.iter().map(entry).collect::<Vec<_>>(),
            }));
            return Ok(());
        }
        if !changes.is_empty() {
            let row = |Change { layers, before, after }: &Change| {
                let [was, is] = [before, after].map(|timed| format!("{:.4}", timed.ms));
                [was, is, before.variant.clone(), after.variant.clone(), layers_text(graph, layers)]
            };
            let (left, right) = (Align::Left, Align::Right);
            let columns = [("was, ms", right), ("is, ms", right), ("was", left), ("is", left), ("layers", left)];
            table::print(columns, changes.iter().map(row));
            terminal::result("");
        }
        terminal::result(format!("{} at {} on {id} ({name})", model.name(), shapes.join(", ")));
        terminal::result(format!("  before: {before_ms:.3} ms"));
        terminal::result(format!("  after:  {after_ms:.3} ms, with {tried} of {candidates} other kernels tried"));
        if let Some(folder) = &self.output {
            let place = if globals.remote.is_some() { ", which is on the worker's machine" } else { "" };
            terminal::note(format!("on a like device, set SEXTANT_CACHE_DIR to a copy of {}{place}", folder.display()));
        }
        Ok(())
    }
}
