//! Checkpoints.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use sextant::layers::CrossEntropyLoss;
use sextant::{Device, Ending, Event, Model, Preprocessing, Schedule, Solver, Trainer};

use crate::fixtures::{
    assert_says, calm, cpu, dataset, devices, network, pictures, stopped_at, stored, tensors, weights,
};

/// With all that has a state: dropout, a batch norm, shuffling, crops, mirroring, accumulation, and both watchers.
fn restless(output: &Path) -> Trainer {
    let mut model = network(7, true, CrossEntropyLoss::new());
    model.set_preprocessing(Preprocessing::new().crop(7));
    let (pixels, labels) = pictures(11);
    let misleading = dataset((pixels, labels.into_iter().map(|label| (label + 1.0) % 3.0).collect()));
    let solver = Solver::adam(Schedule::cosine(0.02, 0.001, 20).warm_up(3)).accumulate(2).slow_on_plateau(0.4, 1);
    let trainer = Trainer::new(&model).data(&dataset(pictures(23))).test_data(&misleading).solver(solver);
    trainer.mirror(true).seed(5).iterations(20).test_interval(3).report_interval(1).keep_best(true).output(output)
}

#[test]
fn a_resumed_run_gives_the_same_bits_on_every_device() {
    let folder = tempfile::tempdir().unwrap();
    let [whole, stopped, raised] = ["whole", "stopped", "raised"].map(|name| folder.path().join(name));
    for device in devices() {
        let mut run = restless(&whole).start(&device).unwrap();
        let expected = run.fit().unwrap();
        let curve = |run: &sextant::TrainingRun| -> Vec<_> {
            run.history().progress.iter().map(|one| (one.iteration, one.loss, one.learning_rate)).collect()
        };
        assert!(curve(&run)[19].2 < Schedule::cosine(0.02, 0.001, 20).at(19) / 2.0, "the rate never fell for a stall");
        assert_eq!(stopped_at(&restless(&stopped), &device, 7).ending, Ending::Stopped);
        assert_eq!(restless(&raised).iterations(7).fit(&device).unwrap().ending, Ending::Finished);
        for output in [&stopped, &raised] {
            let mut resumed = restless(output).seed(99).resume(true).start(&device).unwrap();
            assert_eq!(resumed.iteration(), 7);
            let outcome = resumed.fit().unwrap();
            assert!(stored(output) == stored(&whole), "{output:?} differs on {device:?}");
            assert_eq!((outcome.loss, &outcome.tests, curve(&resumed)), (expected.loss, &expected.tests, curve(&run)));
        }
    }
    restless(&raised).seed(6).fit(&cpu()).unwrap();
    restless(&whole).fit(&cpu()).unwrap();
    assert!(stored(&raised) != stored(&whole));
}

#[test]
fn flags_save_and_stop_a_run_and_checkpoints_come_at_their_interval() {
    let (folder, [stop, save]) = (tempfile::tempdir().unwrap(), [(); 2].map(|()| Arc::new(AtomicBool::new(false))));
    let trainer = restless(&folder.path().join("m.sextant")).checkpoint_interval(4);
    let mut run = trainer.clone().stop_flag(stop.clone()).save_flag(save.clone()).start(&cpu()).unwrap();
    let mut saved = Vec::new();
    let observer = |event: Event<'_>| {
        match event {
            Event::Step(5) => save.store(true, Ordering::Relaxed),
            Event::Step(9) => stop.store(true, Ordering::Relaxed),
            Event::Saved(_) => saved.push(trainer.clone().resume(true).start(&cpu()).unwrap().iteration()),
            _ => {}
        }
        ControlFlow::Continue(())
    };
    assert_eq!(run.fit_with(observer).unwrap().ending, Ending::Stopped);
    assert_eq!(saved, [4, 5, 8, 9]);

    // A new run that is stopped before its first step has nothing to put in the old one's place.
    assert_eq!(trainer.clone().stop_flag(stop).fit(&cpu()).unwrap().iterations, 0);
    assert_eq!(trainer.resume(true).start(&cpu()).unwrap().iteration(), 9);
}

#[test]
fn a_loop_of_ones_own_resumes_too() {
    let (folder, model) = (tempfile::tempdir().unwrap(), network(9, true, CrossEntropyLoss::new()));
    let (path, batch) = (folder.path().join("m.sextant"), tensors(pictures(6)));
    let mut run = Trainer::new(&model).start(&cpu()).unwrap();
    run.step(&batch).unwrap();
    run.save(&path).unwrap();
    let mut resumed = Trainer::new(&Model::load(&path).unwrap()).resume_from(&path).start(&cpu()).unwrap();
    [&mut run, &mut resumed].into_iter().for_each(|run| run.step(&batch).unwrap());
    assert!(weights(&run.model().unwrap()) == weights(&resumed.model().unwrap()));
}

#[test]
fn a_checkpoint_of_another_run_is_refused_and_left_alone() {
    let (folder, data) = (tempfile::tempdir().unwrap(), dataset(pictures(10)));
    let [output, plain, absent] = ["m.sextant", "plain.sextant", "absent.sextant"].map(|name| folder.path().join(name));
    let trainer = |model: &Model| Trainer::new(model).data(&data).iterations(2).output(&output);
    trainer(&calm()).fit(&cpu()).unwrap().model.save(&plain).unwrap();
    let before = std::fs::read(&output).unwrap();
    let cases = [
        (trainer(&calm()).solver(Solver::adamw(0.1)), "of the solver Adam, but this run uses AdamW"),
        (trainer(&network(9, true, CrossEntropyLoss::new())), "the layer `relu` where this one has `norm`"),
        (trainer(&network(9, false, CrossEntropyLoss::new().ignore_label(2))), "`loss` has other settings"),
        (trainer(&calm()).resume_from(&plain), "no checkpoint"),
        (trainer(&calm()).output(&absent), "no checkpoint"),
    ];
    for (trainer, message) in cases {
        assert_says(&trainer.resume(true).fit(&cpu()).unwrap_err(), &[message, ".sextant"]);
    }
    assert_eq!(std::fs::read(&output).unwrap(), before);
}

/// A limit on the size of files stands in for a full disk. It holds for a whole process, so the test runs itself.
#[cfg(unix)]
#[test]
fn a_full_disk_leaves_the_last_checkpoint() {
    const NAME: &str = "resuming::a_full_disk_leaves_the_last_checkpoint";
    if let Some(output) = std::env::var_os("LIMITED_OUTPUT") {
        let mut run = restless(Path::new(&output)).resume(true).checkpoint_interval(5).start(&cpu()).unwrap();
        assert_says(&run.fit().unwrap_err(), &["m.sextant", "cannot write"]);
        return assert_eq!(run.iteration(), 10);
    }
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("m.sextant");
    stopped_at(&restless(&output), &cpu(), 7);
    let before = std::fs::read(&output).unwrap();
    let mut child = std::process::Command::new("sh");
    child.args(["-c", "trap '' XFSZ; ulimit -f 2; exec \"$@\"", "sh"]).arg(std::env::current_exe().unwrap());
    let child = child.args(["--exact", NAME]).env("LIMITED_OUTPUT", &output).output().unwrap();
    assert!(String::from_utf8_lossy(&child.stdout).contains("1 passed"), "{child:?}");
    assert_eq!(std::fs::read(&output).unwrap(), before);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    assert_eq!(restless(&output).resume(true).fit(&cpu()).unwrap().iterations, 20);
}

/// Writes what a later format's kept checkpoint should be. Those in `kept` are never written again.
#[test]
#[ignore = "writes a file to keep"]
fn write_a_checkpoint_to_keep() {
    let output = Path::new(env!("CARGO_TARGET_TMPDIR")).join("checkpoint.sextant");
    assert_eq!(stopped_at(&restless(&output), &Device::open("reference").unwrap(), 7).ending, Ending::Stopped);
}

#[test]
fn a_checkpoint_of_format_1_resumes() {
    let (folder, reference) = (tempfile::tempdir().unwrap(), Device::open("reference").unwrap());
    let [whole, resumed] = ["whole", "resumed"].map(|name| folder.path().join(name));
    restless(&whole).fit(&reference).unwrap();
    let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/trainer/kept/version1.sextant");
    let mut run = restless(&resumed).resume_from(kept).start(&reference).unwrap();
    assert_eq!((run.iteration(), run.history().progress.len()), (7, 7));
    run.fit().unwrap();
    let found = stored(&resumed);
    // The batch norm cancels this bias, so Adam moves it by rounding noise alone.
    for (name, expected) in stored(&whole).iter().filter(|(name, _)| !name.ends_with("conv.bias")) {
        assert!(sextant_testing::relative_error(&found[name], expected) < 1e-4, "{name}");
    }
}
