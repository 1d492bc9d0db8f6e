//! Every CUDA kernel compiles, for old and new devices, with no GPU at hand.

use sextant_drivers::Nvrtc;
use sextant_gpu::Variant;
use sextant_plan::Step;

use crate::cases::{chosen, cuda_properties, few_trials, gpu_steps};

#[test]
fn every_variant_compiles_with_nvrtc() {
    compile_for(&[(53, 1, 48), (75, 40, 64), (90, 132, 227)]);
}

/// Its x86-64 build lacks sm_53, so the nearest stands in.
#[test]
#[ignore = "for NVRTC 10.2, a Jetson Nano's, which .ci/full installs"]
fn every_variant_compiles_with_an_old_nvrtc() {
    compile_for(&[(52, 1, 48)]);
}

/// Each device has its architecture, its compute units and its KiB of local memory.
fn compile_for(devices: &[(u32, usize, usize)]) {
    let Ok(nvrtc) = Nvrtc::open() else { return sextant_testing::skip("NVRTC") };
    let mut steps: Vec<Step> = chosen().iter().flat_map(gpu_steps).collect();
    for &(architecture, compute_units, local_kibibytes) in devices {
        let device = cuda_properties(architecture, compute_units, local_kibibytes);
        let variants: Vec<Vec<Variant>> = steps.iter().map(|step| Variant::all(step, &device)).collect();
        let names: Vec<Vec<String>> = variants.iter().map(|all| all.iter().map(Variant::to_string).collect()).collect();
        for (step, name) in few_trials(&names, if sextant_testing::is_full() { 1 } else { devices.len() }) {
            let variant = variants[step].iter().find(|variant| variant.to_string() == name).unwrap();
            for (source, _) in variant.prepare(&steps[step], &device).unwrap().launches() {
                if let Err(error) = nvrtc.compile(source, architecture) {
                    panic!("{name} for `{}` on sm_{architecture}: {error}", steps[step]);
                }
            }
        }
        // The devices take the steps in turns, so that each is compiled for one of them.
        steps.rotate_left(1);
    }
}
