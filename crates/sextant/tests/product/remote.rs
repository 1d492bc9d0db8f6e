//! `--remote`, with a worker on this machine at the end of each kind of way.

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use sextant::{Device, DeviceOptions, Model, Tensor};

use crate::command::{Outcome, Sandbox};

const PROGRAM: &str = concat!("'", env!("CARGO_BIN_EXE_sextant"), "'");
const LENET: &str = "lenet --random-weights";
const LENET_BYTES: u64 = 4 * 431_080;

/// With a cache of its own.
fn worker() -> String {
    format!("SEXTANT_CACHE_DIR=far {PROGRAM} worker")
}

impl Sandbox {
    /// `WORKER` in `way` stands for the worker, and `PROGRAM` for the binary alone.
    fn remote_command(&self, way: &str, arguments: &str) -> Command {
        let mut command = self.command(arguments);
        command.arg("--remote").arg(way.replace("WORKER", &worker()).replace("PROGRAM", PROGRAM));
        command
    }

    fn remotely(&self, way: &str, arguments: &str) -> Outcome {
        Outcome::of(&mut self.remote_command(way, arguments))
    }
}

#[test]
fn each_command_gives_what_it_gives_here() {
    let sandbox = Sandbox::for_training();
    sandbox.image("a.png", [28, 28], [200; 3]);
    let commands = [
        format!("classify {LENET} a.png --json"),
        format!("classify {LENET} a.png --json --verify"),
        format!("compare {LENET} --against cpu --json"),
        format!("inspect {LENET} --stage plan"),
        "train --solver solver.prototxt --output m.sextant --json".to_owned(),
        "test m.sextant --data test-images --json".to_owned(),
    ];
    for arguments in commands {
        let (here, there) = (sandbox.run(&arguments).succeeded(), sandbox.remotely("WORKER", &arguments).succeeded());
        assert_eq!(there.stdout.replace(", remote", ""), here.stdout, "{arguments}");
    }
    let listed = sandbox.remotely("WORKER --threads 7", "devices --json").succeeded().json();
    assert_eq!(listed[0]["details"]["threads"], "7");
    let timing = sandbox.remotely("WORKER", &format!("bench {LENET} --profile --json")).succeeded().json();
    assert!(timing["median_ms"].as_f64().unwrap() > 0.0 && timing["steps"][0]["ms"].as_f64().unwrap() > 0.0);
    assert_eq!(sandbox.remotely("WORKER", "doctor --only softmax --json").succeeded().json()["failed"], 0);
    sandbox.remotely("WORKER", &format!("bench {LENET} --device cuda:99")).failed(1, "CUDA");
}

#[test]
fn kernels_are_built_checked_and_tuned_in_the_workers_cache() {
    if !std::path::Path::new("/etc/OpenCL/vendors/pocl.icd").exists() {
        return sextant_testing::skip("PoCL");
    }
    let sandbox = Sandbox::new();
    // Only the worker has OpenCL.
    let run = |arguments: &str| {
        let mut command = sandbox.remote_command("SEXTANT_OPENCL_LIBRARY= OCL_ICD_VENDORS=pocl.icd WORKER", arguments);
        Outcome::of(command.env("SEXTANT_OPENCL_LIBRARY", "absent.so").env("SEXTANT_DEVICE", "opencl"))
            .succeeded()
            .json()
    };
    let [first, second] = [(); 2].map(|()| run("bench fc.prototxt --random-weights --json"));
    assert!(
        ["kernels_compiled", "kernels_checked"].iter().all(|key| first[key].as_u64() > Some(0) && second[key] == 0),
        "{first} {second}"
    );
    assert!(run("compare fc.prototxt --random-weights --json")["first_difference"].is_null());
    assert!(run("tune fc.prototxt --budget 1 --json")["after_ms"].as_f64() > Some(0.0));
    assert!(sandbox.path("far/checks").is_dir() && !sandbox.path("cache").exists());
}

#[test]
fn weights_travel_once_whatever_the_sizes() {
    let (sandbox, mut model) = (Sandbox::new(), Model::load("lenet").unwrap());
    model.randomize_weights(1).unwrap();
    let way = format!("cd '{}' && tee sent | {}", sandbox.path("").display(), worker());
    let there = model.on(&DeviceOptions::new().remote(way).open("cpu").unwrap());
    let (here, mut inputs) = (model.on(&Device::open("cpu").unwrap()), 0);
    // A small batch and a large one want the filters packed in different ways.
    for batch in [1, 1, 64, 3, 1] {
        let values = Vec::from_iter((0..batch * 784).map(|index| (index % 13) as f32 / 13.0));
        let image = [("image", Tensor::new(&[batch, 1, 28, 28], values).unwrap())];
        assert_eq!(there.run(&image).unwrap()["logits"], here.run(&image).unwrap()["logits"]);
        inputs += 4 * 784 * batch as u64;
    }
    drop(there);
    let sent = fs::metadata(sandbox.path("sent")).unwrap().len() - inputs;
    assert!((LENET_BYTES..LENET_BYTES + 50_000).contains(&sent), "{sent}");
}

#[test]
fn each_fault_of_the_way_has_its_message() {
    let sandbox = Sandbox::new();
    let faults = [
        ("echo Welcome to the board; WORKER", "`Welcome to the board`, perhaps a login banner"),
        ("echo no route to it >&2; exit 255", "(exit status: 255; no route to it)"),
        ("no-such-program worker", "not found"),
        ("PROGRAM", "put the word `worker` after `sextant`"),
        ("PROGRAM --threads 1", "put the word `worker` after `sextant`"),
        ("sleep 60", "has not answered in 2 s"),
        ("WORKER --device cpu", "and not to the worker"),
        (r"printf '\377sextant\014\0\0\0\0\0\0\0\241eHellod9.9x1234'; cat", "it has version 9.9x"),
        ("dd bs=1 count=9000 2>/dev/null | WORKER", "has died"),
        ("WORKER | (dd bs=1 count=500 2>/dev/null; cat >/dev/null)", "has stalled: it sent nothing for 2 s"),
        ("WORKER | (dd bs=1 count=60 2>/dev/null; stdbuf -o0 tr c C)", "changes bytes"),
        ("stdbuf -o0 tr c C | WORKER", "changed on its way"),
    ];
    for (way, message) in faults {
        let mut command = sandbox.remote_command(way, &format!("bench {LENET} --json"));
        let outcome = Outcome::of(command.env("SEXTANT_REMOTE_TIMEOUT", "2").env("SEXTANT_DEVICE", "auto"));
        let outcome = outcome.failed(1, message);
        assert!(outcome.json()["error"].as_str().unwrap().contains("remote worker"), "{outcome:#?}");
        assert_eq!(outcome.stderr.lines().filter(|line| line.starts_with("error: ")).count(), 1, "{outcome:#?}");
    }
}

#[test]
fn a_device_that_is_missing_over_there_is_said_to_be() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.remote_command("SEXTANT_CUDA_LIBRARY=absent.so WORKER", &format!("bench {LENET}"));
    Outcome::of(command.env("SEXTANT_DEVICE", "cuda")).failed(1, "on the remote machine: ");
}

#[test]
fn a_worker_that_dies_costs_no_kernel_and_an_interrupt_still_saves() {
    use std::os::unix::process::CommandExt;
    let sandbox = Sandbox::for_training();
    let train = "train --solver solver.prototxt --output m.sextant --checkpoint-interval 5 --max-iter 100000000 --json";
    let signalled = |signal: &str, target: &dyn Fn(u32) -> String| {
        drop(fs::remove_file(sandbox.path("m.sextant")));
        let mut command = sandbox.remote_command("echo $$ > pid; exec env WORKER", train);
        let child = command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let start = Instant::now();
        while !sandbox.path("m.sextant").exists() && start.elapsed() < Duration::from_secs(120) {
            std::thread::sleep(Duration::from_millis(10));
        }
        Command::new("sh").args(["-c", &format!("kill -s {signal} -- {}", target(child.id()))]).status().unwrap();
        let output = child.wait_with_output().unwrap();
        sandbox.weights("m.sextant");
        (output.status.code(), String::from_utf8(output.stderr).unwrap())
    };
    let (status, errors) = signalled("KILL", &|_| sandbox.read("pid"));
    assert!(
        status == Some(1) && errors.contains("has died (signal: 9") && !sandbox.path("far/checks").exists(),
        "{errors}"
    );
    for signal in ["INT", "TERM"] {
        let (status, errors) = signalled(signal, &|group| format!("-{group}"));
        assert!(status == Some(0) && errors.contains("interrupted, and is saved"), "{signal}: {errors}");
    }
}
