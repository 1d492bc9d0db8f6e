//! Drivers read the environment once in a process, so a test that sets it runs again in a child.

use std::process::Command;

const CASE: &str = "SEXTANT_TEST_CASE";

/// The case that this process was started for, if it is a child.
pub fn case() -> Option<usize> {
    std::env::var(CASE).ok().map(|case| case.parse().unwrap())
}

/// Runs the calling test alone in a child, which must pass, and returns its standard error.
pub fn run(case: usize, prepare: impl FnOnce(&mut Command) -> &mut Command) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]).env(CASE, case.to_string());
    let output = prepare(&mut command).output().unwrap();
    let [report, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(
        output.status.success() && report.contains(" 1 passed"),
        "case {case}: {}\n{report}{errors}",
        output.status
    );
    errors
}
