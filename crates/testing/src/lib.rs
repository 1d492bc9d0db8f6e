//! Internal to Sextant: what the tests of several crates share.

use std::io::Write;
use std::path::{Path, PathBuf};

/// A Caffe net that finds class 1 with a score of 0.5, in a centred box half as wide as its input, in any picture.
pub const CENTRED_BOX: &str = r#"
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: [1, 3, 40, 40] } } }
layer { name: "cell" type: "Pooling" bottom: "data" top: "cell" pooling_param { pool: AVE global_pooling: true } }
layer { name: "priors" type: "PriorBox" bottom: "cell" bottom: "data" top: "priors" prior_box_param { min_size: 20 } }
layer { name: "fixed" type: "DummyData" top: "offsets" top: "scores"
        dummy_data_param { shape { dim: [1, 4] } shape { dim: [1, 2] } data_filler { value: 0 } data_filler { value: 0.5 } } }
layer { name: "found" type: "DetectionOutput" bottom: "offsets" bottom: "scores" bottom: "priors" top: "found"
        detection_output_param { num_classes: 2 nms_param { nms_threshold: 0.5 } } }
"#;

/// Says that the calling test did not run for lack of `what`. With `SEXTANT_TEST_STRICT` set, as in CI, it fails.
pub fn skip(what: &str) {
    assert!(std::env::var_os("SEXTANT_TEST_STRICT").is_none(), "this test needs {what}");
    skip_hardware(what);
}

/// Says that the calling test did not run for lack of hardware, which is no failure even in CI.
pub fn skip_hardware(what: &str) {
    let thread = std::thread::current();
    // Written directly, because the test harness hides what a passing test prints with `eprintln!`.
    let _ = writeln!(std::io::stderr(), "skipped {}: needs {what}", thread.name().unwrap_or("a test"));
}

/// The path of `relative` in the folder of real models and photos: `SEXTANT_TEST_DATA`, else `../shared/data`
/// beside the checkout. Without it, the test is reported as skipped. That is no failure even in CI on a machine that
/// has no such folder and says so with `SEXTANT_TEST_NO_DATA`.
pub fn shared_data(relative: &str) -> Option<PathBuf> {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data");
    let folder = std::env::var_os("SEXTANT_TEST_DATA").map_or_else(beside, PathBuf::from);
    let path = folder.join(relative);
    if !path.exists() {
        let is_excused = !folder.exists() && std::env::var_os("SEXTANT_TEST_NO_DATA").is_some();
        let report = if is_excused { skip_hardware } else { skip };
        report(&format!("the test data `{relative}`"));
        return None;
    }
    Some(path)
}

/// The largest difference between the two, as a share of the largest finite expected magnitude. It is infinite if
/// the lengths differ, or if a value that is not finite is not matched exactly.
pub fn relative_error(actual: &[f32], expected: &[f32]) -> f32 {
    if actual.len() != expected.len() {
        return f32::INFINITY;
    }
    let difference = |(a, e): (&f32, &f32)| match (a - e).abs() {
        _ if a == e || (a.is_nan() && e.is_nan()) => 0.0,
        gap if gap.is_nan() => f32::INFINITY,
        gap => gap,
    };
    let largest = expected.iter().filter(|e| e.is_finite()).fold(f32::MIN_POSITIVE, |most, e| most.max(e.abs()));
    actual.iter().zip(expected).map(difference).fold(0.0, f32::max) / largest
}

/// Fails unless [`relative_error`] is within `tolerance`.
#[track_caller]
pub fn assert_close(what: &str, actual: &[f32], expected: &[f32], tolerance: f32) {
    let error = relative_error(actual, expected);
    let head = |values: &[f32]| format!("{} values, {:?}", values.len(), &values[..values.len().min(8)]);
    assert!(error <= tolerance, "{what}: off by {error:e}\n  actual: {}\nexpected: {}", head(actual), head(expected));
}

/// Whether `SEXTANT_TEST_FULL` asks for the slow, exhaustive form of each test.
pub fn is_full() -> bool {
    std::env::var_os("SEXTANT_TEST_FULL").is_some()
}
