//! What holds for every command.

use crate::command::{CHANNEL_MEANS, Outcome, Sandbox};

#[test]
fn wrong_usage_exits_with_2() {
    let sandbox = Sandbox::new();
    for (arguments, expected) in [
        ("", "Usage"),
        ("clasify", "classify"),
        ("classify lenet", "<IMAGE>"),
        ("devices --device gpu", "use auto, cpu"),
        ("devices --threads 0", "from 1 up"),
        ("devices --precision f8", "f8"),
        ("classify lenet a.png --top 0", "from 1 up"),
        ("classify lenet a.png --resize 3x", "WIDTHxHEIGHT"),
        ("classify lenet a.png --mean 1,2", "one value or three"),
        ("classify lenet a.png --scale 1/0", "not a number"),
        ("detect lenet a.png --threshold 50", "from 0 to 1"),
        ("bench lenet --shape image=1x0", "sizes from 1 up"),
        ("bench lenet --random-weights --weights a.caffemodel", "cannot be used with"),
        ("run lenet", "--output"),
    ] {
        assert_eq!(sandbox.run(arguments).failed(2, expected).stdout, "");
    }
    assert!(sandbox.run("--version").succeeded().stdout.starts_with("sextant 0."));
    let help = sandbox.run("run --help").succeeded().stdout;
    assert!(sextant::Model::built_in().all(|name| help.contains(name)), "{help}");
}

#[test]
fn an_error_exits_with_1_and_is_json_when_asked() {
    let sandbox = Sandbox::new();
    for (arguments, expected) in [
        ("inspect absent.prototxt", "absent.prototxt"),
        ("inspect resnet19", "resnet18, resnet50"),
        ("bench lenet", "--random-weights"),
        ("bench lenet --weights absent.safetensors", "absent.safetensors"),
        ("bench lenet --random-weights --device cuda:99", "CUDA"),
        ("inspect lenet --shape data=1x1x28x28", "it takes `image`"),
        ("inspect lenet --shape image=99999x99999x99999", "too large"),
    ] {
        assert_eq!(sandbox.run(arguments).failed(1, expected).stdout, "");
        let report = sandbox.run(&format!("{arguments} --json")).failed(1, "error: ").json();
        assert!(report["error"].is_string() && report.to_string().contains(expected), "{report}");
    }
}

#[test]
fn an_error_names_its_layer_its_line_and_a_cure() {
    let sandbox = Sandbox::new();
    sandbox.image("a.png", [9, 9], [0; 3]);
    let outcome = sandbox.run("classify fc.prototxt a.png a.png --random-weights --crop 3 -q").failed(1, "");
    let lines: Vec<&str> = outcome.stderr.lines().collect();
    let [error, place, help] = lines[..] else { panic!("{lines:#?}") };
    assert!(error.starts_with("error: layer `fc` (InnerProduct)"), "{error}");
    assert_eq!(place, "  ┌─ fc.prototxt:3");
    assert!(help.starts_with("  help: ") && help.contains("--crop 4"), "{help}");
}

#[test]
fn flags_outrank_the_environment() {
    let sandbox = Sandbox::new();
    let bench = |flags: &str, name: &str, value: &str| {
        Outcome::of(sandbox.command(&format!("bench means.prototxt --json {flags}")).env(name, value))
    };
    assert_eq!(bench("", "SEXTANT_DEVICE", "reference").succeeded().json()["device"], "reference");
    assert_eq!(bench("--device cpu", "SEXTANT_DEVICE", "reference").succeeded().json()["device"], "cpu");
    bench("", "SEXTANT_DEVICE", "gpu").failed(1, "SEXTANT_DEVICE");
    bench("", "SEXTANT_THREADS", "many").failed(1, "SEXTANT_THREADS");
    bench("--threads 1", "SEXTANT_THREADS", "many").succeeded();
}

#[test]
fn auto_says_which_device_it_took_unless_told_to_be_quiet() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.run("run means.prototxt --output y.npz --device auto").succeeded();
    assert!(outcome.stderr.contains("note: using ") && !outcome.stderr.contains("(tried "), "{}", outcome.stderr);
    assert_eq!(sandbox.run("run means.prototxt --output y.npz -q").succeeded().stderr, "");
}

#[test]
fn devices_lists_the_cpu_and_the_reference() {
    let sandbox = Sandbox::new();
    let (list, text) = (sandbox.run("devices --json").succeeded().json(), sandbox.run("devices").succeeded().stdout);
    for id in ["cpu", "reference"] {
        let device = list.as_array().unwrap().iter().find(|device| device["id"] == id).unwrap();
        assert_eq!(device["usable"], true);
        assert!(text.contains(device["name"].as_str().unwrap()));
    }
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    let sandbox = Sandbox::new();
    sandbox.write("net.prototxt", CHANNEL_MEANS.replace("means", "a\\033[2J\u{9b}b"));
    sandbox.write("labels.txt", "red\u{1b}[31m\ngreen\u{7}\nblue\u{202e}\n");
    sandbox.image("a.png", [6, 4], [0; 3]);
    for arguments in [
        "inspect net.prototxt",
        "inspect net.prototxt --json",
        "inspect net.prototxt --stage program",
        "run net.prototxt --output y.npz",
        "classify means.prototxt a.png b\u{1b}[2J.png --labels labels.txt",
        "classify means.prototxt a.png --top \u{9b}2J",
    ] {
        let Outcome { stdout, stderr, .. } = sandbox.run(arguments);
        let printed = stdout + &stderr;
        assert!(printed.contains("\\u"), "{arguments}: {printed}");
        assert!(!printed.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}']), "{arguments}: {printed:?}");
    }
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let sandbox = Sandbox::new();
    for arguments in ["inspect resnet50", "inspect resnet50 --json", "--help"] {
        let (_, writer) = std::io::pipe().unwrap();
        assert_eq!(Outcome::of(sandbox.command(arguments).stdout(writer)).succeeded().stderr, "");
    }
    let (_, writer) = std::io::pipe().unwrap();
    assert_eq!(Outcome::of(sandbox.command("inspect absent").stderr(writer)).status, Some(1));
}
