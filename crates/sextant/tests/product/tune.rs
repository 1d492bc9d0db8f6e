//! `tune` on the CPU.

use crate::command::Sandbox;

#[test]
fn a_run_uses_what_was_chosen() {
    let sandbox = Sandbox::new();
    let report = sandbox.run("tune lenet --json --output fleet").succeeded().json();
    assert!(report["after_ms"].as_f64() > Some(0.0) && report["untried"] == 0 && report["tried"].as_u64() > Some(0));
    let profile = sandbox.run("bench lenet --random-weights --profile --json").succeeded().json();
    for change in report["changes"].as_array().unwrap() {
        let step = profile["steps"].as_array().unwrap().iter().find(|step| step["layers"] == change["layers"]);
        assert!(step.is_none_or(|step| step["variant"] == change["variant"]), "{change}");
    }
    let choices = std::fs::read_dir(sandbox.path("fleet/checks")).unwrap();
    assert!(choices.filter(|file| file.as_ref().unwrap().path().extension().unwrap() == "choice").count() >= 6);
}

#[test]
fn a_batch_that_classify_will_not_use_is_pointed_out() {
    let sandbox = Sandbox::new();
    let input = r#"layer { name: "x" type: "Input" top: "x" input_param { shape { dim: [10, 3, 4, 5] } } }"#;
    sandbox.write("ten.prototxt", format!(r#"{input} layer {{ name: "y" type: "TanH" bottom: "x" top: "y" }}"#));
    assert!(sandbox.run("tune ten.prototxt").succeeded().stderr.contains("--shape x=1x3x4x5"));
    assert!(!sandbox.run("tune ten.prototxt --shape 10x3x4x5").succeeded().stderr.contains("--shape"));
}

#[test]
fn what_cannot_be_kept_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.run("tune fc.prototxt --output means.prototxt").failed(1, "means.prototxt");
    sandbox.write("cache", "a file where the folder should be");
    sandbox.run("tune fc.prototxt").failed(1, "what was found is lost");
    sandbox.run("tune fc.prototxt --output fleet").succeeded();
    sandbox.run("tune fc.prototxt --budget -1").failed(2, "error:");
}
