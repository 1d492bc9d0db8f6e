//! `series train` and `series predict`.

use std::fs;

use super::noise;
use crate::command::Sandbox;

const TRAIN: &str = "series train sales.csv --column sales --max-iter 20";

/// Ten years of months, to December 2019.
fn rows() -> Vec<(String, f64)> {
    let row = |(month, noise): (u32, f64)| {
        let value = f64::from(200 + month + 9 * (month % 12)) + (4.0 * noise).round() / 4.0;
        (format!("{}-{:02}-01", 2010 + month / 12, month % 12 + 1), value)
    };
    (0..).zip(noise(120, 0)).map(row).collect()
}

fn table(header: &str, rows: &[(String, f64)]) -> String {
    rows.iter().fold(format!("{header}\n"), |text, (date, value)| text + &format!("{date},{value}\n"))
}

fn with_sales() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("sales.csv", table("month,Sales", &rows()));
    sandbox
}

#[test]
fn a_forecast_goes_on_from_the_last_date() {
    let sandbox = with_sales();
    let report = sandbox.run(&format!("{TRAIN} --horizon 3 --output m.sextant --json")).succeeded().json();
    assert_eq!(
        (&report["rows"], &report["held_out"], &report["ending"]),
        (&120.into(), &22.into(), &"finished".into())
    );
    let values: Vec<f64> = rows().into_iter().map(|row| row.1).collect();
    let naive = super::rmse(values[95..].iter().copied(), &values[98..]);
    assert!((report["naive_rmse"].as_f64().unwrap() - naive).abs() < 1e-9 && report["rmse"].as_f64().unwrap() < 2.5);

    let forecast = sandbox.run("series predict m.sextant sales.csv --steps 26 --json").succeeded().json();
    assert_eq!((&forecast["times"][0], &forecast["times"][25]), (&"2020-01-01".into(), &"2022-02-01".into()));
    for step in 0..26 {
        let value = forecast["values"][step].as_f64().unwrap();
        assert!((value - (320 + step + 9 * (step % 12)) as f64).abs() < 5.0, "{value} at {step}");
    }
    let lines = sandbox.run("series predict m.sextant sales.csv").succeeded().stdout;
    assert!(lines.lines().count() == 4 && lines.contains("2020-03-01  3"), "{lines}");

    // Rows with no value yet still count as rows.
    sandbox.write("later.csv", table("month,Sales", &rows()) + "2020-01-01,\n2020-02-01,NA\n");
    let later = sandbox.run("series predict m.sextant later.csv --json").succeeded().json();
    assert_eq!((&later["times"][0], &later["values"][0]), (&forecast["times"][2], &forecast["values"][2]));
}

#[test]
fn the_model_depends_on_the_values_and_the_seed_alone() {
    let sandbox = with_sales();
    let model = |more: &str| {
        sandbox.run(&format!("{TRAIN} --output m.sextant {more}")).succeeded();
        fs::read(sandbox.path("m.sextant")).unwrap()
    };
    let first = model("--threads 1");
    assert!(first != model("--seed 1"));
    let newest_first: Vec<_> = rows().into_iter().rev().collect();
    let text = "\u{feff}Our shop\r\n\r\n".to_owned()
        + &table("month,Sales", &newest_first).replace(',', ";").replace('.', ",");
    sandbox.write("sales.csv", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert!(first == model("--threads 2"));
}

#[test]
fn the_first_command_needs_no_file() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.run("series train mackey-glass --max-iter 20").succeeded();
    assert!(outcome.stdout.contains('●') && outcome.stdout.contains("naive:    0.03"), "{}", outcome.stdout);
    assert!(outcome.stdout.lines().all(|line| line.chars().count() < 80 && !line.contains('\u{1b}')));
    assert!(outcome.stderr.contains("sextant series predict"));
}

#[test]
fn plots_keep_names_as_text() {
    let sandbox = Sandbox::new();
    sandbox.write("odd.csv", table("month,<b>&\u{1b}", &rows()));
    sandbox.run("series train odd.csv --max-iter 0 --output m.sextant --plot held.svg").succeeded();
    sandbox.run("series predict m.sextant odd.csv --steps 7 --plot next.svg").succeeded();
    for (name, points) in [("held.svg", 24), ("next.svg", 7)] {
        let svg = fs::read_to_string(sandbox.path(name)).unwrap();
        assert!(svg.contains("&lt;b&gt;&amp;") && !svg.contains("<b>") && !svg.contains('\u{1b}'), "{svg}");
        assert_eq!(svg.split("id=\"forecast\"").nth(1).unwrap().matches("<circle").count(), points);
    }
}

#[test]
fn faults_name_their_cause() {
    let sandbox = with_sales();
    sandbox.write("short.csv", table("month,Sales", &rows()[..9]));
    sandbox.write("flat.csv", "y\n".to_owned() + &"5\n".repeat(100));
    sandbox.write("late.csv", "y\n".to_owned() + &"5\n".repeat(100) + "6\n");
    sandbox.run(&format!("{TRAIN} --output m.sextant")).succeeded();
    sandbox.run("convert means.prototxt means.sextant").succeeded();
    let cases = [
        ("train short.csv", "too short: it has 9 values, and needs 24"),
        ("train sales.csv --horizon 50", "for a horizon of 50"),
        ("train flat.csv", "every value is 5"),
        ("train late.csv", "constant in its first 81 rows"),
        ("train sales.csv --column cost", "its columns are `month`, `Sales`"),
        ("train sales.csv --column sales --input SALES", "asked for twice"),
        ("train sales.csv --output sales.csv", "would replace the data"),
        ("train sales.csv --output none/m.sextant", "cannot write"),
        ("train sales.csv --plot p.png", "SVG"),
        ("train mackey-glass --column y", "only the column `x`"),
        ("predict m.sextant short.csv", "too short: it has 9 rows"),
        ("predict m.sextant flat.csv", "no column `Sales`"),
        ("predict m.sextant sales.csv --steps 99999999999", "may have 1000000 steps"),
        ("predict means.sextant sales.csv", "not a forecaster"),
    ];
    for (arguments, cause) in cases {
        let outcome = sandbox.run(&format!("series {arguments} --json")).failed(1, cause);
        assert!(outcome.json()["error"].is_string());
    }
    sandbox.run("series train sales.csv --horizon 0").failed(2, "--horizon");
}

#[cfg(unix)]
#[test]
fn an_interrupted_run_saves_what_it_has() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    let sandbox = with_sales();
    let mut command = sandbox.command("series train sales.csv --max-iter 4000000000 --output m.sextant --json");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("learning `Sales`")));
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
    assert_eq!(lines.filter(|line| line.contains("interrupted, and is saved")).count(), 1);
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["ending"], "stopped");
    sandbox.run("series predict m.sextant sales.csv").succeeded();
}

#[test]
fn a_forecaster_gives_the_same_as_onnx() {
    let sandbox = with_sales();
    sandbox.run(&format!("{TRAIN} --horizon 3 --output m.sextant")).succeeded();
    sandbox.run("convert m.sextant m.onnx").succeeded();
    let [own, written] = ["m.sextant", "m.onnx"]
        .map(|model| sandbox.run(&format!("series predict {model} sales.csv --steps 60 --json")).succeeded().json());
    assert_eq!(written["times"], own["times"]);
    let [own, written] = [own, written].map(|it| serde_json::from_value::<Vec<f32>>(it["values"].clone()).unwrap());
    assert_eq!(own.len(), 60);
    sextant_testing::assert_close("forecast", &written, &own, 1e-5);
}
