//! The most memory that a run holds grows neither with its length nor with its data.

use std::process::Stdio;
use std::time::Duration;

use crate::command::Sandbox;

/// In kilobytes. The kernel keeps the peak, so the last reading before the exit has it.
fn peak(sandbox: &Sandbox, flags: &str) -> usize {
    let arguments = format!("train --solver solver.prototxt --output bands.sextant --threads 1 -q {flags}");
    let (mut child, mut peak) = (sandbox.command(&arguments).stdout(Stdio::null()).spawn().unwrap(), 0);
    while child.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        peak = line.and_then(|line| line.split_whitespace().next()?.parse().ok()).unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(1));
    }
    assert!(child.wait().unwrap().success() && peak > 0);
    peak
}

#[test]
fn memory_is_flat_across_epochs_and_the_same_for_ten_times_the_data() {
    let sandbox = Sandbox::for_training();
    sandbox.bands("train", [1000, 1, 64, 64], 3);
    sandbox.bands("test", [23, 1, 64, 64], 3);
    sandbox.bands("large", [10_000, 1, 64, 64], 3);
    let base = peak(&sandbox, "--epochs 2");
    // The larger set is 41 MB, and as many bytes pass in the longer run.
    for flags in ["--epochs 12", "--epochs 1 --train-data large-images"] {
        let found = peak(&sandbox, flags);
        assert!(found < base + 3000, "{flags}: {found} kB against {base}");
    }
}
