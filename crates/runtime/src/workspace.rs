//! The memory and the recordings of one run at a time.

use std::sync::Arc;
use std::time::Duration;

use sextant_graph::primitive::Primitive;
use sextant_graph::{Result, Tensor, folding, limits, shape};
use sextant_plan::{Address, Call, Handle, HostStep, Slot, Step, Task, View};

use crate::Specimen;
use crate::arenas::Arena;
use crate::check::{Filter, Inputs};
use crate::executable::{Executable, blame};
use crate::selection::Built;
use crate::timing::timed;

pub enum Segment {
    /// The steps up to one on the host or a pause, and their recording.
    Device(Vec<Call>, Handle),
    Host(Box<HostStep>),
}

pub struct Workspace {
    blocks: Vec<Handle>,
    pub segments: Vec<Segment>,
    /// Where its blocks are from, unless that is a room.
    pub arena: Option<Arc<Arena>>,
}

impl Workspace {
    /// `blocks` is the scratch memory, and then the plan's.
    pub fn new(executable: &Executable, mut blocks: Vec<Handle>, arena: Option<Arc<Arena>>) -> Result<Self> {
        let Executable { device, plan, built, .. } = executable;
        let scratch = blocks.remove(0);
        let mut workspace = Self { blocks, segments: Vec::new(), arena };
        let mut built = built.iter();
        let mut rest = &plan.tasks[..];
        while !rest.is_empty() {
            let ended = plan.tasks.len() - rest.len();
            let pause = executable
                .pauses
                .iter()
                .filter(|&&pause| pause > ended)
                .min()
                .map_or(usize::MAX, |pause| pause - ended);
            let tasks;
            (tasks, rest) =
                rest.split_at(rest.iter().take_while(|task| task.on_device().is_some()).count().clamp(1, pause));
            if let [Task::Host(step)] = tasks {
                workspace.segments.push(Segment::Host(Box::new(step.clone())));
                continue;
            }
            let call = |(step, built): (&Step, &Built)| Call {
                code: built.kernel.code.clone(),
                views: step.views().map(|view| workspace.address(executable, view)).collect(),
                filter: built.filter.clone(),
                scratch: scratch.clone(),
            };
            let calls: Vec<Call> = tasks.iter().filter_map(Task::on_device).zip(&mut built).map(call).collect();
            let recording = device.record(&calls)?;
            workspace.segments.push(Segment::Device(calls, recording));
        }
        Ok(workspace)
    }

    fn address(&self, executable: &Executable, view: &View) -> Address {
        match executable.plan.slots[view.slot.0] {
            Slot::Arena { block, offset } => {
                Address { buffer: self.blocks[block].clone(), offset: offset * view.format.per_float() + view.offset }
            }
            Slot::Constant(_) | Slot::State { .. } => {
                Address { buffer: executable.shared[&view.slot].clone(), offset: view.offset }
            }
        }
    }

    fn write(&self, executable: &Executable, view: &View, tensor: &Tensor) -> Result<()> {
        if tensor.is_empty() {
            return Ok(());
        }
        executable.device.write(&self.address(executable, view), tensor.values()?)
    }

    fn read(&self, executable: &Executable, (view, shape): &(View, Vec<usize>)) -> Result<Tensor> {
        if let Some(tensor) = executable.host_constants.get(&view.slot).filter(|tensor| tensor.shape() == shape) {
            return Ok(tensor.clone());
        }
        let mut values = limits::filled(shape::len(shape), 0.0)?;
        match executable.host_constants.get(&view.slot) {
            _ if values.is_empty() => {}
            Some(tensor) => values.copy_from_slice(&tensor.values()?[view.offset..][..shape::len(shape)]),
            None => executable.device.read(&self.address(executable, view), &mut values)?,
        }
        Tensor::new(shape, values)
    }

    pub fn write_inputs(&self, executable: &Executable, inputs: &[Tensor]) -> Result<()> {
        executable.plan.inputs.iter().zip(inputs).try_for_each(|(view, tensor)| self.write(executable, view, tensor))
    }

    pub fn read_outputs(&self, executable: &Executable) -> Result<Vec<Tensor>> {
        executable.plan.outputs.iter().map(|output| self.read(executable, output)).collect()
    }

    pub fn run_on_host(&self, executable: &Executable, step: &HostStep) -> Result<()> {
        let operands =
            step.operands.iter().map(|operand| self.read(executable, operand)).collect::<Result<Vec<_>>>()?;
        let result = match (&step.node.primitive, &operands[..]) {
            // The reference would widen a whole table of embeddings to pick a few rows.
            (&Primitive::Gather(axis), [table, indices]) => {
                let (table, indices) = ((table.values::<f32>()?, table.shape()), (indices.values()?, indices.shape()));
                folding::gather(table, indices, axis, &step.node.shape)
                    .and_then(|rows| Tensor::new(&step.node.shape, rows))
            }
            _ => sextant_reference::evaluate_node(&step.node, &operands),
        };
        let result = result.map_err(|error| blame(&executable.model, step.node.layer.as_slice(), error))?;
        self.write(executable, &step.output, &result)
    }

    /// Runs one of the plan's tasks alone.
    pub fn run_task(&self, executable: &Executable, mut task: usize) -> Result<()> {
        for segment in &self.segments {
            match segment {
                Segment::Host(step) if task == 0 => return self.run_on_host(executable, step),
                Segment::Host(_) => task -= 1,
                Segment::Device(calls, _) if task >= calls.len() => task -= calls.len(),
                Segment::Device(calls, _) => {
                    return executable.device.run(&executable.device.record(&calls[task..=task])?, 1);
                }
            }
        }
        Ok(())
    }

    /// All that a view reaches over.
    pub fn read_span(&self, executable: &Executable, view: &View, shape: &[usize]) -> Result<Vec<f32>> {
        let (Address { buffer, offset }, each) = (self.address(executable, view), view.format.per_float());
        let (before, span) = (offset % each, view.span(shape));
        let mut memory = limits::filled((before + span).div_ceil(each), 0.0)?;
        if span > 0 {
            executable.device.read(&Address { buffer, offset: offset / each }, &mut memory)?;
        }
        let mut values = view.format.decode(memory)?;
        values.drain(..before);
        values.truncate(span);
        Ok(values)
    }

    /// A view's elements, in row-major order.
    pub fn read_view(&self, executable: &Executable, view: &View, shape: &[usize]) -> Result<Tensor> {
        let memory = self.read_span(executable, view, shape)?;
        Tensor::new(shape, limits::collected(view.positions(shape).map(|at| memory[at]))?)
    }

    /// A task with what it is about to read, unless it runs on the host.
    pub fn specimen(&self, executable: &Executable, task: usize) -> Result<Option<Specimen>> {
        let Some(step) = executable.plan.tasks[task].on_device() else { return Ok(None) };
        let memory = step.tensors().skip(1).map(|(view, shape)| self.read_span(executable, view, &shape));
        let filter = step.fixed_filter().map(|filter| Filter::whole(filter.load()?)).transpose()?;
        let inputs = Inputs { memory: memory.collect::<Result<_>>()?, filter };
        Ok(Some(Specimen { step: step.clone(), variant: executable.variant(task).to_owned(), inputs }))
    }

    /// `reach` is told how many tasks have ended, at each of the executable's pauses and perhaps between them.
    pub fn run(&self, executable: &Executable, mut reach: impl FnMut(usize)) -> Result<()> {
        let mut ended = 0;
        for segment in &self.segments {
            ended += match segment {
                Segment::Device(calls, recording) => executable.device.run(recording, 1).map(|()| calls.len()),
                Segment::Host(step) => self.run_on_host(executable, step).map(|()| 1),
            }?;
            reach(ended);
        }
        Ok(())
    }

    pub fn timed_run(&self, executable: &Executable, times: usize) -> Result<Duration> {
        if let [Segment::Device(_, recording)] = self.segments.as_slice() {
            return executable.device.timed_run(recording, times);
        }
        let time = |segment: &Segment| match segment {
            Segment::Device(_, recording) => executable.device.timed_run(recording, 1),
            Segment::Host(step) => timed(|| self.run_on_host(executable, step)),
        };
        (0..times).flat_map(|_| &self.segments).map(time).sum()
    }
}
