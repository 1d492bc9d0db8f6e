//! The loop: updates, with reports, tests and checkpoints between them.
//!
//! What decides the weights depends on iterations alone, and never on time or on where a run was interrupted.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use sextant_graph::{Error, Model, Result};

use super::Run;
use crate::keeping::Best;
use crate::{Ending, Evaluation, Event, Progress, measures};

const REPORT_TIME: Duration = Duration::from_secs(1);
/// The output is written at least this often, unless that would take more than one part in `SAVING_SHARE` of the time.
const SAVE_TIME: Duration = Duration::from_secs(60);
const SAVING_SHARE: u32 = 30;

/// How a run ended.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Summary {
    /// For inference.
    pub model: Model,
    pub iterations: u64,
    pub ending: Ending,
    /// Of the latest updates.
    pub loss: Option<f64>,
    /// Of the weights in `model`; empty if those were not tested.
    pub tests: Vec<Evaluation>,
    /// Where the best are kept, the iteration that `model` is of.
    pub best_iteration: Option<u64>,
    pub skipped: usize,
}

struct Fitting<'r> {
    run: &'r mut Run,
    observer: &'r mut dyn FnMut(Event<'_>) -> ControlFlow<()>,
    is_stopped: bool,
    has_stalled: bool,
    /// Up to when the run's time is counted.
    counted: Instant,
    /// The iteration and the time of the last report, put forward by the time for tests and checkpoints since.
    reported: (u64, Instant),
    save_by: Instant,
    /// The iteration of the last checkpoint that was due.
    saved: u64,
}

impl Run {
    /// Trains to the end. After an error that leaves the weights sound, they are saved if they can be.
    pub fn fit(&mut self, observer: &mut dyn FnMut(Event<'_>) -> ControlFlow<()>) -> Result<Summary> {
        let ranks = self.ranks;
        let summary = self.fit_own(observer).map_err(|error| ranks.concede(error))?;
        // Rank 0 has saved once all have met.
        let skipped = ranks.meet("the end", &[summary.skipped as f64])?;
        Ok(Summary { skipped: skipped.iter().fold(0, |most, one| most.max(one[0] as usize)), ..summary })
    }

    fn fit_own(&mut self, observer: &mut dyn FnMut(Event<'_>) -> ControlFlow<()>) -> Result<Summary> {
        let Some(source) = &self.job.source else {
            return Err(Error::invalid("there is no training data").with_help("give a data set, or take single steps"));
        };
        self.reshape(source.shapes().to_vec())?;
        let (first, now) = (self.standing.iteration, Instant::now());
        let mut fitting = Fitting {
            run: self,
            observer,
            is_stopped: false,
            has_stalled: false,
            counted: now,
            reported: (first, now),
            save_by: now + SAVE_TIME,
            saved: first,
        };
        let ending = fitting.train().inspect_err(|_| {
            // The first error is the one to tell.
            if fitting.run.standing.iteration > fitting.saved {
                let _ = fitting.save(true);
            }
            let _ = fitting.run.rewind();
        })?;
        let replaces = fitting.run.job.storage.output.as_ref().is_some_and(|output| output.exists());
        if ending == Ending::Stopped && fitting.run.standing.iteration == 0 && replaces {
            // Nothing was learned, and the file that is there may be the work of days.
            return self.summary(ending);
        }
        let at_end = fitting.run.job.storage.snapshots.as_ref().is_some_and(|snapshots| snapshots.at_end);
        let is_due = fitting.run.standing.iteration > fitting.saved && fitting.is_due(fitting.run.job.storage.interval);
        fitting.save(at_end || is_due || ending == Ending::Stopped)?;
        self.summary(ending)
    }

    fn summary(&mut self, ending: Ending) -> Result<Summary> {
        let iterations = self.standing.iteration;
        let best_iteration =
            self.standing.best.map(|best| if self.best_is_earlier() { best.iteration } else { iterations });
        Ok(Summary {
            model: self.model()?,
            iterations,
            ending,
            loss: self.loss()?,
            tests: self.tests_at(best_iteration.unwrap_or(iterations)).cloned().collect(),
            best_iteration,
            skipped: self.job.source.as_ref().map_or(0, |source| source.skipped()),
        })
    }

    fn tests_at(&self, iteration: u64) -> impl Iterator<Item = &Evaluation> {
        let kept = self.standing.best_tests.iter().filter(move |test| test.iteration == iteration);
        let is_kept = kept.clone().next().is_some();
        kept.chain(self.standing.history.tests.iter().filter(move |test| !is_kept && test.iteration == iteration))
    }
}

impl Fitting<'_> {
    fn train(&mut self) -> Result<Ending> {
        let (first, total) = (self.run.standing.iteration, self.run.job.course.iterations);
        loop {
            let (iteration, course) = (self.run.standing.iteration, &self.run.job.course);
            let is_test_due = if iteration == 0 { course.test_at_start } else { self.is_due(course.test_interval) };
            if is_test_due && self.run.standing.tested != Some(iteration) && self.test()? {
                self.judge()?;
            }
            if iteration >= total || self.has_stalled || self.is_stopped()? {
                break;
            }
            let is_asked = self.run.job.course.save.swap(false, Ordering::Relaxed);
            if is_asked || iteration > first && self.is_due(self.run.job.storage.interval) {
                self.saved = iteration;
                self.save(true)?;
            } else if Instant::now() >= self.save_by {
                self.save(false)?;
            }
            if self.run.job.course.fork == Some(iteration) {
                self.run.keep_fork()?;
            }
            self.run.update()?;
            self.tell(Event::Step(iteration + 1));
            let is_report_due = match self.run.job.course.report_interval {
                Some(interval) => self.is_due(interval),
                None => self.reported.1.elapsed() >= REPORT_TIME,
            };
            if is_report_due || iteration == first {
                self.report()?;
            }
        }
        self.report()?;
        let iteration = self.run.standing.iteration;
        if iteration < total {
            return Ok(if self.has_stalled { Ending::Stalled } else { Ending::Stopped });
        }
        if self.run.standing.tested != Some(iteration) {
            self.test()?;
        }
        Ok(Ending::Finished)
    }

    fn is_due(&self, interval: u64) -> bool {
        interval > 0 && self.run.standing.iteration.is_multiple_of(interval)
    }

    /// Whether any rank is to stop.
    fn is_stopped(&self) -> Result<bool> {
        self.run.ranks.any("whether to stop", self.is_stopped || self.run.job.course.stop.load(Ordering::Relaxed))
    }

    fn tell(&mut self, event: Event<'_>) {
        self.is_stopped |= (self.observer)(event).is_break();
    }

    fn count_time(&mut self) {
        self.run.standing.seconds += std::mem::replace(&mut self.counted, Instant::now()).elapsed().as_secs_f64();
    }

    /// Does what is no part of the speed of training, once the device has caught up.
    fn aside<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.run.check_loss()?;
        let start = Instant::now();
        let result = work(self);
        self.reported.1 += start.elapsed();
        result
    }

    fn report(&mut self) -> Result<()> {
        let iteration = self.run.standing.iteration;
        if iteration == self.reported.0 {
            return Ok(());
        }
        self.run.check_loss()?;
        self.count_time();
        let (figures, shown) = (self.run.learner()?.figures()?, self.run.shown());
        let (run, (earlier, since)) = (&mut *self.run, self.reported);
        let (means, samples) =
            (figures.means.into_iter().map(f64::from).collect::<Vec<_>>(), run.samples_per_iteration() as f64);
        let progress = Progress {
            iteration,
            epoch: run.samples_per_epoch().map(|epoch| iteration as f64 * samples / epoch as f64),
            loss: figures.loss.map_or(f64::NAN, f64::from),
            accuracy: measures::accuracy(&shown, &means, 1),
            metrics: shown.iter().zip(&means).map(|(measure, &mean)| measure.metric(mean)).collect(),
            learning_rate: run.job.rules.rate(iteration - 1, run.standing.stalls),
            samples_per_second: (iteration - earlier) as f64 * samples / since.elapsed().as_secs_f64().max(1e-9),
            skipped: run.job.source.as_ref().map_or(0, |source| source.skipped()),
            seconds: run.standing.seconds,
        };
        run.standing.history.add_progress(progress.clone());
        self.tell(Event::Progress(&progress));
        self.reported = (iteration, Instant::now());
        Ok(())
    }

    /// Takes every exam, unless the run is stopped meanwhile. Tells whether there are new results.
    fn test(&mut self) -> Result<bool> {
        if self.run.job.exams.is_empty() || self.is_stopped()? {
            return Ok(false);
        }
        if self.run.job.course.report_interval.is_none() {
            self.report()?;
        }
        let Some(results) = self.aside(Self::examine)? else { return Ok(false) };
        let standing = &mut self.run.standing;
        standing.history.tests.retain(|test| test.iteration != standing.iteration);
        results.into_iter().for_each(|test| standing.history.add_test(test));
        Ok(true)
    }

    fn examine(&mut self) -> Result<Option<Vec<Evaluation>>> {
        let mut results = Vec::new();
        self.run.learner()?;
        for net in 0..self.run.job.exams.len() {
            self.tell(Event::Testing(net));
            let Run { job, learner: Some(learner), standing, ranks, .. } = &mut *self.run else { return Ok(None) };
            let is_stopped = self.is_stopped;
            let mut watch = |_, _| match is_stopped || job.course.stop.load(Ordering::Relaxed) {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            };
            let taken = job.exams[net].take(
                *ranks,
                &mut |model, inputs, wanted| learner.infer(model, inputs, wanted),
                &mut watch,
            );
            let Some(result) = taken? else { return Ok(None) };
            let result = Evaluation { iteration: standing.iteration, net, ..result };
            self.tell(Event::Test(&result));
            results.push(result);
        }
        Ok(Some(results))
    }

    /// Draws the consequences of a test that was due.
    fn judge(&mut self) -> Result<()> {
        let (iteration, run) = (self.run.standing.iteration, &mut *self.run);
        let tests: Vec<_> = run.standing.history.tests.iter().filter(|it| it.iteration == iteration).cloned().collect();
        let loss = tests.first().map_or(f64::NAN, Evaluation::badness);
        if run.job.course.keep_best && loss.is_finite() && run.standing.best.is_none_or(|best| loss < best.loss) {
            run.best = Some(run.weights()?);
            (run.standing.best, run.standing.best_tests) = (Some(Best { iteration, loss }), tests);
        }
        if run.job.rules.slowing.is_some() && run.standing.rate_watch.has_stalled(loss) {
            run.standing.stalls = run.standing.stalls.saturating_add(1);
        }
        self.has_stalled = run.job.course.patience.is_some() && run.standing.stop_watch.has_stalled(loss);
        run.standing.tested = Some(iteration);
        Ok(())
    }

    fn save(&mut self, with_snapshot: bool) -> Result<()> {
        self.count_time();
        let start = Instant::now();
        let written = self.aside(|this| this.run.store(with_snapshot))?;
        self.save_by = Instant::now() + SAVE_TIME.max(start.elapsed() * SAVING_SHARE);
        written.iter().for_each(|path| self.tell(Event::Saved(path)));
        Ok(())
    }
}
