//! Signals to a run that is under way.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStderr, Command, Stdio};

use serde_json::Value;

use crate::command::Sandbox;

struct Running {
    child: Child,
    lines: Lines<BufReader<ChildStderr>>,
}

impl Running {
    /// Returns once training has reported a loss.
    fn start(sandbox: &Sandbox, arguments: &str) -> Self {
        sandbox.replace("solver.prototxt", "max_iter: 40", "max_iter: 4000000");
        let mut child = sandbox.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut running = Self { lines: BufReader::new(child.stderr.take().unwrap()).lines(), child };
        running.line_with(if arguments.starts_with("caffe") { ", lr = " } else { ", rate " });
        running
    }

    #[track_caller]
    fn line_with(&mut self, text: &str) -> String {
        let mut lines = self.lines.by_ref().take(100_000).map(Result::unwrap);
        lines.find(|line| line.contains(text)).unwrap_or_else(|| panic!("no line says {text:?}"))
    }

    fn send(&self, signal: &str) {
        let kill = format!("kill -{signal} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    fn report(mut self) -> Value {
        self.lines.by_ref().for_each(drop);
        assert_eq!(self.child.wait().unwrap().code(), Some(0));
        serde_json::from_reader(self.child.stdout.take().unwrap()).unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn an_interrupted_run_saves_and_says_how_to_resume() {
    for signal in ["INT", "TERM"] {
        let (sandbox, train) = (Sandbox::for_training(), "train --solver solver.prototxt --json --output");
        let mut running = Running::start(&sandbox, &format!("{train} parts.sextant"));
        running.send(signal);
        running.line_with("--resume");
        let report = running.report();
        assert_eq!(report["ending"], "stopped");
        assert!(sandbox.read("parts.curves.html").contains("Interrupted after"));

        let total = report["iterations"].as_u64().unwrap() + 13;
        sandbox.run(&format!("{train} parts.sextant --resume --max-iter {total}")).succeeded();
        sandbox.run(&format!("{train} whole.sextant --max-iter {total}")).succeeded();
        assert!(sandbox.weights("parts.sextant") == sandbox.weights("whole.sextant"), "{signal}");
    }
}

#[test]
fn a_second_interrupt_ends_a_save_that_hangs() {
    use std::os::unix::process::ExitStatusExt;

    let sandbox = Sandbox::for_training();
    let mut running = Running::start(&sandbox, "train --solver solver.prototxt --output bands.sextant");
    // Nothing reads this pipe, so opening it waits for ever.
    assert!(Command::new("mkfifo").arg(sandbox.path("pipe")).status().unwrap().success());
    std::fs::rename(sandbox.path("pipe"), sandbox.path("bands.sextant")).unwrap();
    running.send("INT");
    running.line_with("press Ctrl-C again");
    running.send("INT");
    assert_eq!(running.child.wait().unwrap().signal(), Some(2));
}

#[test]
fn the_caffe_tool_gives_each_signal_its_effect() {
    for (flags, snapshot, stop) in [("", "HUP", "INT"), ("-sigint_effect snapshot -sighup_effect=stop", "INT", "HUP")] {
        let sandbox = Sandbox::for_training();
        let mut running = Running::start(&sandbox, &format!("caffe train -solver solver.prototxt --json {flags}"));
        running.send(snapshot);
        let line = running.line_with("Snapshotting solver state to binary proto file ");
        assert!(sandbox.path(line.rsplit(' ').next().unwrap()).is_file(), "{line}");
        running.line_with(", lr = ");
        running.send(stop);
        running.line_with("Optimization stopped early.");
        let iterations = &running.report()["iterations"];
        assert!(sandbox.path(&format!("bands_iter_{iterations}.solverstate")).is_file());
    }
}
