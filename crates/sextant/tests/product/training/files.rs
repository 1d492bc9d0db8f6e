//! A small task, with a Caffe net and a solver for it.

use std::collections::BTreeMap;
use std::fs;

use crate::command::Sandbox;

/// It has all that a checkpoint must remember: random crops and flips, dropout and running statistics.
pub const NET: &str = r#"name: "bands"
layer { name: "bands" type: "Data" top: "data" top: "label" include { phase: TRAIN }
        transform_param { scale: 0.004 crop_size: 8 mirror: true } data_param { source: "train-images" batch_size: 8 } }
layer { name: "bands" type: "Data" top: "data" top: "label" include { phase: TEST }
        transform_param { scale: 0.004 crop_size: 8 } data_param { source: "test-images" batch_size: 10 } }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 4 kernel_size: 3 weight_filler { type: "xavier" } } }
layer { name: "norm" type: "BatchNorm" bottom: "conv" top: "conv" batch_norm_param { moving_average_fraction: 0.9 } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "drop" type: "Dropout" bottom: "conv" top: "conv" dropout_param { dropout_ratio: 0.2 } }
layer { name: "scores" type: "InnerProduct" bottom: "conv" top: "scores"
        inner_product_param { num_output: 3 weight_filler { type: "xavier" } } }
layer { name: "accuracy" type: "Accuracy" bottom: "scores" bottom: "label" top: "accuracy" include { phase: TEST } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "scores" bottom: "label" top: "loss" }
"#;

pub const SOLVER: &str = r#"net: "net.prototxt"
base_lr: 0.02
lr_policy: "step" gamma: 0.5 stepsize: 15
momentum: 0.9 weight_decay: 0.001
test_iter: 3 test_interval: 10
display: 5 average_loss: 3
max_iter: 40
snapshot_prefix: "bands"
random_seed: 7
"#;

/// The same numbers from the same seed.
pub fn draws(mut state: u64) -> impl FnMut() -> u32 {
    move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as u32
    }
}

fn idx(shape: &[usize], values: impl Iterator<Item = u8>) -> Vec<u8> {
    let extents = shape.iter().flat_map(|&extent| (extent as u32).to_be_bytes());
    [0, 0, 8, shape.len() as u8].into_iter().chain(extents).chain(values).collect()
}

impl Sandbox {
    /// With `net.prototxt`, `solver.prototxt`, 50 training samples and 23 test samples. Neither is a number of batches.
    pub fn for_training() -> Self {
        let sandbox = Self::new();
        sandbox.write("net.prototxt", NET);
        sandbox.write("solver.prototxt", SOLVER);
        sandbox.bands("train", [50, 1, 9, 9], 3);
        sandbox.bands("test", [23, 1, 9, 9], 3);
        sandbox
    }

    /// Writes `NAME-images` and `NAME-labels`. Each picture is noise with a bright band, whose height is its class.
    pub fn bands(&self, name: &str, shape: [usize; 4], classes: usize) {
        let ([count, channels, height, width], mut draw) = (shape, draws(shape[0] as u64));
        let pixel = |index: usize| {
            let (sample, row) = (index / (channels * height * width), index / width % height);
            (draw() % 60) as u8 + if row * classes / height == sample % classes { 190 } else { 0 }
        };
        self.write(&format!("{name}-images"), idx(&shape, (0..shape.iter().product()).map(pixel)));
        self.write(&format!("{name}-labels"), idx(&[count], (0..count).map(|sample| (sample % classes) as u8)));
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn replace(&self, name: &str, old: &str, new: &str) {
        assert!(self.read(name).contains(old));
        self.write(name, self.read(name).replace(old, new));
    }

    /// The bytes of a saved model's weights, which also shows that it opens.
    #[track_caller]
    pub fn weights(&self, model: &str) -> Vec<u8> {
        sextant::Model::load(self.path(model)).unwrap().save(self.path("weights.safetensors")).unwrap();
        fs::read(self.path("weights.safetensors")).unwrap()
    }

    /// The rows of `STEM.log.csv`.
    pub fn log(&self, stem: &str) -> Vec<BTreeMap<String, String>> {
        let mut reader = csv::Reader::from_path(self.path(&format!("{stem}.log.csv"))).unwrap();
        reader.deserialize().map(Result::unwrap).collect()
    }

    /// The iteration and the loss of the log's rows of one phase, which must be in order with none twice. Those between
    /// the solver's intervals, where a process started or ended, are left out.
    pub fn losses(&self, stem: &str, phase: &str) -> Vec<(u64, String)> {
        let rows = self.log(stem).into_iter().filter(|row| row["phase"] == phase);
        let rows: Vec<(u64, _)> = rows.map(|row| (row["iteration"].parse().unwrap(), row["loss"].clone())).collect();
        assert!(rows.is_sorted_by(|one, next| one.0 < next.0), "{rows:?}");
        rows.into_iter().filter(|row| row.0 % 5 == 0).collect()
    }
}
