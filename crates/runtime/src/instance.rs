//! One model on one device, for any number of threads.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

use sextant_graph::primitive::Primitive;
use sextant_graph::{
    Error, ErrorKind, Extent, Model, Output, Place, Program, Result, Stage, Tensor, TensorId, limits, lower_knowing,
    shape, types,
};

use sextant_plan::ceiling;

use crate::arenas::Arenas;
use crate::executable::{Executable, Lender, blame};
use crate::selection::replacement;
use crate::trial::Standing;
use crate::verify::Culprit;
use crate::weights::DeviceWeights;
use crate::{Target, lock, refused_sample};

/// The most executables kept, each for one stage at one set of input shapes. Each of a model's first few branches and
/// loops adds as many, for the stages around it.
const MAX_CACHED: usize = 32;
const MAX_COUNTED_BRANCHES: usize = 15;

/// The most ways of cutting the model into stages that are kept.
const MAX_CUTS: usize = 512;

/// Beyond this much memory in their arenas, only the latest few are kept.
const MAX_CACHED_BYTES: u64 = 256 << 20;
const MIN_CACHED: usize = 3;

/// So many that threads with different shapes seldom wait for each other.
const TURNS: usize = 64;

/// A stage, made ready for given shapes.
pub(crate) struct Prepared {
    pub stage: Stage,
    /// The values of the stage's known inputs.
    known: Vec<Tensor>,
    pub program: Program,
    /// None on the reference, and on the host.
    pub executable: Option<Executable>,
    /// Equal for a flexible stage at all sizes of a class.
    class: Option<u64>,
}

/// What is shown each stage that has run, with its inputs and outputs.
pub(crate) type Observer<'o> = dyn FnMut(Arc<Prepared>, Vec<Tensor>, &[Tensor]) + 'o;

/// One call, with the bodies of its branches and loops.
pub(crate) struct Run<'r> {
    observe: &'r mut Observer<'r>,
    /// Those of all loops so far.
    pub iterations: usize,
    pub depth: usize,
}

/// The tensors that are at hand, and those of them that stand in for their layers.
#[derive(Clone, Default)]
pub(crate) struct Scope {
    pub values: HashMap<TensorId, Tensor>,
    pub given: Vec<TensorId>,
}

/// By the tensors that are given, and those that are wanted.
type Cuts = HashMap<[Vec<TensorId>; 2], Arc<[Stage]>>;

/// A model on a device.
pub struct Instance {
    pub(crate) model: Arc<Model>,
    pub(crate) target: Target,
    stages: Mutex<Cuts>,
    /// The one used last comes last.
    prepared: Mutex<Vec<Arc<Prepared>>>,
    weights: Mutex<DeviceWeights>,
    arenas: Arc<Arenas>,
    /// One is held while a stage is prepared, so that threads that want the same shapes build it once.
    turns: [Mutex<()>; TURNS],
}

impl Instance {
    /// Nothing is built until the first run.
    pub fn new(model: Arc<Model>, target: Target) -> Self {
        Self {
            model,
            target,
            stages: Mutex::default(),
            prepared: Mutex::default(),
            weights: Mutex::default(),
            arenas: Arc::default(),
            turns: [const { Mutex::new(()) }; TURNS],
        }
    }

    /// Computes the `wanted` tensors. Only the inputs that they depend on must be given.
    pub fn run(&self, inputs: &[(TensorId, Tensor)], wanted: &[TensorId]) -> Result<Vec<Tensor>> {
        self.run_observed(inputs, wanted, |_, _, _| ())
    }

    /// As [`Self::run`], showing `observe` each stage.
    pub(crate) fn run_observed(
        &self,
        inputs: &[(TensorId, Tensor)],
        wanted: &[TensorId],
        mut observe: impl FnMut(Arc<Prepared>, Vec<Tensor>, &[Tensor]),
    ) -> Result<Vec<Tensor>> {
        let values =
            inputs.iter().map(|(id, tensor)| Ok((*id, self.model.accept(*id, tensor)?))).collect::<Result<_>>()?;
        let mut run = Run { observe: &mut observe, iterations: 0, depth: 0 };
        self.compute(&mut run, Scope { values, given: Vec::new() }, wanted)
    }

    pub(crate) fn compute(&self, run: &mut Run<'_>, mut scope: Scope, wanted: &[TensorId]) -> Result<Vec<Tensor>> {
        for stage in &*self.stages(&scope.given, wanted) {
            let inputs = self.fetch(&scope, &stage.inputs)?;
            if stage.place == Place::Control {
                let layer = &self.model.layers[stage.layers[0].0];
                let outputs = self.drive(run, layer, &scope, &stage.inputs)?;
                scope.values.extend(layer.outputs.iter().copied().zip(outputs));
                continue;
            }
            let (prepared, inputs, results) = if stage.place == Place::Host {
                let prepared = self.lowered(stage, &inputs)?;
                let is_wide = |tensor| types::is_wide(self.model.dtype(tensor));
                let results = sextant_reference::evaluate_wide(&prepared.program, &is_wide, &|id, error| {
                    blame(&self.model, &[id], error)
                })?;
                (Arc::new(prepared), inputs, results)
            } else {
                let floats = inputs.iter().map(Tensor::to_f32).collect::<Result<Vec<_>>>()?;
                let (prepared, results) = self.answer(stage, &inputs, &floats)?;
                (prepared, floats, results)
            };
            let typed = |((&id, output), result): ((&TensorId, &Output), &Tensor)| {
                let node = &prepared.program[output.node];
                let value = match (output.extent, &node.primitive) {
                    (Some(extent), _) => &cut(result, extent, &results)?,
                    // The device has rounded it.
                    (_, Primitive::Constant(exact)) => exact,
                    _ => result,
                };
                types::converted(value, self.model.dtype(id))
                    .map_err(|error| blame(&self.model, node.layer.as_slice(), error))
            };
            let outputs = stage
                .outputs
                .iter()
                .zip(&prepared.program.outputs)
                .zip(&results)
                .map(typed)
                .collect::<Result<Vec<_>>>()?;
            (run.observe)(prepared, inputs, &outputs);
            scope.values.extend(stage.outputs.iter().copied().zip(outputs));
        }
        self.fetch(&scope, wanted)
    }

    pub(crate) fn fetch(&self, scope: &Scope, ids: &[TensorId]) -> Result<Vec<Tensor>> {
        let missing = |id: TensorId| Error::invalid(format!("the input `{}` is missing", self.model.tensor_name(id)));
        ids.iter().map(|&id| scope.values.get(&id).cloned().ok_or_else(|| missing(id))).collect()
    }

    fn stages(&self, given: &[TensorId], wanted: &[TensorId]) -> Arc<[Stage]> {
        let mut all = lock(&self.stages);
        if all.len() > MAX_CUTS {
            all.clear();
        }
        all.entry([given.to_vec(), wanted.to_vec()])
            .or_insert_with(|| self.model.stages_from(given, wanted).into())
            .clone()
    }

    /// With no executable yet.
    fn lowered(&self, stage: &Stage, inputs: &[Tensor]) -> Result<Prepared> {
        let program = lower_knowing(&self.model, stage, inputs)?;
        for (node, parameter) in program.parameters() {
            if let (Some(layer), None) = (node.layer, &parameter.weight) {
                return Err(self.model.missing_weight(layer, &parameter.name));
            }
        }
        let class = program.is_flexible.then(|| {
            let mut hasher = DefaultHasher::new();
            (stage, Vec::from_iter(program.inputs.iter().flatten().map(|&extent| ceiling(extent)))).hash(&mut hasher);
            hasher.finish()
        });
        Ok(Prepared {
            class,
            stage: stage.clone(),
            known: known(stage, inputs).cloned().collect(),
            program,
            executable: None,
        })
    }

    /// Runs a stage by whatever route works: with other kernels where one fails, and on the next device where none is
    /// left and the device was not named. `floats` is the inputs as the device takes them.
    fn answer(&self, stage: &Stage, inputs: &[Tensor], floats: &[Tensor]) -> Result<(Arc<Prepared>, Vec<Tensor>)> {
        let mut culprits: Vec<Culprit> = Vec::new();
        loop {
            let target = self.target.current();
            let attempt =
                self.prepare(target, stage, inputs).and_then(|ready| Ok((self.attempt(&ready, floats)?, ready)));
            match attempt {
                Ok((Ok(outputs), prepared)) => {
                    // Only now is it certain that the kernels were at fault, and not the input.
                    for Culprit { proving, verdict, step, variant } in culprits {
                        proving.mark(&step, &variant, Standing::Struck(verdict.clone()));
                        if self.target.is_on(&proving) {
                            let reason = verdict.reason().unwrap_or_default();
                            tracing::warn!("{}", replacement(&*proving.device, &step, &variant, reason));
                        }
                    }
                    if let Some(executable) = &prepared.executable {
                        executable.warn_of_overflow(inputs, &outputs);
                    }
                    return Ok((prepared, outputs));
                }
                Ok((Err(culprit), _)) => {
                    culprit.proving.mark(&culprit.step, &culprit.variant, Standing::Suspended(culprit.verdict.clone()));
                    culprits.push(culprit);
                    lock(&self.prepared).clear();
                }
                Err(error) => {
                    if let Err(error) = target.move_on(error) {
                        // No kernel did better, so the cause may be this input, and the next must not pay for it.
                        culprits.iter().for_each(|one| one.proving.mark(&one.step, &one.variant, Standing::Restored));
                        return Err(error);
                    }
                }
            }
        }
    }

    fn attempt(&self, prepared: &Prepared, inputs: &[Tensor]) -> Result<Result<Vec<Tensor>, Culprit>> {
        if let Some((_, error)) = refused_sample(&self.model, &prepared.program.demands, inputs)? {
            return Err(error);
        }
        let Some(executable) = &prepared.executable else { return self.run_stage(prepared, inputs).map(Ok) };
        let verify = self.target.settings.verify;
        match if verify { None } else { Some(executable.run(inputs)) } {
            Some(Err(error)) if error.kind() == ErrorKind::Device && executable.proving.is_alive() => {}
            Some(result) => return result.map(Ok),
            None => {}
        }
        executable.run_warily(inputs, verify)
    }

    pub(crate) fn run_stage(&self, prepared: &Prepared, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        match &prepared.executable {
            Some(executable) => executable.run(inputs),
            None => sextant_reference::evaluate(&prepared.program, inputs, &|layer, error| {
                blame(&self.model, &[layer], error)
            }),
        }
    }

    fn cached(&self, stage: &Stage, inputs: &[Tensor]) -> Option<Arc<Prepared>> {
        let mut all = lock(&self.prepared);
        // Another thread may have finished a stage on a device that the instance has left since.
        all.retain(|one| one.executable.as_ref().is_none_or(|built| self.target.is_on(&built.proving)));
        let shapes = || inputs.iter().map(Tensor::shape);
        let fits = |one: &Arc<Prepared>| {
            shapes().eq(&one.program.inputs) && one.stage == *stage && known(stage, inputs).eq(&one.known)
        };
        let found = all.iter().rposition(fits)?;
        all[found..].rotate_left(1);
        all.last().cloned()
    }

    fn prepare(&self, target: &Target, stage: &Stage, inputs: &[Tensor]) -> Result<Arc<Prepared>> {
        if let Some(prepared) = self.cached(stage, inputs) {
            return Ok(prepared);
        }
        let mut hasher = DefaultHasher::new();
        inputs.iter().for_each(|input| input.shape().hash(&mut hasher));
        let _turn = lock(&self.turns[hasher.finish() as usize % TURNS]);
        if let Some(prepared) = self.cached(stage, inputs) {
            return Ok(prepared);
        }
        let mut prepared = self.lowered(stage, inputs)?;
        prepared.executable = Executable::build(&self.model, target, &prepared.program, &self.weights)?;
        prepared.executable.iter_mut().for_each(|built| built.lender = Lender::Arenas(self.arenas.clone()));
        let prepared = Arc::new(prepared);

        let (mut dropped, mut all) = (Vec::new(), lock(&self.prepared));
        all.push(prepared.clone());
        let branches = self.model.layers.iter().filter(|layer| layer.op.is_one_of(&["If", "Loop", "Scan"])).count();
        while let Some(index) = surplus(&all, MAX_CACHED * (1 + branches.min(MAX_COUNTED_BRANCHES))) {
            dropped.push(all.remove(index));
        }
        // Freeing a device's memory waits for its work, which other threads should not.
        drop(all);
        Ok(prepared)
    }
}

/// The plan to let go, if there are too many. The latest of a class keeps its kernels loaded and its weights packed, and
/// shares its arenas with the others, so it goes last and is the only one whose memory counts.
fn surplus(all: &[Arc<Prepared>], most: usize) -> Option<usize> {
    let has_heir = |index: usize| {
        all[index].class.is_some() && all[index + 1..].iter().any(|later| later.class == all[index].class)
    };
    let bytes = |index: usize| all[index].executable.as_ref().map_or(0, |built| built.plan.arena_bytes());
    if all.len() > MIN_CACHED
        && (0..all.len()).filter(|&index| !has_heir(index)).map(bytes).sum::<u64>() > MAX_CACHED_BYTES
    {
        return Some(0);
    }
    let is_spare = |&index: &usize| all[index].class.is_none() || has_heir(index);
    (all.len() > most).then(|| (0..all.len() - MIN_CACHED).find(is_spare).unwrap_or(0))
}

fn known<'t>(stage: &'t Stage, inputs: &'t [Tensor]) -> impl Iterator<Item = &'t Tensor> {
    stage.inputs.iter().zip(inputs).filter(|(id, _)| stage.known.contains(id)).map(|(_, tensor)| tensor)
}

/// The part of `tensor` that is in use.
fn cut(tensor: &Tensor, Extent { axis, output }: Extent, outputs: &[Tensor]) -> Result<Tensor> {
    leading(tensor, axis, outputs[output].values::<f32>()?.first().map_or(0, |&len| len as usize))
}

/// The first `len` entries along `axis`, or all that there are.
pub fn leading(tensor: &Tensor, axis: usize, len: usize) -> Result<Tensor> {
    let mut shape = tensor.shape().to_vec();
    let whole = shape::len(&shape[axis..]).max(1);
    shape[axis] = shape[axis].min(len);
    let (mut values, part) = (limits::reserved(shape::len(&shape))?, shape::len(&shape[axis..]));
    tensor.values::<f32>()?.chunks(whole).for_each(|chunk| values.extend_from_slice(&chunk[..part]));
    Tensor::new(&shape, values)
}
