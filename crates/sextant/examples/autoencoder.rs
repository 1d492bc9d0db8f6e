//! Trains an autoencoder whose decoder is its encoder in reverse, and watches the run as it goes.
//!
//!     cargo run --release --example autoencoder -- [MNIST_FOLDER]

mod digits;

use std::ops::ControlFlow;

use sextant::layers::{Linear, Sigmoid, SquaredErrorLoss, Tanh};
use sextant::{Builder, Device, Event, Preprocessing, Solver, Trainer};

const PIXELS: usize = digits::SIDE * digits::SIDE;

fn main() -> sextant::Result<()> {
    let mut net = Builder::new("autoencoder");
    let image = net.input("image", &[50, PIXELS]);
    let x = net.add("encoder", Linear::new(64), image);
    let code = net.add("squash", Tanh::new(), x);
    let x = net.add("decoder", Linear::new(PIXELS), code);
    let copy = net.add("shade", Sigmoid::new(), x);
    let loss = net.add("error", SquaredErrorLoss::new(), [copy, image]);
    net.tie("decoder", "encoder");
    net.output("code", code);
    net.output("copy", copy);
    net.loss(loss, 1.0);
    let mut model = net.build()?;
    model.set_preprocessing(Preprocessing::new().scale(1.0 / 255.0));

    // The model has no input for the labels, so they are not read.
    let (train, test) = digits::load()?;
    let trainer = Trainer::new(&model).data(&train).test_data(&test).solver(Solver::adam(3e-3).slow_on_plateau(0.3, 1));
    let mut run = trainer.epochs(15).early_stopping(3).keep_best(true).start(&Device::open_default()?)?;
    let outcome = run.fit_with(|event| {
        if let Event::Test(test) = event {
            println!("after {:5} steps, squared error {:.5}", test.iteration, test.loss.unwrap_or(f64::NAN));
        }
        ControlFlow::Continue(())
    })?;
    println!("the best weights are those of step {}", outcome.best_iteration.unwrap_or(outcome.iterations));
    Ok(())
}
