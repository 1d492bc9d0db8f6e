//! The check before first use passes sound kernels.

use sextant_runtime::{Finding, Lab, Settings, Target};

use crate::cases::only;
use crate::devices;

#[test]
fn on_the_cpu() {
    let lab = Lab::here(Target::new(devices::cpus().remove(0), &Settings::default())).unwrap();
    let diagnosis = lab.diagnose(&only(), false, &|_, _| {}).unwrap();
    let failures = diagnosis.trials.iter().filter(|trial| trial.finding != Finding::Passed);
    let failures: Vec<String> = failures.map(|trial| format!("{}: {trial:?}", diagnosis.cases[trial.case])).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
