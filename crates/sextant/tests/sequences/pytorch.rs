//! Values and gradients against those that `make_expected.py` took from PyTorch. `SEXTANT_TEST_SEQUENCES` names another
//! file of that script's, and `SEXTANT_TEST_ONLY` keeps to the cases whose names contain it.

use std::collections::{BTreeMap, BTreeSet};

use sextant::layers::{BatchNorm, CtcLoss, Gru, Lstm, Rnn};
use sextant::{Builder, Device, Model, Node, internal};
use sextant_graph::Weight;
use sextant_testing::relative_error;

use crate::fixtures::{add, fixture, infer, is_abridged, is_left_out, joined, of_layer, on_each_device, under};
use crate::pass::{Pass, Tensors, network, values};

on_each_device!(recurrent_layers, ctc_losses, masked_batch_norms, a_long_ctc_of_harsh_logits);

type Setter<L> = fn(L) -> L;

struct Case {
    name: String,
    arrays: BTreeMap<String, Weight>,
}

impl Case {
    /// Those of one kind. On a slow device, only the one with the number `chosen`.
    fn all(kind: &str, device: &Device, chosen: usize) -> Vec<Self> {
        let other = std::env::var_os("SEXTANT_TEST_SEQUENCES");
        let path = other.clone().map_or_else(|| fixture("expected.safetensors.gz"), Into::into);
        let arrays = sextant_formats::safetensors::read(&path).unwrap();
        let names: BTreeSet<&str> = arrays.keys().map(|name| name.split_once('/').unwrap().0).collect();
        let mut names: Vec<&str> = names.into_iter().filter(|name| name.starts_with(kind)).collect();
        assert!(names.len() > chosen, "{} has too few cases of {kind}", path.display());
        match std::env::var("SEXTANT_TEST_ONLY") {
            Ok(part) => names.retain(|name| name.contains(&part)),
            Err(_) if other.is_none() && is_abridged(device) => names = vec![names[chosen]],
            Err(_) => {}
        }
        let case =
            |name: &str| Self { name: name.into(), arrays: under(&arrays, &format!("{name}/")).into_iter().collect() };
        names.into_iter().map(case).collect()
    }

    fn folder(&self, folder: &str) -> Tensors {
        under(&self.arrays, &format!("{folder}/")).into_iter().map(|(name, one)| (name, one.load().unwrap())).collect()
    }

    /// 0 if it is not stated.
    fn option(&self, name: &str) -> f32 {
        self.folder("options").get(name).map_or(0.0, |value| values(value)[0])
    }

    /// The layer, changed by each of the options that this case has.
    fn set<L>(&self, layer: L, options: &[(&str, Setter<L>)]) -> L {
        options.iter().filter(|(name, _)| self.option(name) != 0.0).fold(layer, |layer, (_, change)| change(layer))
    }

    /// What is off by more than its tolerance, as a share of the largest value.
    fn faults(&self, model: &Model, device: &Device, tolerance: impl Fn(&str) -> f32) -> Vec<String> {
        let (given, inference, training) = (self.folder("given"), self.folder("inference"), self.folder("training"));
        let wanted: Vec<&str> = inference.keys().map(String::as_str).collect();
        let inferred = infer(model, device, &given, &wanted).unwrap_or_else(|error| panic!("{}: {error}", self.name));
        let trained = Pass::training(internal::graph(model)).run(device, &given);
        assert!(!inference.is_empty() && training.keys().any(|name| name.starts_with("gradient/")), "{}", self.name);
        let mut faults = Vec::new();
        for (found, expected) in [(inferred, &inference), (trained, &training)] {
            for (name, expected) in expected {
                let found = found.get(name).unwrap_or_else(|| panic!("{}: {name} is missing", self.name));
                let error = relative_error(values(found), values(expected));
                if found.shape() != expected.shape() || error > tolerance(name) {
                    faults.push(format!("{}: {name} of {:?} is off by {error:e}", self.name, found.shape()));
                }
            }
        }
        faults
    }
}

fn tolerance(device: &Device) -> f32 {
    if device.id() == "reference" { 1e-6 } else { 1e-4 }
}

fn is_gpu(device: &Device) -> bool {
    !["reference", "cpu"].contains(&device.id())
}

#[track_caller]
fn assert_none(faults: impl Iterator<Item = String>) {
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "{faults:#?}");
}

fn add_recurrent(case: &Case, net: &mut Builder, inputs: &[Node]) -> Vec<Node> {
    let (hidden, layers) = (case.option("hidden") as usize, case.option("layers") as usize);
    macro_rules! added {
        ($layer:expr, $states:literal) => {{
            let layer = case.set(
                $layer.layers(layers),
                &[
                    ("both", |layer| layer.bidirectional()),
                    ("reversed", |layer| layer.reversed()),
                    ("unbiased", |layer| layer.bias(false)),
                    ("batch_first", |layer| layer.batch_first()),
                    ("initial", |layer| layer.initial_state()),
                ],
            );
            add(net, layer, inputs, 1 + $states * case.option("finals") as usize)
        }};
    }
    match case.option("cell") as usize {
        0 => added!(Rnn::new(hidden), 1),
        1 => added!(Rnn::new(hidden).relu(), 1),
        2 => added!(Lstm::new(hidden), 2),
        3 => added!(Gru::new(hidden), 1),
        _ => added!(Gru::new(hidden).reset_first(), 1),
    }
}

fn recurrent_layers(device: &Device) {
    assert_none(Case::all("recurrent", device, 13).iter().flat_map(|case| {
        let model = network(&case.folder("given"), |net, inputs| {
            let results = add_recurrent(case, net, inputs);
            joined(net, &results[case.option("only_finals") as usize..])
        });
        case.faults(&model.unwrap(), device, |_| tolerance(device))
    }));
}

fn ctc_losses(device: &Device) {
    assert_none(Case::all("ctc", device, 1).iter().flat_map(|case| {
        let totals = [|layer| layer, CtcLoss::per_sample, CtcLoss::sum, CtcLoss::batch_mean];
        let layer = totals[case.option("total") as usize](CtcLoss::new().blank(case.option("blank") as isize));
        let layer =
            case.set(layer, &[("batch_first", CtcLoss::batch_first), ("zero_infinity", CtcLoss::zero_infinity)]);
        // A GPU has only f32, and over many frames its gradient need be no better than PyTorch's.
        let allowed = |name: &str| match name.contains("gradient") && is_gpu(device) {
            true => tolerance(device).max(case.option("pytorch_error")),
            false => tolerance(device),
        };
        case.faults(&of_layer(&case.folder("given"), layer, 2).unwrap(), device, allowed)
    }));
}

fn masked_batch_norms(device: &Device) {
    if is_left_out(device) {
        return;
    }
    assert_none(Case::all("masked", device, 1).iter().flat_map(|case| {
        let layer = BatchNorm::new().affine(case.option("plain") == 0.0);
        case.faults(&of_layer(&case.folder("given"), layer, 1).unwrap(), device, |_| tolerance(device))
    }));
}

fn a_long_ctc_of_harsh_logits(device: &Device) {
    for case in Case::all("harsh", device, 0) {
        let (given, expected) = (case.folder("given"), case.folder("inference"));
        let model = of_layer(&given, CtcLoss::new().per_sample(), 2).unwrap();
        let found = infer(&model, device, &given, &["it", "it.gradient"]).unwrap();
        sextant_testing::assert_close(&case.name, values(&found["it"]), values(&expected["it"]), 1e-5);
        let gradient = values(&expected["it.gradient"]);
        let largest = gradient.iter().fold(0f32, |most, value| most.max(value.abs()));
        let (error, pytorch) =
            (relative_error(values(&found["it.gradient"]), gradient) * largest, case.option("pytorch_error"));
        println!("{} on {}: the gradient is off by {error:e}, and PyTorch's by {pytorch:e}", case.name, device.id());
        assert!(error <= if is_gpu(device) { pytorch } else { 1e-3 });
    }
}
