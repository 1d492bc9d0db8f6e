//! Runs one loaded model from several threads, which share its weights.
//!
//!     cargo run --release --example threads

use sextant::{Device, Model, Tensor};

fn main() -> sextant::Result<()> {
    let mut model = Model::load("squeezenet1_1")?;
    model.randomize_weights(1)?;
    let instance = model.on(&Device::open_default()?);

    let first_logit = |level: f32| -> sextant::Result<f32> {
        let image = Tensor::new(&[1, 3, 224, 224], vec![level; 3 * 224 * 224])?;
        Ok(instance.run(&[("image", image)])?["logits"].values()?[0])
    };
    std::thread::scope(|scope| {
        for level in [0.25, 0.5, 0.75, 1.0] {
            scope.spawn(move || println!("{level}: {:?}", first_logit(level)));
        }
    });
    Ok(())
}
