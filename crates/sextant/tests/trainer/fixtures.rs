//! The small networks and data sets that the tests train, and ways to look at the results.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::Path;

use sextant::layers::{BatchNorm, Conv, CrossEntropyLoss, Dropout, Linear, Pool, Relu};
use sextant::{Builder, Dataset, Device, Error, Event, Image, Model, Outcome, Tensor, Trainer};

pub const CLASSES: usize = 3;

pub fn cpu() -> Device {
    Device::open("cpu").unwrap()
}

/// The reference, the CPU, and the first device of each GPU API that has one; all of them in a full run.
pub fn devices() -> Vec<Device> {
    let mut ids: Vec<_> =
        Device::list().unwrap().into_iter().filter(|it| it.problem.is_none()).map(|it| it.id).collect();
    if !sextant_testing::is_full() {
        ids.dedup_by_key(|id| id.split(':').next().map(str::to_owned));
    }
    if !ids.iter().any(|id| id.starts_with("opencl")) {
        sextant_testing::skip("an OpenCL device");
    }
    ids.iter().map(|id| Device::open(id).unwrap()).collect()
}

/// Numbers from -1 to 1 that look random.
pub fn noise(seed: usize, len: usize) -> Vec<f32> {
    (0..len).map(|index| ((index * index * 31 + index * 977 + seed * 7919) % 2003) as f32 / 1001.0 - 1.0).collect()
}

/// Pictures of 3x9x9, in which the channel of the class is the brightest, and their labels.
pub fn pictures(count: usize) -> (Vec<f32>, Vec<f32>) {
    let mut pixels = noise(count, count * 3 * 81);
    for (plane, values) in pixels.chunks_mut(81).enumerate() {
        values.iter_mut().for_each(|value| *value += f32::from(plane % 3 == plane / 3 % CLASSES));
    }
    (pixels, (0..count).map(|index| (index % CLASSES) as f32).collect())
}

pub fn tensors((pixels, labels): (Vec<f32>, Vec<f32>)) -> [(&'static str, Tensor); 2] {
    let count = labels.len();
    [("image", Tensor::new(&[count, 3, 9, 9], pixels).unwrap()), ("label", Tensor::new(&[count], labels).unwrap())]
}

pub fn dataset(samples: (Vec<f32>, Vec<f32>)) -> Dataset {
    Dataset::from_tensors(&tensors(samples)).unwrap()
}

/// A classifier of [`pictures`]. If it is `restless`, it has a batch norm and dropout.
pub fn network(side: usize, restless: bool, loss: CrossEntropyLoss) -> Model {
    let mut net = Builder::new("small");
    let (image, label) = (net.input("image", &[5, 3, side, side]), net.input("label", &[5]));
    let mut x = net.add("conv", Conv::new(4, 3), image);
    if restless {
        x = net.add("norm", BatchNorm::new(), x);
        x = net.add("drop", Dropout::new(0.25), x);
    }
    x = net.add("relu", Relu::new(), x);
    x = net.add("pool", Pool::max(2), x);
    let scores = net.add("fc", Linear::new(CLASSES), x);
    let loss = net.add("loss", loss, [scores, label]);
    net.output("scores", scores);
    net.loss(loss, 1.0);
    net.build().unwrap()
}

pub fn calm() -> Model {
    network(9, false, CrossEntropyLoss::new())
}

/// A folder for each name, with pictures that are tinted in the channel of its position.
pub fn write_photos(folder: &Path, names: &[(&str, usize)], each: usize) {
    for &(name, channel) in names {
        std::fs::create_dir_all(folder.join(name)).unwrap();
        for index in 0..each {
            let (width, height) = (14 + index % 5, 17 - index % 3);
            let shade = |(at, grain): (usize, f32)| (90.0 + 40.0 * grain + 80.0 * f32::from(at % 3 == channel)) as u8;
            let pixels = noise(index, width * height * 3).into_iter().enumerate().map(shade).collect();
            Image::from_rgb(width, height, pixels).unwrap().save(folder.join(format!("{name}/{index}.png"))).unwrap();
        }
    }
}

pub type Values = BTreeMap<String, Vec<f32>>;

/// Every tensor in a `.sextant` or `.safetensors` file, a checkpoint's too.
pub fn stored(path: &Path) -> Values {
    let values = |weight: sextant_graph::Weight| weight.load().unwrap().values::<f32>().unwrap().to_vec();
    sextant_formats::safetensors::read(path).unwrap().into_iter().map(|(name, one)| (name, values(one))).collect()
}

pub fn weights(model: &Model) -> Values {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("weights.safetensors");
    model.save(&path).unwrap();
    stored(&path)
}

/// Trains until the observer stops the run after this step.
pub fn stopped_at(trainer: &Trainer, device: &Device, last: u64) -> Outcome {
    let observer = |event: Event<'_>| match event {
        Event::Step(step) if step == last => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    trainer.start(device).unwrap().fit_with(observer).unwrap()
}

#[track_caller]
pub fn assert_says(error: &Error, parts: &[&str]) {
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "expected {parts:?} in: {error}");
}
