//! Builds LeNet, gives it random weights, and looks at one of its inner tensors.
//!
//!     cargo run --release --example lenet

use sextant::layers::{Conv, Linear, Pool, Relu};
use sextant::{Builder, Device, Tensor};

fn main() -> sextant::Result<()> {
    let mut net = Builder::new("lenet");
    let image = net.input("image", &[1, 1, 28, 28]);
    let x = net.add("conv1", Conv::new(20, 5), image);
    let x = net.add("pool1", Pool::max(2), x);
    let x = net.add("conv2", Conv::new(50, 5), x);
    let x = net.add("pool2", Pool::max(2), x);
    let x = net.add("hidden", Linear::new(500), x);
    let x = net.add("relu", Relu::new(), x);
    let x = net.add("classes", Linear::new(10), x);
    net.output("logits", x);
    let mut model = net.build()?;
    model.randomize_weights(1)?;

    let digits = Tensor::new(&[4, 1, 28, 28], vec![0.5f32; 4 * 28 * 28])?;
    let tensors = model.on(&Device::open_default()?).run_for(&[("image", digits)], &["pool2", "logits"])?;
    println!("pool2 is {:?}", tensors["pool2"].shape());
    println!("the first logits are {:?}", &tensors["logits"].values::<f32>()?[..10]);
    Ok(())
}
