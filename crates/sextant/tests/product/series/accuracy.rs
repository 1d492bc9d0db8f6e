//! Series whose best possible error is known from how they are made.

use std::f64::consts::TAU;
use std::iter::repeat;

use sextant::Device;
use sextant::series::{Outcome, Series, Trainer};
use sextant_testing::{is_full, shared_data};

use super::{noise, rmse};

fn cpu() -> Device {
    Device::open("cpu").unwrap()
}

/// The linear path does the work on most of these series, so the LSTM gets little time.
fn quick(values: &[f64]) -> Outcome {
    Trainer::new(&Series::new("y", values).unwrap()).iterations(20).fit(&cpu()).unwrap()
}

/// A wave of height 1 with noise of 0.1.
fn wave(len: usize) -> Vec<f64> {
    (0..).zip(noise(len, 1)).map(|(row, noise)| (f64::from(row) * TAU / 20.0).sin() + 0.1 * noise).collect()
}

/// The error of the forecast after all but the last `steps` values, as a share of the naive forecast's.
fn share_of_naive(outcome: &Outcome, values: &[f64], steps: usize) -> f64 {
    let (past, future) = values.split_at(values.len() - steps);
    let forecast = outcome.forecaster.predict(&Series::new("y", past).unwrap(), steps, &cpu()).unwrap();
    rmse(forecast, future) / rmse(repeat(past[past.len() - 1]), future)
}

#[test]
fn mackey_glass_is_learned_by_the_lstm() {
    let values: Vec<f64> = Series::mackey_glass(5800).unwrap().values().collect();
    let series = Series::new("x", &values[..5000]).unwrap();
    for seed in 0..if is_full() { 3 } else { 1 } {
        let outcome = Trainer::new(&series).horizon(6).seed(seed).fit(&cpu()).unwrap();
        // The best linear forecast has 0.025.
        assert!(outcome.rmse < 0.005 && (outcome.naive_rmse - 0.185).abs() < 0.005, "{}", outcome.rmse);
        let share = share_of_naive(&outcome, &values[..5030], 30);
        assert!(share < 0.5, "{share}");
        // So far into a chaotic series, one forecast says little.
        let shares: Vec<f64> = (51..=58).map(|end| share_of_naive(&outcome, &values[..100 * end], 100)).collect();
        assert!(shares.iter().sum::<f64>() / 8.0 < 0.5, "{shares:?}");
    }
}

#[test]
fn a_year_of_carbon_dioxide() {
    let Some(path) = shared_data("series/co2-concentration.csv") else { return };
    let values: Vec<f64> = Series::read(path, &["CO2"]).unwrap().values().collect();
    for end in [values.len(), values.len() - 31] {
        let share = share_of_naive(&quick(&values[..end - 12]), &values[..end], 12);
        assert!(share < 0.5, "{share} up to {end}");
    }
}

#[test]
fn a_season_that_grows_with_its_trend() {
    let sales = |(month, noise): (u32, f64)| {
        let season = 1.0 + 0.2 * (f64::from(month) * TAU / 12.0).sin() + 0.3 * f64::from(month % 12 == 11);
        100.0 * 1.015f64.powf(month.into()) * season * (1.0 + 0.01 * noise)
    };
    let values: Vec<f64> = (0..).zip(noise(156, 2)).map(sales).collect();
    let share = share_of_naive(&quick(&values[..120]), &values, 36);
    assert!(share < 0.15, "{share}");
}

#[test]
fn a_random_walk_is_forecast_as_well_as_it_can_be() {
    for seed in 0..3 {
        let steps = noise(400, seed);
        let walk: Vec<f64> = (1..=400).map(|len| steps[..len].iter().sum()).collect();
        let Outcome { rmse, naive_rmse, .. } = quick(&walk);
        assert!(rmse < 1.01 * naive_rmse, "{rmse} against {naive_rmse}");
    }
}

#[test]
fn scales_gaps_and_stray_values_do_little_harm() {
    type Change = fn(usize, f64) -> f64;
    let cases: [(&str, Change, f64); 6] = [
        ("as it is", |_, value| value, 1.0),
        ("far from 0", |_, value| 1e12 + value, 1.0),
        ("tiny", |_, value| 1e-20 * value, 1e-20),
        ("gaps", |row, value| if row % 13 == 5 || (200..230).contains(&row) { f64::NAN } else { value }, 1.0),
        ("a stray value", |row, value| if row == 300 { -999.0 } else { value }, 1.0),
        ("a shift", |row, value| value + 50.0 * f64::from(row > 400), 1.0),
    ];
    for (name, change, unit) in cases {
        let values: Vec<f64> = wave(600).into_iter().enumerate().map(|(row, value)| change(row, value)).collect();
        let error = quick(&values).rmse / unit;
        assert!((0.08..0.13).contains(&error), "{name}: {error}");
    }
}

#[test]
fn nothing_of_the_held_out_end_is_known_before_it_comes() {
    let (plain, mut shifted) = (wave(500), wave(500));
    shifted[450..].iter_mut().for_each(|value| *value += 100.0);
    let (plain, shifted) = (quick(&plain).held_out, quick(&shifted).held_out);
    assert_eq!((plain.len(), plain[0].position), (100, 400));
    assert!(plain[..=50].iter().zip(&shifted).all(|(one, other)| one.forecast == other.forecast));
    // The shift costs one forecast, and the pattern goes on at the new level.
    assert!(shifted[51..].iter().all(|one| (one.forecast - one.actual).abs() < 0.6));
}

#[test]
fn a_further_column_that_leads_is_used() {
    let (lead, error) = (noise(403, 3), noise(400, 4));
    let values: Vec<f64> = lead.iter().zip(error).map(|(lead, error)| 2.0 * lead + 0.1 * error).collect();
    let series = Series::new("y", &values).unwrap().with_column("x", &lead[3..]).unwrap();
    let outcome = Trainer::new(&series).horizon(2).iterations(20).fit(&cpu()).unwrap();
    assert!(outcome.rmse < 0.25, "{}", outcome.rmse);
    let forecast = outcome.forecaster.predict(&series, 50, &cpu()).unwrap();
    assert!(rmse(lead[400..].iter().map(|lead| 2.0 * lead), &forecast[..3]) < 0.4, "{forecast:?}");
    let error = outcome.forecaster.predict(&Series::new("y", &values).unwrap(), 1, &cpu()).unwrap_err();
    assert!(error.message().contains("reads 2 columns"), "{error}");
}

#[test]
fn every_length_is_refused_or_forecast() {
    let values = wave(80);
    for (len, horizon, window) in [(23, 1, 99), (24, 1, 99), (24, 2, 2), (51, 12, 99), (52, 12, 99), (80, 21, 3)] {
        let series = Series::new("y", &values[..len]).unwrap();
        match Trainer::new(&series).horizon(horizon).window(window).iterations(5).fit(&cpu()) {
            Ok(outcome) => {
                assert!(len != 23 && len != 51 && outcome.forecaster.window() <= window);
                assert_eq!(outcome.forecaster.predict(&series, 40, &cpu()).unwrap().len(), 40);
            }
            Err(error) => assert!(error.message().contains(&format!("has {len} values, and needs {}", len + 1))),
        }
    }
}
