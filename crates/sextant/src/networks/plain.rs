//! The networks that are one chain of layers.

use super::IMAGENET_CLASSES;
use crate::layers::{Conv, Dropout, Flatten, Linear, Pool, Relu};
use crate::{Builder, Node};

/// Caffe's LeNet. The layers are numbered as in a `torch.nn.Sequential`.
pub(super) fn lenet(net: &mut Builder, image: Node) -> Node {
    let x = net.add("0", Conv::new(20, 5), image);
    let x = net.add("1", Pool::max(2), x);
    let x = net.add("2", Conv::new(50, 5), x);
    let x = net.add("3", Pool::max(2), x);
    let x = net.add("4", Flatten::new(), x);
    let x = net.add("5", Linear::new(500), x);
    let x = net.add("6", Relu::new(), x);
    net.add("7", Linear::new(10), x)
}

/// The AlexNet of one tower. torchvision's adaptive pooling to 6x6 is left out: from 223 to 254 pixels it does nothing.
pub(super) fn alexnet(net: &mut Builder, image: Node) -> Node {
    let convolutions = [
        (0, Conv::new(64, 11).stride(4).pad(2), true),
        (3, Conv::new(192, 5).pad(2), true),
        (6, Conv::new(384, 3).pad(1), false),
        (8, Conv::new(256, 3).pad(1), false),
        (10, Conv::new(256, 3).pad(1), true),
    ];
    let mut x = image;
    for (index, conv, pooled) in convolutions {
        x = net.add(&format!("features.{index}"), conv, x);
        x = net.add(&format!("features.{}", index + 1), Relu::new(), x);
        if pooled {
            x = net.add(&format!("features.{}", index + 2), Pool::max(3).stride(2), x);
        }
    }
    x = net.add("flatten", Flatten::new(), x);
    for index in [0, 3] {
        x = net.add(&format!("classifier.{index}"), Dropout::new(0.5), x);
        x = net.add(&format!("classifier.{}", index + 1), Linear::new(4096), x);
        x = net.add(&format!("classifier.{}", index + 2), Relu::new(), x);
    }
    net.add("classifier.6", Linear::new(IMAGENET_CLASSES), x)
}

/// Network in Network for ImageNet, with the layer names of its authors' Caffe model.
pub(super) fn nin(net: &mut Builder, image: Node) -> Node {
    let point = |outputs| Conv::new(outputs, 1);
    let blocks = [
        [("conv1", Conv::new(96, 11).stride(4)), ("cccp1", point(96)), ("cccp2", point(96))],
        [("conv2", Conv::new(256, 5).pad(2)), ("cccp3", point(256)), ("cccp4", point(256))],
        [("conv3", Conv::new(384, 3).pad(1)), ("cccp5", point(384)), ("cccp6", point(384))],
        [
            ("conv4-1024", Conv::new(1024, 3).pad(1)),
            ("cccp7-1024", point(1024)),
            ("cccp8-1024", point(IMAGENET_CLASSES)),
        ],
    ];
    let mut x = image;
    for (index, block) in blocks.into_iter().enumerate() {
        if index > 0 {
            x = net.add(&format!("pool{index}"), Pool::max(3).stride(2).round_up(), x);
        }
        if index == 3 {
            x = net.add("drop", Dropout::new(0.5), x);
        }
        for (name, conv) in block {
            x = net.add(name, conv, x);
            x = net.add(&format!("{name}.relu"), Relu::new(), x);
        }
    }
    x = net.add("pool4", Pool::global_average(), x);
    net.add("flatten", Flatten::new(), x)
}
