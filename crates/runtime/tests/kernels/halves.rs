//! Images that are held in 16 bits between steps, channels-first and channels-last.

use std::sync::Arc;

use sextant_drivers::Nvrtc;
use sextant_gpu::Variant;
use sextant_graph::primitive::{Reduction, Window};
use sextant_graph::{LayerId, Program, Result, Value};
use sextant_plan::{Description, Device, Layout, Precision, Step, schedule};
use sextant_runtime::cases::building::{conv, program, window};
use sextant_runtime::cases::halves;
use sextant_runtime::{Choice, Finding, Lab, Settings, Target};

use crate::answers::{random_inputs, reference};
use crate::cases::{cuda_properties, description};
use crate::devices::{Watched, assert_same, open_at};

fn hopper(precision: Precision) -> Description {
    Description { precision, widens: true, ..description(Layout::ChannelsFirst, 1 << 28) }
}

fn steps(program: &Program, device: &Description) -> Vec<Step> {
    schedule(program, device).unwrap().steps().cloned().collect()
}

fn all_steps(device: &Description) -> Vec<Step> {
    halves().unwrap().iter().flat_map(|case| steps(&case.program, device)).collect()
}

/// Which steps write halves.
fn narrowed(program: &Program, device: &Description) -> Vec<bool> {
    steps(program, device).iter().map(|step| step.output.format.is_half()).collect()
}

fn dense(x: Value<'_>) -> Result<Value<'_>> {
    conv(x, 32, [window(3, 1, 1); 2], 1)
}

#[test]
fn only_large_convolutions_are_widened() {
    let chain = |shape| program(shape, |x| dense(dense(dense(x)?)?)?.sum(&[2, 3])).unwrap();
    let device = hopper(Precision::F16);
    assert_eq!(narrowed(&chain(&[8, 3, 40, 50]), &device), [true, true, false, false]);
    assert_eq!(narrowed(&chain(&[1, 3, 40, 50]), &device), [false; 4]);
    assert_eq!(narrowed(&chain(&[8, 3, 1, 2000]), &device), [false; 4]);
    let grouped = program(&[8, 3, 40, 50], |x| conv(dense(x)?, 32, [window(3, 1, 1); 2], 8)).unwrap();
    assert_eq!(narrowed(&grouped, &device), [false; 2]);
}

fn peaks(x: Value<'_>) -> Result<Value<'_>> {
    x.pool(Reduction::Max, [window(3, 1, 1); 2])
}

#[test]
fn only_activations_are_narrowed() {
    type Build = for<'g> fn(Value<'g>) -> Result<Value<'g>>;
    let table: [(&str, Build, &[bool]); 7] = [
        ("a pooled ReLU", |x| dense(peaks(dense(x)?.maximum(0.0)?)?), &[true, true, false]),
        ("a sigmoid's gate", |x| dense(x).and_then(|x| dense(x.div(x.neg()?.exp()?.add(1.0)?)?)), &[true, false]),
        ("squares", |x| dense(x).and_then(|x| dense(x.mul(x)?)), &[false, false]),
        ("a mask", |x| dense(dense(x)?.add(-1e9)?), &[false, false]),
        ("labels", |x| dense(peaks(peaks(x)?)?), &[false; 3]),
        ("what no product reads", |x| peaks(peaks(dense(x)?)?), &[false; 3]),
        ("keypoints", |x| dense(x).and_then(|x| dense(x.equal(peaks(peaks(x)?)?)?)), &[false, false, true, false]),
    ];
    let device = Description { storage: Precision::F16, ..description(Layout::ChannelsFirst, 1 << 28) };
    for (name, build, expected) in table {
        assert_eq!(narrowed(&program(&[1, 3, 9, 8], build).unwrap(), &device), expected, "{name}");
    }
    let mut integers = program(&[1, 3, 9, 8], table[0].1).unwrap();
    integers.nodes.iter_mut().for_each(|node| node.layer = Some(LayerId(0)));
    integers.exact_layers = vec![LayerId(0)];
    assert_eq!(narrowed(&integers, &device), [false; 3]);
}

#[test]
fn gradients_find_the_maxima_that_they_came_from() {
    let Some(device) = open_at(Choice::OpenCl(None), Precision::F16) else {
        return sextant_testing::skip("an OpenCL driver");
    };
    let between: [for<'g> fn(Value<'g>) -> Result<Value<'g>>; 3] =
        [|x| x.maximum(-0.1)?.minimum(0.1), |x| x.maximum(x.mul(0.1)?), |x| x.max(&[1])];
    for (index, between) in between.into_iter().enumerate() {
        let gradient = program(&[2, 3, 5, 4], |x| {
            let filter = x.graph().input(&[6, 3, 1, 1])?;
            let output = conv(between(x.conv(filter, [Window::POINT; 2], 1)?)?, 4, [Window::POINT; 2], 1)?;
            Ok(output.mul(output)?.gradients(&[filter])?[0].unwrap())
        });
        let gradient = gradient.unwrap();
        let inputs = random_inputs(&gradient, 1);
        let actual = Watched::run(&device, None, &gradient, &inputs).unwrap();
        assert_same(&format!("gradient {index}"), &actual, &reference(&gradient, &inputs), 3e-3);
    }
}

/// The kernels pass their checks, and whole programs are near the reference.
fn check(device: Arc<dyn Device>) {
    let lab = Lab::here(Target::new(device.clone(), &Settings::default())).unwrap();
    let mut trials = lab.diagnose("halves", true, &|_, _| ()).unwrap().trials;
    assert!(trials.iter().any(|trial| trial.step.contains("f16")));
    trials.retain(|trial| trial.finding != Finding::Passed);
    let faults = Vec::from_iter(trials.iter().map(|one| format!("{}: {} {:?}", one.step, one.variant, one.finding)));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    // Rounding moves maxima and the edges of a ReLU, and so whole terms of a gradient.
    for case in halves().unwrap().into_iter().filter(|case| !case.name.contains("training")) {
        let inputs = random_inputs(&case.program, 1);
        let actual = Watched::run(&device, None, &case.program, &inputs).unwrap();
        let tolerance = if device.describe().precision == Precision::F16 { 3e-3 } else { 3e-2 };
        assert_same(&case.name, &actual, &reference(&case.program, &inputs), tolerance);
    }
}

fn widened(device: &Arc<dyn Device>) -> Arc<dyn Device> {
    Arc::new(Watched::described(device, device.describe().widened()))
}

#[test]
fn on_opencl() {
    let [Some(half), Some(brain)] = [Precision::F16, Precision::Bf16].map(|one| open_at(Choice::OpenCl(None), one))
    else {
        return sextant_testing::skip("an OpenCL driver");
    };
    check(widened(&brain));
    // Each takes a second to compile, so only the full tests try more than the first variants.
    check(if sextant_testing::is_full() { half } else { Arc::new(Watched::described(&half, half.describe().clone())) });
}

#[test]
fn on_cuda() {
    for precision in [Precision::F16, Precision::Bf16] {
        let Some(device) = open_at(Choice::Cuda(None), precision).filter(|device| device.describe().widens) else {
            return sextant_testing::skip_hardware("a CUDA device of compute capability 9.0");
        };
        check(widened(&device));
    }
}

#[test]
fn they_compile_with_nvrtc() {
    let Ok(nvrtc) = Nvrtc::open() else { return sextant_testing::skip("NVRTC") };
    let (device, mut kinds) = (cuda_properties(90, 132, 227), Vec::new());
    for step in all_steps(&hopper(Precision::F16).widened()) {
        let variant = Variant::all(&step, &device)[0];
        for (source, _) in variant.prepare(&step, &device).unwrap().launches() {
            nvrtc.compile(source, 90).unwrap_or_else(|error| panic!("{step}: {variant}: {error}"));
        }
        kinds.extend(variant.to_string().split('/').next().map(String::from));
    }
    assert!(["wide", "filter-wide", "columns"].iter().all(|kind| kinds.iter().any(|one| one == kind)), "{kinds:?}");
}
