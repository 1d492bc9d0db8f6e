//! The list of cases covers what it should, at a cost that `doctor` can bear.

use std::collections::{BTreeSet, HashSet};

use sextant_drivers::{Dialect, Properties, TensorCores};
use sextant_gpu::Variant;
use sextant_graph::primitive::Primitive;
use sextant_plan::{Description, Layout, Precision, Step, schedule};
use sextant_runtime::cases::{self, Case, thorough_trials, trials};

use crate::answers::{random_inputs, reference};

pub const PRECISION: &str = "dot product in full precision";

/// What the tests of kernels keep to: the cases whose names contain it.
pub fn only() -> String {
    std::env::var("SEXTANT_TEST_ONLY").unwrap_or_default()
}

pub fn chosen() -> Vec<Case> {
    cases::all().unwrap().into_iter().filter(|case| case.name.contains(&only())).collect()
}

pub fn named(name: &str) -> Case {
    cases::all().unwrap().into_iter().find(|case| case.name == name).unwrap()
}

/// A CUDA device that need not be here.
pub fn cuda_properties(architecture: u32, compute_units: usize, local_kibibytes: usize) -> Properties {
    Properties {
        id: String::new(),
        name: String::new(),
        fingerprint: String::new(),
        dialect: Dialect::Cuda(architecture),
        is_gpu: true,
        compute_units,
        max_group_size: 1024,
        local_bytes: local_kibibytes << 10,
        fast_local_memory: true,
        tensor_cores: match architecture {
            90 => TensorCores::WarpGroup,
            80.. => TensorCores::FastWarp,
            _ => TensorCores::None,
        },
        max_iterations: usize::MAX,
        memory_bytes: 1 << 30,
        max_buffer_bytes: 1 << 30,
    }
}

/// What the scheduler knows of a device that need not be here.
pub fn description(layout: Layout, max_buffer_len: usize) -> Description {
    let (id, name, fingerprint) = ("test".into(), String::new(), String::new());
    let (precision, storage) = Default::default();
    Description {
        id,
        name,
        fingerprint,
        layout,
        precision,
        storage,
        widens: false,
        max_buffer_len,
        memory_bytes: 1 << 30,
    }
}

pub fn gpu_steps(case: &Case) -> Vec<Step> {
    schedule(&case.program, &description(Layout::ChannelsFirst, 1 << 28)).unwrap().steps().cloned().collect()
}

/// The trials for a device that compiles slowly: every variant once, and one in `period` of the others.
pub fn few_trials(offered: &[Vec<String>], period: usize) -> Vec<(usize, String)> {
    let (mut trials, mut seen) = (trials(offered, false), BTreeSet::new());
    trials.retain(|(index, name)| seen.insert(name.clone()) || index % period == 0);
    assert!(offered.iter().flatten().all(|name| seen.contains(name)));
    trials
}

#[test]
fn there_are_a_hundred_with_short_unique_names_and_unequal_extents() {
    let cases = cases::all().unwrap();
    assert!(cases.len() >= 100, "{}", cases.len());
    let mut names = BTreeSet::new();
    for Case { name, program } in &cases {
        assert!(names.insert(name) && name.len() <= 36, "{name}");
        for shape in &program.inputs {
            let mut extents = BTreeSet::new();
            assert!(shape.iter().all(|&extent| extent == 1 || extents.insert(extent)), "{name}: {shape:?}");
        }
    }
}

#[test]
fn they_use_every_function() {
    let nodes = cases::all().unwrap().into_iter().flat_map(|case| case.program.nodes);
    let functions =
        nodes.filter_map(|node| if let Primitive::Map(function) = node.primitive { Some(function) } else { None });
    assert_eq!(functions.collect::<HashSet<_>>().len(), 24);
}

#[test]
fn an_h100_compiles_under_1800_kernels() {
    let (device, cases) = (cuda_properties(90, 132, 227), cases::all().unwrap());
    let steps: Vec<Step> = cases.iter().flat_map(gpu_steps).collect();
    let names = |step| Variant::all(step, &device).iter().map(Variant::to_string).collect();
    let offered: Vec<Vec<String>> = steps.iter().map(names).collect();
    let trials = thorough_trials(&steps.iter().collect::<Vec<_>>(), &offered);
    let (kernels, tried) = (trials.len(), trials.iter().map(|(_, name)| name).collect::<BTreeSet<_>>());
    assert_eq!(tried, offered.iter().flatten().collect());
    println!("{kernels} kernels for {} cases", cases.len());
    assert!(kernels < 1800, "{kernels}");
}

#[test]
fn every_variant_keeps_to_a_tiny_work_group() {
    let halves = Description {
        storage: Precision::F16,
        precision: Precision::F16,
        ..description(Layout::ChannelsFirst, 1 << 28)
    };
    let in_halves = |case: &Case| Vec::from_iter(schedule(&case.program, &halves).unwrap().steps().cloned());
    let cases = cases::all().unwrap();
    let device = Properties { dialect: Dialect::OpenCl, max_group_size: 4, ..cuda_properties(0, 2, 32) };
    for step in cases.iter().flat_map(gpu_steps).chain(cases.iter().flat_map(in_halves)) {
        for variant in Variant::all(&step, &device) {
            let prepared = variant.prepare(&step, &device).unwrap();
            assert!(prepared.launches().all(|(_, geometry)| geometry.group_size <= 4), "{variant} for {step}");
        }
    }
}

#[test]
fn large_batches_pass_the_grid_limit() {
    let device = cuda_properties(90, 132, 227);
    for kind in ["conv", "max pool", "softmax"] {
        let steps = gpu_steps(&named(&format!("{kind} of a batch above 65535")));
        let groups = |variant: Variant| variant.prepare(&steps[0], &device).unwrap().geometry.groups;
        assert!(steps[0].shape[0] > 65_535, "{kind}");
        assert!(Variant::all(&steps[0], &device).into_iter().map(groups).any(|groups| groups > 65_535), "{kind}");
    }
}

#[test]
fn the_dot_product_has_its_known_answer() {
    let program = named(PRECISION).program;
    assert_eq!(reference(&program, &random_inputs(&program, 1))[0].values::<f32>().unwrap(), [1024.5; 5]);
}

#[test]
fn trials_hold_each_first_variant_and_every_name() {
    let offered = [&["a", "b", "c"][..], &["a", "c"], &[], &["d", "b"]];
    let offered = offered.map(|names| names.iter().map(ToString::to_string).collect::<Vec<_>>());
    let listed = |exhaustive| -> Vec<String> {
        trials(&offered, exhaustive).iter().map(|(index, name)| format!("{index}{name}")).collect()
    };
    assert_eq!(listed(false), ["0a", "1a", "3d", "0b", "1c"]);
    assert_eq!(listed(true), ["0a", "1a", "3d", "0b", "1c", "3b", "0c"]);
}
