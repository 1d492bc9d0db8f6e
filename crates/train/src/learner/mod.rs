//! A model's weights and its solver's slots on one device, and the step that changes them.

mod inference;
mod reading;
mod together;

use std::collections::BTreeMap;
use std::sync::Arc;

use sextant_graph::{
    Demand, Error, LayerId, Model, Program, Result, Stage, Tensor, TensorId, TrainingProgram, limits,
    lower_for_training,
};
use sextant_runtime::{Ranks, Routine, Session, Summing, Target, Timing, refusal};

use crate::Solver;
use crate::buckets::{self, Part};
use crate::programs::{self, FAILURE, Layout, Objective};
use crate::shares::{Amounts, Scaling};
use crate::source::Fault;
use inference::Test;
pub use reading::{Figures, Memory};
use together::Together;

/// Marks repeat after this many batches, so that a float holds them exactly.
const MARKS: u64 = 1 << 23;

/// The most losses that are averaged.
const MAX_REMEMBERED: usize = 1 << 20;

/// The most passes that are kept, and the most inference programs: enough for every size class. They share one arena.
const MAX_PLANS: usize = 32;

/// What is fixed for a whole run.
#[derive(Clone, Debug)]
pub struct Setup {
    /// How the weights are updated.
    pub solver: Solver,
    /// For each of the model's inputs, in the first pass that is planned. Batches may have others.
    pub shapes: Vec<Vec<usize>>,
    /// Outputs of layers, whose means [`Learner::figures`] gives.
    pub reported: Vec<TensorId>,
    /// The updates that the loss is averaged over: Caffe's `average_loss`.
    pub averaged: usize,
    /// With a batch's number, it decides dropout.
    pub seed: u64,
    /// Those that share each batch. The shapes are of this one's share.
    pub ranks: Ranks,
}

/// What differs from one update to the next.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Tick {
    /// Counts from 0.
    pub iteration: u64,
    pub rate: f32,
    pub momentum: f32,
}

/// Forward and backward over a batch of one set of shapes.
struct Pass {
    routine: Routine,
    demands: Vec<Demand>,
    amounts: Amounts,
}

/// Takes training steps. Nothing comes back from the device unless it is asked for.
pub struct Learner {
    model: Arc<Model>,
    setup: Setup,
    session: Session,
    layout: Layout,
    stage: Stage,
    objective: Objective,
    /// Never empty. The one used last comes last.
    passes: Vec<Pass>,
    /// Where an update takes several batches, or ranks.
    update: Option<Routine>,
    together: Option<Together>,
    tests: Vec<Test>,
    /// The number of the next batch, counted over the whole run.
    batch: u64,
    /// The batches since this learner started, with those whose losses it was given.
    losses: usize,
    /// The batches since figures were read.
    unread: usize,
}

fn zeros(shape: &[usize]) -> Result<Tensor> {
    Tensor::new(shape, limits::filled(shape.iter().product(), 0f32)?)
}

fn first(tensor: &Tensor) -> Result<f32> {
    Ok(tensor.values::<f32>()?[0])
}

fn require_weights(model: &Model, program: &Program) -> Result<()> {
    let missing =
        program.parameters().find_map(|(node, one)| node.layer.filter(|_| one.weight.is_none()).zip(Some(one)));
    missing.map_or(Ok(()), |(layer, parameter)| Err(model.missing_weight(layer, &parameter.name)))
}

fn layout(model: &Model, forward: &TrainingProgram, target: &Target, shared: Option<(usize, usize)>) -> Result<Layout> {
    require_weights(model, &forward.program)?;
    let mut learned = BTreeMap::new();
    for (turn, (node, parameter)) in forward.program.parameters().enumerate() {
        let learning = forward.learning.get(&parameter.name).cloned().unwrap_or_default();
        if parameter.is_learned && learning.rate_factor != 0.0 && !node.shape.contains(&0) {
            learned.entry(parameter.name.clone()).or_insert((turn, node.shape.clone(), learning));
        }
    }
    let shape = |name: &String| {
        let weight =
            model.weights.get(name).ok_or_else(|| Error::invalid(format!("the weight `{name}` is missing")))?;
        Ok((name.clone(), weight.shape().to_vec()))
    };
    let mut learned = Vec::from_iter(learned);
    if shared.is_some() {
        learned.sort_by_key(|(_, (turn, ..))| std::cmp::Reverse(*turn));
    }
    let pack = if shared.is_some() { buckets::pack_for_sums } else { buckets::pack };
    Ok(Layout {
        shared,
        scales_loss: target.may_use_f16(),
        buckets: pack(learned.into_iter().map(|(name, (_, shape, learning))| (name, shape, learning)).collect()),
        statistics: forward.statistics.iter().map(shape).collect::<Result<_>>()?,
    })
}

impl Learner {
    /// Plans the step, and builds and checks its kernels. The model must have all its weights; those that
    /// change start as rank 0's.
    pub fn new(model: Arc<Model>, target: Target, setup: Setup) -> Result<Self> {
        if setup.solver.batches == 0 || setup.shapes.len() != model.inputs.len() {
            return Err(Error::invalid("an update needs at least one batch, and a shape for each input"));
        }
        let weighted = model.layers.iter().flat_map(|layer| layer.outputs.iter().zip(&layer.training.loss_weights));
        let (mut wanted, factors): (Vec<TensorId>, Vec<f32>) = weighted.filter(|(_, factor)| **factor != 0.0).unzip();
        wanted.extend(&setup.reported);
        let objective = Objective {
            reported: (factors.len()..wanted.len()).collect(),
            losses: factors.into_iter().enumerate().collect(),
            remembered: remembered(&setup),
        };
        let stage = model.stage_for(&wanted);
        let (ranks, shapes) = (setup.ranks, shapes(&model, &stage, &setup));
        let forward = lower_for_training(&model, &stage, &shapes)?;
        let layout = layout(&model, &forward, &target, ranks.is_joined().then_some((ranks.count(), wanted.len())))?;
        let pass = layout.pass(&forward, &objective, &setup.solver)?;
        let update = layout.updates_apart(&setup.solver).then(|| layout.update(&setup.solver)).transpose()?;
        let books = ranks.is_joined().then(|| layout.books(&objective)).transpose()?;

        let mut session = Session::new(target);
        for program in std::iter::once(&pass).chain(&update).chain(&books) {
            for state in &program.states {
                session.write(&state.name, &zeros(&program.inputs[state.input])?)?;
            }
        }
        write_weights(&mut session, &layout, &model, ranks)?;
        let routine = session.prepare_summing(&model, pass, &layout.summed())?;
        let update = update.map(|program| session.prepare(&model, program)).transpose()?;
        let (mut together, mut amounts) = (None, Amounts::default());
        if let Some(books) = books {
            let (books, scaling) =
                (session.prepare(&model, books)?, Scaling::new(&model, &stage, objective.losses.len(), &shapes));
            amounts = scaling.amounts(&model, &stage, &forward, &shapes)?;
            together = Some(Together { summing: Summing::open(ranks, session.target())?, scaling, books });
        }
        let passes = vec![Pass { routine, demands: forward.program.demands, amounts }];
        Ok(Self {
            together,
            model,
            setup,
            session,
            layout,
            stage,
            objective,
            passes,
            update,
            tests: Vec::new(),
            batch: 0,
            losses: 0,
            unread: 0,
        })
    }

    /// The device in use.
    pub fn target(&self) -> &Target {
        self.session.target()
    }

    /// The inputs that a batch must hold, in order.
    pub fn inputs(&self) -> &[TensorId] {
        &self.stage.inputs
    }

    fn dials(&self, Tick { iteration, rate, momentum }: Tick, batch: u64, further: &[f32]) -> Result<Tensor> {
        // Each rank drops other values.
        let seed = self.setup.seed.wrapping_add((self.setup.ranks.rank() as u64).wrapping_mul(0xd1b5_4a32_d192_ed03));
        let bits = (seed ^ 0x5851_f42d_4c95_7f2d).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        // No two of 2^30 batches in a row have the same key, and each is a normal number.
        let key = f32::from_bits((bits.wrapping_add(batch) % (1 << 30)) as u32 + f32::MIN_POSITIVE.to_bits());
        let (mark, place) = ((batch % MARKS + 1) as f32, (self.losses % remembered(&self.setup)) as f32);
        let is_first = f32::from(batch.is_multiple_of(self.setup.solver.batches as u64));
        let mut dials = [&[rate, momentum, (iteration + 1) as f32, key, mark, place, is_first], further].concat();
        dials.resize(self.layout.dials(), 0.0);
        Tensor::new(&[dials.len()], dials)
    }

    /// Makes the pass for these tensors of [`Self::inputs`] the last, and plans it if their shapes are new.
    fn choose_pass(&mut self, inputs: &[Tensor]) -> Result<()> {
        let shapes = || inputs.iter().map(Tensor::shape);
        let dials = [self.layout.dials()];
        let fits = |pass: &Pass| pass.routine.input_shapes().eq(shapes().chain([&dials[..]]));
        if let Some(found) = self.passes.iter().rposition(fits) {
            self.passes[found..].rotate_left(1);
            return Ok(());
        }
        let shapes: Vec<_> = shapes().map(<[usize]>::to_vec).collect();
        tracing::debug!("planning a training step for {}", shapes_text(&shapes));
        let forward = lower_for_training(&self.model, &self.stage, &shapes)?;
        let program = self.layout.pass(&forward, &self.objective, &self.setup.solver)?;
        let routine = self.session.prepare_summing(&self.model, program, &self.layout.summed())?;
        let amounts = self.together.as_ref().map(|it| it.scaling.amounts(&self.model, &self.stage, &forward, &shapes));
        let amounts = amounts.transpose()?.unwrap_or_default();
        self.passes.drain(..self.passes.len().saturating_sub(MAX_PLANS - 1));
        self.passes.push(Pass { routine, demands: forward.program.demands, amounts });
        Ok(())
    }

    fn pass(&self) -> &Pass {
        &self.passes[self.passes.len() - 1]
    }

    /// The first sample that a layer refuses, as for a length beyond its tensor, in these tensors of [`Self::inputs`].
    pub fn fault(&mut self, inputs: &[Tensor]) -> Result<Option<Fault>> {
        self.choose_pass(inputs)?;
        let refused = refusal(&self.model, &self.pass().demands, inputs)?;
        Ok(refused.map(|(sample, error)| Fault { input: 0, sample, error }))
    }

    /// One update. `next` gives each of its [`Solver::batches`], as the tensors of [`Self::inputs`]. A pass is planned
    /// for each new set of shapes.
    pub fn step(&mut self, tick: Tick, mut next: impl FnMut() -> Result<Vec<Tensor>>) -> Result<()> {
        self.step_with(tick, |_| next())
    }

    /// As [`Self::step`], for a `next` that asks for each batch's [`Self::fault`].
    pub fn step_with(&mut self, mut tick: Tick, mut next: impl FnMut(&mut Self) -> Result<Vec<Tensor>>) -> Result<()> {
        let batches = self.setup.solver.batches as u64;
        for index in 0..batches {
            let (batch, mut inputs) = (tick.iteration.wrapping_mul(batches).wrapping_add(index), next(self)?);
            self.choose_pass(&inputs)?;
            if self.together.is_some() {
                tick = self.pass_together(tick, batch, inputs, index + 1 == batches)?;
            } else {
                inputs.push(self.dials(tick, batch, &[])?);
                self.session.run(&self.passes[self.passes.len() - 1].routine, &inputs)?;
            }
            (self.batch, self.losses, self.unread) = (batch.wrapping_add(1), self.losses + 1, self.unread + 1);
        }
        let dials = [self.dials(tick, self.batch, &[])?];
        self.update.iter().try_for_each(|update| self.session.run(update, &dials).map(drop))
    }

    /// The first batch whose loss was not finite, counted from 0 over the whole run. From then on, no step has changed
    /// a weight. Ask at least once in a million batches.
    pub fn failure(&self) -> Result<Option<u64>> {
        let (mark, last) = (first(&self.session.read(FAILURE)?)? as u64, self.batch.wrapping_sub(1));
        Ok(mark.checked_sub(1).map(|mark| last.wrapping_sub((last % MARKS + MARKS - mark) % MARKS)))
    }

    /// The first layer that gives a value which is not finite, when that batch is run again on the weights as they are.
    pub fn first_flawed_layer(&mut self, batch: u64, mut inputs: Vec<Tensor>) -> Result<Option<LayerId>> {
        let written = |&id: &LayerId| self.model.layers[id.0].outputs.iter().map(move |&tensor| (id, tensor));
        let (layers, outputs): (Vec<LayerId>, _) = self.stage.layers.iter().flat_map(written).unzip();
        let stage = Stage { outputs, ..self.stage.clone() };
        let shapes: Vec<_> = inputs.iter().map(|input| input.shape().to_vec()).collect();
        let forward = lower_for_training(&self.model, &stage, &shapes)?;
        let routine = self.session.prepare(&self.model, self.layout.flaws(&forward.program)?)?;
        inputs.push(self.dials(Tick { iteration: 0, rate: 0.0, momentum: 0.0 }, batch, &[])?);
        let flaws = self.session.run(&routine, &inputs)?.iter().map(first).collect::<Result<Vec<_>>>()?;
        Ok(layers.into_iter().zip(flaws).find(|(_, flaw)| *flaw != 0.0).map(|(layer, _)| layer))
    }

    /// Times a pass over one batch, with the update if that takes one batch. It leaves the weights meaningless.
    pub fn bench(&mut self, tick: Tick, mut inputs: Vec<Tensor>, profile: bool) -> Result<Timing> {
        self.choose_pass(&inputs)?;
        inputs.push(self.dials(tick, 0, &[1.0])?);
        self.session.bench(&self.passes[self.passes.len() - 1].routine, &inputs, profile)
    }

    /// How many of the steps that [`Self::bench`] profiles come before the backward pass.
    pub fn forward_steps(&self) -> usize {
        self.pass().routine.steps_until(FAILURE)
    }

    /// The device's memory that a pass takes: its states, its frozen weights and its working memory.
    pub fn bytes(&self) -> u64 {
        self.pass().routine.bytes()
    }
}

fn remembered(setup: &Setup) -> usize {
    setup.averaged.saturating_mul(setup.solver.batches).clamp(1, MAX_REMEMBERED)
}

fn shapes(model: &Model, stage: &Stage, setup: &Setup) -> Vec<Vec<usize>> {
    let read = model.inputs.iter().zip(&setup.shapes).filter(|(input, _)| stage.inputs.contains(&input.tensor));
    read.map(|(_, shape)| shape.clone()).collect()
}

fn shapes_text(shapes: &[Vec<usize>]) -> String {
    shapes.iter().map(|shape| sextant_graph::shape::text(shape)).collect::<Vec<_>>().join(", ")
}

fn write_weights(session: &mut Session, layout: &Layout, model: &Model, ranks: Ranks) -> Result<()> {
    let mut write = |state: String, own: Tensor| match ranks.count() {
        1 => session.write(&state, &own),
        _ => session.write(&state, &Tensor::new(own.shape(), ranks.follow(&state, own.values()?)?)?),
    };
    for bucket in &layout.buckets {
        write(bucket.state(Part::Weights), bucket.gather(|member| model.weights[&member.name].load().map(Some))?)?;
    }
    layout.statistics.keys().try_for_each(|name| write(programs::statistic(name), model.weights[name].load()?))
}
