//! `kept.sextant` must open and give the same forecast for ever. Never replace it; add another.
//!
//! `kept.py` made it, and worked out `kept.json` from its weights with PyTorch.

use serde_json::Value;
use sextant_testing::assert_close;

use crate::command::Sandbox;

fn floats(list: &Value) -> Vec<f32> {
    list.as_array().unwrap().iter().map(|value| value.as_f64().unwrap() as f32).collect()
}

#[test]
fn a_saved_forecaster_gives_its_answers_and_is_an_ordinary_model() {
    let (sandbox, kept) = (Sandbox::new(), serde_json::from_str::<Value>(include_str!("kept.json")).unwrap());
    let (window, expected) = (floats(&kept["window"]), floats(&kept["values"]));
    sandbox.write("kept.sextant", include_bytes!("kept.sextant"));
    sandbox.write(
        "rows.csv",
        window.chunks(2).fold("y,x\n".to_owned(), |text, row| text + &format!("{},{}\n", row[0], row[1])),
    );
    sandbox.run("convert kept.sextant copy.sextant").succeeded();
    for (file, device) in [("kept", "cpu"), ("copy", "reference")] {
        let arguments = format!("series predict {file}.sextant rows.csv --steps 40 --device {device} --json");
        assert_close(device, &floats(&sandbox.run(&arguments).succeeded().json()["values"]), &expected, 1e-4);
    }

    sandbox.array("window.npy", &[1, window.len() / 2, 2], &window);
    sandbox.run("run kept.sextant --input window.npy --output out.npz").succeeded();
    let forecast = sandbox.saved("out.npz", "forecast");
    assert_close("run", forecast.values().unwrap(), &expected[..forecast.len()], 1e-4);
    assert!(sandbox.run("inspect kept.sextant").succeeded().stdout.contains("lstm"));
}
