//! `doctor`, as a command and from the library.

use serde_json::json;
use sextant::{DeviceOptions, Doctor, ErrorKind};
use sextant_testing::{is_full, skip};

use crate::command::{Outcome, Sandbox};

/// A convolution with a bias and a ReLU, as `compare --save-step` wrote it in format 1.
const SAVED_STEP: &[u8] = include_bytes!("format1.step");

#[test]
fn the_cpu_passes_every_case_with_every_instruction_set() {
    let sandbox = Sandbox::new();
    let report = sandbox.run("doctor --json").succeeded().json();
    assert!(report["passed"].as_u64() >= Some(100) && report["failed"] == 0, "{report}");
    let best = format!("{}/winograd", report["devices"][0]["details"]["instructions"].as_str().unwrap());
    let has = |variant: &str| report["kernels"].as_array().unwrap().iter().any(|kernel| kernel["variant"] == variant);
    assert!(has(&best) && has("portable/direct"));

    let text = sandbox.run("doctor --only softmax").succeeded().stdout;
    assert!(
        text.contains("instructions:")
            && text.contains("portable/rows")
            && text.lines().last().unwrap().contains(") passed")
    );
    sandbox.run("doctor --only nothing-like-this").failed(1, "no case has");
    sandbox.run("doctor --device reference").failed(1, "has no kernels");
    sandbox.run("doctor --device cuda:99").failed(1, "error:");
    sandbox.run("doctor --timeout 0").failed(2, "seconds");
}

/// Each is a different compiler, and Clover has OpenCL 1.1 alone.
#[test]
fn the_opencl_drivers_that_need_no_gpu_pass() {
    for (vendor, switch) in [("pocl", ("", "")), ("rusticl", ("RUSTICL_ENABLE", "llvmpipe")), ("mesa", ("LP_CL", "1"))]
    {
        let vendor = format!("/etc/OpenCL/vendors/{vendor}.icd");
        let sandbox = Sandbox::new();
        let mut command = sandbox.command("doctor --device opencl --json --timeout 600");
        command.args(if is_full() { &["--quick"][..] } else { &["--quick", "--only", "long row"] });
        let report =
            Outcome::of(command.env("OCL_ICD_VENDORS", &vendor).envs((!switch.0.is_empty()).then_some(switch))).json();
        if let Some(error) = report["error"].as_str() {
            skip(&format!("a device from {vendor} ({error})"));
            continue;
        }
        // llvmpipe leaves its loops too early for the longest CTC.
        let is_limit =
            |failure: &serde_json::Value| !vendor.contains("pocl") && failure["case"] == "train ctc of 700 labels";
        assert!(
            report["failures"].as_array().unwrap().iter().all(is_limit) && report["passed"].as_u64() >= Some(2),
            "{vendor}: {report}"
        );
    }
}

#[test]
fn a_report_names_no_user_host_or_home() {
    let sandbox = Sandbox::new();
    let home = sandbox.path("people/mireille");
    let mut command = sandbox.command("doctor --only softmax --report report.json");
    command.env("HOME", &home).env("USER", "mireille").env("HOSTNAME", "atelier-9.example.org");
    command.env("SEXTANT_CUDA_LIBRARY", home.join("libcuda.so"));
    command.env("SEXTANT_OPENCL_LIBRARY", "/scratch/atelier-9/mireille/libOpenCL.so");
    assert!(Outcome::of(&mut command).succeeded().stdout.contains("mireille"));
    let report = std::fs::read_to_string(sandbox.path("report.json")).unwrap();
    assert!(["mireille", "atelier", "people"].iter().all(|word| !report.contains(word)), "{report}");
    assert!(report.contains("~/libcuda.so") && report.contains("/scratch/<host>/<user>/libOpenCL.so"), "{report}");
    assert!(sandbox.run("doctor --merge report.json").succeeded().stdout.contains("none"));
}

#[test]
fn reports_merge_by_device_and_driver() {
    let sandbox = Sandbox::new();
    let report = |file: &str, name: &str, driver: &str, variants: &[&str]| {
        let failures: Vec<_> = variants.iter().map(|variant| json!({ "variant": variant })).collect();
        sandbox.write(file, json!({ "format": 1, "name": name, "driver": driver, "failures": failures }).to_string());
    };
    report("a.json", "Mali-G52", "r26", &["tiled/64x64", "tiled/64x64", "map/group64"]);
    report("b.json", "Mali-G52", "r26", &["tiled/64x64"]);
    report("c.json", "Mali-G52", "r32\x1b[2J", &[]);
    let table = sandbox.run("doctor --merge c.json a.json b.json").succeeded().stdout;
    let rows: Vec<_> = table.lines().skip(1).map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let expected =
        ["Mali-G52 r26 map/group64 1 of 2", "Mali-G52 r26 tiled/64x64 2 of 2", r"Mali-G52 r32\u{1b}[2J none 1 of 1"];
    assert_eq!(rows, expected);

    sandbox.write("later.json", r#"{"format": 2}"#);
    sandbox.write("other.json", "[1]");
    let outcome =
        sandbox.run("doctor --json --merge a.json later.json other.json fc.prototxt gone.json").failed(1, "format 2");
    assert_eq!(outcome.json()[0]["failing"], json!({ "map/group64": 1, "tiled/64x64": 1 }));
    assert_eq!(outcome.json().as_array().unwrap().iter().filter(|entry| entry["error"].is_string()).count(), 4);
}

#[test]
fn a_saved_step_of_the_first_format_replays_on_devices_of_either_layout() {
    let sandbox = Sandbox::new();
    sandbox.write("saved.step", SAVED_STEP);
    let report = sandbox.run("doctor --replay saved.step --json").succeeded().json();
    assert_eq!((&report["passed"], &report["failed"]), (&1.into(), &0.into()));
    assert_eq!(sandbox.run("doctor --replay absent.step").failed(1, "absent.step").stdout, "");
    sandbox.run("doctor --replay fc.prototxt").failed(1, "no saved step");
    if sextant::Device::open("opencl").is_err() {
        return skip("an OpenCL driver");
    }
    sandbox.run("doctor --replay saved.step --device opencl").succeeded();
}

#[test]
fn a_damaged_saved_step_is_an_error_or_another_sound_step() {
    let (sandbox, doctor) = (Sandbox::new(), Doctor::open(Some("cpu"), &DeviceOptions::new().threads(1)).unwrap());
    let header = 21 + u32::from_le_bytes(SAVED_STEP[17..21].try_into().unwrap()) as usize;
    let changed = (0..header).flat_map(|at| [1, 2, 8, 0x20].map(|bits| (at, bits)));
    let changed =
        changed.map(|(at, bits)| [&SAVED_STEP[..at], &[SAVED_STEP[at] ^ bits], &SAVED_STEP[at + 1..]].concat());
    let mut refused = 0;
    for damaged in changed.chain((0..SAVED_STEP.len()).step_by(7).map(|len| SAVED_STEP[..len].to_vec())) {
        sandbox.write("damaged.step", damaged);
        match doctor.replay(sandbox.path("damaged.step")) {
            Ok(diagnosis) => assert_eq!(diagnosis.failed(), 0, "{:?}", diagnosis.failures()),
            Err(error) => refused += usize::from(error.file().is_some() && error.kind() != ErrorKind::Device),
        }
    }
    assert!(refused > 3 * header);
}

#[test]
fn the_library_uses_the_worker_that_it_is_given() {
    let with = |program: &str| Doctor::open(Some("cpu"), &DeviceOptions::new().worker(program));
    assert!(with(env!("CARGO_BIN_EXE_sextant")).unwrap().only("softmax").run().unwrap().passed() >= 3);
    assert!(with("/nonexistent/sextant").unwrap_err().message().contains("cannot start the worker"));
    if cfg!(unix) {
        assert!(with("echo").unwrap_err().message().contains("does not answer as one"));
    }
}
