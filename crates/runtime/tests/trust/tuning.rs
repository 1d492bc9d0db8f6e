//! What the tuner keeps.

use std::sync::Arc;
use std::time::Duration;

use sextant_runtime::{Lab, Target, Tuning};

use crate::liar::{Liar, Lie};
use crate::lies::{assert_right, cached_in, instance, model};

/// The tuning, and the launches of the next start.
fn tuned(lies: &[Lie], budget: Duration) -> (Tuning, Vec<&'static str>) {
    let (folder, device, model) = (tempfile::tempdir().unwrap(), Arc::new(Liar::new(lies)), model());
    let lab = Lab::here(Target::new(device.clone(), &cached_in(folder.path()))).unwrap();
    let tuning = lab.tune(&model, &model.default_shapes().unwrap(), budget, None, &|_, _| ()).unwrap();
    device.take_launches();
    assert_right(&instance(&device, &cached_in(folder.path())), 1.0);
    (tuning, device.take_launches())
}

#[test]
fn the_fastest_kernel_that_is_right_is_used_from_then_on() {
    let (tuning, launches) = tuned(&[Lie::Slow, Lie::WritesNothing, Lie::FailsToLaunch, Lie::None], Duration::MAX);
    assert_eq!((launches, tuning.tried, tuning.candidates), (vec!["fourth"], 3, 3));
    assert_eq!((&*tuning.changes[0].before.variant, &*tuning.changes[0].after.variant), ("first", "fourth"));
}

#[test]
fn nothing_is_tried_once_the_budget_is_spent() {
    let (tuning, launches) = tuned(&[Lie::IgnoresInput, Lie::Slow, Lie::None], Duration::ZERO);
    assert_eq!((launches, tuning.tried, tuning.before_ms), (vec!["second"], 0, tuning.after_ms));
}
