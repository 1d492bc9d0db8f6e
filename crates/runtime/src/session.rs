//! Programs that share states on one device, as the steps and the tests of a training run do.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, mpsc};

use sextant_graph::{Error, ErrorKind, Model, Program, Result, Tensor, limits, shape};
use sextant_plan::{Address, Device, Handle, Plan, Slot, SlotId, Task, View};

use crate::executable::{Executable, Lender, blame};
use crate::room::Room;
use crate::timing::{BURST, median_ms, timed};
use crate::trial::Standing;
use crate::verify::Culprit;
use crate::weights::DeviceWeights;
use crate::{Summing, Target, Timing};

/// A state goes to the device when the first program that uses it is prepared.
enum Stored {
    Host(Tensor),
    Device { buffer: Handle, shape: Vec<usize> },
}

/// Named states, and the device that they live on.
pub struct Session {
    target: Target,
    states: HashMap<String, Stored>,
    weights: Mutex<DeviceWeights>,
    /// The one arena of all its routines.
    room: Arc<Mutex<Room>>,
    /// Until a program is prepared, a device that was not named may still be left for the next.
    is_settled: bool,
}

/// A program, ready to run in the session that prepared it.
pub struct Routine {
    model: Arc<Model>,
    program: Program,
    /// None on the reference.
    executable: Option<Executable>,
    /// The states that can be summed over the ranks, each with the tasks that must end before its turn.
    summed: Vec<(String, usize)>,
}

impl Routine {
    /// The shapes of the inputs that a run is given.
    pub fn input_shapes(&self) -> impl Iterator<Item = &[usize]> {
        let is_given = |index: usize| self.program.states.iter().all(|state| state.input != index);
        self.program.inputs.iter().enumerate().filter(move |(index, _)| is_given(*index)).map(|(_, shape)| &shape[..])
    }

    /// How many of its plan's tasks run before the one that updates this state has ended.
    pub fn steps_until(&self, state: &str) -> usize {
        let writes = |plan: &Plan, task: &Task| {
            let slot = task.on_device().map(|step| &plan.slots[step.output.slot.0]);
            matches!(slot, Some(Slot::State { name, .. }) if name == state)
        };
        self.plan().and_then(|plan| plan.tasks.iter().position(|task| writes(plan, task))).map_or(0, |task| task + 1)
    }

    /// The device's memory that a run takes, with its states and weights.
    pub fn bytes(&self) -> u64 {
        self.executable.as_ref().map_or(0, |executable| executable.bytes)
    }

    /// Its plan, unless it runs on the reference.
    pub fn plan(&self) -> Option<&Plan> {
        self.executable.as_ref().map(|executable| &executable.plan)
    }
}

fn start(buffer: &Handle) -> Address {
    Address { buffer: buffer.clone(), offset: 0 }
}

impl Session {
    /// With no states.
    pub fn new(target: Target) -> Self {
        Self { target, states: HashMap::new(), weights: Mutex::default(), room: Arc::default(), is_settled: false }
    }

    /// The device in use.
    pub fn target(&self) -> &Target {
        &self.target
    }

    fn state(&self, name: &str) -> Result<&Stored> {
        self.states.get(name).ok_or_else(|| Error::invalid(format!("there is no state `{name}`")))
    }

    fn device(&self) -> Result<&Arc<dyn Device>> {
        self.target.device().ok_or_else(|| Error::invalid("the reference has no memory of its own"))
    }

    /// Gives a state its values. Once a program uses it, it keeps its shape.
    pub fn write(&mut self, name: &str, values: &Tensor) -> Result<()> {
        let values = values.to_f32()?;
        match self.states.get(name) {
            Some(Stored::Device { buffer, shape }) => {
                check_shape(name, shape, values.shape())?;
                self.device()?.write(&start(buffer), values.values()?)
            }
            _ => {
                self.states.insert(name.to_owned(), Stored::Host(values));
                Ok(())
            }
        }
    }

    /// A copy of a state's values.
    pub fn read(&self, name: &str) -> Result<Tensor> {
        match self.state(name)? {
            Stored::Host(tensor) => Ok(tensor.clone()),
            Stored::Device { buffer, shape } => {
                let mut values = limits::filled(shape::len(shape), 0.0)?;
                self.device()?.read(&start(buffer), &mut values)?;
                Tensor::new(shape, values)
            }
        }
    }

    /// Builds and checks the kernels of a program whose states have all been written. `model` names its layers.
    pub fn prepare(&mut self, model: &Arc<Model>, program: Program) -> Result<Routine> {
        self.prepare_summing(model, program, &[])
    }

    /// As [`Self::prepare`], for [`Self::run_summing`] to sum these states in this order.
    pub fn prepare_summing(&mut self, model: &Arc<Model>, program: Program, summed: &[String]) -> Result<Routine> {
        for state in &program.states {
            let shape = match self.state(&state.name)? {
                Stored::Host(tensor) => tensor.shape(),
                Stored::Device { shape, .. } => shape,
            };
            let update = state.update.map(|output| &program[program.outputs[output].node].shape);
            let mut used = std::iter::once(&program.inputs[state.input]).chain(update);
            used.try_for_each(|used| check_shape(&state.name, shape, used))?;
        }
        loop {
            let target = self.target.current().clone();
            match self.build(model, &target, &program, summed) {
                Ok(executable) => {
                    self.is_settled = true;
                    let turns = executable.as_ref().map_or(vec![0; summed.len()], |built| turns(&built.plan, summed));
                    let summed = summed.iter().cloned().zip(turns).collect();
                    return Ok(Routine { model: model.clone(), program, executable, summed });
                }
                Err(error) if self.is_settled => return Err(error),
                Err(error) => {
                    self.room = Arc::default();
                    target.move_on(error)?;
                }
            }
        }
    }

    /// After an error, the states are where they were.
    fn build(
        &mut self,
        model: &Arc<Model>,
        target: &Target,
        program: &Program,
        summed: &[String],
    ) -> Result<Option<Executable>> {
        let Some(mut executable) = Executable::build(model, target, program, &self.weights)? else {
            return Ok(None);
        };
        executable.lender = Lender::Room(self.room.clone());
        executable.pauses = turns(&executable.plan, summed);
        if !summed.is_empty() {
            tracing::debug!("of {} steps, sums can start after {:?}", executable.plan.tasks.len(), executable.pauses);
        }
        let mut moved = Vec::new();
        for (index, slot) in executable.plan.slots.iter().enumerate() {
            let Slot::State { name, len } = slot else { continue };
            let buffer = match self.state(name)? {
                Stored::Device { buffer, .. } => buffer.clone(),
                Stored::Host(tensor) => {
                    let buffer = executable.device.allocate(*len)?;
                    executable.device.write(&start(&buffer), tensor.values()?)?;
                    moved.push((name.clone(), Stored::Device { buffer: buffer.clone(), shape: tensor.shape().into() }));
                    buffer
                }
            };
            executable.shared.insert(SlotId(index), buffer);
        }
        executable.with_workspace(|_| Ok(()))?;
        self.states.extend(moved);
        Ok(Some(executable))
    }

    /// Runs a program on its inputs that are no states, and gives its outputs that are no updates. With none of those,
    /// nothing is copied to the host.
    pub fn run(&mut self, routine: &Routine, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        if !routine.input_shapes().eq(inputs.iter().map(Tensor::shape)) {
            return Err(Error::shape("the inputs do not have the shapes that the program was prepared for"));
        }
        match &routine.executable {
            None => self.evaluate(routine, inputs),
            Some(executable) if !self.target.settings.verify => executable.run(inputs),
            Some(executable) => executable.run_warily(inputs, true)?.map_err(strike_off),
        }
    }

    /// As [`Self::run`], after which each of the routine's summed states holds its sum over the ranks. On a GPU a sum
    /// starts once its state is complete. Every rank must call this straight after a meeting.
    pub fn run_summing(&mut self, routine: &Routine, inputs: &[Tensor], summing: &mut Summing) -> Result<Vec<Tensor>> {
        let ranks = summing.ranks;
        ranks.in_step(|| {
            match routine.executable.as_ref().filter(|_| summing.overlaps && !self.target.settings.verify) {
                Some(executable) => self.run_beside_sums(routine, executable, inputs, summing),
                None => {
                    let outputs = self.run(routine, inputs)?;
                    for (name, _) in &routine.summed {
                        match self.state(name)? {
                            Stored::Device { buffer, shape } => {
                                summing.sum(&**self.device()?, buffer, shape::len(shape))?
                            }
                            Stored::Host(own) => {
                                let mut values = limits::collected(own.values::<f32>()?.iter().copied())?;
                                ranks.sum(&mut values)?;
                                self.write(name, &Tensor::new(own.shape(), values)?)?;
                            }
                        }
                    }
                    Ok(outputs)
                }
            }
        })
    }

    fn run_beside_sums(
        &self,
        routine: &Routine,
        executable: &Executable,
        inputs: &[Tensor],
        summing: &mut Summing,
    ) -> Result<Vec<Tensor>> {
        let (reached, progress) = mpsc::channel();
        let sum_all = move || {
            let mut ended = 0;
            routine.summed.iter().try_for_each(|(name, turn)| {
                while ended < *turn {
                    ended = progress.recv().map_err(|_| Error::invalid("the pass has failed"))?;
                }
                match self.state(name)? {
                    Stored::Device { buffer, shape } => summing.sum(&*executable.device, buffer, shape::len(shape)),
                    Stored::Host(_) => Err(Error::invalid(format!("the program has no state `{name}`"))),
                }
            })
        };
        std::thread::scope(|scope| {
            let failed = |cause: &dyn std::fmt::Debug| {
                Error::new(ErrorKind::Memory, format!("the thread for sums failed: {cause:?}"))
            };
            let thread = std::thread::Builder::new().spawn_scoped(scope, sum_all).map_err(|cause| failed(&cause))?;
            let outputs = executable.with_workspace(move |workspace| {
                workspace.write_inputs(executable, inputs)?;
                workspace.run(executable, |ended| _ = reached.send(ended))?;
                workspace.read_outputs(executable)
            })?;
            thread.join().map_err(|cause| failed(&cause))?.map(|()| outputs)
        })
    }

    fn evaluate(&mut self, Routine { model, program, .. }: &Routine, given: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut states: Vec<_> = program.states.iter().collect();
        states.sort_by_key(|state| state.input);
        let mut inputs = given.to_vec();
        for state in &states {
            inputs.insert(state.input, self.read(&state.name)?);
        }
        let outputs = sextant_reference::evaluate(program, &inputs, &|layer, error| blame(model, &[layer], error))?;
        let mut results = Vec::new();
        for (index, output) in outputs.into_iter().enumerate() {
            match states.iter().find(|state| state.update == Some(index)) {
                Some(state) => self.write(&state.name, &output)?,
                None => results.push(output),
            }
        }
        Ok(results)
    }

    /// Times a program with its inputs already on the device. It runs many times, and with `profile` each step does
    /// alone, which leaves the states meaningless.
    pub fn bench(&mut self, routine: &Routine, inputs: &[Tensor], profile: bool) -> Result<Timing> {
        self.run(routine, inputs)?;
        let mut timing = Timing::default();
        match &routine.executable {
            Some(executable) => timing.add(executable, inputs, profile)?,
            None => {
                let session = std::cell::RefCell::new(self);
                let run =
                    |n| timed(|| (0..n).try_for_each(|_| session.borrow_mut().evaluate(routine, inputs).map(drop)));
                timing.median_ms = median_ms(BURST, run)?;
            }
        }
        Ok(timing)
    }
}

/// For each state, the tasks after which neither it nor one before it is touched again.
fn turns(plan: &Plan, states: &[String]) -> Vec<usize> {
    let mut latest = 0;
    let turn = |state: &String| {
        let is_it = |view: &View| matches!(&plan.slots[view.slot.0], Slot::State { name, .. } if name == state);
        let touches = |task: &Task| match task {
            Task::Device(step) => step.views().any(is_it),
            Task::Host(step) => is_it(&step.output) || step.operands.iter().any(|(view, _)| is_it(view)),
        };
        latest = plan.tasks.iter().rposition(touches).map_or(0, |task| task + 1).max(latest);
        latest
    };
    states.iter().map(turn).collect()
}

fn check_shape(name: &str, stored: &[usize], used: &[usize]) -> Result<()> {
    if stored == used {
        return Ok(());
    }
    Err(Error::shape(format!("the state `{name}` is {}, not {}", shape::text(stored), shape::text(used))))
}

/// The run cannot be made again with another kernel, because it may have changed the states.
fn strike_off(Culprit { proving, verdict, step, variant }: Culprit) -> Error {
    let (id, reason) = (&proving.device.describe().id, verdict.reason().unwrap_or_default());
    let error = Error::new(ErrorKind::Device, format!("{id}: for `{step}`, {variant} {reason}"));
    proving.mark(&step, &variant, Standing::Struck(verdict));
    error.with_help("that kernel is now struck off: start again, or resume from a checkpoint, and another is used")
}
