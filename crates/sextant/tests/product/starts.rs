//! A process that has used a device ends cleanly, every time. Drivers run threads of their own, and a race between
//! those and the exit shows only now and then.

use crate::command::{Sandbox, is_usable};

fn starts_a_hundred_times(device: &str) {
    let sandbox = Sandbox::new();
    sandbox.array("x.npy", &[1, 3, 1, 2], &[1.0, 3.0, -2.0, -4.0, 0.5, 1.5]);
    for start in 1..=100 {
        let outcome = sandbox.run(&format!("run means.prototxt --input x.npy --output y.npz --device {device}"));
        assert_eq!(outcome.status, Some(0), "start {start}: {}", outcome.stderr);
        assert_eq!(sandbox.saved("y.npz", "means").values::<f32>().unwrap(), [2.0, -3.0, 1.0], "start {start}");
        std::fs::remove_file(sandbox.path("y.npz")).unwrap();
    }
}

#[test]
fn on_the_cpu() {
    starts_a_hundred_times("cpu");
}

#[test]
fn on_the_reference() {
    starts_a_hundred_times("reference");
}

#[test]
fn on_opencl() {
    if is_usable("opencl") { starts_a_hundred_times("opencl") } else { sextant_testing::skip("an OpenCL driver") }
}

#[test]
fn on_cuda() {
    if is_usable("cuda") { starts_a_hundred_times("cuda") } else { sextant_testing::skip_hardware("a CUDA device") }
}
