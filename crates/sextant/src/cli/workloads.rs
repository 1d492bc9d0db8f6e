//! The sequence models that `benchmarks/run` times. The command that writes them is hidden, and no part of the interface.

use std::path::PathBuf;

use clap::Args;
use sextant::layers::{BatchNorm, Conv, CtcLoss, Gru, Linear, Lstm, Permute, Relu, SquaredErrorLoss};
use sextant::{Builder, Node};
use sextant_graph::{Error, Result};

/// Frames, label length, classes and batch: the sizes in warp-ctc's benchmark.
const CTC_SIZES: [[usize; 4]; 4] = [[150, 40, 28, 32], [150, 40, 28, 256], [150, 20, 5000, 32], [150, 20, 5000, 256]];

#[derive(Args)]
pub struct Workloads {
    /// Where the .sextant files go
    folder: PathBuf,
}

impl Workloads {
    pub fn execute(&self, seed: u64) -> Result<()> {
        std::fs::create_dir_all(&self.folder).map_err(|cause| Error::io("create", &self.folder, cause))?;
        let trained =
            [forecaster("lstm_small", [10, 40, 1], 32, 1), forecaster("lstm_medium", [200, 32, 64], 256, 2), speech()];
        for net in trained.into_iter().chain(CTC_SIZES.map(ctc)) {
            let mut model = net.build()?;
            model.randomize_weights(seed)?;
            model.save(self.folder.join(format!("{}.sextant", model.name())))?;
        }
        Ok(())
    }
}

fn finish(mut net: Builder, output: Node, loss: Node) -> Builder {
    net.output("output", output);
    net.loss(loss, 1.0);
    net
}

fn forecaster(name: &str, input: [usize; 3], hidden: usize, layers: usize) -> Builder {
    let mut net = Builder::new(name);
    let (x, target) = (net.input("x", &input), net.input("target", &[input[1], 1]));
    let lstm = Lstm::new(hidden).layers(layers);
    let [_, state] = net.add_with_results("lstm", lstm.clone(), x);
    let last = net.add("last", lstm.last_layer(), state);
    let forecast = net.add("head", Linear::new(1), last);
    let loss = net.add("loss", SquaredErrorLoss::new(), [forecast, target]);
    finish(net, forecast, loss)
}

fn speech() -> Builder {
    let mut net = Builder::new("speech_ctc");
    let (mut x, labels) = (net.input("x", &[32, 1, 80, 400]), net.input("labels", &[32, 40]));
    for (index, stride) in [(0, [2, 2]), (3, [2, 1])] {
        x = net.add(&format!("front.{index}"), Conv::new(32, [11, 5]).stride(stride).pad([5, 2]), x);
        x = net.add(&format!("front.{}", index + 1), BatchNorm::new(), x);
        x = net.add(&format!("front.{}", index + 2), Relu::new(), x);
    }
    x = net.add("frames", Permute::new([3, 0, 1, 2]), x);
    x = net.add("gru", Gru::new(256).layers(3).bidirectional(), x);
    let logits = net.add("head", Linear::new(29).axis(-1), x);
    let loss = net.add("loss", CtcLoss::new(), [logits, labels]);
    finish(net, logits, loss)
}

fn ctc([frames, length, classes, batch]: [usize; 4]) -> Builder {
    let mut net = Builder::new(&format!("t{frames}_l{length}_a{classes}_b{batch}"));
    let (logits, labels) = (net.input("logits", &[frames, batch, classes]), net.input("labels", &[batch, length]));
    let inputs = [logits, labels, net.input("lengths", &[batch]), net.input("label_lengths", &[batch])];
    let [losses, gradient] = net.add_with_results("ctc", CtcLoss::new().per_sample(), inputs);
    net.output("losses", losses);
    net.output("gradient", gradient);
    net
}
