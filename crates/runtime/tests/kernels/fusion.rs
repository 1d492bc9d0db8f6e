//! What the scheduler makes of the patterns that speed depends on.

use sextant_graph::primitive::{Reduction, Window};
use sextant_graph::{ErrorKind, Program, Value};
use sextant_plan::{Layout, Plan, schedule};
use sextant_runtime::cases::building::{self, conv, per_channel, softmax, window};

use crate::cases::description;

fn program(shape: &[usize], build: impl for<'g> Fn(Value<'g>) -> sextant_graph::Result<Value<'g>>) -> Program {
    building::program(shape, build).unwrap()
}

fn plan(program: &Program, layout: Layout, max_buffer_len: usize) -> sextant_graph::Result<Plan> {
    schedule(program, &description(layout, max_buffer_len))
}

fn steps(program: &Program, layout: Layout) -> Vec<String> {
    plan(program, layout, 1 << 28).unwrap().steps().map(ToString::to_string).collect()
}

#[test]
fn a_residual_block_is_its_convolutions() {
    let block = program(&[2, 8, 5, 7], |x| {
        let branch = |kernel| {
            let y = conv(x, 6, [window(kernel, 1, kernel / 2); 2], 1)?;
            y.sub(per_channel(y, 0.0)?)?.div(per_channel(y, 1.0)?)?.mul(per_channel(y, 1.0)?)?.add(per_channel(y, 0.0)?)
        };
        branch(1)?.add(branch(3)?)?.maximum(0.0)
    });
    let expected = ["conv 1x1/1 2x8x5x7 -> 2x6x5x7: mul add", "conv 3x3/1 2x8x5x7 -> 2x6x5x7: mul add add max"];
    assert_eq!(steps(&block, Layout::ChannelsFirst), expected);
}

#[test]
fn branches_write_into_their_concatenation_and_only_the_input_is_transposed() {
    let fire = program(&[2, 8, 5, 7], |x| {
        let x = conv(x, 4, [Window::POINT; 2], 1)?;
        let parts = [conv(x, 6, [Window::POINT; 2], 1)?, x.pool(Reduction::Max, [window(3, 1, 1); 2])?];
        x.graph().concat(&parts, 1)?.mean(&[2, 3])
    });
    let copies = |layout| steps(&fire, layout).iter().filter(|step| step.starts_with("copy")).count();
    assert_eq!((copies(Layout::ChannelsFirst), copies(Layout::ChannelsLast)), (0, 1));
}

#[test]
fn a_softmax_is_one_step() {
    let steps = steps(&program(&[3, 10], |x| softmax(x, &[1])), Layout::ChannelsLast);
    assert_eq!(steps, ["rows over axes [1] 3x10: row-max sub exp row-sum div"]);
}

#[test]
fn the_arena_is_reused_and_split_where_buffers_are_capped() {
    let chain = program(&[1, 4, 16, 16], |x| (0..10).try_fold(x, |x, _| conv(x, 4, [window(3, 1, 1); 2], 1)));
    // The input, which a run leaves alone, and two tensors that take turns.
    assert_eq!(plan(&chain, Layout::ChannelsFirst, 1 << 20).unwrap().blocks, [3 * 1024]);
    assert_eq!(plan(&chain, Layout::ChannelsFirst, 2500).unwrap().blocks, [2 * 1024, 1024]);
    assert_eq!(plan(&chain, Layout::ChannelsFirst, 1000).unwrap_err().kind(), ErrorKind::Memory);
}
