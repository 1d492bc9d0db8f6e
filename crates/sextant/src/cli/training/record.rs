//! Takes a run to its end, and keeps its log and its page up to date.

use std::ffi::OsString;
use std::io::Write;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sextant::{Event, Outcome, TrainingRun};
use sextant_formats::write_whole;
use sextant_graph::Result;

use super::log::Log;
use super::page::{Page, Standing};
use super::row::Row;
use super::words;
use crate::cli::terminal;

/// The page is written no more often than this, because each write waits for the disk.
const PAGE_INTERVAL: Duration = Duration::from_secs(3);

/// The log's path and the page's. Neither is plain `STEM.csv`, which may well be the data.
pub fn paths(stem: &Path) -> [PathBuf; 2] {
    [".log.csv", ".curves.html"]
        .map(|ending| [stem.as_os_str(), ending.as_ref()].into_iter().collect::<OsString>().into())
}

/// A file that cannot be written costs a warning and not the run, and is then left alone.
struct Record {
    log: Option<Log>,
    page: Page,
    page_path: Option<PathBuf>,
    written: Instant,
    is_stale: bool,
}

fn warn<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| terminal::warning(&format!("training goes on without this file: {error}"))).ok()
}

impl Record {
    fn add(&mut self, row: &Row) {
        self.log.take_if(|log| warn(log.append(row)).is_none());
        self.page.add(row);
        self.is_stale = true;
    }

    fn write_page(&mut self, standing: Standing<'_>) {
        let text = self.page.render(standing);
        self.page_path.take_if(|path| warn(write_whole(path, |file| file.write_all(text.as_bytes()))).is_none());
        (self.written, self.is_stale) = (Instant::now(), false);
    }
}

/// `stem` is as for [`paths`], and `show` is told of each event.
pub fn fit(mut run: TrainingRun, stem: &Path, mut show: impl FnMut(&Event<'_>)) -> Result<Outcome> {
    if !terminal::is_speaker() {
        terminal::set_own_share(true);
        let outcome = run.fit();
        terminal::set_own_share(false);
        return outcome;
    }
    let ([log, page_path], remembered) = (paths(stem), Row::all(run.history()));
    let device = format!("{} ({})", run.device().id(), run.device().name());
    let mut page = Page::new(run.model()?.name(), &device, run.iterations());
    remembered.iter().for_each(|row| page.add(row));
    let log = warn(Log::start(log, &remembered));
    let mut record = Record { log, page, page_path: Some(page_path), written: Instant::now(), is_stale: false };
    record.write_page(Standing::Running);

    let outcome = run.fit_with(|event| {
        match event {
            Event::Progress(progress) => record.add(&progress.into()),
            Event::Test(test) => record.add(&test.into()),
            _ => {}
        }
        if record.is_stale && record.written.elapsed() >= PAGE_INTERVAL {
            record.write_page(Standing::Running);
        }
        show(&event);
        ControlFlow::Continue(())
    });
    match &outcome {
        Ok(outcome) => record.write_page(Standing::Ended(&words::ending(outcome))),
        Err(error) => record.write_page(Standing::Failed(error.message())),
    }
    outcome
}
