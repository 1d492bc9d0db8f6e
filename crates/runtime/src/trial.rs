//! Building one kernel and testing it, so that whatever happens is on record.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use sextant_drivers::Driver;
use sextant_graph::{Error, ErrorKind, Result};
use sextant_plan::{Address, Device, Kernel, Step};

use crate::check::{self, Fault};
use crate::ledger::{Ledger, Subject, Verdict, Work};
use crate::worker::Remote;
use crate::{Settings, lock};

/// A device with what is known of its kernels.
pub struct Proving {
    pub device: Arc<dyn Device>,
    pub ledger: Ledger,
    /// The same device, if it is a worker's. That has the ledger then.
    pub remote: Option<Arc<Remote>>,
    /// Under the device, if it is a GPU of this machine.
    pub driver: Option<Arc<dyn Driver>>,
    bytes_in_use: Mutex<u64>,
    freed: Condvar,
}

/// A kernel that may be used, or why it is struck off.
pub type Outcome = Result<Kernel, Verdict>;

/// What a real run has shown of a kernel.
#[derive(Serialize, Deserialize)]
pub enum Standing {
    /// This process is not to use it.
    Suspended(Verdict),
    /// Nor is any later one.
    Struck(Verdict),
    /// It was not at fault after all.
    Restored,
}

impl Proving {
    pub fn new(device: Arc<dyn Device>, settings: &Settings) -> Self {
        let ledger = Ledger::new(settings.cache_dir.as_deref());
        Self { device, ledger, remote: None, driver: None, bytes_in_use: Mutex::default(), freed: Condvar::new() }
    }

    /// Builds the variant and lets `test` at it, under a mark in the cache unless it `has_passed` before. An error is
    /// no fault of the kernel's, or else has cost the device.
    pub fn trial(
        &self,
        (step, variant): (&Step, &str),
        subject: Subject,
        has_passed: bool,
        test: impl FnOnce(&Kernel) -> Result<Option<Fault>>,
    ) -> Result<Outcome> {
        let mark = if subject.is_compiled && !has_passed { self.ledger.mark(subject) } else { None };
        let (stage, error) = match self.device.build(step, variant).map(|kernel| (test(&kernel), kernel)) {
            Ok((Ok(None), kernel)) => return Ok(Ok(kernel)),
            Ok((Ok(Some(fault)), _)) => return Ok(Err(Verdict::Wrong(fault))),
            Ok((Err(error), _)) => ("launch", error),
            Err(error) => ("build", error),
        };
        match error.kind() {
            ErrorKind::Memory => return Err(error),
            ErrorKind::Limit => return Ok(Err(Verdict::Unfit(format!("does not fit: {}", error.message())))),
            _ => {}
        }
        // A bad address ends a CUDA context, and then every call fails. Any of the kernels under way may be the cause.
        if !self.is_alive() {
            mark.into_iter().for_each(crate::ledger::Mark::keep);
            let error = Error::new(ErrorKind::Device, error.message());
            return Err(error
                .prefixed(format_args!("the device stopped working while {variant} was tried for `{step}`: "))
                .with_help("run it again: the next start is wary of the kernels that were being tried"));
        }
        Ok(Err(Verdict::Refused(format!("fails to {stage}: {}", error.message()))))
    }

    /// Runs a check of `step` once it fits, with the others, in a quarter of the memory. A larger one runs alone.
    pub fn with_room<R>(&self, step: &Step, check: impl FnOnce() -> R) -> R {
        let most = sextant_cpu::memory_bytes().min(self.device.describe().memory_bytes) / 4;
        let bytes = check::bytes_needed(step).min(most);
        let room = self.freed.wait_while(lock(&self.bytes_in_use), |in_use| *in_use + bytes > most);
        *room.unwrap_or_else(PoisonError::into_inner) += bytes;
        let result = check();
        *lock(&self.bytes_in_use) -= bytes;
        self.freed.notify_all();
        result
    }

    pub fn mark(&self, step: &Step, variant: &str, standing: Standing) {
        if let Some(remote) = &self.remote {
            return remote.mark(step, variant, standing);
        }
        let subject = Subject::new(&*self.device, step, variant);
        *lock(&self.ledger.finding(subject)) = match standing {
            Standing::Suspended(verdict) => Some(verdict),
            Standing::Struck(verdict) => Some(verdict).inspect(|verdict| self.ledger.store(subject, verdict)),
            Standing::Restored => None,
        };
    }

    /// Whether the device still takes calls.
    pub fn is_alive(&self) -> bool {
        let copy = |buffer| {
            let address = Address { buffer, offset: 0 };
            self.device.write(&address, &[1.0]).and_then(|()| self.device.read(&address, &mut [0.0]))
        };
        self.device.allocate(1).and_then(copy).is_ok()
    }

    /// The variants of a step, in the order to try them.
    pub fn variants(&self, step: &Step, work: Work) -> Vec<String> {
        let (mut variants, tuned) = (self.device.variants(step), self.ledger.choice(work));
        if let Some(tuned) = tuned.as_ref().filter(|tuned| !variants.contains(tuned)) {
            variants.extend(self.device.optional_variants(step).into_iter().filter(|variant| variant == tuned));
        }
        variants.sort_by_key(|variant| Some(variant) != tuned.as_ref());
        variants
    }
}
