//! `sextant doctor --merge`: many people's reports as one table.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sextant_graph::{Error, ErrorKind, Result};

use crate::cli::options::Globals;
use crate::cli::table::{self, Align};
use crate::cli::terminal;

/// The version of a report's layout.
pub const FORMAT: u64 = 1;
const MAX_FILE_BYTES: u64 = 64 << 20;
/// Stands for the kernel in a report of a check that could not be made.
const NO_KERNEL: &str = "(no check could be made)";

struct Report {
    name: String,
    driver: String,
    failing: BTreeSet<String>,
}

/// The reports of one device with one driver.
#[derive(Default)]
struct Group {
    reports: usize,
    /// How many of them each kernel failed in.
    failing: BTreeMap<String, usize>,
}

fn read(path: &Path) -> Result<Report> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
    read.map_err(|cause| Error::io("read", path, cause))?;
    let wrong = |what: String| {
        Error::new(ErrorKind::Format, what).in_file(path).with_help("`sextant doctor --report F.json` writes a report")
    };
    // Reports are pasted and saved by hand, and Windows adds a byte order mark.
    let report: Value = serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))
        .map_err(|cause| wrong(format!("this is no report: {cause}")))?;
    match report["format"].as_u64() {
        Some(FORMAT) => {}
        Some(other) => return Err(wrong(format!("the report has format {other}, which needs a later Sextant"))),
        None => return Err(wrong("this is no report: it has no `format`".to_owned())),
    }
    let text = |key: &str| report[key].as_str().unwrap_or("unknown").to_owned();
    let variant = |failure: &Value| failure["variant"].as_str().map(str::to_owned);
    let failing = match report["failures"].as_array() {
        None if report["error"].is_string() => Some([NO_KERNEL.to_owned()].into()),
        failures => failures.and_then(|failures| failures.iter().map(variant).collect()),
    };
    let failing =
        failing.ok_or_else(|| wrong("the report has no list of `failures`, each with a `variant`".to_owned()))?;
    Ok(Report { name: text("name"), driver: text("driver"), failing })
}

pub fn merge(paths: &[PathBuf], globals: &Globals) -> Result<()> {
    let (mut groups, mut errors) = (BTreeMap::<(String, String), Group>::new(), Vec::new());
    for path in paths {
        match read(path) {
            Ok(Report { name, driver, failing }) => {
                let group = groups.entry((name, driver)).or_default();
                group.reports += 1;
                failing.into_iter().for_each(|variant| *group.failing.entry(variant).or_default() += 1);
            }
            Err(error) => {
                terminal::error(&error);
                errors.push(terminal::error_json(&error, Some(path)));
            }
        }
    }
    if globals.json {
        let entry = |((name, driver), Group { reports, failing })| json!({ "name": name, "driver": driver, "reports": reports, "failing": failing });
        terminal::json(&groups.into_iter().map(entry).chain(errors).collect());
        return Ok(());
    }
    let mut rows = Vec::new();
    for ((name, driver), Group { reports, mut failing }) in groups {
        if failing.is_empty() {
            failing.insert("none".to_owned(), reports);
        }
        rows.extend(
            failing
                .into_iter()
                .map(|(variant, count)| [name.clone(), driver.clone(), variant, format!("{count} of {reports}")]),
        );
    }
    if !rows.is_empty() {
        let left = Align::Left;
        table::print([("device", left), ("driver", left), ("failing kernel", left), ("reports", Align::Right)], rows);
    }
    Ok(())
}
