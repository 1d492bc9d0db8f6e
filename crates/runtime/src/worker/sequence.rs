//! Steps that are timed together, in made-up memory.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sextant_graph::{Result, Weight, shape};
use sextant_plan::{Address, Call, Core, Device, Plan, Slot, Step, View};

use crate::timing::{median_ms, milliseconds};
use crate::weights::{DeviceWeights, Form, Wanted};

/// A single step is timed in bursts of about this length, and a plan in longer ones.
const STEP_BURST: Duration = Duration::from_millis(1);
const PLAN_BURST: Duration = Duration::from_millis(30);
/// A launch that is shorter is repeated within one recording, so that starting the recording does not count.
const SHORT: Duration = Duration::from_micros(300);

#[derive(Serialize, Deserialize)]
pub struct Sequence {
    /// Each with its variant.
    steps: Vec<(Step, String)>,
    /// The buffers' lengths.
    buffers: Vec<usize>,
    /// For each slot, its buffer and its offset there.
    slots: Vec<(usize, usize)>,
    /// If one run takes longer, that is all there is to know.
    hopeless_ms: f64,
}

impl Sequence {
    /// One step alone.
    pub fn of_step(step: &Step, variant: &str, hopeless_ms: f64) -> Self {
        let step = step.detached();
        let buffers: Vec<usize> = step.views().zip(step.spans()).map(|(view, span)| view.offset + span).collect();
        let slots = (0..buffers.len()).map(|buffer| (buffer, 0)).collect();
        Self { steps: vec![(step, variant.to_owned())], buffers, slots, hopeless_ms }
    }

    /// The device's steps of a plan, with a variant for each.
    pub fn of_plan(plan: &Plan, variants: impl Iterator<Item = String>) -> Self {
        let mut buffers = plan.blocks.clone();
        let place = |slot: &Slot| match slot {
            Slot::Arena { block, offset } => (*block, *offset),
            Slot::State { len, .. } => {
                buffers.push(*len);
                (buffers.len() - 1, 0)
            }
            Slot::Constant(weight) => {
                buffers.push(shape::len(weight.shape()));
                (buffers.len() - 1, 0)
            }
        };
        let slots = plan.slots.iter().map(place).collect();
        Self { steps: plan.steps().cloned().zip(variants).collect(), buffers, slots, hopeless_ms: f64::INFINITY }
    }

    pub fn flops(&self) -> u64 {
        self.steps.iter().map(|(step, _)| step.flops()).sum()
    }

    /// The median time of one run.
    pub fn time(&self, device: &dyn Device, threads: Option<usize>) -> Result<f64> {
        let kernels =
            self.steps.iter().map(|(step, variant)| device.build(step, variant)).collect::<Result<Vec<_>>>()?;
        // Values near 1 keep clear of subnormal numbers, which some processors are slow with.
        let filled = |&len: &usize| Ok(Wanted { weight: Weight::uniform(&[len], 0, 1.0, 0.5)?, form: Form::Plain });
        let mut wanted = self.buffers.iter().map(filled).collect::<Result<Vec<_>>>()?;
        for ((step, _), kernel) in self.steps.iter().zip(&kernels) {
            if let (Core::Conv(conv), Some(_)) = (&step.core, step.fixed_filter()) {
                let weight = Weight::uniform(conv.filter.shape(), 1, 0.0, (3.0 / conv.depth() as f32).sqrt())?;
                wanted.push(Wanted { weight, form: Form::of(kernel) });
            }
        }
        let buffers = DeviceWeights::default().provide(device, &wanted, threads)?;
        let scratch = device.allocate(kernels.iter().map(|kernel| kernel.scratch).max().unwrap_or(0))?;
        let mut filters = buffers[self.buffers.len()..].iter().cloned();
        let address = |view: &View| {
            let (buffer, offset) = self.slots[view.slot.0];
            Address { buffer: buffers[buffer].clone(), offset: offset + view.offset }
        };
        let call = |((step, _), kernel): (&(Step, String), &sextant_plan::Kernel)| Call {
            code: kernel.code.clone(),
            views: step.views().map(address).collect(),
            filter: step.fixed_filter().and_then(|_| filters.next()),
            scratch: scratch.clone(),
        };
        let calls: Vec<Call> = self.steps.iter().zip(&kernels).map(call).collect();

        let recording = device.record(&calls)?;
        // The first launch may include the last of the compiling.
        device.run(&recording, 1)?;
        let once = device.timed_run(&recording, 1)?;
        match calls.as_slice() {
            _ if once > SHORT && milliseconds(once) > self.hopeless_ms => Ok(milliseconds(once)),
            [call] if once < SHORT => {
                let chain = device.record(&vec![call.clone(); 16])?;
                Ok(median_ms(STEP_BURST, |times| device.timed_run(&chain, times))? / 16.0)
            }
            [_] => median_ms(STEP_BURST, |times| device.timed_run(&recording, times)),
            _ => median_ms(PLAN_BURST, |times| device.timed_run(&recording, times)),
        }
    }
}
