//! Teaches a trained classifier new classes, from a folder with a sub-folder of photos for each. MODEL is `resnet18`
//! unless it is given. Without a folder, it first trains a LeNet on digits, and then teaches that even from odd.
//!
//!     cargo run --release --example fine_tune -- [FOLDER [MODEL]]

mod digits;

use std::ops::ControlFlow;

use sextant::{Dataset, Device, Event, Model, Trainer};

fn main() -> sextant::Result<()> {
    let (device, mut arguments) = (Device::open_default()?, std::env::args().skip(1));
    let (data, model) = match arguments.next() {
        Some(folder) => (Dataset::open(folder)?, Model::load(arguments.next().as_deref().unwrap_or("resnet18"))?),
        None => {
            let scratch = Trainer::fine_tune(&Model::load("lenet")?).data(&digits::load()?.0).epochs(2);
            (digits::drawn(1000, 2)?, scratch.fit(&device)?.model)
        }
    };

    // The new head, the solver, the schedule, the augmentation and the samples to test on are all chosen for us.
    let mut run = Trainer::fine_tune(&model).data(&data).output("tuned.sextant").start(&device)?;
    run.fit_with(|event| {
        match event {
            Event::Test(test) => {
                println!("step {:4}: accuracy {:.3}", test.iteration, test.accuracy.unwrap_or(f64::NAN))
            }
            Event::Saved(path) => println!("saved {}", path.display()),
            _ => {}
        }
        ControlFlow::Continue(())
    })?;
    Ok(())
}
