//! Timing each step's variants, and keeping the fastest that is right.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use sextant_graph::{Error, ErrorKind, LayerId, Model, Result, Stage, Term, lower};
use sextant_plan::{Step, schedule};

use crate::doctor::Progress;
use crate::executable::blame;
use crate::ledger::Verdict;
use crate::worker::{Sequence, Test};
use crate::{Lab, encoding, parallel};

/// A variant must take at most this share of the best time so far, or the difference may be noise.
const MARGIN: f64 = 0.98;
/// The kernels that each worker compiles before the machine is left quiet to time them.
const BATCH: usize = 3;

/// What `tune` did.
#[derive(Clone, Debug)]
pub struct Tuning {
    /// The device's steps of one run, with the kernels that it would have used.
    pub before_ms: f64,
    /// With those that it uses from now on.
    pub after_ms: f64,
    /// The other variants that were tried.
    pub tried: usize,
    /// Those that there are.
    pub candidates: usize,
    /// The steps that have another kernel now.
    pub changes: Vec<Change>,
}

/// A step's new kernel.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Change {
    pub layers: Vec<LayerId>,
    pub before: Timed,
    pub after: Timed,
}

/// A variant, and its time alone.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Timed {
    pub variant: String,
    pub ms: f64,
}

/// Steps that do the same work.
struct Entry<'a> {
    step: &'a Step,
    layers: Vec<LayerId>,
    uses: usize,
    before: Timed,
    best: Timed,
    others: Vec<String>,
}

impl Lab {
    /// Tunes the model's outputs at these input shapes. No kernel is started after `budget`, but for those that the
    /// model needs to run at all. `output` becomes a cache with all that the model needs. Progress is in hundredths.
    pub fn tune(
        &self,
        model: &Model,
        shapes: &[Vec<usize>],
        budget: Duration,
        output: Option<&Path>,
        progress: Progress<'_>,
    ) -> Result<Tuning> {
        let start = Instant::now();
        if let Some(folder) = output.filter(|_| !self.is_remote()) {
            std::fs::create_dir_all(folder).map_err(|cause| Error::io("write", folder, cause))?;
        }
        let program = lower(model, &Stage { outputs: model.outputs.clone(), ..model.whole() }, shapes)?;
        let plan = schedule(&program, self.description())?;
        let (mut groups, mut positions, mut group_of) = (Vec::<Vec<&Step>>::new(), HashMap::new(), Vec::new());
        for step in plan.steps() {
            let position = *positions.entry(encoding::encode(&step.class())?).or_insert(groups.len());
            groups.resize_with(groups.len().max(position + 1), Vec::new);
            groups[position].push(step);
            group_of.push(position);
        }
        let report = |tried: f64| {
            let spent = start.elapsed().as_secs_f64() / budget.as_secs_f64();
            progress((100.0 * spent.max(tried)).min(99.0) as usize, 100);
        };
        let first_choice = |steps: &Vec<&'_ Step>| {
            report(0.0);
            self.first_choice(steps[0]).map_err(|error| blame(model, &steps[0].layers, error))
        };
        let mut entries = Vec::new();
        for (steps, mut variants) in groups.iter().zip(parallel::map(Some(self.width()), &groups, first_choice)?) {
            let variant = variants.remove(0);
            // A library that crashes as it is opened only loses its turn.
            let mut optional = self.optional_variants(steps[0]).unwrap_or_default();
            optional.retain(|name| *name != variant);
            let after_likeliest = variants.len().min(2);
            variants.splice(after_likeliest..after_likeliest, optional);
            let ms = self
                .time_step(steps[0], &variant, f64::INFINITY)?
                .map_err(|verdict| broken(steps[0], &variant, &verdict))?;
            let (before, layers) = (Timed { variant, ms }, steps.iter().flat_map(|step| step.layers.clone()).collect());
            entries.push(Entry {
                step: steps[0],
                layers,
                uses: steps.len(),
                best: before.clone(),
                before,
                others: variants,
            });
        }

        // A step's variants come best guess first, and a costly step gets further down its list.
        let mut candidates: Vec<(f64, usize, String)> = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            let weight = (entry.before.ms * entry.uses as f64).sqrt();
            candidates.extend(
                (1..).zip(&entry.others).map(|(rank, variant)| (f64::from(rank) / weight, index, variant.clone())),
            );
        }
        candidates.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut tried, has_time) = (0, || start.elapsed() < budget);
        for batch in candidates.chunks(BATCH * self.width()).take_while(|_| has_time()) {
            let build = |(_, index, variant): &(f64, usize, String)| {
                has_time().then(|| self.try_kernel(entries[*index].step, variant, Test::Build)).transpose()
            };
            for ((_, index, variant), built) in batch.iter().zip(parallel::map(Some(self.width()), batch, build)?) {
                let Some(built) = built else { continue };
                self.challenge(&mut entries[*index], variant, built)?;
                tried += 1;
                report(tried as f64 / candidates.len() as f64);
            }
        }

        // Alone, a step finds the caches warm. So the winners must win together too.
        let time = |entries: &[Entry<'_>], pick: for<'e> fn(&'e Entry<'_>) -> &'e Timed| {
            self.time(Sequence::of_plan(&plan, group_of.iter().map(|&index| pick(&entries[index]).variant.clone())))
        };
        let is_changed = |entry: &Entry<'_>| entry.best.variant != entry.before.variant;
        let before_ms = time(&entries, |entry| &entry.before)?;
        let after_ms = if entries.iter().any(is_changed) {
            time(&entries, |entry| &entry.best)?.min(before_ms)
        } else {
            before_ms
        };
        if after_ms == before_ms {
            entries.iter_mut().for_each(|entry| entry.best = entry.before.clone());
        }
        self.keep(&entries, output)?;
        let change = |entry: Entry<'_>| Change { layers: entry.layers, before: entry.before, after: entry.best };
        let changes = entries.into_iter().filter(is_changed).map(change).collect();
        Ok(Tuning { before_ms, after_ms, tried, candidates: candidates.len(), changes })
    }

    /// The step's variants, from the first that passes its check on.
    fn first_choice(&self, step: &Step) -> Result<Vec<String>> {
        let (mut variants, mut struck) = (self.variants(step)?, Vec::new());
        while let Some(variant) = variants.first() {
            match self.try_kernel(step, variant, Test::FirstUse)? {
                Verdict::Passed => {
                    struck.iter().for_each(|(variant, verdict): &(String, _)| warn(step, variant, verdict));
                    return Ok(variants);
                }
                verdict => struck.push((variants.remove(0), verdict)),
            }
        }
        let id = &self.description().id;
        let error = struck
            .last()
            .map_or_else(|| Error::invalid("there is none"), |(variant, verdict)| broken(step, variant, verdict));
        Err(error
            .prefixed(format_args!("no kernel works on {id}: "))
            .with_help(format!("{} tells more", Term::Doctor(id))))
    }

    /// Makes `variant` the best if it is faster and right. Most are slower, and so need no check.
    fn challenge(&self, entry: &mut Entry<'_>, variant: &str, built: Verdict) -> Result<()> {
        let (step, best) = (entry.step, entry.best.ms);
        let verdict =
            match if built == Verdict::Passed { self.time_step(step, variant, 1.5 * best) } else { Ok(Err(built)) } {
                Ok(Ok(ms)) if ms >= MARGIN * best => return Ok(()),
                Ok(Ok(ms)) => match self.try_kernel(step, variant, Test::FirstUse)? {
                    Verdict::Passed => {
                        entry.best = Timed { variant: variant.to_owned(), ms };
                        return Ok(());
                    }
                    verdict => verdict,
                },
                Ok(Err(verdict)) => verdict,
                Err(error) => Verdict::Refused(format!("fails to launch: {}", error.message())),
            };
        warn(step, variant, &verdict);
        Ok(())
    }

    fn keep(&self, entries: &[Entry<'_>], output: Option<&Path>) -> Result<()> {
        let mut is_kept = true;
        for entry in entries {
            is_kept &= self.choose(entry.step, &entry.best.variant)?;
        }
        let Some(folder) = output else {
            let error = Error::new(ErrorKind::Io, "the cache cannot be written, so what was found is lost");
            let help = format!("set SEXTANT_CACHE_DIR, or name a folder with {}", Term::TuningOutput);
            return if is_kept { Ok(()) } else { Err(error.with_help(help)) };
        };
        let lab = self.with_cache(folder.to_owned())?;
        let export = |Entry { step, best, .. }: &Entry<'_>| match lab.try_kernel(step, &best.variant, Test::FirstUse)? {
            Verdict::Passed if lab.choose(step, &best.variant)? => Ok(()),
            Verdict::Passed => Err(Error::new(ErrorKind::Io, "the folder is read-only or full").in_file(folder)),
            verdict => Err(broken(step, &best.variant, &verdict)),
        };
        parallel::map(Some(lab.width()), entries, export).map(drop)
    }
}

fn broken(step: &Step, variant: &str, verdict: &Verdict) -> Error {
    Error::new(ErrorKind::Device, format!("for `{step}`, {variant} {}", verdict.reason().unwrap_or_default()))
}

fn warn(step: &Step, variant: &str, verdict: &Verdict) {
    let error = broken(step, variant, verdict);
    match verdict {
        Verdict::Unfit(_) => tracing::debug!("{error}"),
        _ => tracing::warn!("{}", error.message().lines().next().unwrap_or_default()),
    }
}
