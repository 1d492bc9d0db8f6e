//! Training under `mpirun`, with Open MPI and with MPICH.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use sextant::layers::{Formula, Linear};
use sextant::{Builder, Dataset, Device, Solver, Tensor, Trainer};
use sextant_testing::{assert_close, skip, skip_hardware};

use super::files::draws;
use crate::command::{Outcome, Sandbox, is_usable};
use crate::speech::tones::{TINY, texts};

const TRAIN: &str = "train --solver solver.prototxt --json --output";
/// Debian's names, each with its flags and its library.
const OPEN_MPI: [&str; 3] = [
    "mpirun.openmpi",
    "--oversubscribe --allow-run-as-root --bind-to none --mca pml ob1 --mca btl self,vader",
    "libmpi.so.40",
];
const MPICH: [&str; 3] = ["mpirun.mpich", "-launcher fork", "libmpich.so.12"];

#[derive(Clone, Copy, Debug)]
struct Launcher([&'static str; 3]);

/// Those that are installed.
fn launchers() -> Vec<Launcher> {
    let is_there = |[program, ..]: &[&str; 3]| {
        Command::new(program).arg("--version").output().inspect_err(|_| skip(program)).is_ok()
    };
    [OPEN_MPI, MPICH].into_iter().filter(is_there).map(Launcher).collect()
}

impl Launcher {
    fn around(self, ranks: usize, inner: &Command) -> Command {
        let mut command = Command::new(self.0[0]);
        command
            .args(self.0[1].split(' '))
            .args(["-n", &ranks.to_string()])
            .arg(inner.get_program())
            .args(inner.get_args());
        command.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?)))).env("UCX_TLS", "self,sm");
        command.current_dir(inner.get_current_dir().unwrap()).stdin(Stdio::null());
        command
    }

    fn run(self, ranks: usize, sandbox: &Sandbox, arguments: &str) -> Outcome {
        Outcome::of(&mut self.around(ranks, &sandbox.command(arguments)))
    }
}

impl Sandbox {
    /// As for training, without batch norm and dropout.
    fn for_ranks() -> Self {
        let sandbox = Self::for_training();
        let net = sandbox.read("net.prototxt");
        let lines = net.lines().filter(|line| !line.contains("BatchNorm") && !line.contains("Dropout"));
        sandbox.write("net.prototxt", Vec::from_iter(lines).join("\n"));
        sandbox
    }

    fn values(&self, model: &str) -> Vec<f32> {
        let bytes = self.weights(model);
        let start = 8 + u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize;
        bytes[start..].as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect()
    }

    /// Trains with and without the launcher, and holds the weights, the results and the logs together.
    #[track_caller]
    fn trains_alike(&self, launcher: Launcher, ranks: usize, train: &str) -> Outcome {
        let alone = self.run(&format!("{train} alone.sextant")).succeeded().json();
        let outcome = launcher.run(ranks, self, &format!("{train} shared.sextant")).succeeded();
        let (shared, what) = (outcome.json(), format!("{ranks} ranks of {}", launcher.0[0]));
        assert_close(&what, &self.values("shared.sextant"), &self.values("alone.sextant"), 2e-5);
        let figures = |report: &serde_json::Value| {
            ["iterations", "loss", "accuracy", "cer"].map(|key| report[key].as_f64().unwrap_or(0.0) as f32)
        };
        for (shared, alone) in figures(&shared).into_iter().zip(figures(&alone)) {
            assert_close(&what, &[shared], &[alone], 1e-4);
        }
        let tests =
            |stem| Vec::from_iter(self.losses(stem, "test").iter().map(|(_, loss)| loss.parse::<f32>().unwrap()));
        assert_close(&what, &tests("shared"), &tests("alone"), 1e-4);
        outcome
    }
}

#[test]
fn two_and_three_ranks_give_the_weights_of_one() {
    for launcher in launchers() {
        for ranks in [1, 2, 3] {
            let outcome = Sandbox::for_ranks().trains_alike(launcher, ranks, TRAIN);
            assert_eq!(
                outcome.stderr.matches("training for 40 iterations of 8 samples").count(),
                1,
                "{}",
                outcome.stderr
            );
            assert!(outcome.stderr.contains(launcher.0[2].split('.').next().unwrap()), "{}", outcome.stderr);
        }
    }
}

#[test]
fn every_kind_of_mean_and_solver_is_that_of_the_whole_batch() {
    let cases = [
        ("loss_param { ignore_label: 1 }", "iter_size: 2 clip_gradients: 0.5"),
        ("loss_param { normalization: NONE }", "type: \"Nesterov\" clip_gradients: 2"),
        (
            r#"} layer { name: "size" type: "Reduction" bottom: "scores" top: "size" loss_weight: 0.01 reduction_param { operation: SUMSQ }"#,
            "",
        ),
        (
            r#"} layer { name: "size" type: "Reduction" bottom: "scores" top: "size" loss_weight: 0.5 reduction_param { operation: MEAN }"#,
            "",
        ),
        (r#"} layer { name: "each" type: "AbsVal" bottom: "scores" top: "each" loss_weight: 0.01"#, ""),
        (
            r#"loss_weight: 0 loss_param { ignore_label: 1 } } layer { name: "twice" type: "Power" bottom: "loss" top: "twice" loss_weight: 1 power_param { scale: 2 }"#,
            "",
        ),
    ];
    for ((loss, solver), launcher) in cases.into_iter().zip(launchers().into_iter().cycle()) {
        let sandbox = Sandbox::for_ranks();
        sandbox.replace("net.prototxt", "top: \"loss\"", &format!("top: \"loss\" {loss}"));
        sandbox.write("solver.prototxt", sandbox.read("solver.prototxt") + solver);
        let outcome = sandbox.trains_alike(launcher, 3, "train --solver solver.prototxt --json --max-iter 12 --output");
        assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
    }
}

#[test]
fn a_net_that_ranks_would_train_otherwise_is_warned_of() {
    let Some(&launcher) = launchers().last() else { return };
    let total = |how: &str| format!(r#"type: "Reduction" bottom: "fc" reduction_param {{ operation: {how} }}"#);
    let (mixes, neither) = ("mixes the samples of a batch", "the loss `last` is not plainly a sum or a mean");
    let cases = [
        (
            8,
            r#"type: "Slice" bottom: "fc" top: "other" slice_param { axis: 0 }"#.to_owned(),
            r#""EuclideanLoss" bottom: "other""#,
            mixes,
        ),
        (8, r#"type: "Softmax" bottom: "fc" softmax_param { axis: 0 }"#.to_owned(), r#""AbsVal""#, mixes),
        (8, total("MEAN"), r#""Scale" bottom: "fc""#, mixes),
        (8, total("MEAN"), r#""Power" power_param { power: 2 }"#, neither),
        (8, total("SUM"), r#""AbsVal""#, neither),
        (3, r#"type: "BatchNorm" bottom: "fc""#.to_owned(), r#""AbsVal""#, "needs several values of each channel"),
    ];
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", format!("x,label\n{}", "1,0\n4,1\n2,1\n".repeat(8)));
    for (batch, middle, last, warning) in cases {
        let solver = format!(
            r#"base_lr: 0.01 lr_policy: "fixed" max_iter: 1 net_param {{
            layer {{ name: "rows" type: "Data" top: "data" data_param {{ source: "rows.csv" batch_size: {batch} }} }}
            layer {{ name: "fc" type: "InnerProduct" bottom: "data" top: "fc" inner_product_param {{ num_output: 2 }} }}
            layer {{ name: "middle" top: "middle" {middle} }}
            layer {{ name: "last" type: {last} bottom: "middle" top: "last" loss_weight: 1 }} }}"#
        );
        sandbox.write("solver.prototxt", solver);
        let outcome = launcher.run(2, &sandbox, &format!("{TRAIN} m.sextant")).succeeded();
        assert_eq!(outcome.stderr.matches(warning).count(), 1, "{middle}: {}", outcome.stderr);
    }
    launcher.run(2, &sandbox, "series train mackey-glass").failed(1, "works in one process");
}

#[test]
fn sums_that_run_beside_the_pass_are_the_same() {
    if !std::path::Path::new("/etc/OpenCL/vendors/pocl.icd").exists() {
        return skip("PoCL");
    }
    let Some(&launcher) = launchers().first() else { return };
    let sandbox = Sandbox::for_ranks();
    sandbox.replace("solver.prototxt", "test_iter: 3 test_interval: 10", "");
    // That gives it a bucket of its own.
    sandbox.replace("net.prototxt", "name: \"scores\"", "name: \"scores\" param { lr_mult: 2 }");
    sandbox.run(&format!("{TRAIN} alone.sextant")).succeeded();
    let mut command = launcher.around(2, &sandbox.command(&format!("{TRAIN} shared.sextant --device opencl")));
    Outcome::of(command.env("OCL_ICD_VENDORS", "pocl.icd")).succeeded();
    assert_close("weights", &sandbox.values("shared.sextant"), &sandbox.values("alone.sextant"), 2e-5);
}

#[test]
fn sums_by_nccl_are_the_same() {
    if !is_usable("cuda") {
        return skip_hardware("a CUDA device");
    }
    let Some(&launcher) = launchers().first() else { return };
    let outcome = Sandbox::for_ranks().trains_alike(launcher, 1, &TRAIN.replace("--json", "--json --device cuda"));
    // A library that is there and fails gives a warning instead.
    if outcome.stderr.contains(", because ") {
        return skip_hardware("NCCL");
    }
    assert!(outcome.stderr.contains("gradients are summed by NCCL"), "{}", outcome.stderr);
}

#[test]
fn a_recogniser_and_a_net_with_batch_norm_learn() {
    let Some(&launcher) = launchers().first() else { return };
    let sandbox = Sandbox::for_training();
    assert_eq!(launcher.run(3, &sandbox, &format!("{TRAIN} m.sextant")).succeeded().json()["accuracy"], 1.0);
    assert_eq!(sandbox.run("test m.sextant --data test-images --json").succeeded().json()["accuracy"], 1.0);

    sandbox.corpus("train", &texts("abcd", 2, 0..64), 8_000, 1);
    let train = format!("speech train train.tsv {TINY} --batch-size 9 --epochs 80 --json --output voice.sextant");
    let report = launcher.run(2, &sandbox, &train).succeeded().json();
    let test = sandbox.run("speech test voice.sextant train.tsv --json").succeeded().json();
    assert!(report["cer"].as_f64().unwrap() < 0.05 && report["cer"] == test["cer"], "{report} {test}");
}

#[test]
fn an_error_of_any_rank_is_told_once_and_ends_all() {
    for launcher in launchers() {
        let sandbox = Sandbox::new();
        sandbox.write(
            "solver.prototxt",
            r#"base_lr: 0.01 lr_policy: "fixed" max_iter: 50 net_param {
            layer { name: "rows" type: "Data" top: "data" top: "label" data_param { source: "rows.csv" batch_size: 2 } }
            layer { name: "root" type: "Power" bottom: "data" top: "root" power_param { power: 0.5 } }
            layer { name: "fc" type: "InnerProduct" bottom: "root" top: "fc" inner_product_param { num_output: 2 } }
            layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" } }"#,
        );
        // Only rank 1 gets the last row.
        sandbox.write("rows.csv", format!("x,label\n{}1,0\n-1,1\n", "1,0\n4,1\n".repeat(3)));
        let failures = [
            (2, "", "rank 1: the loss is not finite at step 4: layer `root`"),
            (3, "", "a batch of 2 cannot be divided among 3 ranks"),
            (2, "--resume", "there is no checkpoint"),
        ];
        for (ranks, flags, message) in failures {
            let outcome = launcher.run(ranks, &sandbox, &format!("{TRAIN} m.sextant {flags}")).failed(1, message);
            assert_eq!(outcome.stderr.matches("error: ").count(), 1, "{}", outcome.stderr);
            assert!(outcome.json()["error"].is_string());
            drop(std::fs::remove_file(sandbox.path("m.sextant")));
        }
        let mut differing = Command::new("sh");
        differing.args(["-c", "exec \"$@\" --seed $OMPI_COMM_WORLD_RANK$PMI_RANK", "sh"]).current_dir(sandbox.path(""));
        differing.arg(env!("CARGO_BIN_EXE_sextant")).args(TRAIN.split(' ')).args(["m.sextant", "--device", "cpu"]);
        Outcome::of(&mut launcher.around(2, &differing)).failed(1, "ranks 0 and 1 differ in the seed");

        let other = if launcher.0 == MPICH { OPEN_MPI[2] } else { MPICH[2] };
        for (library, message) in [("absent.so", "cannot open MPI"), (other, "the launcher started 2 ranks")] {
            let mut command = launcher.around(2, &sandbox.command(&format!("{TRAIN} m.sextant")));
            let outcome = Outcome::of(command.env("SEXTANT_MPI_LIBRARY", library));
            assert!(outcome.status != Some(0) && outcome.stderr.contains(message), "{outcome:#?}");
        }
    }
}

fn ended(child: &mut Child) -> Option<i32> {
    let start = Instant::now();
    while child.try_wait().unwrap().is_none() {
        if start.elapsed() > Duration::from_secs(120) {
            child.kill().unwrap();
            panic!("the job hangs");
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    child.wait().unwrap().code()
}

#[test]
fn a_rank_that_is_killed_fails_the_job_which_resumes_on_any_number() {
    for (launcher, (victim, signal)) in
        launchers().into_iter().flat_map(|one| [(1, "KILL"), (0, "KILL"), (1, "TERM")].map(|it| (one, it)))
    {
        let sandbox = Sandbox::for_ranks();
        let (mut noted, train) = (
            Command::new("sh"),
            sandbox.command(&format!("{TRAIN} m.sextant --checkpoint-interval 3 --max-iter 100000000")),
        );
        noted
            .args(["-c", "echo $$ > pid$OMPI_COMM_WORLD_RANK$PMI_RANK; exec \"$@\"", "sh"])
            .current_dir(sandbox.path(""));
        noted.arg(train.get_program()).args(train.get_args()).args(["--device", "cpu"]);
        let mut job = launcher.around(2, &noted).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while !sandbox.path("m.sextant").exists() {
            assert!(job.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(2));
        }
        let kill = format!("kill -s {signal} {}", sandbox.read(&format!("pid{victim}")));
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        // A request to stop one rank stops all, in good order.
        assert_eq!(ended(&mut job) == Some(0), signal == "TERM", "{launcher:?}");

        let logged = sandbox.log("m").iter().map(|row| row["iteration"].parse::<u64>().unwrap()).max().unwrap();
        let rest = format!("--max-iter {}", logged + 15);
        launcher
            .run(3, &sandbox, &format!("{TRAIN} m.sextant --resume --max-iter {}", logged + 10))
            .failed(0, "resuming at");
        sandbox.run(&format!("{TRAIN} m.sextant --resume {rest}")).succeeded();
        sandbox.run(&format!("{TRAIN} alone.sextant {rest}")).succeeded();
        assert_close("weights", &sandbox.values("m.sextant"), &sandbox.values("alone.sextant"), 2e-5);
    }
}

/// What each rank of the next test runs. Its one loss is a sum, and the other a mean.
fn train_as_a_library() -> sextant::Result<()> {
    let mut net = Builder::new("line");
    let (x, y) = (net.input("x", &[7, 3]), net.input("y", &[7, 2]));
    let guess = net.add("line", Linear::new(2), x);
    let squares = net.add("squares", Formula::new(|_, [guess, y]| (guess - y).pow(2.0).sum_all()), [guess, y]);
    let size = net.add("size", Formula::new(|_, [guess]| guess.abs().mean_all()), guess);
    net.output("guess", guess);
    net.loss(squares, 0.1);
    net.loss(size, 0.3);
    let mut draw = draws(5);
    let [xs, ys] = [3, 2].map(|width| Vec::from_iter((0..21 * width).map(|_| (draw() % 200) as f32 / 100.0 - 1.0)));
    let rows = |rows: std::ops::Range<usize>| -> sextant::Result<[(&str, Tensor); 2]> {
        let part =
            |all: &[f32], width| Tensor::new(&[rows.len(), width], all[rows.start * width..rows.end * width].to_vec());
        Ok([("x", part(&xs, 3)?), ("y", part(&ys, 2)?)])
    };
    let (trainer, device) = (Trainer::new(&net.build()?).solver(Solver::nesterov(0.05)), Device::open("cpu")?);
    let (rank, ranks) = (sextant::rank(), sextant::ranks());
    trainer
        .clone()
        .data(&Dataset::from_tensors(&rows(0..21)?)?)
        .epochs(3)
        .output(format!("fitted{ranks}.sextant"))
        .fit(&device)?;

    let mut run = trainer.start(&device)?;
    (0..5).try_for_each(|_| run.step(&rows(7 * rank / ranks..7 * (rank + 1) / ranks)?))?;
    run.save(format!("stepped{ranks}.sextant"))?;
    if rank + 1 < ranks {
        assert!(run.step(&rows(0..2)?).unwrap_err().message().contains("rank 2 has exited"));
    }
    Ok(())
}

#[test]
fn a_program_trains_together_with_no_change() {
    if std::env::var_os("IS_A_RANK").is_some() {
        return train_as_a_library().unwrap();
    }
    let (sandbox, mut own) = (Sandbox::new(), Command::new(std::env::current_exe().unwrap()));
    own.args(["--exact", "training::ranks::a_program_trains_together_with_no_change"]);
    Outcome::of(own.env("IS_A_RANK", "1").current_dir(sandbox.path(""))).succeeded();
    for launcher in launchers() {
        Outcome::of(&mut launcher.around(3, &own)).succeeded();
        for name in ["fitted", "stepped"] {
            let [alone, shared] = [1, 3].map(|ranks| sandbox.values(&format!("{name}{ranks}.sextant")));
            assert_close(name, &shared, &alone, 2e-5);
            std::fs::remove_file(sandbox.path(&format!("{name}3.sextant"))).unwrap();
        }
    }
}
