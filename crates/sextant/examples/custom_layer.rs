//! Writes a layer and a loss from tensor operations, and trains them in a loop of its own, on batches that it makes.
//!
//!     cargo run --release --example custom_layer

use sextant::layers::{Formula, Linear};
use sextant::{Builder, Device, Filler, Schedule, Solver, Tensor, Trainer};

const BATCH: usize = 64;
const STEPS: u64 = 2000;

fn curve(x: f32) -> f32 {
    (3.0 * x).sin() + 0.5 * x
}

fn main() -> sextant::Result<()> {
    // Swish, with a steepness for each feature that is learned. Its gradients need no code.
    let swish = || {
        Formula::new(|f, [x]| {
            let steepness = f.weight("steepness", [x.extent(1)], Filler::constant(2.0));
            x * (steepness * x).sigmoid()
        })
    };
    // Huber's loss: square near the target and linear far from it, so that outliers pull less.
    let huber = Formula::new(|_, [guess, target]| {
        let gap = (guess - target).abs();
        gap.less(0.1).select(gap * gap / 0.2, gap - 0.05).mean_all()
    });

    let mut net = Builder::new("curve");
    let (x, y) = (net.input("x", &[BATCH, 1]), net.input("y", &[BATCH, 1]));
    let hidden = net.add("first", Linear::new(32), x);
    let hidden = net.add("swish1", swish(), hidden);
    let hidden = net.add("second", Linear::new(32), hidden);
    let hidden = net.add("swish2", swish(), hidden);
    let guess = net.add("last", Linear::new(1), hidden);
    let loss = net.add("huber", huber, [guess, y]);
    net.output("guess", guess);
    net.loss(loss, 1.0);

    let device = Device::open_default()?;
    let mut run =
        Trainer::new(&net.build()?).solver(Solver::adam(Schedule::cosine(0.02, 0.0, STEPS))).start(&device)?;
    for step in 1..=STEPS {
        // Points that spread evenly from -2 to 2. One in sixteen is far off the curve.
        let place = |index: u64| ((step * BATCH as u64 + index) as f64 * 0.618_033_988_75).fract() as f32 * 4.0 - 2.0;
        let x: Vec<f32> = (0..BATCH as u64).map(place).collect();
        let y = x.iter().enumerate().map(|(index, &x)| curve(x) + if index % 16 == 0 { 5.0 } else { 0.0 }).collect();
        run.step(&[("x", Tensor::new(&[BATCH, 1], x)?), ("y", Tensor::new::<f32>(&[BATCH, 1], y)?)])?;
        if step % 500 == 0 {
            println!("step {step}: loss {:.4}", run.loss()?.unwrap_or(f64::NAN));
        }
    }

    let places = vec![-1.5f32, -0.5, 0.5, 1.5];
    let outputs = run.model()?.on(&device).run(&[("x", Tensor::new(&[4, 1], places.clone())?)])?;
    for (x, guess) in places.into_iter().zip(outputs["guess"].values::<f32>()?) {
        println!("at {x:4}: {guess:6.3}, and the curve has {:6.3}", curve(x));
    }
    Ok(())
}
