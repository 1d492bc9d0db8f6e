//! Forecasting: how good it is, its commands, and its files.

mod accuracy;
mod commands;
mod kept;

/// Standard normal values, the same for a seed.
fn noise(len: usize, seed: u64) -> Vec<f64> {
    let drawn = sextant_graph::Filler::Gaussian { mean: 0.0, std: 1.0, sparse: None }.draw(&[len], seed).unwrap();
    drawn.values::<f32>().unwrap().iter().copied().map(f64::from).collect()
}

fn rmse(forecast: impl IntoIterator<Item = f64>, actual: &[f64]) -> f64 {
    let squares: Vec<f64> = forecast.into_iter().zip(actual).map(|(guess, value)| (guess - value).powi(2)).collect();
    assert_eq!(squares.len(), actual.len());
    (squares.iter().sum::<f64>() / squares.len() as f64).sqrt()
}
