//! Running a plan a step at a time, to find the kernel that fails on a real input.

use std::sync::Arc;

use sextant_graph::{ErrorKind, Result, Tensor};
use sextant_plan::Step;

use crate::Specimen;
use crate::check::{self, Fault};
use crate::executable::Executable;
use crate::ledger::Verdict;
use crate::selection::Built;
use crate::trial::Proving;
use crate::workspace::Workspace;

/// A kernel that passed its check and has now failed.
pub struct Culprit {
    pub proving: Arc<Proving>,
    pub verdict: Verdict,
    pub step: Step,
    pub variant: String,
}

impl Executable {
    /// What is wrong with the output of the specimen's step, which has just run.
    pub fn judge(&self, workspace: &Workspace, built: &Built, specimen: &Specimen) -> Result<Option<Fault>> {
        let Specimen { step, inputs, .. } = specimen;
        check::judge(step, &built.kernel, inputs, &workspace.read_span(self, &step.output, &step.shape)?)
    }

    /// The outputs, or the first kernel that fails to launch or, with `verify`, gives a wrong answer.
    pub fn run_warily(&self, inputs: &[Tensor], verify: bool) -> Result<Result<Vec<Tensor>, Culprit>> {
        self.with_workspace(|workspace| {
            workspace.write_inputs(self, inputs)?;
            for (index, task) in self.plan.tasks.iter().enumerate() {
                let specimen = if verify { workspace.specimen(self, index)? } else { None };
                let ran = workspace.run_task(self, index);
                let (Some(step), Some(built)) = (task.on_device(), self.built_for(index)) else {
                    ran?;
                    continue;
                };
                let verdict = match (ran, specimen) {
                    (Err(error), _) if error.kind() == ErrorKind::Device && self.proving.is_alive() => {
                        Some(Verdict::Refused(format!("fails to launch: {}", error.message())))
                    }
                    (Err(error), _) => return Err(error),
                    (Ok(()), Some(specimen)) => {
                        let fault = self.judge(workspace, built, &specimen)?;
                        fault.map(|fault| Verdict::Wrong(format!("{fault}, on a real input")))
                    }
                    (Ok(()), None) => None,
                };
                if let Some(verdict) = verdict {
                    let (step, variant) = (step.clone(), built.variant.clone());
                    return Ok(Err(Culprit { proving: self.proving.clone(), verdict, step, variant }));
                }
            }
            workspace.read_outputs(self).map(Ok)
        })
    }
}
