//! Each variant of each kernel, on the shared cases.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use sextant_plan::{Device, schedule};
use sextant_runtime::cases::{Case, trials};
use sextant_runtime::{Choice, Settings, Target};

use crate::answers::{random_inputs, reference};
use crate::cases::{PRECISION, chosen, few_trials};
use crate::devices::{self, Watched, assert_same};

const TOLERANCE: f32 = 2e-5;

/// The variants of the steps of a case, those of the costliest step first.
fn offered(device: &dyn Device, case: &Case) -> Vec<String> {
    let plan = schedule(&case.program, device.describe()).unwrap();
    let costliest = plan.steps().max_by_key(|step| step.flops());
    let mut seen = BTreeSet::new();
    let names = costliest.into_iter().chain(plan.steps()).flat_map(|step| device.variants(step));
    names.filter(|name| seen.insert(name.clone())).collect()
}

fn check(device: &Arc<dyn Device>, cases: &[Case], exhaustive: bool) {
    let inputs: Vec<_> = cases.iter().map(|case| random_inputs(&case.program, 1)).collect();
    let expected: Vec<_> = cases.iter().zip(&inputs).map(|(case, inputs)| reference(&case.program, inputs)).collect();
    let offered: Vec<_> = cases.iter().map(|case| offered(&**device, case)).collect();
    let trials = if exhaustive { trials(&offered, true) } else { few_trials(&offered, if has_gpu() { 1 } else { 3 }) };
    let next = AtomicUsize::new(0);
    let work = || {
        while let Some((case, variant)) = trials.get(next.fetch_add(1, Ordering::Relaxed)) {
            let what = format!("{} on {} by {variant}", cases[*case].name, device.describe().name);
            let actual = Watched::run(device, Some(variant), &cases[*case].program, &inputs[*case]);
            let tolerance = if cases[*case].name == PRECISION { 0.0 } else { TOLERANCE };
            assert_same(&what, &actual.unwrap_or_else(|error| panic!("{what}: {error}")), &expected[*case], tolerance);
        }
    };
    // Compiling takes most of the time on a GPU host, which has many cores.
    let helpers = std::thread::available_parallelism().map_or(0, |cores| cores.get() - 1);
    std::thread::scope(|scope| {
        (0..helpers).filter(|_| !is_simulated()).for_each(|_| _ = scope.spawn(work));
        work();
    });
    println!("{} trials of {} cases on {}", trials.len(), cases.len(), device.describe().name);
}

/// Without one, OpenCL runs on the host, where a kernel takes a second to compile.
fn has_gpu() -> bool {
    !is_simulated() && Target::open(Choice::Auto, &Settings::default()).unwrap().id() != "cpu"
}

fn is_simulated() -> bool {
    std::env::var_os("SEXTANT_TEST_SMALL").is_some()
}

/// Whether a simulator can run it in a moment.
fn is_small(Case { program, .. }: &Case) -> bool {
    program.nodes.iter().map(|node| program.flops(node)).sum::<u64>() < 400_000
}

fn check_gpu(device: &Arc<dyn Device>) {
    let mut cases = chosen();
    if is_simulated() {
        cases.retain(is_small);
    }
    check(device, &cases, sextant_testing::is_full());
}

#[test]
fn on_the_cpu() {
    // The best instruction set offers the variants of the others too.
    check(&devices::cpus()[0], &chosen(), true);
}

#[test]
fn on_opencl() {
    devices::opencl().inspect(check_gpu);
}

#[test]
fn on_cuda() {
    devices::cuda().inspect(check_gpu);
}

/// Oclgrind reports on standard error and leaves the exit status alone, so the OpenCL test runs in a child.
#[test]
fn clean_under_oclgrind() {
    let library = "/usr/lib/oclgrind/liboclgrind-rt-icd.so";
    if !std::path::Path::new(library).exists() {
        return sextant_testing::skip("Oclgrind");
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "variants::on_opencl", "--nocapture"])
        .env("OCL_ICD_VENDORS", library)
        .envs(["OCLGRIND_DATA_RACES", "OCLGRIND_UNINITIALIZED", "OCLGRIND_CHECK_API"].map(|name| (name, "1")))
        .envs(["SEXTANT_TEST_SMALL", "SEXTANT_TEST_NO_GUARDS"].map(|name| (name, "1")))
        .env("OCLGRIND_LOCAL_MEM_SIZE", "65536")
        // Its check for uninitialised values cannot follow optimised code.
        .env("OCLGRIND_BUILD_OPTIONS", "-cl-opt-disable")
        .env_remove("SEXTANT_TEST_FULL")
        .output()
        .unwrap();
    let (results, complaints) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let complaints: Vec<&str> = complaints.lines().filter(|line| !line.ends_with(" generated.")).take(60).collect();
    assert!(output.status.success() && complaints.is_empty(), "{results}\n{}", complaints.join("\n"));
    assert!(results.contains("cases on Oclgrind"), "{results}");
}
