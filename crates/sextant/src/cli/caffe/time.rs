//! `sextant caffe time`: the forward and the backward time of each layer, on noise.

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};
use sextant::{Device, internal};
use sextant_formats::caffe::Net;
use sextant_graph::{ErrorKind, Model, Result, Tensor};
use sextant_runtime::{Instance, Timing};
use sextant_train::{Decay, Learner, Method, Setup, Solver, Tick};

use super::numbers::general;
use crate::cli::options::Globals;
use crate::cli::table::{self, Align};
use crate::cli::{arrays, terminal};

struct Measured {
    /// With its weights.
    model: Arc<Model>,
    timing: Timing,
    /// How many of the timing's steps are the forward pass.
    forward_steps: usize,
    /// Of all the iterations, with the copying of each batch.
    total_ms: f64,
}

fn total_ms(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64() * 1e3)
}

fn both_ways(mut model: Model, device: &Device, iterations: u64, seed: u64) -> Result<Measured> {
    let shapes = model.default_shapes()?;
    model.initialize_missing(&shapes, seed)?;
    ensure_loss(&mut model);
    let (inputs, model) = (arrays::random_inputs(&model, seed)?, Arc::new(model));
    let solver = Solver { method: Method::Sgd, decay: Decay::L2(0.0), clip: None, batches: 1 };
    let setup = Setup { solver, shapes, reported: Vec::new(), averaged: 1, seed, ranks: Default::default() };
    let mut learner = Learner::new(model.clone(), internal::target(device).fork(), setup)?;
    let read = inputs.iter().filter(|(id, _)| learner.inputs().contains(id));
    let batch: Vec<Tensor> = read.map(|(_, tensor)| tensor.clone()).collect();
    // At a rate of 0 the weights stay as they are, so no loss runs away.
    let tick = |iteration| Tick { iteration, rate: 0.0, momentum: 0.0 };
    let timing = learner.bench(tick(0), batch.clone(), true)?;
    let total_ms = total_ms(|| {
        (0..iterations).try_for_each(|iteration| learner.step(tick(iteration), || Ok(batch.clone())))?;
        // Reading a figure waits for the device.
        learner.figures().map(drop)
    })?;
    Ok(Measured { model, timing, forward_steps: learner.forward_steps(), total_ms })
}

fn forward_only(mut model: Model, device: &Device, iterations: u64, seed: u64) -> Result<Measured> {
    model.randomize_weights(seed)?;
    let (inputs, model) = (arrays::random_inputs(&model, seed)?, Arc::new(model));
    let instance = Instance::new(model.clone(), internal::target(device).fork());
    let timing = instance.bench(&inputs, true)?;
    let total_ms = total_ms(|| (0..iterations).try_for_each(|_| instance.run(&inputs, &model.outputs).map(drop)))?;
    Ok(Measured { model, forward_steps: timing.steps.len(), timing, total_ms })
}

/// The backward pass of a network that has no loss starts from the sum of its outputs.
fn ensure_loss(model: &mut Model) {
    if model.layers.iter().all(|layer| layer.training.loss_weights.iter().all(|&weight| weight == 0.0)) {
        for layer in &mut model.layers {
            let weights = layer.outputs.iter().map(|output| f32::from(model.outputs.contains(output)));
            layer.training.loss_weights = weights.collect();
        }
    }
}

/// The forward and backward time of each layer, and last, of the steps that belong to none: the loss's sum and the
/// update. A step that does the work of several layers counts for the one with the most weights, else the first.
fn by_layer(model: &Model, measured: &Measured) -> Vec<[f64; 2]> {
    let size = |index: usize| {
        let weight = model.weights.get(&model.layers[index].weight_name("weight"));
        weight.map_or(0, |weight| sextant_graph::shape::len(weight.shape()))
    };
    let mut times = vec![[0.0; 2]; model.layers.len() + 1];
    for (position, step) in measured.timing.steps.iter().enumerate() {
        let owner = step.layers.iter().map(|id| id.0).min_by_key(|&index| (std::cmp::Reverse(size(index)), index));
        times[owner.unwrap_or(model.layers.len())][usize::from(position >= measured.forward_steps)] += step.ms;
    }
    times
}

/// The net's inputs must have their shapes.
pub fn execute(Net { model, data, .. }: Net, device: &Device, iterations: u64, globals: &Globals) -> Result<()> {
    terminal::note("*** Benchmark begins ***");
    terminal::note(format!("Testing for {iterations} iterations."));
    let measured = match both_ways(model.clone(), device, iterations, globals.seed()) {
        Err(error) if !matches!(error.kind(), ErrorKind::Device | ErrorKind::Memory) => {
            let measured = forward_only(model.clone(), device, iterations, globals.seed())?;
            terminal::warning(&format!("only the forward pass is timed: {}", error.message()));
            measured
        }
        measured => measured?,
    };

    let times = by_layer(&measured.model, &measured);
    let [forward, backward] = [0, 1].map(|way| times.iter().map(|time| time[way]).sum::<f64>());
    let sources = data.iter().filter(|layer| layer.batch_size.is_some()).map(|layer| (&*layer.name, [0.0; 2]));
    let rows: Vec<_> = sources.chain(model.layers.iter().map(|layer| &*layer.name).zip(times)).collect();
    terminal::note("Average time per layer: ");
    for (name, [forward, backward]) in &rows {
        let name = format!("{name:>10}");
        terminal::tabbed_note(&name, &format!("forward: {} ms.", general(*forward)));
        terminal::tabbed_note(&name, &format!("backward: {} ms.", general(*backward)));
    }
    let (median, total) = (measured.timing.median_ms, measured.total_ms);
    terminal::note(format!("Average Forward pass: {} ms.", general(forward)));
    terminal::note(format!("Average Backward pass: {} ms.", general(backward)));
    terminal::note(format!("Average Forward-Backward: {} ms.", general(total / iterations as f64)));
    terminal::note(format!("Total Time: {} ms.", general(total)));
    terminal::note("*** Benchmark ends ***");

    if globals.json {
        let entry = |(name, [forward, backward]): &(&str, [f64; 2])| json!({ "name": name, "forward_ms": forward, "backward_ms": backward });
        terminal::json(&json!({
            "device": device.id(),
            "forward_ms": forward,
            "backward_ms": backward,
            "median_ms": median,
            "total_ms": total,
            "layers": rows.iter().map(entry).collect::<Value>(),
        }));
    } else if !terminal::shows_log_beside_results() {
        let row = |(name, [forward, backward]): (&str, [f64; 2])| {
            [name.to_owned(), format!("{forward:.3}"), format!("{backward:.3}")]
        };
        let columns = [("layer", Align::Left), ("forward ms", Align::Right), ("backward ms", Align::Right)];
        table::print(columns, rows.into_iter().chain([("in all", [forward, backward])]).map(row));
    }
    Ok(())
}
