//! SqueezeNet.

use super::IMAGENET_CLASSES;
use crate::layers::{Concat, Conv, Dropout, Flatten, Pool, Relu};
use crate::{Builder, Node};

/// The channels that each fire module squeezes to. It expands them to eight times as many.
const SQUEEZES: [usize; 8] = [16, 16, 32, 32, 48, 48, 64, 64];

pub(super) fn version_1_0(net: &mut Builder, image: Node) -> Node {
    squeezenet(net, image, Conv::new(96, 7), [0, 3, 7])
}

pub(super) fn version_1_1(net: &mut Builder, image: Node) -> Node {
    squeezenet(net, image, Conv::new(64, 3), [0, 2, 4])
}

fn squeezenet(net: &mut Builder, image: Node, stem: Conv, pools_before: [usize; 3]) -> Node {
    let mut count = 0;
    let mut next_name = || {
        count += 1;
        format!("features.{}", count - 1)
    };
    let mut x = net.add(&next_name(), stem.stride(2), image);
    x = net.add(&next_name(), Relu::new(), x);
    for (index, squeeze) in SQUEEZES.into_iter().enumerate() {
        if pools_before.contains(&index) {
            x = net.add(&next_name(), Pool::max(3).stride(2).round_up(), x);
        }
        x = fire(net, &next_name(), squeeze, x);
    }
    x = net.add("classifier.0", Dropout::new(0.5), x);
    x = net.add("classifier.1", Conv::new(IMAGENET_CLASSES, 1), x);
    x = net.add("classifier.2", Relu::new(), x);
    x = net.add("classifier.3", Pool::global_average(), x);
    net.add("flatten", Flatten::new(), x)
}

fn fire(net: &mut Builder, name: &str, squeeze: usize, x: Node) -> Node {
    let mut rectified = |part: &str, conv: Conv, x: Node| {
        let x = net.add(&format!("{name}.{part}"), conv, x);
        net.add(&format!("{name}.{part}_activation"), Relu::new(), x)
    };
    let x = rectified("squeeze", Conv::new(squeeze, 1), x);
    let narrow = rectified("expand1x1", Conv::new(4 * squeeze, 1), x);
    let wide = rectified("expand3x3", Conv::new(4 * squeeze, 3).pad(1), x);
    net.add(name, Concat::new(), [narrow, wide])
}
