//! The kernels for tensor cores, at the precisions below `f32`.

use sextant_drivers::Nvrtc;
use sextant_gpu::Variant;
use sextant_plan::{Precision, Step};
use sextant_runtime::{Choice, Finding, Lab, Settings};

use crate::cases::{cuda_properties, gpu_steps, named};

const LOWER: [Precision; 3] = [Precision::Tf32, Precision::F16, Precision::Bf16];

#[test]
fn factors_are_rounded_as_the_hardware_rounds_them() {
    // Halfway between two numbers of 11 bits, and between two of 8.
    let (fine, coarse) = (1.0 + 2f32.powi(-11), 1.0 + 2f32.powi(-8));
    assert_eq!(LOWER.map(|precision| precision.round(fine)), [1.0 + 2f32.powi(-10), 1.0, 1.0]);
    assert_eq!(LOWER.map(|precision| precision.round(coarse)), [coarse, coarse, 1.0]);
    assert_eq!(LOWER.map(|precision| precision.round(65_536.0)), [65_536.0, f32::INFINITY, 65_536.0]);
    assert!(LOWER.iter().all(|precision| precision.round(f32::from_bits(u32::MAX >> 1)).is_nan()));
}

#[test]
fn they_compile_with_nvrtc() {
    let Ok(nvrtc) = Nvrtc::open() else { return sextant_testing::skip("NVRTC") };
    for (name, precision) in
        ["conv 3x3 on large planes", "train conv 3x3", "train filter gradient 3x3"].into_iter().zip(LOWER)
    {
        for (architecture, compute_units) in [(80, 108), (90, 1)] {
            let (device, mut compiled) = (cuda_properties(architecture, compute_units, 160), 0);
            for step in gpu_steps(&named(name)).into_iter().map(|step| Step { precision, ..step }) {
                for variant in Variant::all(&step, &device).iter().filter(|one| one.to_string().contains("tensor/")) {
                    let prepared = variant.prepare(&step, &device).unwrap();
                    assert_eq!(prepared.precision, precision);
                    prepared.launches().for_each(|(source, _)| _ = nvrtc.compile(source, architecture).unwrap());
                    compiled += 1;
                }
            }
            assert!(compiled > 0, "{name}");
        }
    }
}

#[test]
fn they_pass_their_checks_on_cuda() {
    for precision in LOWER {
        let Ok(lab) = Lab::open(Choice::Cuda(None), &Settings { precision, ..Settings::default() }) else {
            return sextant_testing::skip_hardware("a CUDA device");
        };
        for trial in lab.diagnose("3x3", true, &|_, _| ()).unwrap().trials {
            assert!(!matches!(trial.finding, Finding::Failed(_)), "{precision}: {trial:?}");
        }
    }
}
