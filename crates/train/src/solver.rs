//! One update of the weights, as primitives.
//!
//! The formulas and their order are Caffe's: clip the accumulated gradients, divide by the number of batches, add the
//! decay, and then apply the method. AdamW, which Caffe lacks, is PyTorch's.

use sextant_graph::{Error, Result, Value};

/// How gradients become steps. What keeps a division from zero is called `delta`, as in Caffe.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Method {
    /// The rate is inside the velocity, so this differs from PyTorch's once the rate changes.
    Sgd,
    /// As [`Self::Sgd`], looking ahead along the velocity.
    Nesterov,
    /// Divides by the root of the sum of all squares so far.
    AdaGrad { delta: f32 },
    /// Both of its running means decay by the momentum.
    AdaDelta { delta: f32 },
    /// Divides by the root of a running mean of squares.
    RmsProp { decay: f32, delta: f32 },
    /// The momentum is its first beta. `delta` is added before the correction for bias, and in PyTorch after it.
    Adam { second_momentum: f32, delta: f32 },
    /// Adam, with the decay taken from the weights and not added to the gradients.
    AdamW { second_momentum: f32, delta: f32 },
}

impl Method {
    /// How many tensors of a weight's shape it keeps between updates. They start as zeros.
    pub fn slots(self) -> usize {
        match self {
            Self::Sgd | Self::Nesterov | Self::AdaGrad { .. } | Self::RmsProp { .. } => 1,
            Self::AdaDelta { .. } | Self::Adam { .. } | Self::AdamW { .. } => 2,
        }
    }
}

/// What pulls weights towards zero, and how hard.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decay {
    /// By their signs.
    L1(f32),
    /// By their values.
    L2(f32),
}

/// What stays the same from one update to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Solver {
    /// The rule.
    pub method: Method,
    /// For a weight whose `decay_factor` is 1.
    pub decay: Decay,
    /// The most that the norm of all the summed gradients together may be.
    pub clip: Option<f32>,
    /// The batches whose gradients are summed for one update: Caffe's `iter_size`.
    pub batches: usize,
}

/// What changes between updates, each with no axes. They are values so that one plan serves every update.
#[derive(Clone, Copy)]
pub struct Clock<'g> {
    /// For a weight whose `rate_factor` is 1.
    pub rate: Value<'g>,
    /// AdaGrad and RMSProp have none.
    pub momentum: Value<'g>,
    /// Which update this is, from 1.
    pub count: Value<'g>,
    /// Where this is not 0, the update changes nothing.
    pub halted: Value<'g>,
}

/// A weight, and what the method keeps of it.
#[derive(Clone)]
pub struct State<'g> {
    /// Its values.
    pub weight: Value<'g>,
    /// As many as [`Method::slots`].
    pub slots: Vec<Value<'g>>,
}

/// A weight to update.
#[derive(Clone)]
pub struct Learned<'g> {
    /// Before the update.
    pub state: State<'g>,
    /// Summed over [`Solver::batches`].
    pub gradient: Value<'g>,
    /// Caffe's `lr_mult`.
    pub rate_factor: f32,
    /// Caffe's `decay_mult`.
    pub decay_factor: f32,
    /// The most that the norm of one output's weights (one index of axis 0) may be afterwards.
    pub max_norm: Option<f32>,
}

/// The sum of squares over the axes from `first` on, which stay with an extent of 1.
fn squares(x: Value<'_>, first: usize) -> Result<Value<'_>> {
    x.mul(x)?.sum(&(first..x.shape().len()).collect::<Vec<_>>())
}

/// What brings a norm with this square down to `most`; 1 if it is within that.
fn shrinkage(square: Value<'_>, most: f32) -> Result<Value<'_>> {
    let norm = square.sqrt()?;
    norm.greater(most)?.select(norm.graph().full(&[], most)?.div(norm)?, 1.0)
}

fn one_minus(x: Value<'_>) -> Result<Value<'_>> {
    x.neg()?.add(1.0)
}

/// A running mean that keeps the share `kept` of itself, after one more term.
fn blend<'g>(mean: Value<'g>, term: Value<'g>, kept: Value<'g>) -> Result<Value<'g>> {
    mean.mul(kept)?.add(term.mul(one_minus(kept)?)?)
}

impl Solver {
    /// The state of each weight after one update.
    pub fn update<'g>(&self, clock: Clock<'g>, weights: &[Learned<'g>]) -> Result<Vec<State<'g>>> {
        let graph = clock.rate.graph();
        let mut scale = (self.batches > 1).then(|| graph.full(&[], (self.batches as f32).recip())).transpose()?;
        if let Some(most) = self.clip {
            let add = |sum: Value<'g>, one: &Learned<'g>| sum.add(squares(one.gradient, 0)?.reshape(&[])?);
            let clipping = shrinkage(weights.iter().try_fold(graph.full(&[], 0.0)?, add)?, most)?;
            scale = Some(scale.map_or(Ok(clipping), |scale| scale.mul(clipping))?);
        }
        weights.iter().map(|one| self.update_one(clock, one, scale)).collect()
    }

    fn update_one<'g>(&self, clock: Clock<'g>, learned: &Learned<'g>, scale: Option<Value<'g>>) -> Result<State<'g>> {
        let mut weight = learned.state.weight;
        let rate = if learned.rate_factor == 1.0 { clock.rate } else { clock.rate.mul(learned.rate_factor)? };
        let mut gradient = scale.map_or(Ok(learned.gradient), |scale| learned.gradient.mul(scale))?;
        let (Decay::L1(strength) | Decay::L2(strength)) = self.decay;
        if strength * learned.decay_factor != 0.0 {
            let direction = if let Decay::L1(_) = self.decay { weight.sign()? } else { weight };
            let pull = direction.mul(strength * learned.decay_factor)?;
            match self.method {
                Method::AdamW { .. } => weight = weight.sub(pull.mul(rate)?)?,
                _ => gradient = gradient.add(pull)?,
            }
        }
        let (step, slots) = self.step(Clock { rate, ..clock }, gradient, &learned.state.slots)?;
        weight = weight.sub(step)?;
        if let Some(most) = learned.max_norm {
            weight = weight.mul(shrinkage(squares(weight, 1)?, most)?)?;
        }
        Ok(State { weight: clock.halted.select(learned.state.weight, weight)?, slots })
    }

    /// What is taken from the weight, and the new slots.
    fn step<'g>(
        &self,
        clock: Clock<'g>,
        gradient: Value<'g>,
        slots: &[Value<'g>],
    ) -> Result<(Value<'g>, Vec<Value<'g>>)> {
        let Clock { rate, momentum, count, halted } = clock;
        let (number, square) = (|value: f32| rate.graph().full(&[], value), gradient.mul(gradient)?);
        // The step is made from the slots as they are stored, so that they need no second copy.
        let renewed = |slot: usize, value: Value<'g>| halted.select(slots[slot], value);
        let over_root = |squares: Value<'g>, delta: f32| {
            let squares = renewed(0, squares)?;
            Ok((gradient.mul(rate)?.div(squares.sqrt()?.add(delta)?)?, vec![squares]))
        };
        match (self.method, slots) {
            (Method::Sgd | Method::Nesterov, &[velocity]) => {
                let push = gradient.mul(rate)?;
                let velocity = renewed(0, velocity.mul(momentum)?.add(push)?)?;
                let step = if self.method == Method::Sgd { velocity } else { velocity.mul(momentum)?.add(push)? };
                Ok((step, vec![velocity]))
            }
            (Method::AdaGrad { delta }, &[sum]) => over_root(sum.add(square)?, delta),
            (Method::RmsProp { decay, delta }, &[mean]) => over_root(blend(mean, square, number(decay)?)?, delta),
            (Method::AdaDelta { delta }, &[gradients, steps]) => {
                let gradients = renewed(0, blend(gradients, square, momentum)?)?;
                let step = gradient.mul(steps.add(delta)?.div(gradients.add(delta)?)?.sqrt()?)?;
                Ok((step.mul(rate)?, vec![gradients, renewed(1, blend(steps, step.mul(step)?, momentum)?)?]))
            }
            (Method::Adam { second_momentum, delta } | Method::AdamW { second_momentum, delta }, &[mean, squares]) => {
                let second = number(second_momentum)?;
                let mean = renewed(0, blend(mean, gradient, momentum)?)?;
                let squares = renewed(1, blend(squares, square, second)?)?;
                let root_bias = one_minus(second.pow(count)?)?.sqrt()?;
                let delta = if let Method::AdamW { .. } = self.method { root_bias.mul(delta)? } else { number(delta)? };
                let corrected_rate = rate.mul(root_bias)?.div(one_minus(momentum.pow(count)?)?)?;
                Ok((mean.mul(corrected_rate)?.div(squares.sqrt()?.add(delta)?)?, vec![mean, squares]))
            }
            (method, _) => {
                let (needed, found) = (method.slots(), slots.len());
                Err(Error::invalid(format!("the solver keeps {needed} tensors for each weight, but {found} are given")))
            }
        }
    }
}
