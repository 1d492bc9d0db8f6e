//! Holding every variant of every kernel against the reference, on the shared cases or on a saved step.

use std::collections::{HashMap, HashSet};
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
        let mut cases = cases::all()?;
        cases.retain(|case| case.name.contains(only));
        if cases.is_empty() {
            return Err(Error::invalid(format!("no case has `{only}` in its name")));
        }
        // Cases share some steps, such as a transpose, and the first one answers for it.
        let (mut steps, mut seen) = (Vec::new(), HashSet::new());
        for (index, case) in cases.iter().enumerate() {
            for step in schedule(&case.program, self.description())?.steps() {
                if seen.insert(encoding::encode(&step.detached())?) {
                    steps.push((index, step.clone()));
                }
            }
        }
        // This starts all the workers too.
        let offered = parallel::map(Some(self.width()), &steps, |(_, step)| self.variants(step))?;
        let pairs = cases::trials(&offered, !quick);
        let trials =
            self.examine(&steps, &pairs, progress, |step, variant| self.try_kernel(step, variant, Test::Thorough))?;
        Ok(Diagnosis { cases: cases.into_iter().map(|case| case.name).collect(), trials })
    }

    /// Tries every variant on the saved step in `file`, that which ran it first.
    pub fn diagnose_saved(&self, file: &[u8], progress: Progress<'_>) -> Result<Diagnosis> {
        let Specimen { step, variant: saved, .. } = Specimen::from_bytes(file, self.description().layout)?;
        let mut pairs: Vec<_> = self.variants(&step)?.into_iter().map(|variant| (0, variant)).collect();
        pairs.sort_by_key(|(_, variant)| *variant != saved);
        let trials = self.examine(&[(0, step)], &pairs, progress, |step, variant| self.replay(step, variant, file))?;
        Ok(Diagnosis { cases: vec![format!("the step that {saved} ran")], trials })
    }

    /// `steps` have the index of their case, and `pairs` have the index of a step.
    fn examine(
        &self,
        steps: &[(usize, Step)],
        pairs: &[(usize, String)],
        progress: Progress<'_>,
        test: impl Fn(&Step, &str) -> Result<Verdict> + Sync,
    ) -> Result<Vec<Trial>> {
        let [done, hangs, sources] = [0; 3].map(AtomicUsize::new);
        let mut trials = parallel::map(Some(self.width()), pairs, |(index, variant)| {
            let (case, step) = &steps[*index];
            let verdict = (hangs.load(Ordering::Relaxed) < MAX_HANGS).then(|| test(step, variant));
            let finding = match verdict {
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
            progress(done.fetch_add(1, Ordering::Relaxed) + 1, pairs.len());
            Ok((*index, Trial { case: *case, step: step.to_string(), variant: variant.clone(), finding, source }))
        })?;
        // A step must be left with some kernel, and the plainest is the last to be tried.
        let mut last_of_step = HashMap::new();
        for (position, (index, trial)) in trials.iter().enumerate() {
            let (tried, unfit, last) = last_of_step.entry(*index).or_insert((0, 0, 0));
            (*tried, *unfit, *last) =
                (*tried + 1, *unfit + usize::from(matches!(trial.finding, Finding::Unfit(_))), position);
        }
        for (index, (tried, unfit, last)) in last_of_step {
            if let Finding::Unfit(reason) = &trials[last].1.finding
                && unfit == tried
                && tried == self.variants(&steps[index].1)?.len()
            {
                trials[last].1.finding = Finding::Failed(format!("is the step's last kernel, and {reason}"));
            }
        }
        trials.sort_by_key(|(index, _)| *index);
        Ok(trials.into_iter().map(|(_, trial)| trial).collect())
    }
}
