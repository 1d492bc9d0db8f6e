//! Running test networks on a learner's weights, where they lie.

use std::sync::Arc;

use sextant_graph::{Demand, Error, Model, Result, Stage, Tensor, TensorId, lower};
use sextant_runtime::{Routine, Session, refused_sample};

use super::{Learner, MAX_PLANS, require_weights};

/// An inference program for one set of shapes.
pub struct Test {
    model: Arc<Model>,
    stage: Stage,
    routine: Routine,
    demands: Vec<Demand>,
}

impl Test {
    fn run(&self, session: &mut Session, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        refused_sample(&self.model, &self.demands, inputs)?.map_or(Ok(()), |(_, error)| Err(error))?;
        session.run(&self.routine, inputs)
    }
}

impl Learner {
    /// Runs `model` for inference, with this learner's weights wherever the names agree. It may be another network, as
    /// Caffe's test nets are. Give the same `Arc` each time, so that its plans are found again.
    pub fn infer(
        &mut self,
        model: &Arc<Model>,
        inputs: &[(TensorId, Tensor)],
        wanted: &[TensorId],
    ) -> Result<Vec<Tensor>> {
        let stage = model.stage_for(wanted);
        let given = |tensor: &TensorId| match inputs.iter().find(|(id, _)| id == tensor) {
            Some((_, values)) => values.to_f32(),
            None => Err(Error::invalid(format!("the input `{}` is missing", model.tensor_name(*tensor)))),
        };
        let inputs = stage.inputs.iter().map(given).collect::<Result<Vec<_>>>()?;
        let fits = |test: &Test| {
            Arc::ptr_eq(&test.model, model)
                && test.stage == stage
                && test.routine.input_shapes().eq(inputs.iter().map(Tensor::shape))
        };
        if let Some(found) = self.tests.iter().find(|test| fits(test)) {
            return found.run(&mut self.session, &inputs);
        }
        let mut whole = Model::clone(model);
        whole.weights.extend(self.model.weights.clone());
        if model.stages(wanted).len() > 1
            || stage.layers.iter().any(|id| model.layers[id.0].op.as_lower().decides_shape())
        {
            return self.infer_on_a_copy(whole, stage.inputs.into_iter().zip(inputs).collect(), wanted);
        }
        let program = lower(&whole, &stage, &inputs.iter().map(|input| input.shape().to_vec()).collect::<Vec<_>>())?;
        require_weights(&whole, &program)?;
        let routine = self.session.prepare(model, self.layout.inference(&program)?)?;
        let test = Test { model: model.clone(), stage, routine, demands: program.demands };
        let outputs = test.run(&mut self.session, &inputs);
        self.tests.drain(..self.tests.len().saturating_sub(MAX_PLANS - 1));
        self.tests.push(test);
        outputs
    }

    /// For a network whose shapes depend on values, which is several programs.
    fn infer_on_a_copy(
        &self,
        mut model: Model,
        inputs: Vec<(TensorId, Tensor)>,
        wanted: &[TensorId],
    ) -> Result<Vec<Tensor>> {
        for (name, tensor) in self.weights()? {
            model.weights.insert(name, sextant_graph::Weight::from_tensor(&tensor)?);
        }
        sextant_runtime::Instance::new(Arc::new(model), self.target().clone()).run(&inputs, wanted)
    }
}
