//! What a device would do with a model, found without weights and without building anything.

use sextant_graph::{Error, LayerId, Model, Result, Stage, lower};
use sextant_plan::Task;

use crate::Target;

/// A plan, in words.
#[derive(Clone, Debug)]
pub struct Explanation {
    /// In the order that they run.
    pub steps: Vec<StepText>,
    /// The memory that each concurrent run needs.
    pub arena_bytes: u64,
}

/// One step, in words.
#[derive(Clone, Debug)]
pub struct StepText {
    /// The layers whose work it does.
    pub layers: Vec<LayerId>,
    /// What it computes.
    pub description: String,
    /// The kernel that is tried first.
    pub variant: String,
    /// Whether it runs on the host instead of the device.
    pub on_host: bool,
    /// The kernel's text, on a device that compiles.
    pub source: Option<String>,
}

impl Target {
    /// The plan for the model's outputs at these input shapes. A shape that depends on values is taken at its largest.
    pub fn explain(&self, model: &Model, shapes: &[Vec<usize>]) -> Result<Explanation> {
        let device = self.device().ok_or_else(|| {
            Error::invalid("the reference has no plan: it evaluates the program as it is")
                .with_help("name another device")
        })?;
        let program = lower(model, &Stage { outputs: model.outputs.clone(), ..model.whole() }, shapes)?;
        let plan = sextant_plan::schedule(&program, device.describe())?;
        let text = |task: &Task| {
            let layers = task.layers().to_vec();
            match task {
                Task::Device(step) => {
                    let variant = device.variants(step).into_iter().next().unwrap_or_default();
                    let source = device.source(step, &variant);
                    StepText { layers, description: step.to_string(), variant, on_host: false, source }
                }
                Task::Host(step) => {
                    let description = step.node.to_string();
                    StepText { layers, description, variant: "host".to_owned(), on_host: true, source: None }
                }
            }
        };
        let steps = plan.tasks.iter().map(text).collect();
        self.remote().map_or(Ok(()), |remote| remote.check())?;
        Ok(Explanation { steps, arena_bytes: plan.arena_bytes() })
    }
}
