//! Finding where the answers of a model part: between a device and the reference, another device, or given tensors.
//!
//! The plan runs exactly as it always does. [`trace`] reads what each of its steps stored, each [`side`] guides the
//! reference through the unscheduled program by its own values, and [`walk`] compares the two as they go.

mod detections;
mod gap;
mod gauge;
mod given;
mod naming;
mod report;
mod side;
mod ties;
mod trace;
mod walk;

use std::collections::HashMap;

use sextant_graph::{Error, Result, Tensor, TensorId, Term};

pub use gap::Tolerance;
pub use report::{ComparedTensor, Comparison, Verdict, WorstElement};

use crate::instance::leading;
use crate::{Instance, Target};
use gauge::Gauge;
use given::Given;
use naming::Naming;
use side::Side;
use trace::Trace;
use walk::{Found, OURS, THEIRS, Upstream, Walk};

/// The other side of a comparison.
#[derive(Clone, Default)]
pub enum Against {
    /// The plain loops in f64.
    #[default]
    Reference,
    /// The same model on this device.
    Device(Target),
    /// Any of the model's tensors, by name.
    Tensors(Vec<(String, Tensor)>),
}

/// What to compare, and what to report besides.
#[derive(Clone, Default)]
pub struct Request {
    /// The other side.
    pub against: Against,
    /// What counts as a difference.
    pub tolerance: Tolerance,
    /// Whether to time each step.
    pub profile: bool,
    /// Whether to fill [`Comparison::saved_step`].
    pub save_step: bool,
}

/// What the other side has for the output of an earlier stage.
type Carried = HashMap<TensorId, (Tensor, Upstream)>;

impl Instance {
    /// Compares a run with the other side. `progress` is told the share of the work that is done.
    pub fn compare(
        &self,
        inputs: &[(TensorId, Tensor)],
        request: &Request,
        progress: &mut dyn FnMut(f64),
    ) -> Result<Comparison> {
        let (model, tolerance) = (&*self.model, request.tolerance);
        if [tolerance.relative, tolerance.absolute].iter().any(|bound| !bound.is_finite() || *bound < 0.0) {
            return Err(Error::invalid("a tolerance must be a finite number from 0 up"));
        }
        let (mut given, mut others) = (Given::default(), Vec::new());
        match &request.against {
            Against::Device(target) if target.device().is_some() => {
                others = trace::run(&Self::new(self.model.clone(), target.clone()), inputs)?;
            }
            Against::Tensors(tensors) => given = Given::new(model, tensors)?,
            _ => {}
        }
        let traces = trace::run(self, inputs)?;
        let has_plan = traces.iter().any(|trace| trace.executable().is_some());
        let steps = if request.profile && has_plan { self.bench(inputs, true)?.steps } else { Vec::new() };
        let mut times = steps.iter().map(|step| step.ms);
        let programs = traces.iter().map(|trace| &trace.prepared.program);
        let work: f64 = programs.flat_map(|all| all.nodes.iter().map(|node| all.flops(node) as f64)).sum();

        let (mut comparison, mut carried, mut done) = (Comparison::default(), Carried::new(), 0.0);
        for (index, ours) in traces.iter().enumerate() {
            // Where an earlier stage gave the two sides different shapes, the reference goes on from our values.
            let theirs =
                others.get(index).filter(|theirs| theirs.prepared.program.inputs == ours.prepared.program.inputs);
            let their_inputs = theirs.map_or_else(|| carried_inputs(ours, &carried), |theirs| theirs.inputs.clone());
            let their_values = theirs.map_or_else(|| Ok(given.take(&ours.prepared.program)), Trace::held)?;
            let is_given = matches!(request.against, Against::Tensors(_));
            let tasks = ours.executable().map_or(0, |built| built.plan.tasks.len());
            let upstream = |tensor| carried.get(tensor).map_or(Upstream::Agrees, |(_, upstream)| *upstream);
            let gauge = Gauge::new(ours, tolerance);
            let mut walk = Walk {
                model,
                gauge: &gauge,
                naming: Naming::new(model, ours),
                sides: [Side::new(&gauge, &ours.inputs, ours.held()?), Side::new(&gauge, &their_inputs, their_values)],
                traces: [Some(ours), theirs],
                leader: if is_given || (!has_plan && theirs.is_some()) { THEIRS } else { OURS },
                inherited: ours.stage.inputs.iter().map(upstream).collect(),
                times: (0..tasks).zip(&mut times).collect(),
                threads: self.target.settings.threads,
            };
            let mut found = walk.run(&mut |flops| {
                done += flops as f64;
                progress(done / work.max(1.0));
            })?;
            carry(ours, &walk.sides[THEIRS], &found, &mut carried)?;

            if comparison.first_difference().is_none()
                && let Some((first, Some(step))) = found.tensors.iter_mut().find(|(one, _)| one.verdict.is_difference())
                && let Some(trace) = walk.traces[step.side]
                && let Some((specimen, is_accepted)) = trace.isolate(step.task)?
            {
                let blames_it = if step.side == OURS { Verdict::DeviceDeparts } else { Verdict::OtherDeparts };
                if is_accepted && first.verdict == blames_it {
                    // Some steps cannot be done in f32 to the tolerance, such as dividing by the deviation of equal values.
                    let yet = format!(
                        "; yet {} accepts the kernel here, so rounding or overflow may be the cause",
                        Term::Verify
                    );
                    first.remark.iter_mut().for_each(|remark| *remark += &yet);
                }
                comparison.saved_step = request.save_step.then(|| specimen.to_bytes()).transpose()?;
            }
            comparison.tensors.extend(found.tensors.into_iter().map(|(tensor, _)| tensor));
        }
        if let (Against::Tensors(tensors), []) = (&request.against, comparison.tensors.as_slice()) {
            return Err(given::nothing_to_compare(model, tensors));
        }
        Ok(Comparison { ignored: given.ignored(model), ..comparison })
    }
}

/// The other side's inputs to a stage: its own where they have the shape of ours.
fn carried_inputs(ours: &Trace, carried: &Carried) -> Vec<Tensor> {
    let choose = |(tensor, ours): (&TensorId, &Tensor)| {
        carried
            .get(tensor)
            .map(|(theirs, _)| theirs)
            .filter(|theirs| theirs.shape() == ours.shape())
            .unwrap_or(ours)
            .clone()
    };
    ours.stage.inputs.iter().zip(&ours.inputs).map(choose).collect()
}

fn carry(ours: &Trace, theirs: &Side<'_>, found: &Found, carried: &mut Carried) -> Result<()> {
    let outputs = &ours.prepared.program.outputs;
    for (&tensor, output) in ours.stage.outputs.iter().zip(outputs) {
        let mut value = theirs.evaluation.value(output.node)?;
        if let Some(extent) = output.extent {
            let len = theirs.evaluation.value(outputs[extent.output].node)?;
            value = leading(&value, extent.axis, len.values::<f32>()?.first().map_or(0, |&len| len as usize))?;
        }
        carried.insert(tensor, (value, found.upstream[output.node.0]));
    }
    Ok(())
}
