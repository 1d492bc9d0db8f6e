//! What one side really computed.

use std::sync::Arc;

use sextant_graph::{NodeId, Result, Stage, Tensor, TensorId};
use sextant_plan::Store;

use crate::executable::Executable;
use crate::instance::Prepared;
use crate::{Instance, Specimen};

/// A value that a side has for a node.
pub struct Held {
    pub node: NodeId,
    /// Set if it is instead a copy of the node's operand at this position.
    pub operand: Option<usize>,
    pub value: Tensor,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// The plan's task of this index stored it.
    Task(usize),
    /// It is an output of a run that nothing interrupted.
    Run(TensorId),
    /// The user gave it.
    Given(TensorId),
}

/// One stage of an ordinary run.
pub struct Trace {
    pub stage: Stage,
    pub prepared: Arc<Prepared>,
    pub inputs: Vec<Tensor>,
    /// For each of the stage's outputs, cut to its true extent.
    pub outputs: Vec<Tensor>,
}

/// Runs the model for its outputs, as any caller would.
pub fn run(instance: &Instance, inputs: &[(TensorId, Tensor)]) -> Result<Vec<Trace>> {
    let mut seen = Vec::new();
    let observe = |prepared, inputs, outputs: &[Tensor]| seen.push((prepared, inputs, outputs.to_vec()));
    instance.run_observed(inputs, &instance.model.outputs, observe)?;
    let trace = |(prepared, inputs, outputs): (Arc<Prepared>, _, Vec<Tensor>)| {
        let outputs = outputs.iter().map(Tensor::to_f32).collect::<Result<_>>()?;
        Ok(Trace { stage: prepared.stage.clone(), prepared, inputs, outputs })
    };
    seen.into_iter().map(trace).collect()
}

impl Trace {
    /// None on the reference.
    pub fn executable(&self) -> Option<&Executable> {
        self.prepared.executable.as_ref()
    }

    /// Runs the plan again, a task at a time, and reads what each stored before another takes its memory. The outputs
    /// of the ordinary run come last, since a race may show only there.
    pub fn held(&self) -> Result<Vec<Held>> {
        let (program, mut held) = (&self.prepared.program, Vec::new());
        if let Some(executable) = self.executable() {
            executable.with_workspace(|workspace| {
                workspace.write_inputs(executable, &self.inputs)?;
                for (task, store) in executable.plan.stores.iter().enumerate() {
                    workspace.run_task(executable, task)?;
                    if let &Some(Store { node, operand, ref view }) = store {
                        let stored = operand.map_or(node, |position| program[node].operands[position]);
                        let value = workspace.read_view(executable, view, &program[stored].shape)?;
                        held.push(Held { node, operand, value, origin: Origin::Task(task) });
                    }
                }
                Ok(())
            })?;
        }
        for ((&tensor, output), value) in self.stage.outputs.iter().zip(&program.outputs).zip(&self.outputs) {
            held.push(Held { node: output.node, operand: None, value: value.clone(), origin: Origin::Run(tensor) });
        }
        Ok(held)
    }

    /// One task with its real inputs, and whether `--verify` accepts what its kernel makes of them. None unless a
    /// device runs it.
    pub fn isolate(&self, task: usize) -> Result<Option<(Specimen, bool)>> {
        let Some(executable) = self.executable() else { return Ok(None) };
        executable.with_workspace(|workspace| {
            workspace.write_inputs(executable, &self.inputs)?;
            (0..task).try_for_each(|earlier| workspace.run_task(executable, earlier))?;
            let Some((specimen, built)) = workspace.specimen(executable, task)?.zip(executable.built_for(task)) else {
                return Ok(None);
            };
            workspace.run_task(executable, task)?;
            let is_accepted = executable.judge(workspace, built, &specimen)?.is_none();
            Ok(Some((specimen, is_accepted)))
        })
    }
}
