//! ONNX's own node tests, which `make_node_tests.py` writes to the folder that `SEXTANT_TEST_ONNX` names.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;
use sextant::{Device, ErrorKind, Model, Tensor};
use sextant_graph::types::numbers_of;

const ATOL: f64 = 1e-5;
const LEAST_PASSED: usize = 1400;

enum Fate {
    Passed,
    Refused(String),
    Wrong(String),
}

fn difference(actual: &Tensor, expected: &Tensor, rtol: f64) -> Option<String> {
    if actual.shape() != expected.shape() {
        return Some(format!("is {:?}, not {:?}", actual.shape(), expected.shape()));
    }
    let is_close = |(a, e): &(f64, f64)| {
        a == e || a.is_nan() && e.is_nan() || e.is_finite() && (a - e).abs() <= ATOL + rtol * e.abs()
    };
    let mut pairs = numbers_of(actual).unwrap().into_iter().zip(numbers_of(expected).unwrap()).enumerate();
    let wrong = pairs.find(|(_, pair)| !is_close(pair)).map(|(at, (a, e))| format!("has {a} for {e} at {at}"));
    let is_exact =
        actual.values::<i64>().ok() == expected.values().ok() && actual.values::<u64>().ok() == expected.values().ok();
    wrong.or((!is_exact).then(|| "has other whole numbers".to_owned()))
}

fn fate(folder: &Path, case: &Value, device: &Device) -> Fate {
    let file = |extension: &str| folder.join(format!("{}.{extension}", case["name"].as_str().unwrap()));
    let arrays = sextant_formats::npy::read_archive(&file("npz")).unwrap();
    let under =
        |prefix| arrays.iter().filter_map(move |(name, array)| Some((name.strip_prefix(prefix)?, array.clone())));
    let outputs = match Model::load(file("onnx")).and_then(|model| model.on(device).run(&Vec::from_iter(under("in/"))))
    {
        Ok(outputs) => outputs,
        Err(error) if error.kind() == ErrorKind::Unsupported => return Fate::Refused(error.message().to_owned()),
        Err(error) => return Fate::Wrong(error.message().to_owned()),
    };
    let fault = under("out/").find_map(|(name, expected)| {
        let (actual, dtype) = (&outputs[name], &case["types"][name]);
        let mistyped = (actual.dtype().to_string() != *dtype).then(|| format!("is {}, not {dtype}", actual.dtype()));
        Some(format!(
            "`{name}` {}",
            mistyped.or_else(|| difference(actual, &expected, case["rtol"].as_f64().unwrap()))?
        ))
    });
    fault.map_or(Fate::Passed, Fate::Wrong)
}

/// Runs one in `period` of them.
fn check(device: &Device, period: usize) {
    let Some(folder) = std::env::var_os("SEXTANT_TEST_ONNX").map(PathBuf::from) else {
        return sextant_testing::skip("ONNX's node tests, in SEXTANT_TEST_ONNX");
    };
    let all: Vec<Value> = serde_json::from_slice(&std::fs::read(folder.join("cases.json")).unwrap()).unwrap();
    let only = std::env::var("SEXTANT_TEST_ONLY").unwrap_or_default();
    let cases =
        Vec::from_iter(all.iter().filter(|case| case["name"].as_str().unwrap().contains(&only)).step_by(period));
    let (next, passed, wrong) = (AtomicUsize::new(0), AtomicUsize::new(0), Mutex::new(Vec::new()));
    let work = || {
        while let Some(case) = cases.get(next.fetch_add(1, Ordering::Relaxed)) {
            match fate(&folder, case, device) {
                Fate::Passed => _ = passed.fetch_add(1, Ordering::Relaxed),
                Fate::Refused(reason) => println!("refused {}: {reason}", case["name"]),
                Fate::Wrong(how) => wrong.lock().unwrap().push(format!("{}: {how}", case["name"])),
            }
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get()).for_each(|_| _ = scope.spawn(work))
    });
    let (passed, wrong) = (passed.into_inner(), wrong.into_inner().unwrap());
    println!("{passed} of {} pass on {}", cases.len(), device.id());
    assert!(wrong.is_empty(), "{} are wrong:\n{}", wrong.len(), wrong.join("\n"));
    assert!(passed * all.len() >= LEAST_PASSED * cases.len() || !only.is_empty());
}

#[test]
fn on_the_cpu() {
    check(&Device::open("cpu").unwrap(), 1);
}

#[test]
fn on_opencl() {
    let Ok(device) = Device::open("opencl") else { return sextant_testing::skip("an OpenCL driver") };
    // Without a GPU, a kernel takes a second to compile.
    let has_gpu = Device::open("auto").unwrap().id() != "cpu";
    check(
        &device,
        if has_gpu {
            1
        } else if sextant_testing::is_full() {
            19
        } else {
            61
        },
    );
}

#[test]
fn on_cuda() {
    let Ok(device) = Device::open("cuda") else { return sextant_testing::skip_hardware("a CUDA device") };
    check(&device, 1);
}
