//! A Caffe solver as a job.

use sextant_formats::caffe::solver::{self as file, MomentumPolicy, RatePolicy, Regularization, TestNet, Update};
use sextant_formats::caffe::{Net, Phase};
use sextant_graph::layers::Op;
use sextant_graph::{Error, Model, Result, Term};

use super::data_layers::{self, Overrides};
use super::{Request, class_count, updates};
use crate::{
    Course, Decay, Exam, Job, Method, NetExam, Policy, Rules, Schedule, Slowing, Snapshots, Solver, Source, Storage,
    measures, product,
};

/// The solver's training net has whatever weights the run starts from.
pub fn from_solver(mut solver: file::Solver, request: &Request) -> Result<Job> {
    let (data, test_data) = request.numbered_data(&solver.train.model)?;
    let (data, test_data) = (data.map(|data| data.set), test_data.map(|data| data.set));
    let overrides = Overrides {
        data: data.as_ref(),
        training_data: data.as_ref(),
        batch_size: request.batch_size,
        shuffle: request.shuffle,
        mirror: request.mirror,
    };
    let source = data_layers::feed(&solver.train, overrides)?;
    let training_data = source.supplies().first().map(|supply| &supply.data);
    let mut model = solver.train.model.clone();
    measures::show_outputs(&mut model, &source)?;
    let mut product = product::for_inference(&model, source.shapes());
    product.preprocessing = data_layers::preprocessing(&solver.train, &source)?;
    measures::add_accuracies(&mut model, source.shapes(), &[1])?;
    solver.update.max_norm.iter().for_each(|&most| limit_norms(&mut model, most));

    let mut exams: Vec<Box<dyn Exam>> = Vec::new();
    for (mut net, batches) in test_nets(&mut solver, test_data.is_some(), data.is_some()) {
        net.model.weights.extend(model.weights.clone());
        let (data, batch_size) = (test_data.as_ref(), request.batch_size.filter(|_| batches.is_none()));
        let feed = data_layers::feed(&net, Overrides { data, training_data, batch_size, ..Overrides::default() })?;
        measures::show_outputs(&mut net.model, &feed).map_err(|error| error.prefixed("the test net: "))?;
        if exams.is_empty() && !product::judged_scores(&net.model).is_empty() {
            let steps = data_layers::preprocessing(&net, &feed)?.or(product.preprocessing);
            product = Model { preprocessing: steps, ..product::for_inference(&net.model, feed.shapes()) };
        }
        exams.push(Box::new(NetExam::new(net.model, feed, batches, &[1])?));
    }
    if let Some(names) = training_data.and_then(|data| data.classes()) {
        product::name_classes(&mut product, names, class_count(&model, source.shapes()));
    }
    if product.name.is_empty() {
        product.name = solver.origin.file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    }

    let per_epoch = source.samples().map(|it| request.per_epoch(it, source.batch_size(), &rules(&solver.update, 0)));
    let of_epochs = request.epochs.map(|epochs| {
        per_epoch
            .map(|it| updates(epochs, it))
            .ok_or_else(|| Error::invalid("the net has no data set, and so no epochs"))
    });
    let planned = of_epochs.transpose()?.or(solver.max_iter).or(request.iterations).ok_or_else(|| {
        Error::invalid("`max_iter` is missing")
            .at(solver.origin.clone())
            .with_help(format!("add it, or give {}", Term::Iterations))
    })?;
    let course = Course {
        iterations: planned,
        seed: solver.random_seed.unwrap_or(0),
        test_interval: match solver.test_interval {
            0 => per_epoch.map_or(0, |per_epoch| super::planned_course(planned, per_epoch).test_interval),
            stated => stated,
        },
        test_at_start: solver.test_initialization && solver.test_interval > 0,
        report_interval: Some(solver.display).filter(|&display| display > 0),
        averaged: solver.average_loss,
        patience: solver.early_stopping_patience,
        keep_best: solver.keep_best,
        ..Course::default()
    };
    let snapshots = Snapshots { prefix: solver.snapshot_prefix, at_end: solver.snapshot_after_train };
    let snapshots = request.snapshots.then_some(snapshots);
    let storage = Storage { snapshots, interval: solver.snapshot, ..Storage::default() };
    // A rate that ends at 0 would teach nothing beyond the planned end, so a higher total stretches it.
    let rules = rules(&solver.update, planned.max(request.iterations.unwrap_or(0)));
    request.applied_to(Job { model, product, rules, course, source: Some(Box::new(source)), exams, storage })
}

/// Each with the most batches that are scored. `test_iter` was chosen for the net's own data, so other data is
/// scored whole.
fn test_nets(solver: &mut file::Solver, has_test_data: bool, has_other_data: bool) -> Vec<(Net, Option<u64>)> {
    let stated = std::mem::take(&mut solver.tests);
    if has_test_data && stated.is_empty() {
        let own = data_layers::net_behind(&solver.train.model, Phase::Test).and_then(Result::ok);
        return vec![(own.unwrap_or_else(|| solver.train.clone()), None)];
    }
    let can_be_fed = |test: &TestNet| match data_layers::check_sources(&test.net) {
        Err(error) if has_other_data && !has_test_data => {
            tracing::warn!("there is no test, because there is no test data: {}", error.message());
            false
        }
        _ => true,
    };
    stated.into_iter().filter(can_be_fed).map(|test| (test.net, (!has_test_data).then_some(test.batches))).collect()
}

fn limit_norms(model: &mut Model, most: f32) {
    for layer in &mut model.layers {
        if matches!(layer.op, Op::Conv(_) | Op::Deconv(_) | Op::Embedding(_) | Op::Linear(_)) {
            layer.training.weights.entry("weight".to_owned()).or_default().max_norm.get_or_insert(most);
        } else if let Op::StreamRecurrent(_) = layer.op {
            for (_, learning) in layer.training.weights.iter_mut().filter(|(role, _)| role.starts_with("weight")) {
                learning.max_norm.get_or_insert(most);
            }
        }
    }
}

/// `end` is where `poly` and `cosine` end.
fn rules(update: &Update, end: u64) -> Rules {
    let method = match update.method {
        file::Method::Sgd => Method::Sgd,
        file::Method::Nesterov => Method::Nesterov,
        file::Method::AdaGrad { delta } => Method::AdaGrad { delta },
        file::Method::RmsProp { rms_decay, delta } => Method::RmsProp { decay: rms_decay, delta },
        file::Method::AdaDelta { delta } => Method::AdaDelta { delta },
        file::Method::Adam { momentum2, delta } => Method::Adam { second_momentum: momentum2, delta },
        file::Method::AdamW { momentum2, delta } => Method::AdamW { second_momentum: momentum2, delta },
    };
    let decay = match update.regularization {
        Regularization::L1 => Decay::L1(update.weight_decay),
        Regularization::L2 => Decay::L2(update.weight_decay),
    };
    let (base, mut slowing) = (update.base_lr, None);
    let policy = match update.lr_policy.clone() {
        RatePolicy::Fixed => Policy::Fixed,
        RatePolicy::Step { gamma, stepsize } => Policy::Step { gamma, size: stepsize },
        RatePolicy::MultiStep { gamma, stepvalues } => Policy::MultiStep { gamma, steps: stepvalues },
        RatePolicy::Exp { gamma } => Policy::Exp { gamma },
        RatePolicy::Inv { gamma, power } => Policy::Inv { gamma, power },
        RatePolicy::Poly { power } => Policy::Poly { power, end },
        RatePolicy::Sigmoid { gamma, stepsize } => Policy::Sigmoid { gamma, middle: stepsize },
        RatePolicy::Cosine { min_lr } => Policy::Cosine { floor: if base > 0.0 { min_lr / base } else { 0.0 }, end },
        RatePolicy::Plateau { gamma, patience, min_lr } => {
            slowing = Some(Slowing { factor: gamma, patience, least_rate: min_lr });
            Policy::Fixed
        }
    };
    Rules {
        solver: Solver { method, decay, clip: update.clip_gradients, batches: update.iter_size },
        rate: Schedule { base, policy, warm_up: update.warmup_iter, warm_from: update.warmup_start_lr },
        momentum: match update.momentum_policy {
            MomentumPolicy::Fixed => Schedule::new(update.momentum, Policy::Fixed),
            MomentumPolicy::Poly { max_momentum: to, momentum_power: power } => {
                Schedule::new(1.0, Policy::Ramp { from: update.momentum, to, power, end })
            }
        },
        slowing,
    }
}
