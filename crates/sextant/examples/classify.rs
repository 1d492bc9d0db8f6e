//! Names what photos show, with a ResNet-18 whose weights are downloaded on first use.
//!
//!     cargo run --release --example classify -- photo.jpg

use sextant::{Device, Image, Model};

fn main() -> sextant::Result<()> {
    let resnet = Model::load("resnet18")?.on(&Device::open_default()?);
    for path in std::env::args().skip(1) {
        println!("{path}");
        for prediction in resnet.classify(&Image::open(&path)?, 3)? {
            println!("  {:.3} {}", prediction.probability, prediction.label.unwrap_or_default());
        }
    }
    Ok(())
}
