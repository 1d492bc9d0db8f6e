//! The first values of a recurrent layer's weights, and random ones.

use sextant::Tensor;
use sextant::layers::{Formula, Gru, Layer, Linear, Lstm, Mask, Rnn};

use crate::fixtures::{cpu, filled, infer, inputs, noise, of_layer};
use crate::pass::{network, values};

fn mean_square(tensor: &Tensor) -> f32 {
    values(tensor).iter().map(|value| value * value).sum::<f32>() / tensor.len() as f32
}

#[test]
fn training_starts_from_pytorchs_range() {
    let model = of_layer(&inputs([noise(&[2, 3, 5], 1)]), Gru::new(64).layers(2).bidirectional(), 1).unwrap();
    let mut graph = sextant::internal::graph(&model).clone();
    graph.initialize_missing(&[vec![2, 3, 5]], 1).unwrap();
    assert_eq!(graph.weights.len(), 16);
    for (name, weight) in &graph.weights {
        let weight = weight.load().unwrap();
        assert!(values(&weight).iter().all(|value| value.abs() <= 0.125), "{name}");
        assert!((0.7..1.3).contains(&(mean_square(&weight) * 3.0 * 64.0)), "{name}");
    }
}

/// The mean square of a linear layer's output after this one, whose own input is scaled.
fn power_after(layer: impl Layer, scale: f32) -> f32 {
    let given = inputs([noise(&[30, 7, 40], 1), filled(&[30], 40.0)]);
    let mut model = network(&given, |net, inputs| {
        let x = net.add("scaled", Formula::new(|_, [x]| x * scale), inputs[0]);
        let x = net.add("masked", Mask::new(), [x, inputs[1]]);
        let x = net.add("it", layer, x);
        net.add("head", Linear::new(50).axis(-1), x)
    })
    .unwrap();
    model.randomize_weights(1).unwrap();
    mean_square(&infer(&model, &cpu(), &given, &["y"]).unwrap()["y"])
}

#[test]
fn random_weights_keep_the_variance() {
    for (layers, scale) in [(1, 1.0), (1, 0.01), (4, 100.0)] {
        let powers = [
            power_after(Rnn::new(96).layers(layers), scale),
            power_after(Rnn::new(96).relu().layers(layers), scale),
            power_after(Lstm::new(96).layers(layers).bidirectional(), scale),
            power_after(Gru::new(96).layers(layers), scale),
            power_after(Gru::new(96).reset_first().layers(layers), scale),
        ];
        assert!(powers.iter().all(|power| (1.0 / 3.0..3.0).contains(power)), "{layers} layers at {scale}: {powers:?}");
    }
}
