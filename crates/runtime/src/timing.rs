//! Measuring a model with its data already on the device.

use std::time::{Duration, Instant};

use sextant_graph::{LayerId, Result, Tensor, TensorId, shape};
use sextant_plan::{Kernel, Precision, Step, Task};

use crate::Instance;
use crate::executable::Executable;
use crate::instance::Prepared;
use crate::workspace::{Segment, Workspace};

/// Runs are timed in bursts of about this length, so that waiting for the device costs little.
pub(crate) const BURST: Duration = Duration::from_millis(30);
const BURSTS: usize = 9;

/// What [`Instance::bench`] measured.
#[derive(Clone, Debug, Default)]
pub struct Timing {
    /// Including planning, compiling and loading the weights.
    pub first_run_ms: f64,
    /// One later run, without copying inputs and outputs.
    pub median_ms: f64,
    /// Those that no cache had.
    pub kernels_compiled: usize,
    /// Those that no cache had a verdict on.
    pub kernels_checked: usize,
    /// Empty unless a profile was asked for.
    pub steps: Vec<StepTiming>,
}

/// One step of a profile.
#[derive(Clone, Debug)]
pub struct StepTiming {
    /// The layers whose work it does.
    pub layers: Vec<LayerId>,
    /// What it computes.
    pub description: String,
    /// The kernel.
    pub variant: String,
    /// Its arithmetic.
    pub flops: u64,
    /// What it must read and write, each element once.
    pub bytes: u64,
    /// Its time.
    pub ms: f64,
}

pub(crate) fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

pub(crate) fn timed(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    work().map(|()| start.elapsed())
}

/// The median time of one run, where `run(n)` makes `n` of them and tells their time.
pub(crate) fn median_ms(burst: Duration, run: impl Fn(usize) -> Result<Duration>) -> Result<f64> {
    let once = run(1)?.max(Duration::from_micros(1));
    let count = (burst.as_nanos() / once.as_nanos()).max(1) as usize;
    let bursts = if once > 30 * burst { 3 } else { BURSTS };
    let mut times = (0..bursts).map(|_| run(count)).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(milliseconds(times[bursts / 2]) / count as f64)
}

impl Instance {
    /// Times the model's outputs, and with `profile` each step too.
    pub fn bench(&self, inputs: &[(TensorId, Tensor)], profile: bool) -> Result<Timing> {
        let mut stages: Vec<(std::sync::Arc<Prepared>, Vec<Tensor>)> = Vec::new();
        let observe = |prepared, inputs, _: &[Tensor]| stages.push((prepared, inputs));
        let first_run = timed(|| self.run_observed(inputs, &self.model.outputs, observe).map(drop))?;
        let mut timing = Timing { first_run_ms: milliseconds(first_run), ..Timing::default() };
        for (prepared, inputs) in &stages {
            let Some(executable) = &prepared.executable else {
                timing.median_ms += median_ms(BURST, |n| {
                    timed(|| (0..n).try_for_each(|_| self.run_stage(prepared, inputs).map(drop)))
                })?;
                continue;
            };
            timing.add(executable, inputs, profile)?;
        }
        Ok(timing)
    }
}

impl Timing {
    /// Counts one more executable's kernels and time.
    pub(crate) fn add(&mut self, executable: &Executable, inputs: &[Tensor], profile: bool) -> Result<()> {
        self.kernels_compiled += executable.built.iter().filter(|step| step.kernel.compiled).count();
        self.kernels_checked += executable.built.iter().filter(|step| step.checked).count();
        executable.with_workspace(|workspace| {
            workspace.write_inputs(executable, inputs)?;
            self.median_ms += median_ms(BURST, |n| workspace.timed_run(executable, n))?;
            if profile {
                self.steps.extend(steps(executable, workspace)?);
            }
            Ok(())
        })
    }
}

fn bytes(step: &Step, kernel: &Kernel) -> u64 {
    let size = |shape: &[usize], format: Precision| 4 * shape::len(shape) as u64 / format.per_float() as u64;
    let filter = step.fixed_filter().map(|filter| size(filter.shape(), kernel.precision));
    step.tensors().map(|(view, shape)| size(&shape, view.format)).chain(filter).sum()
}

fn steps(executable: &Executable, workspace: &Workspace) -> Result<Vec<StepTiming>> {
    let mut times = Vec::new();
    for segment in &workspace.segments {
        match segment {
            Segment::Device(calls, _) => times.extend(executable.device.time(calls)?),
            Segment::Host(step) => times.push(timed(|| workspace.run_on_host(executable, step))?),
        }
    }
    let row = |(index, (task, time)): (usize, (&Task, Duration))| StepTiming {
        layers: task.layers().to_vec(),
        description: task.on_device().map_or_else(String::new, |step| step.to_string()),
        variant: executable.variant(index).to_owned(),
        flops: task.on_device().map_or(0, |step| step.flops()),
        bytes: task.on_device().zip(executable.built_for(index)).map_or(0, |(step, built)| bytes(step, &built.kernel)),
        ms: milliseconds(time),
    };
    Ok(executable.plan.tasks.iter().zip(times).enumerate().map(row).collect())
}
