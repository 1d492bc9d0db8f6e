//! What is known of a device's kernels: which are right, which are struck off, and which `tune` chose.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use sextant_drivers::{Key, Store};
use sextant_plan::{Device, Step};

use crate::{check, encoding, lock};

const VERDICT: &str = "verdict";
const CHOICE: &str = "choice";
const MARK: &str = "trying";

/// How one kernel fared. Each reason is the end of a sentence that begins with the variant's name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    /// It gave the right answers.
    Passed,
    /// It asks for more work-items or local memory than the device allows it.
    Unfit(String),
    /// The driver would not build or launch it. The cause may pass, as a full disk does.
    Refused(String),
    /// It gave a wrong answer, or wrote out of bounds.
    Wrong(String),
    /// It crashed or hung the process or the device, so it is never tried again.
    Fatal(String),
}

impl Verdict {
    /// Why the kernel is struck off, if it is.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Passed => None,
            Self::Unfit(reason) | Self::Refused(reason) | Self::Wrong(reason) | Self::Fatal(reason) => Some(reason),
        }
    }
}

/// One variant of one step on one device.
#[derive(Clone, Copy)]
pub struct Subject {
    key: Key,
    /// Whether the device's compiler makes it, so that nobody has seen its code run before.
    pub is_compiled: bool,
}

/// Equal for steps that do the same work on one device, at sizes of one class.
#[derive(Clone, Copy)]
pub struct Work(Key);

impl Work {
    pub fn of(device: &dyn Device, step: &Step) -> Self {
        Self(key(device, &encoding::encode(&step.class()).unwrap_or_default()))
    }
}

impl Subject {
    pub fn new(device: &dyn Device, step: &Step, variant: &str) -> Self {
        Self::for_work(Work::of(device, step), device, step, variant)
    }

    /// As [`Self::new`], where the step's work is at hand.
    pub fn for_work(Work(work): Work, device: &dyn Device, step: &Step, variant: &str) -> Self {
        match device.source(step, variant) {
            // A flexible kernel is checked again in each class that it serves.
            Some(source) if step.is_flexible => Self { key: work.and(source.as_bytes()), is_compiled: true },
            Some(source) => Self { key: key(device, source.as_bytes()), is_compiled: true },
            None => Self { key: work.and(variant.as_bytes()), is_compiled: false },
        }
    }
}

fn key(device: &dyn Device, subject: &[u8]) -> Key {
    let (version, fingerprint) = (env!("CARGO_PKG_VERSION"), &device.describe().fingerprint);
    Key::new(format!("{version} {}; {fingerprint}", check::REVISION).as_bytes(), subject)
}

/// What this process found of one kernel. Whoever holds its lock builds and checks that kernel.
pub type Entry = Arc<Mutex<Option<Verdict>>>;

pub struct Ledger {
    store: Store,
    findings: Mutex<HashMap<Key, Entry>>,
}

impl Ledger {
    /// Without a cache folder, nothing outlives the process.
    pub fn new(cache_dir: Option<&Path>) -> Self {
        let store = Store::new(cache_dir.map(|folder| folder.join("checks")));
        Self { store, findings: Mutex::default() }
    }

    pub fn finding(&self, subject: Subject) -> Entry {
        let mut findings = lock(&self.findings);
        // A model with free sizes meets kernels without end. To forget one that passed costs a look at the disk.
        if findings.len() >= 1 << 14 {
            let is_struck = |one: &Entry| lock(one).as_ref().is_some_and(|verdict| *verdict != Verdict::Passed);
            findings.retain(|_, one| Arc::strong_count(one) > 1 || is_struck(one));
        }
        findings.entry(subject.key).or_default().clone()
    }

    /// What is on the disk.
    pub fn stored(&self, subject: Subject) -> Option<Verdict> {
        encoding::decode(&self.store.get(&subject.key, VERDICT)?).ok()
    }

    pub fn store(&self, subject: Subject, verdict: &Verdict) {
        encoding::encode(verdict).iter().for_each(|record| self.store.put(&subject.key, VERDICT, record));
    }

    /// The variant that `tune` chose.
    pub fn choice(&self, work: Work) -> Option<String> {
        String::from_utf8(self.store.get(&work.0, CHOICE)?).ok()
    }

    pub fn choose(&self, work: Work, variant: &str) {
        self.store.put(&work.0, CHOICE, variant.as_bytes());
    }

    /// Leaves word that the kernel is being tried. None where the cache cannot be written.
    pub fn mark(&self, subject: Subject) -> Option<Mark> {
        let path = self.store.path(&subject.key, MARK)?;
        fs::create_dir_all(path.parent()?).ok()?;
        let mut file = File::options().read(true).write(true).create(true).truncate(false).open(&path).ok()?;
        // Where files cannot be locked, another process takes this one for dead, and is only more careful for it.
        let _ = file.lock_shared();
        file.write_all(b"!").ok()?;
        Some(Mark { file, path: Some(path) })
    }

    /// Whether a process ended while it was trying the kernel. One that is still at it holds a lock on its mark.
    pub fn is_suspect(&self, subject: Subject) -> bool {
        let path = self.store.path(&subject.key, MARK).filter(|path| path.is_file());
        let Some(file) = path.and_then(|path| File::open(path).ok()) else { return false };
        !matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) && file.metadata().is_ok_and(|it| it.len() > 0)
    }
}

/// A file that goes when this is dropped, and so stays after a crash.
pub struct Mark {
    file: File,
    path: Option<PathBuf>,
}

impl Mark {
    /// Leaves the file as a crash would.
    pub fn keep(mut self) {
        self.path = None;
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            // Emptied first, for a process that has it open already. A mark that stays costs one more trial.
            let _ = self.file.set_len(0).and(fs::remove_file(path));
        }
    }
}
