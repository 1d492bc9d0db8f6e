//! Choosing a kernel for a step: the first variant that builds and passes its check.

use std::collections::BTreeSet;
use std::sync::{Mutex, OnceLock};

use sextant_graph::{Error, ErrorKind, Result, Term};
use sextant_plan::{Device, Handle, Kernel, Step};

use crate::ledger::{Subject, Verdict, Work};
use crate::trial::Proving;
use crate::weights::Form;
use crate::worker::{Lab, Test};
use crate::{Settings, check, lock, parallel};

/// One step, ready to run.
pub struct Built {
    pub variant: String,
    pub kernel: Kernel,
    /// Of a fixed filter.
    pub form: Form,
    pub filter: Option<Handle>,
    /// Whether it had to be checked, because no verdict was on record.
    pub checked: bool,
}

/// A kernel for each step, or an error with the step that it is of.
pub type Selected = Result<Vec<Built>, (Option<usize>, Error)>;

/// On the device's own machine.
pub fn select(proving: &Proving, settings: &Settings, steps: &[&Step]) -> Selected {
    match &proving.remote {
        Some(remote) => remote.select(steps, settings.unchecked),
        None => select_here(proving, settings, steps, &|| ()),
    }
}

/// `advance` is called after each step.
pub fn select_here(proving: &Proving, settings: &Settings, steps: &[&Step], advance: &(dyn Fn() + Sync)) -> Selected {
    let (selector, failed) = (Selector::new(proving, settings), Mutex::new(BTreeSet::new()));
    let one = |&index: &usize| {
        selector.select(steps[index]).inspect(|_| advance()).inspect_err(|_| _ = lock(&failed).insert(index))
    };
    parallel::map(settings.threads, &Vec::from_iter(0..steps.len()), one)
        .map_err(|error| (lock(&failed).first().copied(), error))
}

/// Chooses the kernels of one plan, from any number of threads.
struct Selector<'a> {
    proving: &'a Proving,
    settings: &'a Settings,
    /// For kernels that may have crashed an earlier process, one at a time.
    lab: OnceLock<Option<Mutex<Lab>>>,
    /// A variant that fails for many steps is worth one line, and so are all that do not fit, which count as none.
    warned: Mutex<BTreeSet<Option<String>>>,
}

/// A variant that a step cannot use.
struct Strike {
    variant: String,
    reason: String,
    /// Whether it was found just now.
    is_news: bool,
    is_unfit: bool,
}

enum Attempt {
    Built(Built),
    /// With whether that is news.
    Struck(Verdict, bool),
    /// A process died while trying it.
    Suspect,
}

impl<'a> Selector<'a> {
    fn new(proving: &'a Proving, settings: &'a Settings) -> Self {
        Self { proving, settings, lab: OnceLock::new(), warned: Mutex::default() }
    }

    fn select(&self, step: &Step) -> Result<Built> {
        let work = Work::of(&*self.proving.device, step);
        let mut queue: Vec<_> = self.proving.variants(step, work).into_iter().map(|variant| (variant, false)).collect();
        let mut strikes: Vec<Strike> = Vec::new();
        let mut next = 0;
        while let Some((variant, is_last_resort)) = queue.get(next).cloned() {
            next += 1;
            let attempt = self.attempt(step, work, &variant, is_last_resort)?;
            let is_unfit = matches!(attempt, Attempt::Struck(Verdict::Unfit(_), _));
            let (reason, is_news, is_final) = match attempt {
                Attempt::Built(built) => {
                    strikes
                        .iter()
                        .filter(|strike| strike.variant != variant)
                        .for_each(|strike| self.warn(step, strike));
                    return Ok(built);
                }
                Attempt::Suspect => ("was being tried when an earlier process ended".to_owned(), true, false),
                Attempt::Struck(verdict, is_news) => {
                    let is_final = is_news || !matches!(verdict, Verdict::Refused(_));
                    (verdict.reason().unwrap_or_default().to_owned(), is_news, is_final)
                }
            };
            if !is_final && !is_last_resort {
                queue.push((variant.clone(), true));
            }
            strikes.retain(|strike| strike.variant != variant);
            strikes.push(Strike { variant, reason, is_news, is_unfit });
        }
        Err(self.none_left(step, &strikes))
    }

    fn attempt(&self, step: &Step, work: Work, variant: &str, is_last_resort: bool) -> Result<Attempt> {
        let Proving { device, ledger, .. } = self.proving;
        let subject = Subject::for_work(work, &**device, step, variant);
        let finding = ledger.finding(subject);
        let mut finding = lock(&finding);
        let is_retried = |verdict: &Verdict| is_last_resort && matches!(verdict, Verdict::Refused(_));
        let mut known = finding.clone().or_else(|| ledger.stored(subject).filter(|verdict| !is_retried(verdict)));
        let mut is_news = false;
        if known.is_none() && subject.is_compiled && !is_last_resort && ledger.is_suspect(subject) {
            let Some(verdict) = self.try_apart(step, variant) else { return Ok(Attempt::Suspect) };
            (known, is_news) = (Some(finding.insert(verdict).clone()), true);
        }
        if let Some(verdict) = known.clone().filter(|verdict| *verdict != Verdict::Passed) {
            return Ok(Attempt::Struck(verdict, is_news));
        }

        let mut checked = false;
        let outcome = self.proving.trial((step, variant), subject, known.is_some(), |kernel| {
            // A verdict is of one binary.
            checked = subject.is_compiled && !self.settings.unchecked && (known.is_none() || kernel.compiled);
            if !checked {
                return Ok(None);
            }
            self.proving.with_room(step, || check::probe(&**device, step, kernel, check::FIRST_USE))
        })?;
        if checked || outcome.is_err() {
            ledger.store(subject, finding.insert(outcome.as_ref().err().cloned().unwrap_or(Verdict::Passed)));
        }
        Ok(match outcome {
            Ok(kernel) => Attempt::Built(Built {
                variant: variant.to_owned(),
                form: Form::of(&kernel),
                kernel,
                filter: None,
                checked,
            }),
            Err(verdict) => Attempt::Struck(verdict, true),
        })
    }

    /// The verdict of a worker process, where there is one. Most suspects were only interrupted, and this clears them.
    fn try_apart(&self, step: &Step, variant: &str) -> Option<Verdict> {
        let open = || {
            self.settings.worker.as_ref()?;
            Lab::open(self.proving.device.describe().id.parse().ok()?, self.settings).ok().map(Mutex::new)
        };
        tracing::debug!("an earlier process ended while it tried {variant} for `{step}`");
        lock(self.lab.get_or_init(open).as_ref()?).try_kernel(step, variant, Test::FirstUse).ok()
    }

    fn warn(&self, step: &Step, Strike { variant, reason, is_news, is_unfit }: &Strike) {
        let line = replacement(&*self.proving.device, step, variant, reason);
        if *is_news && lock(&self.warned).insert((!is_unfit).then(|| variant.clone())) {
            tracing::warn!("{line}");
        } else {
            tracing::debug!("{line}\n{}", reason.split_once('\n').map_or("", |(_, log)| log));
        }
    }

    fn none_left(&self, step: &Step, strikes: &[Strike]) -> Error {
        let sextant_plan::Description { id, name, .. } = self.proving.device.describe();
        let Some((Strike { variant, reason, .. }, others)) = strikes.split_last() else {
            return Error::new(ErrorKind::Unsupported, format!("{id} has no kernel for `{step}`"));
        };
        let count = if others.is_empty() { String::new() } else { format!("of {}, the last, ", strikes.len()) };
        let message = format!("no kernel for `{step}` works on {id} ({name}): {count}{variant} {reason}");
        let mut help = format!("use another device, or update its driver; {} tells more", Term::Doctor(id));
        if let Some(folder) = self.settings.cache_dir.as_ref().filter(|_| strikes.iter().any(|strike| !strike.is_news))
        {
            help += &format!(". To try these kernels again, delete {}", folder.join("checks").display());
        }
        Error::new(ErrorKind::Device, message).with_help(help)
    }
}

/// The one line that says why a variant is not used.
pub fn replacement(device: &dyn Device, step: &Step, variant: &str, reason: &str) -> String {
    let (id, reason) = (&device.describe().id, reason.lines().next().unwrap_or_default());
    format!("{id}: another kernel does `{step}`, because {variant} {reason}")
}
