//! GoogLeNet as torchvision has it: with batch normalisation, and a 3x3 kernel where the paper has 5x5.

use super::IMAGENET_CLASSES;
use crate::layers::{BatchNorm, Concat, Conv, Dropout, Flatten, Linear, Pool, Relu};
use crate::{Builder, Node};

pub(super) fn googlenet(net: &mut Builder, image: Node) -> Node {
    let halve = |kernel| Pool::max(kernel).stride(2).round_up();
    let x = unit(net, "conv1", Conv::new(64, 7).stride(2).pad(3), image);
    let x = net.add("maxpool1", halve(3), x);
    let x = unit(net, "conv2", Conv::new(64, 1), x);
    let x = unit(net, "conv3", Conv::new(192, 3).pad(1), x);
    let x = net.add("maxpool2", halve(3), x);
    let x = inception(net, "inception3a", [64, 96, 128, 16, 32, 32], x);
    let x = inception(net, "inception3b", [128, 128, 192, 32, 96, 64], x);
    let x = net.add("maxpool3", halve(3), x);
    let x = inception(net, "inception4a", [192, 96, 208, 16, 48, 64], x);
    let x = inception(net, "inception4b", [160, 112, 224, 24, 64, 64], x);
    let x = inception(net, "inception4c", [128, 128, 256, 24, 64, 64], x);
    let x = inception(net, "inception4d", [112, 144, 288, 32, 64, 64], x);
    let x = inception(net, "inception4e", [256, 160, 320, 32, 128, 128], x);
    let x = net.add("maxpool4", halve(2), x);
    let x = inception(net, "inception5a", [256, 160, 320, 32, 128, 128], x);
    let x = inception(net, "inception5b", [384, 192, 384, 48, 128, 128], x);
    let x = net.add("avgpool", Pool::global_average(), x);
    let x = net.add("flatten", Flatten::new(), x);
    let x = net.add("dropout", Dropout::new(0.2), x);
    net.add("fc", Linear::new(IMAGENET_CLASSES), x)
}

fn unit(net: &mut Builder, name: &str, conv: Conv, x: Node) -> Node {
    let x = net.add(&format!("{name}.conv"), conv.bias(false), x);
    let x = net.add(&format!("{name}.bn"), BatchNorm::new().epsilon(1e-3), x);
    net.add(name, Relu::new(), x)
}

fn inception(net: &mut Builder, name: &str, channels: [usize; 6], x: Node) -> Node {
    let [direct, wide_reduced, wide, narrow_reduced, narrow, projected] = channels;
    let mut branches = vec![unit(net, &format!("{name}.branch1"), Conv::new(direct, 1), x)];
    for (branch, reduced, outputs) in [(2, wide_reduced, wide), (3, narrow_reduced, narrow)] {
        let reduced = unit(net, &format!("{name}.branch{branch}.0"), Conv::new(reduced, 1), x);
        branches.push(unit(net, &format!("{name}.branch{branch}.1"), Conv::new(outputs, 3).pad(1), reduced));
    }
    let pooled = net.add(&format!("{name}.branch4.0"), Pool::max(3).stride(1).pad(1), x);
    branches.push(unit(net, &format!("{name}.branch4.1"), Conv::new(projected, 1), pooled));
    net.add(name, Concat::new(), branches)
}
