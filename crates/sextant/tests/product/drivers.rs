//! A real OpenCL driver with faults added, as the commands meet it.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use sextant_testing::{assert_close, skip};

use crate::command::{Outcome, Sandbox};

const POCL: &str = "/etc/OpenCL/vendors/pocl.icd";

/// One element-wise step, whose variants are `map/group64`, `map/group16` and `map/group1`.
const SQUARE: &str = r#"
layer { name: "x" type: "Input" top: "x" input_param { shape { dim: [1, 5] } } }
layer { name: "square" type: "Power" bottom: "x" top: "y" power_param { power: 2 shift: 1 } }
"#;
const RUN: &str = "run square.prototxt --input x.npy --output y.npz";
const FIRST: (&str, &str) = ("FAULT_IN", "GROUP_SIZE 64\n");
const EVERY: (&str, &str) = ("FAULT_IN", "GROUP_SIZE");

struct Machine(Sandbox);

impl Machine {
    fn new() -> Option<Self> {
        if !Path::new(POCL).exists() {
            skip("PoCL");
            return None;
        }
        let sandbox = Sandbox::new();
        sandbox.write("square.prototxt", SQUARE);
        sandbox.array("x.npy", &[1, 5], &[0.0, 1.0, 2.0, -3.0, 0.5]);
        sandbox.write("faulty.c", include_str!("faulty_opencl.c"));
        let mut compiler = Command::new("cc");
        compiler.args("-shared -fPIC -o faulty.so faulty.c -Wl,--no-as-needed -l:libOpenCL.so.1 -ldl".split(' '));
        assert!(compiler.current_dir(sandbox.path("")).status().unwrap().success());
        Some(Self(sandbox))
    }

    fn command(&self, arguments: &str, faults: &[(&str, &str)]) -> Command {
        let mut command = self.0.command(arguments);
        command.env("SEXTANT_OPENCL_LIBRARY", self.0.path("faulty.so")).env("OCL_ICD_VENDORS", POCL);
        command.env("SEXTANT_CUDA_LIBRARY", self.0.path("absent.so")).env("SEXTANT_DEVICE", "opencl");
        command.env("COMPILED", self.0.path("compiled")).envs(faults.iter().copied());
        command
    }

    fn run(&self, arguments: &str, faults: &[(&str, &str)]) -> Outcome {
        Outcome::of(&mut self.command(arguments, faults))
    }

    /// Runs the model, checks its answer, and returns its warnings.
    #[track_caller]
    fn answers(&self, flags: &str, faults: &[(&str, &str)]) -> Vec<String> {
        let outcome = self.run(&format!("{RUN} {flags}"), faults).succeeded();
        assert_close("y", self.0.saved("y.npz", "y").values().unwrap(), &[1.0, 4.0, 9.0, 4.0, 2.25], 0.0);
        fs::remove_file(self.0.path("y.npz")).unwrap();
        outcome.stderr.lines().filter(|line| line.starts_with("warning:")).map(str::to_owned).collect()
    }

    /// What was compiled since the last call.
    fn compiled(&self) -> Vec<String> {
        let log = fs::read_to_string(self.0.path("compiled")).unwrap_or_default();
        self.0.write("compiled", "");
        log.lines().map(str::to_owned).collect()
    }
}

#[test]
fn a_faulty_kernel_costs_one_line_and_a_second_start_costs_nothing() {
    let faults = [("blank", "unwritten"), ("reject", "CL_BUILD_PROGRAM_FAILURE"), ("launch", "CL_OUT_OF_RESOURCES")];
    for (fault, cause) in faults {
        let Some(machine) = Machine::new() else { return };
        let faults = [("FAULT", fault), FIRST];
        let warnings = machine.answers("", &faults);
        assert!(
            matches!(&warnings[..], [line] if line.contains("map/group64") && line.contains(cause)),
            "{warnings:?}"
        );
        assert_eq!(machine.compiled(), ["faulty", "sound"]);
        let report = machine.run("bench square.prototxt --device opencl --json", &faults).succeeded();
        assert_eq!((&report.json()["kernels_compiled"], &report.json()["kernels_checked"]), (&0.into(), &0.into()));
        assert_eq!((machine.compiled(), &*report.stderr), (Vec::new(), ""));
        let report = machine.run("bench square.prototxt --device opencl --profile --json", &faults).succeeded();
        assert_eq!(report.json()["steps"][0]["variant"], "map/group16");
    }
}

#[test]
fn auto_moves_on_from_a_gpu_with_no_sound_kernel_and_a_named_device_does_not() {
    let Some(machine) = Machine::new() else { return };
    let faults = [("FAULT", "blank"), EVERY, ("AS_GPU", "1")];
    let named = machine.run(RUN, &faults).failed(1, "layer `square`").failed(1, "leaves 5 of 5 outputs unwritten");
    assert!(!named.stderr.contains("warning") && !machine.0.path("y.npz").exists(), "{named:?}");
    let warnings = machine.answers("--device auto", &faults);
    assert!(matches!(&warnings[..], [line] if line.contains("moving from opencl:0 to cpu")), "{warnings:?}");
    let report = machine.run("bench square.prototxt --device auto --json", &faults).succeeded().json();
    assert_eq!(report["device"], "cpu");
}

#[test]
fn a_gpu_needs_no_zero_copy_memory_no_doubles_and_no_halves() {
    let Some(machine) = Machine::new() else { return };
    assert_eq!(machine.answers("--device auto --verify", &[("AS_GPU", "1")]), [""; 0]);
    assert_eq!(machine.compiled(), ["sound"]);
    let report = machine.run("doctor --quick --only rows --json", &[("AS_GPU", "1")]).succeeded().json();
    assert!(report["passed"].as_u64() > Some(3));
}

#[test]
fn after_a_crash_the_next_start_answers() {
    let Some(machine) = Machine::new() else { return };
    let faults = [("FAULT", "crash"), FIRST];
    assert_eq!(machine.run(RUN, &faults).status, None);
    let warnings = machine.answers("", &faults);
    assert!(matches!(&warnings[..], [line] if line.contains("crashed") && line.contains("LLVM ERROR")), "{warnings:?}");
    machine.compiled();
    assert_eq!((machine.answers("", &faults), machine.compiled()), (vec![], vec![]));
}

#[test]
fn a_kernel_that_was_only_interrupted_is_not_given_up() {
    let Some(machine) = Machine::new() else { return };
    let mut child = machine.command(RUN, &[("FAULT", "hang"), FIRST]).spawn().unwrap();
    while machine.compiled().is_empty() {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    let report = machine.run("bench square.prototxt --device opencl --profile --json", &[]).succeeded();
    assert_eq!((report.json()["steps"][0]["variant"].as_str(), &*report.stderr), (Some("map/group64"), ""));
}

#[test]
fn a_worker_that_is_stopped_from_outside_costs_no_kernel() {
    let Some(machine) = Machine::new() else { return };
    machine.0.write("once", "");
    let outcome = machine.run("tune square.prototxt --budget 0.001", &[("FAULT", "stop"), FIRST]).succeeded();
    assert!(!outcome.stderr.contains("warning") && !machine.0.path("once").exists(), "{outcome:?}");
    assert_eq!(machine.compiled(), ["faulty", "faulty"]);
}

#[test]
fn the_doctor_survives_a_crash_or_a_hang_and_never_tries_that_kernel_again() {
    for (fault, cause) in [("crash", "LLVM ERROR"), ("hang", "hung the driver")] {
        let Some(machine) = Machine::new() else { return };
        // One of the three variants, in the one case that has rows of this length.
        let faults = [("FAULT", fault), ("FAULT_IN", "ROW_LENGTH 1237\n#define STORED 1237\n"), ("CHATTER", "1")];
        let doctor = "doctor --quick --only softmax --timeout 15 --json";
        let outcome = machine.run(doctor, &faults);
        let report = outcome.json();
        assert_eq!((outcome.status, report["failed"].as_u64()), (Some(3), Some(1)), "{outcome:?}");
        assert!(report["passed"].as_u64() >= Some(2) && report["failures"][0]["reason"].to_string().contains(cause));
        assert!(report["failures"][0]["source"].as_str().unwrap().contains("ROW_LENGTH 1237"));
        machine.compiled();
        assert_eq!((machine.run(doctor, &faults).status, machine.compiled()), (Some(3), vec![]));
    }
}

#[test]
fn the_doctor_reports_a_driver_that_crashes_before_any_kernel() {
    let Some(machine) = Machine::new() else { return };
    machine.run("doctor --report r.json", &[("FAULT", "list")]).failed(1, "opening the device crashed the process");
    assert!(machine.run("doctor --merge r.json", &[]).succeeded().stdout.contains("no check could be made"));
    machine.run("doctor --device cpu --only softmax", &[("FAULT", "list")]).succeeded();
}

#[test]
fn the_tuner_survives_a_crash_or_a_hang_and_a_run_avoids_that_kernel() {
    for fault in ["crash", "hang"] {
        let Some(machine) = Machine::new() else { return };
        let faults = [("FAULT", fault), FIRST];
        machine.run("tune square.prototxt --timeout 10 --budget 600", &faults).failed(0, "map/group64");
        assert_eq!(machine.compiled(), ["faulty", "sound", "sound"]);
        assert_eq!((machine.answers("", &faults), machine.compiled()), (vec![], vec![]));
    }
}

#[test]
fn a_tuned_folder_starts_a_like_device_warm_and_another_driver_cold() {
    let Some(machine) = Machine::new() else { return };
    machine.run("tune square.prototxt --output fleet", &[]).succeeded();
    let listing = || {
        let files = ["kernels", "checks"].map(|part| fs::read_dir(machine.0.path("fleet").join(part)).unwrap());
        let files = files.into_iter().flatten().map(|file| file.unwrap());
        let mut files: Vec<_> = files.map(|file| (file.path(), file.metadata().unwrap().modified().unwrap())).collect();
        files.sort();
        files
    };
    let (before, fleet) = (listing(), ("SEXTANT_CACHE_DIR", "fleet"));
    assert_eq!(before.len(), 3, "a kernel, its verdict and its choice");
    let work = |faults: &[(&str, &str)]| {
        let report = machine.run("bench square.prototxt --json", faults).succeeded().json();
        ["kernels_compiled", "kernels_checked"].map(|key| report[key].as_u64().unwrap())
    };
    // Root may write anywhere, so it is shown instead that nothing is written.
    assert_eq!((work(&[fleet]), listing()), ([0, 0], before));
    assert_eq!(work(&[fleet, ("DRIVER", "2.0")]), [1, 1]);
    assert_eq!(work(&[fleet]), [0, 0]);
}

#[test]
fn processes_may_fill_one_cache_at_once_and_a_file_cut_short_is_a_miss() {
    let Some(machine) = Machine::new() else { return };
    let start = |_| {
        let mut command = machine.command("bench square.prototxt --device opencl --profile --json", &[]);
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    for child in [0; 4].map(start) {
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        assert!(String::from_utf8(output.stdout).unwrap().contains("map/group64"));
    }
    for kernel in fs::read_dir(machine.0.path("cache/kernels")).unwrap().map(|entry| entry.unwrap().path()) {
        fs::write(&kernel, &fs::read(&kernel).unwrap()[..100]).unwrap();
    }
    let report = machine.run("bench square.prototxt --json", &[]).succeeded().json();
    assert_eq!((&report["kernels_compiled"], &report["kernels_checked"]), (&1.into(), &1.into()));
}
