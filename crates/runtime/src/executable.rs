//! A plan with its kernels built and its weights on the device.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, Once};

use sextant_graph::{Error, ErrorKind, LayerId, Model, Program, Result, Tensor, Term, shape};
use sextant_plan::{Device, Handle, Plan, Precision, Slot, SlotId, Step, Task};

use crate::arenas::{Arenas, Loan};
use crate::room::{Idle, Room};
use crate::selection::{Built, select};
use crate::trial::Proving;
use crate::weights::{DeviceWeights, Form, Wanted};
use crate::workspace::Workspace;
use crate::{Target, lock};

/// Where working memory comes from.
pub enum Lender {
    /// For runs that may overlap.
    Arenas(Arc<Arenas>),
    /// For executables that take turns.
    Room(Arc<Mutex<Room>>),
}

pub struct Executable {
    pub model: Arc<Model>,
    pub device: Arc<dyn Device>,
    pub proving: Arc<Proving>,
    pub plan: Plan,
    /// For each of [`Plan::steps`].
    pub built: Vec<Built>,
    /// The states, and the constant slots that the device reads.
    pub shared: HashMap<SlotId, Handle>,
    /// The constant slots that the host reads.
    pub host_constants: HashMap<SlotId, Tensor>,
    /// The device's memory that one run takes, with its weights and states.
    pub bytes: u64,
    pub lender: Lender,
    /// The numbers of tasks after which a run can be looked in on.
    pub pauses: Vec<usize>,
    idle: Arc<Idle>,
}

impl Executable {
    /// None on the reference, which runs the program as it is. The caller adds any states to [`Self::shared`].
    pub fn build(
        model: &Arc<Model>,
        target: &Target,
        program: &Program,
        weights: &Mutex<DeviceWeights>,
    ) -> Result<Option<Self>> {
        let Some(proving) = target.proving().cloned() else { return Ok(None) };
        let (device, threads) = (proving.device.clone(), target.settings.threads);
        let plan = sextant_plan::schedule(program, device.describe()).map_err(|error| {
            let largest = program.nodes.iter().max_by_key(|node| shape::len(&node.shape));
            blame(model, largest.and_then(|node| node.layer).as_slice(), error)
        })?;
        let steps: Vec<&Step> = plan.steps().collect();
        // Setting up a kernel takes memory too, in proportion to its filter.
        let filters: Vec<Wanted> = steps.iter().filter_map(|step| filter(step, None)).collect();
        check_memory(&*device, &plan, &filters, &[]).map_err(|error| blame_largest(model, &plan, &[], error))?;
        let mut built = select(&proving, &target.settings, &steps).map_err(|(step, error)| {
            blame(model, step.and_then(|step| steps.get(step)).map_or(&[], |step| &step.layers), error)
        })?;

        let constant = |slot: SlotId| match &plan.slots[slot.0] {
            Slot::Constant(weight) => Some((slot, weight.clone())),
            Slot::Arena { .. } | Slot::State { .. } => None,
        };
        let plain: Vec<_> = steps.iter().flat_map(|step| step.views()).filter_map(|view| constant(view.slot)).collect();
        let mut wanted: Vec<_> =
            plain.iter().map(|(_, weight)| Wanted { weight: weight.clone(), form: Form::Plain }).collect();
        wanted.extend(steps.iter().zip(&built).filter_map(|(step, built)| filter(step, Some(built))));
        let blamed = |error| blame_largest(model, &plan, &built, error);
        let bytes = check_memory(&*device, &plan, &wanted, &built).map_err(blamed)?;
        let buffers = match &proving.remote {
            Some(remote) => lock(weights).provide_remotely(remote, &wanted, threads),
            None => lock(weights).provide(&*device, &wanted, threads),
        };
        let mut buffers = buffers.map_err(blamed)?.into_iter();
        let shared = plain.iter().map(|(slot, _)| *slot).zip(&mut buffers).collect();
        let filtered = steps.iter().zip(&mut built).filter(|(step, _)| step.fixed_filter().is_some());
        filtered.zip(buffers).for_each(|((_, built), buffer)| built.filter = Some(buffer));

        let mut host_constants = HashMap::new();
        for task in &plan.tasks {
            if let Task::Host(step) = task {
                for (slot, weight) in step.operands.iter().filter_map(|(view, _)| constant(view.slot)) {
                    host_constants.insert(slot, weight.load()?);
                }
            }
        }
        let (model, idle) = (model.clone(), Arc::default());
        Ok(Some(Self {
            model,
            device,
            proving,
            plan,
            built,
            shared,
            host_constants,
            bytes,
            lender: Lender::Arenas(Arc::default()),
            pauses: Vec::new(),
            idle,
        }))
    }

    /// The kernel of one of [`Plan::tasks`], unless that runs on the host.
    pub fn built_for(&self, task: usize) -> Option<&Built> {
        self.plan.tasks[task].on_device()?;
        self.built.get(self.plan.tasks[..task].iter().filter_map(Task::on_device).count())
    }

    /// The name of that kernel.
    pub fn variant(&self, task: usize) -> &str {
        self.built_for(task).map_or("host", |built| &built.variant)
    }

    /// The floats of the scratch memory that the kernels share.
    pub fn scratch_len(&self) -> usize {
        self.built.iter().map(|step| step.kernel.scratch).max().unwrap_or(0)
    }

    /// A workspace that no other thread is using, with the loan of its arena if it has one.
    fn borrow(&self) -> Result<(Workspace, Option<Loan>)> {
        let mut idle = lock(&self.idle);
        for index in 0..idle.len() {
            match idle[index].arena.as_ref().map(Loan::of) {
                Some(None) => {}
                loan => return Ok((idle.swap_remove(index), loan.flatten())),
            }
        }
        drop(idle);
        let lens = [&[self.scratch_len()], &self.plan.blocks[..]].concat();
        let (buffers, loan) = match &self.lender {
            Lender::Room(room) => (lock(room).lend(&*self.device, &lens, &self.idle)?, None),
            Lender::Arenas(arenas) => {
                arenas.lend(&self.device, &lens).map(|loan| (loan.0.buffers.clone(), Some(loan)))?
            }
        };
        Ok((Workspace::new(self, buffers, loan.as_ref().map(|loan| loan.0.clone()))?, loan))
    }

    /// Lends `work` an arena that no other thread is using. What it holds is lost when `work` returns.
    pub fn with_workspace<R>(&self, work: impl FnOnce(&Workspace) -> Result<R>) -> Result<R> {
        let result = self.borrow().and_then(|(workspace, _loan)| {
            let result = work(&workspace);
            lock(&self.idle).push(workspace);
            result
        });
        result.map_err(|error| blame_largest(&self.model, &self.plan, &self.built, error))
    }

    /// Says once that `f16` may have overflowed, if finite inputs gave outputs that are not.
    pub fn warn_of_overflow(&self, inputs: &[Tensor], outputs: &[Tensor]) {
        static SAID: Once = Once::new();
        let is_finite = |all: &[Tensor]| {
            all.iter().flat_map(|one| one.values::<f32>().unwrap_or_default()).all(|value| value.is_finite())
        };
        if self.device.describe().precision == Precision::F16
            && !SAID.is_completed()
            && !is_finite(outputs)
            && is_finite(inputs)
        {
            SAID.call_once(|| {
                tracing::warn!(
                    "a result is not finite, perhaps because f16 holds nothing beyond 65,504; {} names the layer",
                    Term::Compare
                );
            });
        }
    }

    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.with_workspace(|workspace| {
            workspace.write_inputs(self, inputs)?;
            workspace.run(self, |_| ())?;
            workspace.read_outputs(self)
        })
    }
}

/// A fixed filter: as its kernel wants it, or row-major while there is none.
fn filter(step: &Step, built: Option<&Built>) -> Option<Wanted> {
    Some(Wanted { weight: step.fixed_filter()?.clone(), form: built.map_or(Form::Plain, |built| built.form.clone()) })
}

/// The error with the name of the first of these layers.
pub fn blame(model: &Model, layers: &[LayerId], error: Error) -> Error {
    match layers.first().and_then(|layer| model.layers.get(layer.0)) {
        Some(layer) => layer.blame(error),
        None => error,
    }
}

/// Memory is taken for many layers at once, so a lack of it is laid to the one that needs the most.
fn blame_largest(model: &Model, plan: &Plan, built: &[Built], error: Error) -> Error {
    if error.kind() != ErrorKind::Memory || error.location().is_some() {
        return error;
    }
    let mut built = built.iter();
    let floats = |task: &&Task| match task {
        Task::Host(step) => shape::len(&step.node.shape),
        Task::Device(step) => {
            let built = built.next();
            let weights = filter(step, built).map_or(0, |filter| filter.len());
            step.spans().chain(built.map(|built| built.kernel.scratch)).fold(weights, usize::saturating_add)
        }
    };
    blame(model, plan.tasks.iter().max_by_key(floats).map_or(&[], Task::layers), error)
}

/// A host hands out more memory than it has and kills the process later, so the sum is checked beforehand.
fn check_memory(device: &dyn Device, plan: &Plan, weights: &[Wanted], built: &[Built]) -> Result<u64> {
    // Layers may share a weight.
    let distinct: HashSet<_> = weights.iter().map(|one| (one.weight.id(), one.len())).collect();
    let floats = distinct.into_iter().map(|(_, len)| len).chain(built.iter().map(|step| step.kernel.scratch).max());
    let states = plan.slots.iter().map(|slot| if let Slot::State { len, .. } = slot { *len } else { 0 });
    let needed =
        floats.chain(states).fold(plan.arena_bytes(), |sum, len| sum.saturating_add((len as u64).saturating_mul(4)));
    let description = device.describe();
    if needed > description.memory_bytes {
        let [needed, present] = [needed, description.memory_bytes].map(|bytes| bytes / 1_000_000);
        let message = format!("the model needs {needed} MB at this size, but {} has {present} MB", description.id);
        return Err(Error::new(ErrorKind::Memory, message).with_help("use a smaller batch or input size"));
    }
    Ok(needed)
}

impl Target {
    /// Runs a bare program once.
    pub fn run_program(&self, program: &Program, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        match Executable::build(&Arc::default(), self, program, &Mutex::default())? {
            Some(executable) => executable.run(inputs),
            None => sextant_reference::evaluate(program, inputs, &|_, error| error),
        }
    }
}
