//! Progress of long work: a bar on a terminal, and a plain line now and then elsewhere.

use std::io::{self, IsTerminal};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use crate::cli::terminal;

/// Work that ends sooner shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(300);
const LINE_INTERVAL: Duration = Duration::from_secs(5);
/// A total may be any number, and a duration may not.
const MAX_SECONDS_LEFT: f64 = 1e10;

fn bar() -> MutexGuard<'static, Option<ProgressBar>> {
    static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);
    BAR.lock().unwrap_or_else(PoisonError::into_inner)
}

fn has_bar() -> bool {
    static HAS_BAR: LazyLock<bool> =
        LazyLock::new(|| io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb"));
    *HAS_BAR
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
    /// What was done before `started`.
    earlier: u64,
    /// The latest report.
    figures: String,
}

impl Progress {
    pub fn new(unit: Unit, total: Option<u64>) -> Self {
        Self { unit, total, started: Instant::now(), last_line: Instant::now(), earlier: 0, figures: String::new() }
    }

    /// Reckons the time left from the pace after this point.
    pub fn restart_at(&mut self, done: u64) {
        (self.earlier, self.started) = (done, Instant::now());
    }

    /// Shows these figures under the bar from now on, or where there is none, in a line at once.
    pub fn report(&mut self, done: u64, figures: String) {
        if has_bar() {
            self.figures = terminal::clean(&format!("  {figures}"));
            self.advance_to(done);
        } else {
            self.last_line = Instant::now();
            terminal::note(format!("{}: {figures}", self.text(done)));
        }
    }

    pub fn advance_to(&mut self, done: u64) {
        if terminal::is_quiet() {
            return;
        }
        if has_bar() {
            if self.started.elapsed() >= BAR_DELAY {
                let mut shown = bar();
                let bar = shown.get_or_insert_with(|| self.new_bar());
                bar.set_message(format!("{}\n{}", self.text(done), self.figures).trim_end().to_owned());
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
        if done <= self.earlier {
            return format!("{} of {} {unit}", done / size, total / size);
        }
        let pace = self.started.elapsed().as_secs_f64() / (done - self.earlier) as f64;
        let left = Duration::from_secs_f64((pace * total.saturating_sub(done) as f64).min(MAX_SECONDS_LEFT));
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
