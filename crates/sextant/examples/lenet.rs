//! Writes LeNet, trains it on MNIST, and saves it for `sextant classify`. Without a folder, it draws its own digits.
//!
//!     cargo run --release --example lenet -- [MNIST_FOLDER]

mod digits;

use sextant::layers::{Conv, CrossEntropyLoss, Linear, Pool, Relu};
use sextant::{Builder, Device, Preprocessing, Schedule, Solver, Trainer};

fn main() -> sextant::Result<()> {
    let mut net = Builder::new("lenet");
    let (image, label) = (net.input("image", &[64, 1, 28, 28]), net.input("label", &[64]));
    let x = net.add("conv1", Conv::new(20, 5), image);
    let x = net.add("pool1", Pool::max(2), x);
    let x = net.add("conv2", Conv::new(50, 5), x);
    let x = net.add("pool2", Pool::max(2), x);
    let x = net.add("ip1", Linear::new(500), x);
    let x = net.add("relu1", Relu::new(), x);
    let scores = net.add("ip2", Linear::new(10), x);
    let loss = net.add("loss", CrossEntropyLoss::new(), [scores, label]);
    net.output("scores", scores);
    net.loss(loss, 1.0);
    let mut model = net.build()?;
    model.set_preprocessing(Preprocessing::new().scale(1.0 / 255.0));

    let (train, test) = digits::load()?;
    let solver = Solver::sgd(Schedule::inverse(0.01, 1e-4, 0.75)).momentum(0.9).weight_decay(5e-4);
    let trainer = Trainer::new(&model).data(&train).test_data(&test).solver(solver).epochs(5);
    let outcome = trainer.output("lenet.sextant").fit(&Device::open_default()?)?;
    println!("accuracy {:.4}, saved as lenet.sextant", outcome.accuracy().unwrap_or(f64::NAN));
    Ok(())
}
