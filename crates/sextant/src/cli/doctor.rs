//! `sextant doctor`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use serde_json::{Value, json};
use sextant::{DeviceInfo, Diagnosis, KernelFailure, internal};
use sextant_graph::{Error, Result};
use sextant_plan::Description;
use sextant_runtime::Finding;

use crate::cli::options::{Globals, WorkerOptions};
use crate::cli::table::{self, Align};
use crate::cli::{devices, privacy, progress, reports, terminal};

/// The failures that are printed. A report has them all.
const MAX_PRINTED: usize = 12;

/// What changes which libraries and kernels are used.
const VARIABLES: &str = "SEXTANT_CPU_INSTRUCTIONS SEXTANT_THREADS SEXTANT_CUDA_LIBRARY SEXTANT_NVRTC_LIBRARY \
    SEXTANT_OPENCL_LIBRARY OCL_ICD_VENDORS RUSTICL_ENABLE POCL_MAX_WORK_GROUP_SIZE";

#[derive(Args)]
pub struct Doctor {
    /// Write what a maintainer needs to this JSON file; it names no user, host or home folder
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Try the step that `compare --save-step` wrote, instead of the cases
    #[arg(long, value_name = "FILE", conflicts_with_all = ["only", "quick"])]
    replay: Option<PathBuf>,
    /// Keep to the cases whose names contain this
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Try each step's first kernel, and any other kernel only once
    #[arg(long)]
    quick: bool,
    #[command(flatten)]
    worker: WorkerOptions,
    /// Check nothing, and make one table of these reports
    #[arg(long, value_name = "REPORT", num_args = 1.., conflicts_with_all = ["report", "replay", "only", "quick"])]
    merge: Vec<PathBuf>,
}

/// One kernel's trials.
#[derive(Default)]
struct Counts {
    passed: usize,
    failed: usize,
    skipped: usize,
}

impl Doctor {
    pub fn execute(&self, globals: &Globals) -> Result<()> {
        if !self.merge.is_empty() {
            return reports::merge(&self.merge, globals);
        }
        if let Some(file) = &self.replay {
            file.metadata().map_err(|cause| Error::io("read", file, cause))?;
        }
        let options = self.worker.device_options(globals);
        // One driver may crash while it is listed, and leave another device fit to check.
        let listed = options.list().inspect_err(|error| terminal::warning(error.message())).unwrap_or_default();
        if !globals.json {
            devices::print(&listed);
        }
        let mut report = self.heading(&listed);
        let examined = sextant::Doctor::open(globals.device.as_deref(), &options).and_then(|doctor| {
            let lab = internal::doctor_lab(&doctor);
            let device = lab.description().clone();
            globals.announce(&device.id, &device.name, lab.passed_over());
            report["device"] = json!(device.id);
            report["name"] = json!(device.name);
            report["driver"] = json!(driver(&device, &listed));
            report["fingerprint"] = json!(device.fingerprint);
            let doctor = doctor.only(self.only.as_deref().unwrap_or_default()).quick(self.quick);
            let doctor = doctor.progress(progress::shared(progress::Unit::Items("kernels")));
            Ok((device, self.replay.as_ref().map_or_else(|| doctor.run(), |file| doctor.replay(file))?))
        });
        match &examined {
            Ok((device, diagnosis)) => add_findings(&mut report, device, diagnosis),
            Err(error) => report["error"] = json!(error.to_string()),
        }
        if let (Ok((device, diagnosis)), false) = (&examined, globals.json) {
            print(device, diagnosis);
        }
        if let Some(path) = &self.report {
            let public = privacy::scrubbed(report.clone());
            sextant_formats::write_whole(path, |file| writeln!(file, "{public:#}"))?;
        }
        if examined?.1.failed() > 0 {
            terminal::set_differs();
        }
        if globals.json {
            terminal::json(&report);
        }
        Ok(())
    }

    fn heading(&self, listed: &[DeviceInfo]) -> Value {
        let set = |name: &str| Some((name.to_owned(), json!(std::env::var_os(name)?.to_string_lossy())));
        json!({
            "format": reports::FORMAT,
            "version": env!("CARGO_PKG_VERSION"),
            "system": format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
            "environment": VARIABLES.split(' ').filter_map(set).collect::<serde_json::Map<_, _>>(),
            "only": self.only,
            "quick": self.quick,
            "devices": listed.iter().map(devices::entry).collect::<Vec<_>>(),
        })
    }
}

/// The versions of the device's driver and compiler, without their folders, which differ between like machines.
fn driver(device: &Description, listed: &[DeviceInfo]) -> String {
    let details = listed.iter().filter(|info| info.id == device.id).flat_map(|info| &info.details);
    let versions = details.filter(|(name, _)| ["driver", "compiler", "instructions"].contains(&name.as_str()));
    let without_path = |(_, text): &(String, String)| {
        let parts = text.split(", ").filter_map(|part| part.split(" (").next()?.rsplit(['/', '\\']).next());
        parts.collect::<Vec<_>>().join(", ")
    };
    versions.map(without_path).collect::<Vec<_>>().join("; ")
}

fn by_kernel(diagnosis: &Diagnosis) -> BTreeMap<&str, Counts> {
    let mut kernels = BTreeMap::<&str, Counts>::new();
    for trial in &internal::diagnosis(diagnosis).trials {
        let counts = kernels.entry(&trial.variant).or_default();
        match trial.finding {
            Finding::Passed => counts.passed += 1,
            Finding::Failed(_) => counts.failed += 1,
            Finding::Unfit(_) | Finding::Untried => counts.skipped += 1,
        }
    }
    kernels
}

fn verdict(Description { id, name, .. }: &Description, diagnosis: &Diagnosis) -> String {
    let found = internal::diagnosis(diagnosis);
    let count = |wanted: Finding| found.trials.iter().filter(|trial| trial.finding == wanted).count();
    let cases = if found.cases.len() == 1 { "1 case".to_owned() } else { format!("{} cases", found.cases.len()) };
    if diagnosis.failed() == 0 {
        let (passed, skipped) = (count(Finding::Passed), found.trials.len() - count(Finding::Passed));
        let skipped = if skipped > 0 { format!("; {skipped} more are too large for it") } else { String::new() };
        return format!("{id} ({name}) passed {cases}, in {passed} kernels{skipped}");
    }
    let failing: Vec<_> =
        by_kernel(diagnosis).into_iter().filter(|(_, counts)| counts.failed > 0).map(|(name, _)| name).collect();
    let more = if failing.len() > 3 { format!(" and {} more", failing.len() - 3) } else { String::new() };
    let stopped = if count(Finding::Untried) > 0 { "; the driver kept hanging, so the rest was left" } else { "" };
    let failing = failing[..failing.len().min(3)].join(", ");
    format!("{id} ({name}) FAILED {} of {cases}, in {failing}{more}{stopped}", diagnosis.failed())
}

fn add_findings(report: &mut Value, device: &Description, diagnosis: &Diagnosis) {
    let kernel = |(variant, Counts { passed, failed, skipped })| json!({ "variant": variant, "passed": passed, "failed": failed, "skipped": skipped });
    let failure = |KernelFailure { case, step, variant, reason, source, .. }| json!({ "case": case, "step": step, "variant": variant, "reason": reason, "source": source });
    report["verdict"] = json!(verdict(device, diagnosis));
    report["passed"] = json!(diagnosis.passed());
    report["failed"] = json!(diagnosis.failed());
    report["kernels"] = by_kernel(diagnosis).into_iter().map(kernel).collect();
    report["failures"] = diagnosis.failures().into_iter().map(failure).collect();
}

fn print(device: &Description, diagnosis: &Diagnosis) {
    let row = |(variant, Counts { passed, failed, skipped }): (&str, Counts)| {
        let unless_none = |count: usize| if count > 0 { count.to_string() } else { String::new() };
        [variant.to_owned(), passed.to_string(), unless_none(failed), unless_none(skipped)]
    };
    terminal::result("");
    let columns =
        [("kernel", Align::Left), ("passed", Align::Right), ("failed", Align::Right), ("skipped", Align::Right)];
    table::print(columns, by_kernel(diagnosis).into_iter().map(row));
    terminal::result("");
    let failures = diagnosis.failures();
    for KernelFailure { case, step, variant, reason, .. } in failures.iter().take(MAX_PRINTED) {
        terminal::result(format!("{case}: `{step}`"));
        terminal::result(format!("  {variant} {}", reason.lines().next().unwrap_or_default()));
    }
    if failures.len() > MAX_PRINTED {
        terminal::result(format!("and {} more, which --report lists", failures.len() - MAX_PRINTED));
    }
    terminal::result(verdict(device, diagnosis));
}
