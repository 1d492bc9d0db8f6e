//! Progress of long work: a bar on a terminal, and a plain line now and then elsewhere.

use std::io::{self, IsTerminal};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use crate::terminal;

/// Work that ends sooner shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(300);
const LINE_INTERVAL: Duration = Duration::from_secs(5);

fn bar() -> MutexGuard<'static, Option<ProgressBar>> {
    static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);
    BAR.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `print` with any bar out of the way.
pub fn hidden<T>(print: impl FnOnce() -> T) -> T {
    match &*bar() {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

/// What is counted.
#[derive(Clone, Copy)]
pub enum Unit {
    Bytes,
    /// Of a hundred.
    Percent,
    /// Anything else, by its plural: "kernels".
    Items(&'static str),
}

/// One piece of work. Its bar goes when it is dropped.
pub struct Progress {
    unit: Unit,
    total: Option<u64>,
    started: Instant,
    last_line: Instant,
}

impl Progress {
    pub fn new(unit: Unit, total: Option<u64>) -> Self {
        Self { unit, total, started: Instant::now(), last_line: Instant::now() }
    }

    pub fn advance_to(&mut self, done: u64) {
        if terminal::is_quiet() {
            return;
        }
        if io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb") {
            if self.started.elapsed() >= BAR_DELAY {
                let mut shown = bar();
                let bar = shown.get_or_insert_with(|| self.new_bar());
                bar.set_message(self.text(done));
                bar.set_position(done);
            }
        } else if self.last_line.elapsed() >= LINE_INTERVAL && Some(done) != self.total {
            self.last_line = Instant::now();
            terminal::note(self.text(done));
        }
    }

    fn new_bar(&self) -> ProgressBar {
        let template = if self.total.is_some() { "{bar:30} {msg}" } else { "{spinner} {msg}" };
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        ProgressBar::new(self.total.unwrap_or(0)).with_style(style)
    }

    fn text(&self, done: u64) -> String {
        let (size, unit) = match self.unit {
            Unit::Bytes => (1_000_000, "MB"),
            Unit::Percent => (1, "%"),
            Unit::Items(plural) => (1, plural),
        };
        let Some(total) = self.total.filter(|_| done > 0) else { return format!("{} {unit}", done / size) };
        let left = self.started.elapsed().mul_f64(total.saturating_sub(done) as f64 / done as f64);
        match self.unit {
            Unit::Percent => format!("{done}%, {} left", HumanDuration(left)),
            _ => format!("{} of {} {unit}, {} left", done / size, total / size, HumanDuration(left)),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = bar().take() {
            bar.finish_and_clear();
        }
    }
}

/// A function that any thread may tell how many of how many are done.
pub fn shared(unit: Unit) -> impl Fn(usize, usize) + Send + Sync {
    let progress = Mutex::new(None);
    move |done, total| {
        let mut progress = progress.lock().unwrap_or_else(PoisonError::into_inner);
        progress.get_or_insert_with(|| Progress::new(unit, Some(total as u64))).advance_to(done as u64);
    }
}
