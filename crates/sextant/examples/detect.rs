//! Draws what a Caffe SSD finds. The preprocessing is that of WeChat's QR-code detector.
//!
//!     cargo run --release --example detect -- detect.prototxt photo.jpg boxes.png

use sextant::{Device, Image, Model, Preprocessing};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [net, photo, drawing] = arguments.as_slice() else {
        return Err("give a .prototxt, a photo, and a .png to write".into());
    };
    let mut model = Model::load(net)?;
    model.set_preprocessing(Preprocessing::new().scale(1.0 / 255.0));
    let detector = model.on(&Device::open_default()?);

    let image = Image::open(photo)?;
    let found = detector.detect(&image, 0.5)?;
    println!("{found:#?}");
    Ok(detector.draw(&image, &found)?.save(drawing)?)
}
