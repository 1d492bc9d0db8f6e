//! Real OpenCL drivers with tight limits, and sizes at the edge of what a device can do.

use std::process::Command;

use sextant_graph::{ErrorKind, Tensor};
use sextant_runtime::cases::{self, building};
use sextant_runtime::{Choice, Settings, Target};
use sextant_testing::{assert_close, skip, skip_hardware};

use crate::answers::{random_inputs, reference};

const POCL: &str = "/etc/OpenCL/vendors/pocl.icd";
const OCLGRIND: &str = "/usr/lib/oclgrind/liboclgrind-rt-icd.so";

/// Between them, these have a step for every kernel.
const SMALL: [&str; 4] =
    ["conv 3x3", "product of one row in scalars", "softmax of long rows", "conv into a concatenation"];

fn assert_cases_right(target: &Target, is_wanted: impl Fn(&str) -> bool, count: usize) {
    let cases: Vec<_> = cases::all().unwrap().into_iter().filter(|case| is_wanted(&case.name)).collect();
    assert!(cases.len() >= count);
    for case in cases {
        let inputs = random_inputs(&case.program, 1);
        let (actual, expected) =
            (target.run_program(&case.program, &inputs).unwrap(), reference(&case.program, &inputs));
        assert_eq!(actual[0].shape(), expected[0].shape());
        assert_close(&case.name, actual[0].values().unwrap(), expected[0].values().unwrap(), 2e-5);
    }
}

/// A driver reads its limits from the environment once, so each set of them gets a process.
#[test]
fn small_work_groups_and_little_local_memory_give_right_answers() {
    if std::env::var_os("SEXTANT_TEST_CASE").is_some() {
        let target = Target::open(Choice::OpenCl(None), &Settings::default()).unwrap();
        let limits = std::env::var("SEXTANT_TEST_CASE").unwrap();
        assert!(target.device().unwrap().describe().fingerprint.contains(&limits), "the limit did not take");
        return assert_cases_right(&target, |name| SMALL.contains(&name), SMALL.len());
    }
    if sextant_drivers::list(sextant_drivers::Api::OpenCl).is_err() {
        return skip("an OpenCL loader");
    }
    let groups = ["1", "12", "64", "288"].map(|size| (size, format!(" {size} work-items")));
    let pocl = groups.clone().map(|(size, text)| (POCL, "POCL_MAX_WORK_GROUP_SIZE", size, text));
    // Oclgrind claims fast local memory, so it gets a GPU's kernels.
    let oclgrind = groups.map(|(size, text)| (OCLGRIND, "OCLGRIND_MAX_WGSIZE", size, text));
    let local =
        ["16", "1024", "5000"].map(|bytes| (OCLGRIND, "OCLGRIND_LOCAL_MEM_SIZE", bytes, format!(" {bytes} bytes")));
    for (vendor, variable, value, text) in pocl.into_iter().chain(oclgrind).chain(local) {
        if !std::path::Path::new(vendor).exists() {
            return skip(vendor);
        }
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", std::thread::current().name().unwrap()]).env("SEXTANT_TEST_CASE", text);
        let output = command.env("OCL_ICD_VENDORS", vendor).env(variable, value).output().unwrap();
        let [report, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let is_quiet = errors.lines().all(|line| line.ends_with(" generated."));
        assert!(report.contains(" 1 passed") && is_quiet, "{variable}={value}\n{report}{errors}");
    }
}

fn extreme_sizes(target: &Target) {
    assert_cases_right(target, |name| name.contains("65535") || name.contains("empty"), 4);

    let dot = cases::all().unwrap().into_iter().find(|case| case.name == "dot product in full precision").unwrap();
    let sums = target.run_program(&dot.program, &random_inputs(&dot.program, 1)).unwrap();
    assert_eq!(sums[0].values::<f32>().unwrap(), [1024.5; 5]);

    // More than 2^31 elements are refused when the program is made, and just fewer where they do not fit.
    let outer = |side: usize| building::program(&[side, 1], |x| x.mul(x.reshape(&[1, side])?));
    let error = outer(46_341).unwrap_err();
    assert!(error.kind() == ErrorKind::Limit && error.message().contains("46341x46341"), "{error}");
    if target.device().unwrap().describe().max_buffer_len < 46_340 * 46_340 {
        let x = Tensor::new(&[46_340, 1], vec![1f32; 46_340]).unwrap();
        let error = target.run_program(&outer(46_340).unwrap(), &[x]).unwrap_err();
        assert!(error.kind() == ErrorKind::Memory && error.message().contains("8589 MB"), "{error}");
    }
}

#[test]
fn extreme_sizes_on_the_cpu() {
    extreme_sizes(&Target::open(Choice::Cpu, &Settings::default()).unwrap());
}

#[test]
fn extreme_sizes_on_opencl() {
    Target::open(Choice::OpenCl(None), &Settings::default())
        .map_or_else(|_| skip("an OpenCL driver"), |it| extreme_sizes(&it));
}

#[test]
fn extreme_sizes_on_cuda() {
    Target::open(Choice::Cuda(None), &Settings::default())
        .map_or_else(|_| skip_hardware("a CUDA device"), |it| extreme_sizes(&it));
}
