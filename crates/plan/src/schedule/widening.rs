//! Whether a program should hold its images channels-last, on a device that offers it.

use sextant_graph::primitive::Primitive;
use sextant_graph::shape;

use super::constants::Constants;
use super::halves::is_planar;
use crate::Nchw;

/// The outputs from which on a convolution fills a GPU with large tiles.
const LARGE: usize = 3 << 16;

/// Whether most of the work is in large convolutions, and none has groups that are too narrow to lie channels-last.
pub fn gains(constants: &Constants) -> bool {
    let (program, mut balance) = (&*constants.program, 0i128);
    for (_, node) in program.iter().filter(|&(id, _)| !constants.contains(id)) {
        let flops = i128::from(program.flops(node));
        match node.primitive {
            Primitive::Conv { groups, .. } => {
                let (filter, output) = (node.operands[1], Nchw::of(&node.shape));
                let is_depthwise = program[filter].shape[1] == 1 && groups == output.channels;
                if groups > 1 && output.channels / groups < 16 && !(is_depthwise && constants.contains(filter)) {
                    return false;
                }
                balance += if is_planar(output) && shape::len(&node.shape) >= LARGE { flops } else { -flops };
            }
            Primitive::MatMul => balance -= flops,
            _ => {}
        }
    }
    balance > 0
}
