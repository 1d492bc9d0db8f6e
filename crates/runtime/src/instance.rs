//! One model on one device, for any number of threads.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use sextant_graph::{Error, ErrorKind, Extent, Model, Program, Result, Stage, Tensor, TensorId, limits, lower, shape};

use crate::executable::{Executable, blame};
use crate::selection::replacement;
use crate::verify::Culprit;
use crate::weights::DeviceWeights;
use crate::{Target, lock, refused_sample};

/// The most executables kept, each for one stage at one set of input shapes.
const MAX_CACHED: usize = 32;

/// Beyond this much memory in their arenas, only the latest few are kept.
const MAX_CACHED_BYTES: u64 = 256 << 20;
const MIN_CACHED: usize = 3;

/// A stage, made ready for given shapes.
pub(crate) struct Prepared {
    stage: Stage,
    pub program: Program,
    /// None on the reference.
    pub executable: Option<Executable>,
}

/// A model on a device.
pub struct Instance {
    pub(crate) model: Arc<Model>,
    pub(crate) target: Target,
    /// The one used last comes last.
    prepared: Mutex<Vec<Arc<Prepared>>>,
    /// Held while a stage is prepared, so that threads that want the same one build it once.
    weights: Mutex<DeviceWeights>,
}

impl Instance {
    /// Nothing is built until the first run.
    pub fn new(model: Arc<Model>, target: Target) -> Self {
        Self { model, target, prepared: Mutex::default(), weights: Mutex::default() }
    }

    /// Computes the `wanted` tensors. Only the inputs that they depend on must be given.
    pub fn run(&self, inputs: &[(TensorId, Tensor)], wanted: &[TensorId]) -> Result<Vec<Tensor>> {
        self.run_observed(inputs, wanted, |_, _| ())
    }

    /// As [`Self::run`], showing `observe` each stage with its inputs.
    pub(crate) fn run_observed(
        &self,
        inputs: &[(TensorId, Tensor)],
        wanted: &[TensorId],
        mut observe: impl FnMut(Arc<Prepared>, Vec<Tensor>),
    ) -> Result<Vec<Tensor>> {
        let mut known = HashMap::new();
        for (id, tensor) in inputs {
            known.insert(*id, tensor.to_f32()?);
        }
        let fetch = |known: &HashMap<TensorId, Tensor>, ids: &[TensorId]| -> Result<Vec<Tensor>> {
            let missing =
                |id: TensorId| Error::invalid(format!("the input `{}` is missing", self.model.tensor_name(id)));
            ids.iter().map(|&id| known.get(&id).cloned().ok_or_else(|| missing(id))).collect()
        };
        for stage in self.model.stages(wanted) {
            let inputs = fetch(&known, &stage.inputs)?;
            let (prepared, outputs) = self.answer(&stage, &inputs)?;
            for ((&id, output), tensor) in prepared.stage.outputs.iter().zip(&prepared.program.outputs).zip(&outputs) {
                known.insert(id, output.extent.map_or(Ok(tensor.clone()), |extent| cut(tensor, extent, &outputs))?);
            }
            observe(prepared, inputs);
        }
        fetch(&known, wanted)
    }

    /// Runs a stage by whatever route works: with other kernels where one fails, and on the next device where none is
    /// left and the device was not named.
    fn answer(&self, stage: &Stage, inputs: &[Tensor]) -> Result<(Arc<Prepared>, Vec<Tensor>)> {
        let mut culprits: Vec<Culprit> = Vec::new();
        loop {
            let target = self.target.current();
            let attempt =
                self.prepare(target, stage, inputs).and_then(|ready| Ok((self.attempt(&ready, inputs)?, ready)));
            match attempt {
                Ok((Ok(outputs), prepared)) => {
                    // Only now is it certain that the kernels were at fault, and not the input.
                    for Culprit { proving, subject, verdict, step, variant } in culprits {
                        proving.ledger.store(subject, &verdict);
                        if self.target.is_on(&proving) {
                            let reason = verdict.reason().unwrap_or_default();
                            tracing::warn!("{}", replacement(&*proving.device, &step, &variant, reason));
                        }
                    }
                    return Ok((prepared, outputs));
                }
                Ok((Err(culprit), _)) => {
                    *lock(&culprit.proving.ledger.finding(culprit.subject)) = Some(culprit.verdict.clone());
                    culprits.push(culprit);
                    lock(&self.prepared).clear();
                }
                Err(error) => {
                    if let Err(error) = target.move_on(error) {
                        // No kernel did better, so the cause may be this input, and the next must not pay for it.
                        culprits.iter().for_each(|one| *lock(&one.proving.ledger.finding(one.subject)) = None);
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
        let found = all.iter().rposition(|one| shapes().eq(&one.program.inputs) && one.stage == *stage)?;
        all[found..].rotate_left(1);
        all.last().cloned()
    }

    fn prepare(&self, target: &Target, stage: &Stage, inputs: &[Tensor]) -> Result<Arc<Prepared>> {
        if let Some(prepared) = self.cached(stage, inputs) {
            return Ok(prepared);
        }
        let mut weights = lock(&self.weights);
        if let Some(prepared) = self.cached(stage, inputs) {
            return Ok(prepared);
        }
        let shapes: Vec<Vec<usize>> = inputs.iter().map(|tensor| tensor.shape().to_vec()).collect();
        let program = lower(&self.model, stage, &shapes)?;
        for (node, parameter) in program.parameters() {
            if let (Some(layer), None) = (node.layer, &parameter.weight) {
                return Err(self.model.missing_weight(layer, &parameter.name));
            }
        }
        let executable = Executable::build(&self.model, target, &program, &mut weights)?;
        let prepared = Arc::new(Prepared { stage: stage.clone(), program, executable });

        let mut all = lock(&self.prepared);
        all.push(prepared.clone());
        let bytes = |one: &Arc<Prepared>| one.executable.as_ref().map_or(0, |built| built.plan.arena_bytes());
        while all.len() > MAX_CACHED
            || (all.len() > MIN_CACHED && all.iter().map(bytes).sum::<u64>() > MAX_CACHED_BYTES)
        {
            all.remove(0);
        }
        Ok(prepared)
    }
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
