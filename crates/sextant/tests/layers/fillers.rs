//! The values that weights start training with.

use sextant::layers::{BatchNorm, Conv, Linear, Relu};
use sextant::{Builder, Learning, internal};
use sextant_graph::{Fan, Filler, LayerId, Model};
use sextant_testing::assert_close;

use crate::pass::values;

fn draw(filler: Filler, shape: &[usize]) -> Vec<f32> {
    values(&filler.draw(shape, 7).unwrap()).to_vec()
}

/// The mean, the variance and the kurtosis, which is 1.8 for a uniform distribution and 3 for a normal one.
fn moments(values: &[f32]) -> [f64; 3] {
    let about = |centre: f64, power| {
        values.iter().map(|&value| (f64::from(value) - centre).powi(power)).sum::<f64>() / values.len() as f64
    };
    let mean = about(0.0, 1);
    [mean, about(mean, 2), about(mean, 4) / about(mean, 2).powi(2)]
}

#[test]
fn random_fillers_have_their_moments() {
    // The fan in is 1,000, and the fan out 2,500.
    let table = [
        (Filler::Uniform { min: 1.0, max: 4.0 }, [2.5, 0.75, 1.8]),
        (Filler::Gaussian { mean: -1.0, std: 3.0, sparse: None }, [-1.0, 9.0, 3.0]),
        (Filler::Gaussian { mean: 0.0, std: 2.0, sparse: Some(50) }, [0.0, 2.0, 6.0]),
        (Filler::Xavier(Fan::In), [0.0, 1.0 / 1000.0, 1.8]),
        (Filler::Xavier(Fan::Out), [0.0, 1.0 / 2500.0, 1.8]),
        (Filler::Msra(Fan::In), [0.0, 2.0 / 1000.0, 3.0]),
        (Filler::Msra(Fan::Average), [0.0, 2.0 / 1750.0, 3.0]),
        (Filler::PositiveUnitball, [1e-3, 1e-6 / 3.0, 1.8]),
    ];
    for (filler, [mean, variance, kurtosis]) in table {
        let found = moments(&draw(filler, &[100, 40, 5, 5]));
        let errors = [(found[0] - mean) / f64::sqrt(variance), found[1] / variance - 1.0, found[2] / kurtosis - 1.0];
        assert!(errors.iter().all(|error| error.abs() < 0.03), "{filler:?}: {found:?}");
    }
    for row in draw(Filler::PositiveUnitball, &[3, 7]).chunks(7) {
        assert!(row.iter().all(|&value| value > 0.0) && (row.iter().sum::<f32>() - 1.0).abs() < 1e-6);
    }
}

#[test]
fn the_bilinear_filler_interpolates() {
    for taps in [&[0.25, 0.75, 0.75, 0.25][..], &[0.5, 1.0, 0.5]] {
        let plane: Vec<f32> = taps.iter().flat_map(|row| taps.iter().map(move |column| row * column)).collect();
        assert_eq!(draw(Filler::Bilinear, &[2, 1, taps.len(), taps.len()]), plane.repeat(2));
    }
}

#[test]
fn orthogonal_rows_or_columns() {
    for shape in [[5, 3, 4], [40, 5, 8], [23, 7, 1]] {
        let (matrix, rows, columns) = (draw(Filler::Orthogonal { gain: 2.0 }, &shape), shape[0], shape[1] * shape[2]);
        let (count, length) = (rows.min(columns), rows.max(columns));
        let entry = |vector, at| matrix[if rows <= columns { vector * columns + at } else { at * columns + vector }];
        let pairs = || (0..count * count).map(|index| (index / count, index % count));
        let products: Vec<f32> =
            pairs().map(|(a, b)| (0..length).map(|at| entry(a, at) * entry(b, at)).sum()).collect();
        assert_close("products", &products, &pairs().map(|(a, b)| 4.0 * f32::from(a == b)).collect::<Vec<_>>(), 1e-6);
    }
}

/// SplitMix64's first outputs from a state of 0, as its authors' program prints them.
#[test]
fn a_seed_gives_known_bits() {
    let expected = [0xe220_a839_7b1d_cdaf_u64, 0x6e78_9e6a_a1b9_65f4, 0x06c4_5d18_8009_454f];
    let found = Filler::Uniform { min: 0.0, max: 1.0 }.draw(&[3], 0).unwrap();
    assert_eq!(values(&found), expected.map(|bits| (bits as f64 / 2f64.powi(64)) as f32));
}

#[test]
fn bad_fillers_are_errors() {
    let table: [(Filler, &[usize], &str); 7] = [
        (Filler::Uniform { min: 1.0, max: 0.0 }, &[3], "above its maximum"),
        (Filler::Gaussian { mean: 0.0, std: -1.0, sparse: None }, &[3], "negative"),
        (Filler::Gaussian { mean: 0.0, std: 1.0, sparse: Some(4) }, &[3, 9], "4 values of every 3"),
        (Filler::Constant(f32::NAN), &[3], "finite"),
        (Filler::Bilinear, &[1, 1, 2, 3], "1x1x2x3"),
        (Filler::Orthogonal { gain: 1.0 }, &[40_000, 40_000], "too large"),
        (Filler::Constant(0.0), &[1 << 20, 1 << 20], "too large"),
    ];
    for (filler, shape, words) in table {
        let error = filler.draw(shape, 0).unwrap_err();
        assert!(error.message().contains(words), "{error}");
    }
}

fn classifier(with_convolution: bool) -> Model {
    let mut net = Builder::new("classifier");
    let mut x = net.input("x", &[1, 40, 5, 5]);
    if with_convolution {
        x = net.add("conv", Conv::new(40, 3).pad(1), x);
        x = net.add("norm", BatchNorm::new(), x);
    }
    let x = net.add("relu", Relu::new(), x);
    let x = net.add("hidden", Linear::new(100), x);
    let x = net.add("classes", Linear::new(3), x);
    net.set_learning("classes", Learning::new().filler(sextant::Filler::gaussian(0.0, 0.01)));
    net.set_learning("classes.bias", Learning::new().filler(sextant::Filler::constant(0.5)));
    net.output("scores", x);
    internal::graph(&net.build().unwrap()).clone()
}

#[test]
fn missing_weights_are_filled_by_name() {
    let fill = |model: &mut Model, seed| model.initialize_missing(&model.default_shapes().unwrap(), seed).unwrap();
    let weight = |model: &Model, name: &str| values(&model.weights[name].load().unwrap()).to_vec();
    let (mut long, mut short) = (classifier(true), classifier(false));
    assert_eq!(fill(&mut long, 1), [0, 1, 3, 4].map(LayerId));
    let constants = [("conv.bias", 0.0), ("norm.weight", 1.0), ("norm.running_var", 1.0), ("classes.bias", 0.5)];
    for (name, value) in constants {
        assert!(weight(&long, name).iter().all(|&found| found == value), "{name}");
    }
    // After a ReLU the variance is doubled.
    for (name, variance) in [("conv.weight", 1.0 / 360.0), ("hidden.weight", 2.0 / 1000.0)] {
        assert!((moments(&weight(&long, name))[1] / variance - 1.0).abs() < 0.05, "{name}");
    }
    fill(&mut short, 1);
    assert_eq!(weight(&short, "classes.weight"), weight(&long, "classes.weight"));

    short.weights.remove("classes.weight");
    let kept = weight(&short, "hidden.weight");
    assert_eq!(fill(&mut short, 2), [LayerId(2)]);
    assert_eq!(weight(&short, "hidden.weight"), kept);
    assert_ne!(weight(&short, "classes.weight"), weight(&long, "classes.weight"));
}
