//! A solver with its schedules.

use sextant_graph::{Error, Result};

use crate::{Decay, Method, Policy, Schedule, Solver, Tick};

/// How many iterations, spread over the run, are looked at before it starts.
const PROBES: u64 = 256;

/// Lowers the rate when the test loss has stalled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slowing {
    /// What the rate is multiplied by each time.
    pub factor: f64,
    /// It has stalled when more than this many tests in a row were no better.
    pub patience: u64,
    /// Stalls take the rate no lower.
    pub least_rate: f64,
}

/// All that decides an update, given its gradients.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Rules {
    pub solver: Solver,
    pub rate: Schedule,
    pub momentum: Schedule,
    pub slowing: Option<Slowing>,
}

impl Method {
    /// As Caffe's `type`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sgd => "SGD",
            Self::Nesterov => "Nesterov",
            Self::AdaGrad { .. } => "AdaGrad",
            Self::AdaDelta { .. } => "AdaDelta",
            Self::RmsProp { .. } => "RMSProp",
            Self::Adam { .. } => "Adam",
            Self::AdamW { .. } => "AdamW",
        }
    }
}

fn amount(what: &str, value: f32) -> Result<()> {
    match (0.0..f32::INFINITY).contains(&value) {
        true => Ok(()),
        false => Err(Error::invalid(format!("the {what} must be finite and not negative, but is {value}"))),
    }
}

fn fraction(what: &str, value: f32) -> Result<()> {
    match (0.0..1.0).contains(&value) {
        true => Ok(()),
        false => Err(Error::invalid(format!("the {what} must be from 0 to below 1, but is {value}"))),
    }
}

impl Rules {
    /// With no decay, clipping or accumulation.
    pub fn new(method: Method, rate: Schedule, momentum: f64) -> Self {
        let solver = Solver { method, decay: Decay::L2(0.0), clip: None, batches: 1 };
        Self { solver, rate, momentum: Schedule::new(momentum, Policy::Fixed), slowing: None }
    }

    /// The learning rate for an iteration, after this many stalls.
    pub fn rate(&self, iteration: u64, stalls: u32) -> f64 {
        let whole = self.rate.at(iteration);
        let slowed = |it: Slowing| (whole * it.factor.powf(stalls.into())).max(it.least_rate.min(whole));
        self.slowing.filter(|_| stalls > 0).map_or(whole, slowed)
    }

    /// The dials for an iteration, if they are in range.
    pub fn tick(&self, iteration: u64, stalls: u32) -> Result<Tick> {
        let (rate, momentum) = (self.rate(iteration, stalls) as f32, self.momentum.at(iteration) as f32);
        let tick = Tick { iteration, rate, momentum };
        let checked = amount("learning rate", tick.rate).and_then(|()| fraction("momentum", tick.momentum));
        checked.map(|()| tick).map_err(|error| match iteration {
            0 => error,
            _ => error.prefixed(format_args!("after {iteration} iterations, ")),
        })
    }

    /// Refuses what cannot serve for a run of this length.
    pub fn check(&self, iterations: u64) -> Result<()> {
        let Solver { method, decay: Decay::L1(decay) | Decay::L2(decay), clip, batches } = self.solver;
        amount("weight decay", decay)?;
        clip.map_or(Ok(()), |most| amount("norm to clip gradients to", most))?;
        if clip == Some(0.0) {
            return Err(Error::invalid("gradients that are clipped to a norm of 0 change no weight"));
        }
        if batches == 0 {
            return Err(Error::invalid("an update must accumulate at least 1 batch"));
        }
        let (second, delta) = match method {
            Method::Sgd | Method::Nesterov => (0.0, 0.0),
            Method::AdaGrad { delta } | Method::AdaDelta { delta } => (0.0, delta),
            Method::RmsProp { decay, delta } => (decay, delta),
            Method::Adam { second_momentum, delta } | Method::AdamW { second_momentum, delta } => {
                (second_momentum, delta)
            }
        };
        fraction("second momentum", second)?;
        amount("solver's epsilon", delta)?;
        if let Some(Slowing { factor, least_rate, .. }) = self.slowing {
            fraction("factor that lowers the rate", factor as f32)?;
            amount("least rate", least_rate as f32)?;
        }
        let last = iterations.saturating_sub(1);
        for iteration in (0..PROBES).map(|probe| last / PROBES * probe).chain([last]) {
            let has_momentum = self.tick(iteration, 0)?.momentum != 0.0;
            if has_momentum && matches!(method, Method::AdaGrad { .. } | Method::RmsProp { .. }) {
                return Err(Error::invalid(format!("{} takes no momentum", method.name())));
            }
        }
        Ok(())
    }
}
