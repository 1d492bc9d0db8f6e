//! Training and scoring a model with a CTC loss, on samples of varying length.

use std::ops::ControlFlow;
use std::sync::Arc;

use sextant_decoding::Alphabet;
use sextant_graph::{Model, Result};
use sextant_runtime::{Instance, Target};

use super::own_loss::{self, EPOCHS};
use super::{Request, planned_course, updates};
use crate::sequences::{SequenceExam, SequenceFeed, Sequences};
use crate::{Evaluation, Exam, Job};

/// As [`super::with_own_loss`], with this data in place of the request's.
pub fn with_sequences(
    model: Model,
    alphabet: &Alphabet,
    data: Arc<dyn Sequences>,
    test_data: Option<Arc<dyn Sequences>>,
    request: &Request,
) -> Result<Job> {
    let mut job = own_loss::bare_job(model);
    let batch_size = own_loss::batch_size(&job.model, request, data.len());
    let per_epoch = request.per_epoch(data.len(), batch_size, &job.rules);
    let shuffle = request.shuffle.unwrap_or(true);
    job.source = Some(Box::new(SequenceFeed::new(&job.model, alphabet, data, batch_size, shuffle)?));
    if let Some(test_data) = test_data {
        job.exams.push(Box::new(SequenceExam::new(job.model.clone(), alphabet, test_data)?));
    }
    job.course = planned_course(updates(request.epochs.unwrap_or(EPOCHS), per_epoch), per_epoch);
    request.applied_to(job)
}

/// Scores such a model outside training. `watch` is told the samples so far and in all.
pub fn score_sequences(
    model: Model,
    alphabet: &Alphabet,
    data: Arc<dyn Sequences>,
    target: Target,
    watch: &mut dyn FnMut(usize, usize),
) -> Result<Evaluation> {
    let exam = SequenceExam::new(model, alphabet, data)?;
    exam.check(exam.model())?;
    let instance = Instance::new(exam.model().clone(), target);
    let taken = exam.take(
        sextant_runtime::Ranks::default(),
        &mut |_, inputs, wanted| instance.run(inputs, wanted),
        &mut |done, total| {
            watch(done, total);
            ControlFlow::Continue(())
        },
    );
    Ok(taken?.unwrap_or_default())
}
