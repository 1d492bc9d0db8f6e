//! The fields of a solver that say how the weights change.

use sextant_graph::Result;

use crate::caffe::message::Message;

/// How the weights change. The names are those of the fields.
#[derive(Clone, Debug, PartialEq)]
pub struct Update {
    /// `type`, or the old `solver_type`.
    pub method: Method,
    /// The rate, before the policy.
    pub base_lr: f64,
    /// What multiplies it.
    pub lr_policy: RatePolicy,
    /// Not BVLC Caffe's. Over this many first updates the rate rises in equal steps to the policy's.
    pub warmup_iter: u64,
    /// What it rises from; 0 by default.
    pub warmup_start_lr: f64,
    /// From 0 to below 1. It is 0 for AdaGrad and RMSProp, and is Adam's first beta.
    pub momentum: f64,
    /// Not BVLC Caffe's.
    pub momentum_policy: MomentumPolicy,
    /// Not negative.
    pub weight_decay: f32,
    /// `regularization_type`.
    pub regularization: Regularization,
    /// None where it is negative.
    pub clip_gradients: Option<f32>,
    /// The batches whose gradients make one update; at least 1.
    pub iter_size: usize,
    /// Not Caffe's. It is for each filter or matrix that has no `max_norm` of its own.
    pub max_norm: Option<f32>,
}

/// The rule, with the fields that only it reads. AdamW is not Caffe's.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Method {
    Sgd,
    Nesterov,
    AdaGrad { delta: f32 },
    RmsProp { rms_decay: f32, delta: f32 },
    AdaDelta { delta: f32 },
    Adam { momentum2: f32, delta: f32 },
    AdamW { momentum2: f32, delta: f32 },
}

/// `lr_policy`, with the fields that it reads. `Poly` and `Cosine` end at `max_iter`.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum RatePolicy {
    Fixed,
    Step {
        gamma: f64,
        stepsize: u64,
    },
    /// The values rise strictly.
    MultiStep {
        gamma: f64,
        stepvalues: Vec<u64>,
    },
    Exp {
        gamma: f64,
    },
    Inv {
        gamma: f64,
        power: f64,
    },
    Poly {
        power: f64,
    },
    Sigmoid {
        gamma: f64,
        stepsize: u64,
    },
    /// Not Caffe's. Half a cosine from `base_lr` to `min_lr`.
    Cosine {
        min_lr: f64,
    },
    /// Not Caffe's. `gamma` once more, but not below `min_lr`, whenever more than `patience` tests in a row gave no
    /// lower loss.
    Plateau {
        gamma: f64,
        patience: u64,
        min_lr: f64,
    },
}

/// How the momentum changes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum MomentumPolicy {
    Fixed,
    /// `momentum + (max_momentum - momentum) * (iteration / max_iter) ^ momentum_power`.
    Poly {
        max_momentum: f64,
        momentum_power: f64,
    },
}

/// What `weight_decay` pulls by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Regularization {
    L1,
    L2,
}

pub fn read(text: &Message<'_>) -> Result<Update> {
    text.exclusive("warmup_iter", &["rampup_interval"])?;
    text.exclusive("warmup_start_lr", &["rampup_lr"])?;
    text.required::<f64>("base_lr")?;
    let method = method(text)?;
    let (momentum, momentum_policy) = (fraction(text, "momentum", 0.0)?, momentum_policy(text)?);
    if matches!(method, Method::AdaGrad { .. } | Method::RmsProp { .. }) {
        let given = [("momentum", momentum != 0.0), ("momentum_policy", momentum_policy != MomentumPolicy::Fixed)];
        if let Some((name, _)) = given.iter().find(|(_, is_given)| *is_given) {
            return Err(text.reject(name, "cannot be used with AdaGrad or RMSProp").with_help("remove it"));
        }
    }
    let is_l1 = text.named("regularization_type", &["L1", "L2"])? == Some("L1");
    Ok(Update {
        method,
        base_lr: amount(text, "base_lr", 0.0)?,
        lr_policy: rate_policy(text)?,
        warmup_iter: text.or("warmup_iter", text.or("rampup_interval", 0)?)?,
        warmup_start_lr: amount(text, "warmup_start_lr", amount(text, "rampup_lr", 0.0)?)?,
        momentum,
        momentum_policy,
        weight_decay: amount(text, "weight_decay", 0.0)? as f32,
        regularization: if is_l1 { Regularization::L1 } else { Regularization::L2 },
        clip_gradients: Some(text.finite("clip_gradients", -1.0)? as f32).filter(|&most| most >= 0.0),
        iter_size: text.count("iter_size")?.unwrap_or(1),
        max_norm: text.positive("max_norm")?.map(|most| most as f32),
    })
}

fn amount(text: &Message<'_>, name: &str, default: f64) -> Result<f64> {
    Some(text.finite(name, default)?).filter(|&x| x >= 0.0).ok_or_else(|| text.reject(name, "must not be negative"))
}

fn fraction(text: &Message<'_>, name: &str, default: f64) -> Result<f64> {
    let value = Some(text.finite(name, default)?).filter(|value| (0.0..1.0).contains(value));
    value.ok_or_else(|| text.reject(name, "must be from 0 to below 1"))
}

fn method(text: &Message<'_>) -> Result<Method> {
    const TYPES: [&str; 7] = ["SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam", "AdamW"];
    text.exclusive("type", &["solver_type"])?;
    let capitals = TYPES.map(str::to_uppercase);
    let old: Vec<(&str, &str)> = capitals.iter().map(String::as_str).zip(TYPES).take(6).collect();
    let delta = amount(text, "delta", 1e-8)? as f32;
    let momentum2 = || fraction(text, "momentum2", 0.999).map(|value| value as f32);
    Ok(match text.named("type", &TYPES)?.or(text.choice("solver_type", &old)?) {
        Some("Nesterov") => Method::Nesterov,
        Some("AdaGrad") => Method::AdaGrad { delta },
        Some("RMSProp") => Method::RmsProp { rms_decay: fraction(text, "rms_decay", 0.99)? as f32, delta },
        Some("AdaDelta") => Method::AdaDelta { delta },
        Some("Adam") => Method::Adam { momentum2: momentum2()?, delta },
        Some("AdamW") => Method::AdamW { momentum2: momentum2()?, delta },
        _ => Method::Sgd,
    })
}

fn rate_policy(text: &Message<'_>) -> Result<RatePolicy> {
    const POLICIES: [&str; 9] = ["fixed", "step", "multistep", "exp", "inv", "poly", "sigmoid", "cosine", "plateau"];
    let Some(policy) = text.named("lr_policy", &POLICIES)? else {
        return Err(text
            .reject("lr_policy", "is missing")
            .with_help("for a constant rate, write `lr_policy: \"fixed\"`"));
    };
    let needs = |name: &str| text.reject("lr_policy", &format!("\"{policy}\" needs `{name}`"));
    let stepsize = || text.count("stepsize")?.map(|size| size as u64).ok_or_else(|| needs("stepsize"));
    // Caffe takes a missing `gamma` as 0, and then goes on with a rate of 0.
    let gamma = || text.field("gamma")?.ok_or_else(|| needs("gamma")).and_then(|_| amount(text, "gamma", 0.0));
    let (power, min_lr) = (text.finite("power", 0.0)?, amount(text, "min_lr", 0.0)?);
    if min_lr > 0.0 && !["cosine", "plateau"].contains(&policy) {
        return Err(text.reject("min_lr", "is only for the policies \"cosine\" and \"plateau\""));
    } else if min_lr > amount(text, "base_lr", 0.0)? {
        return Err(text.reject("min_lr", "must not be above `base_lr`"));
    }
    Ok(match policy {
        "fixed" => RatePolicy::Fixed,
        "step" => RatePolicy::Step { stepsize: stepsize()?, gamma: gamma()? },
        "multistep" => {
            // Caffe takes them in the file's order, and one at most in each iteration.
            let mut stepvalues: Vec<u64> = text.list("stepvalue")?;
            (1..stepvalues.len()).for_each(|i| stepvalues[i] = stepvalues[i].max(stepvalues[i - 1] + 1));
            RatePolicy::MultiStep { gamma: gamma()?, stepvalues }
        }
        "exp" => RatePolicy::Exp { gamma: gamma()? },
        "inv" => RatePolicy::Inv { gamma: amount(text, "gamma", 0.0)?, power },
        "poly" => RatePolicy::Poly { power: amount(text, "power", 0.0)? },
        "sigmoid" => RatePolicy::Sigmoid { stepsize: stepsize()?, gamma: text.finite("gamma", 0.0)? },
        "cosine" => RatePolicy::Cosine { min_lr },
        _ => RatePolicy::Plateau { gamma: fraction(text, "gamma", 0.1)?, patience: text.or("patience", 10)?, min_lr },
    })
}

fn momentum_policy(text: &Message<'_>) -> Result<MomentumPolicy> {
    if text.named("momentum_policy", &["fixed", "poly"])? != Some("poly") {
        return Ok(MomentumPolicy::Fixed);
    }
    let momentum_power = text.positive("momentum_power")?.unwrap_or(1.0);
    Ok(MomentumPolicy::Poly { max_momentum: fraction(text, "max_momentum", 0.99)?, momentum_power })
}
