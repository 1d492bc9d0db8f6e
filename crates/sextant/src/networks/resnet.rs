//! ResNet as torchvision and timm have it: a bottleneck's stride is in its 3x3 convolution.

use super::IMAGENET_CLASSES;
use crate::layers::{Add, BatchNorm, Conv, Flatten, Linear, Pool, Relu};
use crate::{Builder, Node};

#[derive(Clone, Copy, PartialEq)]
enum Block {
    Basic,
    Bottleneck,
}

pub(super) fn resnet18(net: &mut Builder, image: Node) -> Node {
    resnet(net, image, Block::Basic, [2, 2, 2, 2])
}

pub(super) fn resnet50(net: &mut Builder, image: Node) -> Node {
    resnet(net, image, Block::Bottleneck, [3, 4, 6, 3])
}

fn resnet(net: &mut Builder, image: Node, block: Block, depths: [usize; 4]) -> Node {
    let mut x = net.add("conv1", Conv::new(64, 7).stride(2).pad(3).bias(false), image);
    x = net.add("bn1", BatchNorm::new(), x);
    x = net.add("relu", Relu::new(), x);
    x = net.add("maxpool", Pool::max(3).stride(2).pad(1), x);
    for (stage, depth) in depths.into_iter().enumerate() {
        for index in 0..depth {
            let (width, stride) = (64 << stage, if stage > 0 && index == 0 { 2 } else { 1 });
            let square = || Conv::new(width, 3).pad(1);
            let (path, outputs) = match block {
                Block::Basic => (vec![square().stride(stride), square()], width),
                Block::Bottleneck => {
                    (vec![Conv::new(width, 1), square().stride(stride), Conv::new(4 * width, 1)], 4 * width)
                }
            };
            let changes_shape = index == 0 && (stage > 0 || block == Block::Bottleneck);
            let projection = changes_shape.then(|| Conv::new(outputs, 1).stride(stride));
            x = residual(net, &format!("layer{}.{index}", stage + 1), path, projection, x);
        }
    }
    x = net.add("avgpool", Pool::global_average(), x);
    x = net.add("flatten", Flatten::new(), x);
    net.add("fc", Linear::new(IMAGENET_CLASSES), x)
}

fn residual(net: &mut Builder, name: &str, path: Vec<Conv>, projection: Option<Conv>, input: Node) -> Node {
    let (mut x, mut shortcut) = (input, input);
    if let Some(conv) = projection {
        shortcut = net.add(&format!("{name}.downsample.0"), conv.bias(false), shortcut);
        shortcut = net.add(&format!("{name}.downsample.1"), BatchNorm::new(), shortcut);
    }
    for (number, conv) in (1..).zip(path) {
        if number > 1 {
            x = net.add(&format!("{name}.relu{}", number - 1), Relu::new(), x);
        }
        x = net.add(&format!("{name}.conv{number}"), conv.bias(false), x);
        x = net.add(&format!("{name}.bn{number}"), BatchNorm::new(), x);
    }
    x = net.add(&format!("{name}.add"), Add::new(), [x, shortcut]);
    net.add(name, Relu::new(), x)
}
