//! cuDNN and cuBLASLt as variants.

use std::collections::BTreeSet;

use sextant_plan::schedule;

use crate::answers::{random_inputs, reference};
use crate::cases::chosen;
use crate::devices::{self, Watched, assert_same};

#[test]
fn they_give_the_references_answers_on_cuda() {
    let Some(device) = devices::cuda() else { return };
    let mut tried = BTreeSet::new();
    for case in chosen() {
        let (plan, inputs) = (schedule(&case.program, device.describe()).unwrap(), random_inputs(&case.program, 1));
        for variant in BTreeSet::from_iter(plan.steps().flat_map(|step| device.optional_variants(step))) {
            assert!(plan.steps().all(|step| !device.variants(step).contains(&variant)));
            let what = format!("{} by {variant}", case.name);
            let actual = Watched::run(&device, Some(&variant), &case.program, &inputs);
            let actual = actual.unwrap_or_else(|error| panic!("{what}: {error}"));
            assert_same(&what, &actual, &reference(&case.program, &inputs), 2e-5);
            tried.insert(variant);
        }
    }
    if tried.len() < 2 {
        sextant_testing::skip_hardware("cuDNN and cuBLASLt");
    }
}
