//! Training any classifier on labelled samples, with settings that are chosen from the model and the data.

use std::collections::BTreeSet;

use sextant_data::Dataset;
use sextant_graph::layers::{Op, RunningAverage, Statistics};
use sextant_graph::{Error, Model, Result, Term, shape};
use sextant_runtime::Target;

use super::centroids::Survey;
use super::head::Head;
use super::{Request, assumptions, imported, planned_course, updates, with_own_loss};
use crate::samples::{Drawing, Samples, feed, has_files, select};
use crate::{Course, Decay, Job, Method, NetExam, Policy, Rules, Schedule, Source, Storage, measures, product};

/// What an auxiliary head counts for, as in GoogLeNet.
const AUXILIARY: f32 = 0.3;

const SCRATCH_RATE: f64 = 1e-3;
/// The rate of a trained body, as a share of the size of its weights.
const BODY_STEP: f64 = 1.8e-3;
/// What is left of the rate at the planned end, and from then on.
const LAST_SHARE: f64 = 0.02;

/// With fewer samples than this, a trained body's batch statistics are better than any that the data could give.
const LARGE_SET: usize = 2000;
/// With fewer in a batch, its statistics are mostly noise.
const SMALL_BATCH: usize = 16;

/// A run has the epochs that give it about this many iterations, within bounds.
#[derive(Clone, Copy)]
struct Length {
    iterations: f64,
    fewest_epochs: u64,
    most_epochs: u64,
}

const TUNING: Length = Length { iterations: 80.0, fewest_epochs: 3, most_epochs: 20 };
const FROM_SCRATCH: Length = Length { iterations: 1500.0, fewest_epochs: 5, most_epochs: 100 };

/// A model with a loss other than a plain cross-entropy is trained on that. `target` runs the body once.
pub fn fine_tune(mut model: Model, request: &Request, target: &Target) -> Result<Job> {
    let given = request.data.as_ref().ok_or_else(|| {
        Error::invalid("there is no training data")
            .with_help(format!("give a data set with labels ({})", Term::TrainingData))
    })?;
    let stated = assumptions::adopt_data_layer(&mut model, &given.set)?;
    let is_judged = measures::is_judged(&model);
    if is_judged && !product::is_plain_classifier(&model) {
        let request = Request { batch_size: request.batch_size.or(stated.map(|it| it.batch_size)), ..request.clone() };
        return with_own_loss(model, &request);
    }
    let (mut model, mut heads) = bare(model, is_judged)?;
    imported::freeze_masks(&mut model)?;
    let is_pretrained = model.weights.len() > model.stated_weights.len();
    let (data, is_new) = adapt_heads(&mut model, &mut heads, given, is_pretrained)?;
    let is_assumed = assumptions::assume_preprocessing(&mut model, &data.set, is_pretrained)?;
    let mut product = model.clone();
    let classes = heads[heads.len() - 1].classes;
    request.test_data.iter().try_for_each(|test| test.set.check_columns(&data.set))?;
    let (data, test_data) = match &request.test_data {
        Some(test) => (data, Some(test.numbered_as(&product.labels)?)),
        None => held_out(data, classes)?,
    };

    let samples = data.set.len();
    let usual = match (is_pretrained, samples < LARGE_SET) {
        (true, true) => 16,
        (true, false) | (false, true) => 32,
        (false, false) => 64,
    };
    let wanted = request.batch_size.or(stated.map(|it| it.batch_size)).unwrap_or(usual).min(samples);
    measures::add_losses(&mut model, &heads.iter().map(|head| (head.logits, head.weight)).collect::<Vec<_>>());
    let batch_size = imported::admit_batch(&mut model, &data.set, wanted)?;
    let parts = wanted.div_ceil(batch_size.max(1));
    if batch_size != wanted {
        tracing::info!("the model takes only batches of {batch_size}, so each update sums the gradients of {parts}");
    }
    let mut request = request.clone();
    request.rules.iter_mut().for_each(|rules| rules.solver.batches = rules.solver.batches.saturating_mul(parts));
    let plain = feed(&model, &data.set, Drawing::plain(batch_size))?;
    plain.check(&model)?;
    let shapes = plain.shapes().to_vec();
    product::state_shapes(&mut product, &shapes);

    let rate = if is_pretrained { body_rate(&model)? } else { SCRATCH_RATE };
    let mut mirror = request.mirror.or(stated.map(|it| it.mirror));
    if is_pretrained && is_new {
        let whole = fill_heads(&mut model, &heads, &shapes, request.seed.unwrap_or(0))?;
        let is_photo = matches!(shapes[0][..], [_, 3, _, _]) && has_files(&data.set);
        let survey = Survey::take(&whole, &heads, plain, target, mirror.is_none() && is_photo)?;
        survey.start_heads(&mut model, &heads, rate)?;
        mirror = mirror.or(Some(survey.allows_mirroring(classes)?));
    }
    let keeps_statistics = is_pretrained && (batch_size < SMALL_BATCH || samples < LARGE_SET && !is_assumed);
    set_statistics(&mut model, &heads, keeps_statistics);
    let drawing = Drawing { batch_size, shuffle: request.shuffle.unwrap_or(true), mirror: mirror.unwrap_or(false) };
    let source = feed(&model, &data.set, drawing)?;
    measures::add_accuracies(&mut model, &shapes, &[1])?;
    let length = if is_pretrained { TUNING } else { FROM_SCRATCH };
    let (rules, course) = planned(&request, rate, samples, drawing, parts, length);
    let mut job = Job { model, product, rules, course, source: None, exams: Vec::new(), storage: Storage::default() };
    if let Some(test) = test_data {
        let feed = feed(&job.model, &test.set, Drawing::plain(batch_size))?;
        job.exams.push(Box::new(NetExam::new(job.model.clone(), feed, None, &[1])?));
    }
    job.source = Some(Box::new(source));
    request.applied_to(job)
}

/// The network without its losses, and its heads. The main one is last.
fn bare(mut model: Model, is_judged: bool) -> Result<(Model, Vec<Head>)> {
    let mut weights = Vec::new();
    if is_judged {
        let scores = product::judged_scores(&model);
        weights = scores.iter().map(|&(_, weight)| weight).collect();
        let own = model.outputs.iter().copied().filter(|&output| {
            product::writer(&model, output).is_some_and(|layer| !measures::compares(&model.layers[layer]))
        });
        let mut outputs: Vec<_> = own.collect();
        if outputs.is_empty() {
            outputs = scores.iter().map(|&(tensor, _)| tensor).collect();
        }
        model = product::pruned(&Model { outputs, ..model });
    }
    let mut logits = product::logits(&model)?;
    if logits.iter().filter(|&&scores| imported::join_head(&mut model, scores)).count() > 0 {
        model = product::pruned(&model);
        logits = product::logits(&model)?;
    }
    let weights = if weights.len() == logits.len() { weights } else { Vec::new() };
    let main = logits.pop().map(|logits| Head::find(&model, logits, 1.0)).transpose()?;
    let weight = |index: usize| weights.get(index).copied().filter(|&weight| weight > 0.0).unwrap_or(AUXILIARY);
    let others =
        logits.iter().enumerate().filter_map(|(index, &logits)| Head::find(&model, logits, weight(index)).ok());
    let is_auxiliary = |head: &Head| main.iter().any(|main| main.classes == head.classes && main.layer != head.layer);
    let heads = others.filter(is_auxiliary).chain(main.clone()).collect();
    Ok((model, heads))
}

/// Gives the heads an output for each of the data's classes. The result is the data with those numbered as the model
/// now has them, and whether the heads are to be started anew.
fn adapt_heads(model: &mut Model, heads: &mut [Head], data: &Samples, is_pretrained: bool) -> Result<(Samples, bool)> {
    let main = &heads[heads.len() - 1];
    let (old, name, is_trained) = (main.classes, model.layers[main.layer].name.clone(), main.is_trained(model));
    let (classes, is_same) = match data.set.classes() {
        Some(names) if names.len() == old && data.is_known_to(model) => (old, true),
        Some(names) => {
            let are_numerals = names.iter().enumerate().all(|(class, name)| name.parse() == Ok(class));
            (names.len(), names.len() == old && model.labels.is_empty() && are_numerals)
        }
        None => numbered_classes(model, &data.set)?.map_or((old, true), |classes| (classes, classes == old)),
    };
    if classes < 2 && !is_same {
        let error = Error::invalid("the data has only one class, so there is nothing to tell apart");
        return Err(data.set.path().into_iter().fold(error, Error::in_file));
    }
    let data = data.numbered_as(if is_same && data.is_known_to(model) { &model.labels } else { &[] })?;
    match data.set.classes() {
        Some(names) => model.labels = names.to_vec(),
        None if !is_same => model.labels.clear(),
        None => {}
    }
    let is_new = !is_same || is_pretrained && !is_trained;
    if is_new {
        heads.iter_mut().for_each(|head| head.replace(model, classes, is_pretrained));
    }
    match (is_pretrained, is_new) {
        (true, true) => tracing::info!("fine-tuning, with a new layer `{name}` for {classes} classes"),
        (true, false) => tracing::info!("fine-tuning; the classes are the model's own, so `{name}` is kept"),
        (false, _) => tracing::info!("the model has no weights, so it is trained from scratch, for {classes} classes"),
    }
    Ok((data, is_new))
}

/// One more than the highest label, unless most of those classes have no sample. The labels are then taken to be some
/// of the model's own, and one that is not gets its error later.
fn numbered_classes(model: &Model, set: &Dataset) -> Result<Option<usize>> {
    const MOST: usize = 1 << 20;
    let mut labelled = model.clone();
    labelled.add_input(&measures::unused_name(model, "label"), None);
    let (inputs, mut seen): (Vec<_>, _) = ((0..labelled.inputs.len()).collect(), BTreeSet::new());
    select(&labelled, set, &inputs)?.visit(inputs.len() - 1, |labels| {
        match labels {
            &[label] => seen.insert((label as usize).min(MOST)),
            _ => return Err(Error::shape(format!("a label must be one class, but has {} values", labels.len()))),
        };
        Ok(())
    })?;
    Ok(seen.last().map(|highest| highest + 1).filter(|&classes| seen.len() * 2 > classes && classes <= MOST))
}

/// Gives the heads first weights, so that the run has no cause to warn of them. The result lacks no weight at all.
fn fill_heads(model: &mut Model, heads: &[Head], shapes: &[Vec<usize>], seed: u64) -> Result<Model> {
    let mut whole = model.clone();
    whole.initialize_missing(shapes, seed)?;
    let own = (0..model.layers.len()).filter(|&it| heads.iter().any(|head| head.layer == it || head.precedes(it)));
    for layer in own.map(|index| &whole.layers[index]) {
        let prefix = format!("{}.", layer.name);
        let weights =
            whole.weights.iter().filter(|(name, _)| name.strip_prefix(&prefix).is_some_and(|it| !it.contains('.')));
        model.weights.extend(weights.map(|(name, weight)| (name.clone(), weight.clone())));
    }
    Ok(whole)
}

/// Has each batch norm keep the statistics that it has, or follow the data's. A deploy net says that it uses running
/// statistics because it is one, and not because they should be kept.
fn set_statistics(model: &mut Model, heads: &[Head], keep: bool) {
    for (index, layer) in model.layers.iter_mut().enumerate() {
        let is_trained = model.weights.contains_key(&layer.weight_name("running_var"));
        if let Op::BatchNorm(norm) = &mut layer.op {
            let keeps = keep && is_trained && !heads.iter().any(|head| head.precedes(index));
            norm.statistics = if keeps { Statistics::Running } else { Statistics::BatchInTraining };
            // Caffe's average remembers a thousand batches, which is more than many of these runs take.
            if let RunningAverage::Normalized { .. } = norm.average {
                norm.average = RunningAverage::Exponential { momentum: 0.1 };
            }
        }
    }
}

/// The training data, and a part of it to test on if there is enough.
fn held_out(data: Samples, classes: usize) -> Result<(Samples, Option<Samples>)> {
    let samples = data.set.len();
    if samples < classes.saturating_mul(8) {
        tracing::info!("there is no test: {samples} samples are too few to hold some out");
        return Ok((data, None));
    }
    let [rest, held] = data.hold_out((samples / 100).clamp(6, 20))?;
    tracing::info!(
        "{} of the {samples} samples are held out for tests; give test data to train on all",
        held.set.len()
    );
    Ok((rest, Some(held)))
}

/// AdamW, warmed up and then lowered along a cosine. A small set gets more epochs. An update takes `parts` batches.
fn planned(
    request: &Request,
    rate: f64,
    samples: usize,
    drawing: Drawing,
    parts: usize,
    length: Length,
) -> (Rules, Course) {
    let method = Method::AdamW { second_momentum: 0.999, delta: 1e-8 };
    let mut rules = Rules::new(method, Schedule::new(rate, Policy::Fixed), 0.9);
    rules.solver.batches = parts;
    let per_epoch = request.per_epoch(samples, drawing.batch_size, &rules);
    let enough = ((length.iterations / per_epoch).ceil() as u64).clamp(length.fewest_epochs, length.most_epochs);
    let epochs = request.epochs.unwrap_or(enough);
    let end = updates(epochs, per_epoch);
    (rules.rate.policy, rules.rate.warm_up) = (Policy::Cosine { floor: LAST_SHARE, end }, (end / 10).min(200));
    rules.solver.decay = Decay::L2(0.01);
    let mirrored = if drawing.mirror { ", half of them mirrored" } else { "" };
    tracing::debug!("planned: {epochs} epochs of {samples} samples{mirrored}, in batches of {}", drawing.batch_size);
    (rules, planned_course(end, per_epoch))
}

/// Adam moves each weight by about the rate, and trained networks' weights differ in size by a factor of ten. So the
/// rate is a share of the median layer's.
fn body_rate(model: &Model) -> Result<f64> {
    const LOOKED_AT: usize = 1 << 14;
    let mut sizes = Vec::new();
    for weight in model.weights.values().filter(|it| it.shape().iter().filter(|&&extent| extent > 1).count() > 1) {
        let mut values = vec![0.0; shape::len(weight.shape()).min(LOOKED_AT)];
        weight.reader()?(0, &mut values)?;
        sizes.push((values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>() / values.len() as f64).sqrt());
    }
    sizes.retain(|size| size.is_finite());
    sizes.sort_by(f64::total_cmp);
    Ok(sizes.get(sizes.len() / 2).map_or(SCRATCH_RATE, |size| (size * BODY_STEP).clamp(1e-5, SCRATCH_RATE)))
}
