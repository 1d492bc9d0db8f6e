//! Training a model as it is, on the losses that it has.

use sextant_graph::{Model, Result};

use super::{Request, class_count, planned_course, updates};
use crate::samples::{Drawing, feed, has_streams};
use crate::{Course, Exam, Job, Method, NetExam, Policy, Rules, Schedule, Source, Storage, measures, product};

pub(super) const EPOCHS: u64 = 10;
const BATCH: usize = 32;
const RATE: f64 = 1e-3;

/// With the default solver, and no data.
pub(super) fn bare_job(model: Model) -> Job {
    let method = Method::Adam { second_momentum: 0.999, delta: 1e-8 };
    Job {
        product: model.clone(),
        model,
        rules: Rules::new(method, Schedule::new(RATE, Policy::Fixed), 0.9),
        course: Course { averaged: 1, ..Course::default() },
        source: None,
        exams: Vec::new(),
        storage: Storage::default(),
    }
}

/// The one that is asked for, or else stated by the model.
pub(super) fn batch_size(model: &Model, request: &Request, samples: usize) -> usize {
    let stated = model.inputs.first().and_then(|input| input.shape.as_ref()?.first().copied());
    request.batch_size.or(stated.filter(|&size| size > 1)).unwrap_or(BATCH.min(samples))
}

/// By default with Adam, and at the batch size that the model states.
pub fn with_own_loss(model: Model, request: &Request) -> Result<Job> {
    let mut job = bare_job(model);
    // Without a loss there is no input for the labels either, and the run says what is wrong.
    let (Some(data), test_data) = request.numbered_data(&job.model)? else { return request.applied_to(job) };
    if !measures::has_loss(&job.model) {
        return request.applied_to(job);
    }
    let batch_size = batch_size(&job.model, request, data.set.len());
    let (shuffle, mirror) = (request.shuffle.unwrap_or(!has_streams(&job.model)), request.mirror.unwrap_or(false));
    let source = feed(&job.model, &data.set, Drawing { batch_size, shuffle, mirror })?;
    if let Some(test) = test_data {
        let feed = feed(&job.model, &test.set, Drawing::plain(batch_size))?;
        job.exams.push(Box::new(NetExam::new(job.model.clone(), feed, None, &[1])?) as Box<dyn Exam>);
    }
    product::state_shapes(&mut job.product, source.shapes());
    if let Some(names) = data.set.classes() {
        product::name_classes(&mut job.product, names, class_count(&job.model, source.shapes()));
    }
    let per_epoch = request.per_epoch(data.set.len(), batch_size, &job.rules);
    job.course = planned_course(updates(request.epochs.unwrap_or(EPOCHS), per_epoch), per_epoch);
    job.source = Some(Box::new(source));
    request.applied_to(job)
}
