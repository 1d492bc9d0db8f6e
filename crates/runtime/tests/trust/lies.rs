//! What a model's run makes of each kind of faulty kernel.

use std::path::Path;
use std::sync::Arc;

use sextant_graph::{ErrorKind, Model, Result, Tensor, Weight};
use sextant_runtime::{Choice, Instance, Lab, Settings, Target};
use sextant_testing::assert_close;

use crate::liar::{Liar, Lie};

/// A convolution with a bias and a ReLU.
pub fn model() -> Arc<Model> {
    let text = r#"
        layer { name: "x" type: "Input" top: "x" input_param { shape { dim: [2, 5, 9, 7] } } }
        layer { name: "edges" type: "Convolution" bottom: "x" top: "y" convolution_param { num_output: 11 kernel_size: 3 } }
        layer { name: "relu" type: "ReLU" bottom: "y" top: "y" }"#;
    Arc::new(net(text))
}

/// With random weights.
pub fn net(text: &str) -> Model {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let mut model = sextant_formats::caffe::read_net(file.path()).unwrap();
    model.randomize_weights(1).unwrap();
    model
}

fn answer(instance: &Instance, reach: f32) -> Result<Tensor> {
    let (model, x) = (model(), Weight::uniform(&[2, 5, 9, 7], 2, 0.0, reach).unwrap().load().unwrap());
    Ok(instance.run(&[(model.inputs[0].tensor, x)], &model.outputs)?.remove(0))
}

pub fn instance(device: &Arc<Liar>, settings: &Settings) -> Instance {
    Instance::new(model(), Target::new(device.clone(), settings))
}

#[track_caller]
pub fn assert_right(instance: &Instance, reach: f32) {
    let expected =
        answer(&Instance::new(model(), Target::open(Choice::Reference, &Settings::default()).unwrap()), reach);
    assert_close("y", answer(instance, reach).unwrap().values().unwrap(), expected.unwrap().values().unwrap(), 1e-5);
}

pub fn cached_in(folder: &Path) -> Settings {
    Settings { cache_dir: Some(folder.into()), ..Settings::default() }
}

const CAUGHT: [(Lie, &str); 9] = [
    (Lie::WritesNothing, "leaves 770 of 770 outputs unwritten, the first at [0, 0, 0, 0]"),
    (Lie::IgnoresInput, "outputs wrong, such as 1 for"),
    (Lie::WrongAtTheEdge, "at [1, 10, 6, 4]"),
    (Lie::WritesPastTheEnd, "writes out of bounds, 770 floats from the start"),
    (Lie::WritesBeforeTheStart, "writes out of bounds, -1 floats from the start"),
    (Lie::ReadsItsOutput, "at [0, 0, 0, 0]"),
    (Lie::Tf32, "may lack precision"),
    (Lie::FailsToBuild, "the compiler's log"),
    (Lie::FailsToLaunch, "fails to launch: CL_OUT_OF_RESOURCES"),
];

#[test]
fn a_faulty_kernel_gives_way_to_the_next_and_never_answers() {
    for (lie, _) in CAUGHT {
        let device = Arc::new(Liar::new(&[lie, Lie::None]));
        assert_right(&instance(&device, &Settings::default()), 1.0);
        assert!(device.take_launches().ends_with(&["second"; 4]), "{lie:?}");
    }
}

#[test]
fn a_threshold_far_from_the_probes_hides_no_kernel_that_ignores_its_input() {
    let model = Arc::new(net(r#"
        layer { name: "x" type: "Input" top: "x" input_param { shape { dim: [2, 5, 9, 7] } } }
        layer { name: "edges" type: "Convolution" bottom: "x" top: "y" convolution_param { num_output: 11 kernel_size: 3 } }
        layer { name: "above" type: "Threshold" bottom: "y" top: "y" threshold_param { threshold: -100 } }"#));
    let device = Arc::new(Liar::new(&[Lie::IgnoresInput, Lie::None]));
    answer(&Instance::new(model, Target::new(device.clone(), &Settings::default())), 1.0).unwrap();
    assert_eq!(device.take_launches().last(), Some(&"second"));
}

#[test]
fn with_no_kernel_left_the_error_names_the_layer_the_kernel_and_the_fault() {
    for (lie, fault) in CAUGHT {
        let error = answer(&instance(&Arc::new(Liar::new(&[lie, lie])), &Settings::default()), 1.0).unwrap_err();
        let parts = ["layer `edges`", "conv 3x3/1 2x5x9x7", "second", fault, "`Doctor`"];
        assert!(
            error.kind() == ErrorKind::Device && parts.iter().all(|part| error.to_string().contains(part)),
            "{error}"
        );
    }
}

#[test]
fn a_second_start_checks_nothing_until_the_driver_changes_or_a_file_is_damaged() {
    let folder = tempfile::tempdir().unwrap();
    let start = |driver: &str| {
        let mut device = Liar::new(&[Lie::IgnoresInput, Lie::None]);
        device.description.fingerprint = driver.to_owned();
        let device = Arc::new(device);
        assert_right(&instance(&device, &cached_in(folder.path())), 1.0);
        device.take_launches()
    };
    let (cold, warm) = (["first", "second", "second", "second", "second"], ["second"]);
    assert_eq!((start("1.0"), start("1.0")), (cold.into(), warm.into()));
    assert_eq!((start("1.1"), start("1.0")), (cold.into(), warm.into()));
    for file in std::fs::read_dir(folder.path().join("checks")).unwrap().map(|entry| entry.unwrap().path()) {
        let whole = std::fs::read(&file).unwrap();
        std::fs::write(&file, &whole[..whole.len() - 1]).unwrap();
    }
    assert_eq!((start("1.0"), start("1.0")), (cold.into(), warm.into()));
}

#[test]
fn kernels_that_were_refused_get_another_chance_once_no_other_is_left() {
    let folder = tempfile::tempdir().unwrap();
    let start = |lies: &[Lie]| instance(&Arc::new(Liar::new(lies)), &cached_in(folder.path()));
    answer(&start(&[Lie::IgnoresInput, Lie::FailsToBuild]), 1.0).unwrap_err();
    let error = answer(&start(&[Lie::None, Lie::FailsToBuild]), 1.0).unwrap_err();
    assert!(error.help().unwrap().contains("delete"), "{error}");
    assert_right(&start(&[Lie::None, Lie::None]), 1.0);
}

#[test]
fn a_kernel_that_breaks_the_device_is_tried_last_by_the_next_start() {
    let folder = tempfile::tempdir().unwrap();
    let settings = Settings { threads: Some(1), ..cached_in(folder.path()) };
    let [first, second] = [(); 2].map(|()| Arc::new(Liar::new(&[Lie::BreaksTheDevice, Lie::None])));
    let error = answer(&instance(&first, &settings), 1.0).unwrap_err().to_string();
    assert!(error.contains("stopped working while first was tried") && error.contains("ILLEGAL_ADDRESS"), "{error}");
    assert_right(&instance(&second, &settings), 1.0);
    assert_eq!(second.take_launches(), ["second"; 4]);
    // It was only a suspect, so it is used where nothing else works.
    let folder = tempfile::tempdir().unwrap();
    answer(&instance(&Arc::new(Liar::new(&[Lie::BreaksTheDevice])), &cached_in(folder.path())), 1.0).unwrap_err();
    assert_right(&instance(&Arc::new(Liar::new(&[Lie::None])), &cached_in(folder.path())), 1.0);
}

#[test]
fn a_launch_that_fails_after_its_check_goes_to_the_next_kernel() {
    let device = Arc::new(Liar::new(&[Lie::None, Lie::None]));
    let instance = instance(&device, &Settings::default());
    assert_right(&instance, 1.0);
    device.lies.lock().unwrap()[0] = Lie::FailsToLaunch;
    assert_right(&instance, 1.0);
    assert_eq!(device.take_launches().last(), Some(&"second"));
    device.lies.lock().unwrap()[1] = Lie::FailsToLaunch;
    assert!(answer(&instance, 1.0).unwrap_err().message().contains("CL_OUT_OF_RESOURCES"));
    // The shortage may pass.
    device.lies.lock().unwrap()[1] = Lie::None;
    assert_right(&instance, 1.0);
}

#[test]
fn verify_finds_what_only_a_real_input_shows_and_later_starts_remember() {
    let folder = tempfile::tempdir().unwrap();
    let device = Arc::new(Liar::new(&[Lie::WrongOnLargeValues, Lie::None]));
    let verifying = instance(&device, &Settings { verify: true, ..cached_in(folder.path()) });
    assert_right(&verifying, 1.0);
    assert_eq!(device.take_launches(), ["first"; 4]);
    assert_right(&verifying, 200.0);
    device.take_launches();
    assert_right(&instance(&device, &cached_in(folder.path())), 200.0);
    assert_eq!(device.take_launches(), ["second"]);

    let alone =
        instance(&Arc::new(Liar::new(&[Lie::WrongOnLargeValues])), &Settings { verify: true, ..Settings::default() });
    assert!(answer(&alone, 200.0).unwrap_err().message().contains("on a real input"));
    assert_right(&alone, 1.0);
}

#[test]
fn the_doctor_blames_the_faulty_variant_and_no_other() {
    let device = Arc::new(Liar::new(&[Lie::None, Lie::WrongAtTheEdge, Lie::None]));
    let lab = Lab::here(Target::new(device, &Settings::default())).unwrap();
    let diagnosis = lab.diagnose("1x1 in", false, &|_, _| ()).unwrap();
    assert_eq!((diagnosis.cases.len(), diagnosis.failed()), (2, 2));
    for trial in &diagnosis.trials {
        assert_eq!(trial.finding == sextant_runtime::Finding::Passed, trial.variant != "second", "{trial:?}");
    }
}
