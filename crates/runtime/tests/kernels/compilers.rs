//! Every CUDA kernel compiles, for old and new devices, with no GPU at hand.

use sextant_drivers::{Dialect, Nvrtc, Properties};
use sextant_gpu::Variant;
use sextant_plan::{Description, Layout, Step, schedule};

use crate::cases;
use crate::variants::trials;

#[test]
fn every_variant_compiles_with_nvrtc() {
    let Ok(nvrtc) = Nvrtc::open() else { return sextant_testing::skip("NVRTC") };
    let (id, name) = (String::new(), String::new());
    let description =
        Description { id, name, layout: Layout::ChannelsFirst, max_buffer_len: 1 << 28, memory_bytes: 1 << 30 };
    let plans: Vec<_> = cases::all().iter().map(|case| schedule(&case.program, &description).unwrap()).collect();
    let steps: Vec<&Step> = plans.iter().flat_map(|plan| plan.steps()).collect();
    for (architecture, compute_units, local_kibibytes) in [(53, 1, 48), (75, 40, 64), (90, 132, 227)] {
        let device = Properties {
            id: String::new(),
            name: String::new(),
            fingerprint: String::new(),
            dialect: Dialect::Cuda(architecture),
            is_gpu: true,
            compute_units,
            max_group_size: 1024,
            local_bytes: local_kibibytes << 10,
            fast_local_memory: true,
            memory_bytes: 1 << 30,
            max_buffer_bytes: 1 << 30,
        };
        let variants: Vec<Vec<Variant>> = steps.iter().map(|step| Variant::all(step, &device)).collect();
        let names: Vec<Vec<String>> = variants.iter().map(|all| all.iter().map(Variant::to_string).collect()).collect();
        for (step, name) in trials(&names, false) {
            let variant = variants[step].iter().find(|variant| variant.to_string() == name).unwrap();
            let source = variant.prepare(steps[step], &device).unwrap().source;
            if let Err(error) = nvrtc.compile(&source, architecture) {
                panic!("{name} for `{}` on sm_{architecture}: {error}", steps[step]);
            }
        }
    }
}
