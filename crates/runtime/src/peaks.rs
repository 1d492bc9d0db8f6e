//! What a device can do at most, to hold a step's speed against.

use std::sync::{Arc, Mutex};

use sextant_graph::{Graph, Result, Tensor, limits};

use crate::executable::Executable;
use crate::timing::{BURST, median_ms};
use crate::weights::DeviceWeights;
use crate::{Settings, Target};

/// The floats that are copied: more than most caches hold.
const STREAMED: usize = 1 << 25;

/// Measured limits.
#[derive(Clone, Copy, Debug)]
pub struct Peaks {
    /// Operations a second, at the device's precision.
    pub flops: f64,
    /// Read and written, a second.
    pub bytes: f64,
}

impl Target {
    /// None on the reference.
    pub fn peaks(&self) -> Result<Option<Peaks>> {
        let Some(device) = self.device() else { return Ok(None) };
        let Some(flops) = device.peak_rate()? else { return Ok(None) };
        let description = device.describe();
        let len = STREAMED.min(description.max_buffer_len / 2).min((description.memory_bytes / 64) as usize);
        let (graph, weights) = (Graph::default(), Mutex::<DeviceWeights>::default());
        let program = graph.program(&[graph.input(&[len / 1024, 1024])?.mul(2.0)?]);
        // Nothing is made of its answer.
        let mut unchecked = self.fork();
        unchecked.settings = Arc::new(Settings { unchecked: true, ..(*self.settings).clone() });
        let Some(executable) = Executable::build(&Arc::default(), &unchecked, &program, &weights)? else {
            return Ok(None);
        };
        let input = Tensor::new(&program.inputs[0], limits::filled(len / 1024 * 1024, 1f32)?)?;
        let ms = executable.with_workspace(|workspace| {
            workspace.write_inputs(&executable, std::slice::from_ref(&input))?;
            median_ms(BURST / 3, |times| workspace.timed_run(&executable, times))
        })?;
        Ok(Some(Peaks { flops, bytes: 8e3 * input.len() as f64 / ms }))
    }
}
