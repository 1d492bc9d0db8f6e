//! `sextant bench`.

use clap::Args;
use serde_json::json;
use sextant::internal;
use sextant_graph::{Model, Result, shape};
use sextant_runtime::StepTiming;

use crate::inspect::{layer_names, layers_text};
use crate::options::{Globals, ModelOptions};
use crate::table::{self, Align};
use crate::{arrays, terminal};

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    model: ModelOptions,
    /// Also time each step, and name its layers and its kernel
    #[arg(long)]
    profile: bool,
}

impl Bench {
    pub fn execute(&self, globals: &Globals) -> Result<()> {
        let model = self.model.load(globals)?;
        let (graph, device) = (internal::graph(&model), globals.open_device()?);
        let inputs = arrays::random_inputs(graph, globals.seed)?;
        let timing = internal::runtime(&model.on(&device)).bench(&inputs, self.profile)?;
        if globals.json {
            let mut report = json!({
                "model": model.name(),
                "device": device.id(),
                "median_ms": timing.median_ms,
                "first_run_ms": timing.first_run_ms,
                "kernels_compiled": timing.kernels_compiled,
            });
            if self.profile {
                let entry = |step: &StepTiming| {
                    let layers = layer_names(graph, &step.layers);
                    json!({ "layers": layers, "variant": step.variant, "flops": step.flops, "ms": step.ms, "gflops": gflops(step) })
                };
                report["steps"] = timing.steps.iter().map(entry).collect();
            }
            terminal::json(&report);
            return Ok(());
        }
        if !timing.steps.is_empty() {
            print_profile(graph, &timing.steps);
        }
        let shapes: Vec<_> = inputs.iter().map(|(_, tensor)| shape::text(tensor.shape())).collect();
        terminal::result(format!("{} at {} on {} ({})", model.name(), shapes.join(", "), device.id(), device.name()));
        terminal::result(format!("  median:    {:.3} ms", timing.median_ms));
        let (first, compiled) = (timing.first_run_ms, timing.kernels_compiled);
        terminal::result(format!("  first run: {first:.3} ms, with {compiled} kernels compiled"));
        Ok(())
    }
}

fn gflops(step: &StepTiming) -> f64 {
    step.flops as f64 / step.ms / 1e6
}

fn print_profile(graph: &Model, steps: &[StepTiming]) {
    let total: f64 = steps.iter().map(|step| step.ms).sum();
    let row = |step: &StepTiming| {
        let rate = if step.flops > 0 { format!("{:.1}", gflops(step)) } else { String::new() };
        let share = format!("{:.1}%", 100.0 * step.ms / total);
        [format!("{:.3}", step.ms), share, rate, step.variant.clone(), layers_text(graph, &step.layers)]
    };
    let (left, right) = (Align::Left, Align::Right);
    let columns = [("ms", right), ("share", right), ("GFLOP/s", right), ("kernel", left), ("layers", left)];
    table::print(columns, steps.iter().map(row));
    terminal::result("");
}
