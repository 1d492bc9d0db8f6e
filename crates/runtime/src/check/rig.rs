//! One kernel in memory of its own, with a guard on both sides of each tensor.

use sextant_graph::{Result, limits, shape};
use sextant_plan::{ALIGNMENT, Address, Call, Device, Handle, Kernel, Precision, Step, View};

use super::filter::Filter;
use super::probes::SURROUNDING;
use crate::weights::{DeviceWeights, Form, Wanted};

/// The elements on each side, where the device's buffers leave room.
const GUARD: usize = 1024;

/// The bits of a NaN that no arithmetic makes, and that 16 bits can hold. It fills what a kernel may write, and the guards around that.
pub const POISON: u32 = 0x7fc5_0000;

struct Guarded {
    buffer: Handle,
    /// Of the tensor.
    start: usize,
    span: usize,
    /// Of the whole buffer.
    len: usize,
    format: Precision,
}

impl Guarded {
    /// With no view it is scratch memory, which starts its buffer.
    fn new(device: &dyn Device, view: Option<&View>, span: usize) -> Result<Self> {
        let (start, format) = view.map_or((0, Precision::F32), |view| (view.offset % ALIGNMENT, view.format));
        let room = (device.describe().max_buffer_len * format.per_float()).saturating_sub(start + span);
        let guard = GUARD.min(room / 2 / ALIGNMENT * ALIGNMENT);
        let start = start + if view.is_some() { guard } else { 0 };
        let len = (start + span + guard).next_multiple_of(format.per_float());
        Ok(Self { buffer: device.allocate(len / format.per_float())?, start, span, len, format })
    }

    fn at(&self, offset: usize) -> Address {
        Address { buffer: self.buffer.clone(), offset }
    }

    /// The whole buffer: `values` in the tensor's place, and `filler` elsewhere.
    fn image(&self, values: &[f32], filler: f32) -> Result<Vec<f32>> {
        let mut all = limits::filled(self.len, filler)?;
        all[self.start..][..values.len()].copy_from_slice(values);
        self.format.encode(all)
    }

    fn read(&self, device: &dyn Device) -> Result<Vec<f32>> {
        let mut all = limits::filled(self.len / self.format.per_float(), 0.0)?;
        device.read(&self.at(0), &mut all)?;
        self.format.decode(all)
    }
}

pub struct Rig<'a> {
    device: &'a dyn Device,
    kernel: &'a Kernel,
    /// For each of [`Step::views`].
    tensors: Vec<Guarded>,
    scratch: Guarded,
    takes_filter: bool,
    filter: Option<Handle>,
    /// The input that the step overwrites, as an index into its memory.
    overwritten: Option<usize>,
}

/// The output's buffer after a launch.
pub struct Written {
    pub floats: Vec<f32>,
    /// Of the first output.
    pub start: usize,
}

impl<'a> Rig<'a> {
    pub fn new(device: &'a dyn Device, step: &Step, kernel: &'a Kernel) -> Result<Self> {
        let tensor = |(view, span)| Guarded::new(device, Some(view), span);
        let tensors = step.views().zip(step.spans()).map(tensor).collect::<Result<_>>()?;
        let (scratch, takes_filter) = (Guarded::new(device, None, kernel.scratch)?, step.fixed_filter().is_some());
        // The gaps of an output are poisoned and those of an input are not, so the two can be one only without gaps.
        let is_dense = step.output.span(&step.shape) == shape::len(&step.shape);
        let overwritten = step.views().skip(1).position(|view| is_dense && *view == step.output);
        Ok(Self { device, kernel, tensors, scratch, takes_filter, filter: None, overwritten })
    }

    /// Packs a fixed filter. Any other is among the inputs of a launch.
    pub fn set_filter(&mut self, filter: Option<&Filter>) -> Result<()> {
        let Some(filter) = filter.filter(|_| self.takes_filter) else { return Ok(()) };
        self.filter = None;
        let wanted = [Wanted { weight: filter.weight()?, form: Form::of(self.kernel) }];
        self.filter = DeviceWeights::default().provide(self.device, &wanted, Some(1))?.pop();
        Ok(())
    }

    /// Runs the kernel once on `memory`, which holds each of its inputs.
    pub fn launch(&self, memory: &[Vec<f32>]) -> Result<Written> {
        let (device, output) = (self.device, &self.tensors[0]);
        for (tensor, values) in self.tensors[1..].iter().zip(memory) {
            device.write(&tensor.at(0), &tensor.image(values, SURROUNDING)?)?;
        }
        for tensor in [output, &self.scratch] {
            device.write(&tensor.at(0), &tensor.image(&[], f32::from_bits(POISON))?)?;
        }
        let mut views: Vec<Address> = self.tensors.iter().map(|tensor| tensor.at(tensor.start)).collect();
        if let Some(input) = self.overwritten {
            device.write(&output.at(0), &output.image(&memory[input], f32::from_bits(POISON))?)?;
            views[1 + input] = views[0].clone();
        }
        let call = Call {
            code: self.kernel.code.clone(),
            views,
            filter: self.filter.clone(),
            scratch: self.scratch.buffer.clone(),
        };
        device.run(&device.record(&[call])?, 1)?;
        Ok(Written { floats: output.read(device)?, start: output.start })
    }

    /// Where the last launch wrote that it should not have, the output's buffer aside.
    pub fn trespass(&self, memory: &[Vec<f32>]) -> Result<Option<&'static str>> {
        let is_all = |floats: &[f32], bits: u32| floats.iter().all(|float| float.to_bits() == bits);
        for (tensor, values) in self.tensors[1..].iter().zip(memory) {
            let found = tensor.read(self.device)?;
            let (before, rest) = found.split_at(tensor.start);
            let (inside, after) = rest.split_at(tensor.span);
            let is_same = inside.iter().zip(values).all(|(found, given)| found.to_bits() == given.to_bits());
            if !(is_same && is_all(before, SURROUNDING.to_bits()) && is_all(after, SURROUNDING.to_bits())) {
                return Ok(Some("in or beside one of its inputs"));
            }
        }
        let scratch = self.scratch.read(self.device)?;
        Ok((!is_all(&scratch[self.scratch.span..], POISON)).then_some("past its scratch memory"))
    }
}
