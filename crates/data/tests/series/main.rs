//! Time series from CSV files as people save them.

mod dates;
mod forms;

use sextant_data::series::{Series, Step, interpolate, mackey_glass};
use sextant_graph::Result;
use sextant_testing::shared_data;

fn read(contents: impl AsRef<[u8]>, names: &[&str]) -> Result<Series> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("series.csv");
    std::fs::write(&path, contents).unwrap();
    Series::read(&path, names)
}

#[track_caller]
fn assert_refused(contents: &str, name: &str, cause: &str, line: Option<usize>) {
    let error = read(contents, &[name]).expect_err(contents);
    let text = format!("{}; {}", error.message(), error.help().unwrap_or(""));
    assert!(text.contains(cause), "{contents}: {text}");
    assert_eq!(error.location().unwrap().line, line, "{contents}: {text}");
}

#[test]
fn gaps_are_kept_counted_and_filled() {
    let text = "date,x\n2024-01-01,\n2024-01-02,2\n2024-01-03,NA\n2024-01-05,8\n2024-01-06,9\n2024-01-07,\n";
    let series = read(text, &["x"]).unwrap();
    let column = &series.columns[0];
    assert_eq!(column.values, [None, Some(2.0), None, None, Some(8.0), Some(9.0), None]);
    assert_eq!((series.rows, column.gaps()), (6, 4));
    assert_eq!(interpolate(&column.values).unwrap(), [2.0, 2.0, 4.0, 6.0, 8.0, 9.0, 9.0]);
    assert_eq!(interpolate(&column.values[..4]).unwrap(), [2.0; 4]);
    assert_eq!(interpolate(&column.values[..1]), None);
    series.require(3).unwrap();
    assert!(series.require(4).unwrap_err().message().contains("too short: it has 3 values, and needs 4"));
    assert!(read("t,x\n0,5\n1,5\n2,\n3,5\n", &["x"]).unwrap().require(2).unwrap_err().message().contains("constant"));
}

#[test]
fn a_column_may_start_late() {
    let row =
        |year: u32| format!("{year}-01-01,{}\n", if year < 1950 { String::new() } else { (year % 7).to_string() });
    let series = read("date,x\n".to_owned() + &(1800..2000).map(row).collect::<String>(), &["x"]).unwrap();
    assert_eq!((series.rows, series.columns[0].gaps()), (200, 150));
}

#[test]
fn mackey_glass_agrees_with_an_independent_solution() {
    let Some(path) = shared_data("series/mackey_glass.csv") else { return };
    let series = Series::read(&path, &["x"]).unwrap();
    assert_eq!(series.timeline.unwrap().label(1).unwrap(), "5000");
    let values = mackey_glass(5000).unwrap();
    // The file has eight decimals. Later on, chaos magnifies the last bit of the arithmetic.
    for (time, (value, expected)) in values.iter().zip(&series.columns[0].values).enumerate().take(1000) {
        assert!((value - expected.unwrap()).abs() < 1e-7, "{value} at {time}, for {expected:?}");
    }
    assert!(values.iter().all(|value| (0.41..1.33).contains(value)));
}

#[test]
fn an_absurd_length_is_refused() {
    assert!(mackey_glass(usize::MAX).is_err());
}

#[test]
fn real_files() {
    let cases = [
        ("co2-concentration.csv", "co2", 741, 5, Step::Months(1), "2020-05-01"),
        ("seattle-weather.csv", "temp_max", 1461, 0, Step::Seconds(86_400.0), "2016-01-01"),
    ];
    for (file, name, rows, gaps, step, next) in cases {
        let Some(path) = shared_data(&format!("series/{file}")) else { return };
        let series = Series::read(&path, &[name]).unwrap();
        let timeline = series.timeline.unwrap();
        assert_eq!((series.rows, series.columns[0].gaps(), timeline.step()), (rows, gaps, step));
        assert_eq!(timeline.label(1).unwrap(), next);
    }
}
