//! Holding the variants of every kernel against the reference, on the shared cases or on a saved step.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use sextant_graph::{Error, ErrorKind, Result};
use sextant_plan::{Step, schedule};

use crate::ledger::Verdict;
use crate::worker::{HUNG, Test};
use crate::{Lab, Specimen, cases, encoding, parallel};

/// Each costs a whole timeout, so after this many the rest is left untried.
const MAX_HANGS: usize = 8;
/// The failures that come with their kernel's text.
const MAX_SOURCES: usize = 10;

/// Told how many of how many are done, from any thread.
pub type Progress<'a> = &'a (dyn Fn(usize, usize) + Sync);

/// What became of one kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// It gave the right answers.
    Passed,
    /// It asks for more than the device allows, and is refused in good order.
    Unfit(String),
    /// What went wrong, as the end of a sentence that begins with the variant's name.
    Failed(String),
    /// The driver hung too often before its turn.
    Untried,
}

/// One variant on one step of one case.
#[derive(Clone, Debug)]
pub struct Trial {
    /// An index into [`Diagnosis::cases`].
    pub case: usize,
    /// What the step computes.
    pub step: String,
    /// The kernel.
    pub variant: String,
    /// How it fared.
    pub finding: Finding,
    /// The kernel's text, for the first few that failed.
    pub source: Option<String>,
}

/// What `doctor` found.
#[derive(Clone, Debug)]
pub struct Diagnosis {
    /// Their names.
    pub cases: Vec<String>,
    /// By case.
    pub trials: Vec<Trial>,
}

impl Diagnosis {
    /// How many cases have a kernel that failed, or was left untried.
    pub fn failed(&self) -> usize {
        let is_bad = |trial: &&Trial| matches!(trial.finding, Finding::Failed(_) | Finding::Untried);
        self.trials.iter().filter(is_bad).map(|trial| trial.case).collect::<HashSet<_>>().len()
    }
}

impl Lab {
    /// Tries the cases whose names contain `only`. If `quick`, each step gets its first variant, and any other variant
    /// is tried once.
    pub fn diagnose(&self, only: &str, quick: bool, progress: Progress<'_>) -> Result<Diagnosis> {
        let mut all = cases::for_device(self.description())?;
        all.retain(|(case, _)| case.name.contains(only));
        let (cases, devices): (Vec<_>, Vec<_>) = all.into_iter().unzip();
        if cases.is_empty() {
            return Err(Error::invalid(format!("no case has `{only}` in its name")));
        }
        // Cases share some steps, such as a transpose, and the first one answers for it.
        let (mut steps, mut seen) = (Vec::new(), HashSet::new());
        for (index, case) in cases.iter().enumerate() {
            for step in schedule(&case.program, &devices[index])?.steps() {
                if seen.insert(encoding::encode(&step.detached())?) {
                    steps.push((index, step.clone()));
                }
            }
        }
        // This starts all the workers too.
        let offered = parallel::map(Some(self.width()), &steps, |(_, step)| self.variants(step))?;
        let test = |step: &Step, variant: &str| self.try_kernel(step, variant, Test::Thorough);
        let bare: Vec<&Step> = steps.iter().map(|(_, step)| step).collect();
        let pairs = if quick { cases::trials(&offered, false) } else { cases::thorough_trials(&bare, &offered) };
        let trials = self.examine(&steps, &offered, &pairs, progress, test)?;
        Ok(Diagnosis { cases: cases.into_iter().map(|case| case.name).collect(), trials })
    }

    /// Tries every variant on the saved step in `file`, that which ran it first.
    pub fn diagnose_saved(&self, file: &[u8], progress: Progress<'_>) -> Result<Diagnosis> {
        let Specimen { step, variant: saved, .. } = Specimen::from_bytes(file, self.description())?;
        let mut variants = self.variants(&step)?;
        variants.sort_by_key(|variant| *variant != saved);
        let test = |step: &Step, variant: &str| self.replay(step, variant, file);
        let offered = [variants];
        let trials = self.examine(&[(0, step)], &offered, &cases::trials(&offered, true), progress, test)?;
        Ok(Diagnosis { cases: vec![format!("the step that {saved} ran")], trials })
    }

    /// `steps` have the index of their case, `offered` has the variants of each, and `pairs` are those to try.
    fn examine(
        &self,
        steps: &[(usize, Step)],
        offered: &[Vec<String>],
        pairs: &[(usize, String)],
        progress: Progress<'_>,
        test: impl Fn(&Step, &str) -> Result<Verdict> + Sync,
    ) -> Result<Vec<Trial>> {
        let [done, hangs, sources] = [0; 3].map(AtomicUsize::new);
        let trial = |index: usize, variant: &str| {
            let (case, step) = &steps[index];
            let finding = match (hangs.load(Ordering::Relaxed) < MAX_HANGS).then(|| test(step, variant)) {
                None => Finding::Untried,
                Some(Ok(Verdict::Passed)) => Finding::Passed,
                Some(Ok(Verdict::Unfit(reason))) => Finding::Unfit(reason),
                Some(Ok(Verdict::Refused(reason) | Verdict::Wrong(reason) | Verdict::Fatal(reason))) => {
                    hangs.fetch_add(usize::from(reason.starts_with(HUNG)), Ordering::Relaxed);
                    Finding::Failed(reason)
                }
                Some(Err(error)) if error.kind() == ErrorKind::Memory => {
                    Finding::Failed(format!("finds no memory: {}", error.message()))
                }
                Some(Err(error)) => return Err(error),
            };
            let is_shown =
                matches!(finding, Finding::Failed(_)) && sources.fetch_add(1, Ordering::Relaxed) < MAX_SOURCES;
            let source = if is_shown { self.source(step, variant)? } else { None };
            Ok(Trial { case: *case, step: step.to_string(), variant: variant.to_owned(), finding, source })
        };
        let tried = parallel::map(Some(self.width()), pairs, |(index, variant)| {
            trial(*index, variant).inspect(|_| progress(done.fetch_add(1, Ordering::Relaxed) + 1, pairs.len()))
        })?;
        let mut by_step: Vec<_> = (0..steps.len()).map(|index| (index, Vec::new())).collect();
        pairs.iter().zip(tried).for_each(|((index, _), trial)| by_step[*index].1.push(trial));

        // A step that no kernel has fitted so far goes on down its list, as it would in a model.
        let complete = |(index, trials): &(usize, Vec<Trial>)| {
            let is_open = |trials: &[Trial]| trials.iter().all(|trial| matches!(trial.finding, Finding::Unfit(_)));
            let mut trials = trials.clone();
            for variant in &offered[*index] {
                if is_open(&trials) && trials.iter().all(|trial| trial.variant != *variant) {
                    trials.push(trial(*index, variant)?);
                }
            }
            if is_open(&trials)
                && let Some(Trial { finding, .. }) = trials.last_mut()
                && let Finding::Unfit(reason) = &finding
            {
                *finding = Finding::Failed(format!("is the step's last kernel, and {reason}"));
            }
            Ok(trials)
        };
        Ok(parallel::map(Some(self.width()), &by_step, complete)?.concat())
    }
}
