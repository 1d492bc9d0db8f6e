//! What the scheduler makes of the patterns that speed depends on.

use sextant_graph::primitive::{Reduction, Window};
use sextant_graph::{ErrorKind, Graph, Program, Value};
use sextant_plan::{Layout, Plan, schedule};
use sextant_runtime::cases::building::{self, conv, per_channel, softmax, window};

use crate::answers::{random_inputs, reference};
use crate::cases::description;
use crate::devices::{self, Watched, assert_same};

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

/// The plan for the gradients of the input and the filters of `build`, given that of its output.
fn backward(
    build: impl for<'g> Fn(Value<'g>, &mut dyn FnMut(Value<'g>, Window) -> Value<'g>) -> sextant_graph::Result<Value<'g>>,
) -> Vec<String> {
    let graph = Graph::default();
    let mut variables = vec![graph.input(&[2, 8, 9, 11]).unwrap()];
    let y = build(variables[0], &mut |x, window| {
        variables.push(graph.input(&[8, 8, window.kernel, window.kernel]).unwrap());
        x.conv(variables[variables.len() - 1], [window; 2], 1).unwrap()
    })
    .unwrap();
    let gradients = y.mul(graph.input(&y.shape()).unwrap()).unwrap().gradients(&variables).unwrap();
    let program = graph.program(&gradients.into_iter().flatten().collect::<Vec<_>>());
    let plan = plan(&Program { trusts_indices: true, ..program }, Layout::ChannelsFirst, 1 << 28).unwrap();
    assert_eq!(plan.tasks.len(), plan.steps().count(), "a step runs on the host");
    plan.steps().map(ToString::to_string).collect()
}

#[test]
fn a_mask_and_a_residual_sum_join_the_gradient_of_the_input() {
    let steps = backward(|x, conv| {
        let x = conv(x, Window::POINT).maximum(0.0)?;
        let inner = conv(x, window(3, 1, 1)).maximum(0.0)?;
        conv(inner, window(5, 1, 2)).add(x)
    });
    let convolutions: Vec<_> = steps.iter().filter(|step| step.starts_with("conv")).collect();
    let expected = [
        "conv 1x1/1 2x8x9x11 -> 2x8x9x11: max",
        "conv 3x3/1 2x8x9x11 -> 2x8x9x11: max",
        "conv 5x5/1 2x8x9x11 -> 2x8x9x11: greater select",
        "conv 3x3/1 2x8x9x11 -> 2x8x9x11: add greater select",
        "conv 1x1/1 2x8x9x11 -> 2x8x9x11",
    ];
    assert_eq!(convolutions, expected);
    // The others are the gradients of the three filters.
    assert_eq!(steps.len(), expected.len() + 3, "{steps:?}");
}

#[test]
fn a_stride_makes_a_convolution_of_each_phase_with_its_own_taps() {
    let steps = backward(|x, conv| Ok(conv(x.maximum(0.0)?, window(3, 2, 1))));
    let phases: Vec<_> = steps.iter().filter(|step| step.starts_with("conv")).collect();
    let expected = [
        "conv 1x1/1 2x8x5x6 -> 2x8x5x6: greater select",
        "conv 1x2/1 2x8x5x6 -> 2x8x5x5: greater select",
        "conv 2x1/1 2x8x5x6 -> 2x8x4x6: greater select",
        "conv 2x2/1 2x8x5x6 -> 2x8x4x5: greater select",
    ];
    assert_eq!(phases, expected);
}

#[test]
fn a_mask_joins_the_gradient_of_a_pooling_and_indices_stay_on_the_device() {
    let steps = backward(|x, conv| {
        let pooled = conv(x, Window::POINT).maximum(0.0)?.pool(Reduction::Max, [window(3, 2, 0); 2])?;
        pooled.gather(1, x.graph().input(&[2, 1, 4, 5])?)
    });
    assert_eq!(steps[1..3], ["scatter along axis 1 2x8x4x5", "max pool gradient 3x3/2 2x8x9x11: greater select"]);
    assert_eq!(steps.len(), 5, "{steps:?}");
}

#[test]
fn hard_swishes_and_their_near_misses_are_right_on_the_cpu() {
    type Tail = for<'g> fn(Value<'g>) -> sextant_graph::Result<Value<'g>>;
    let tails: [Tail; 5] = [
        |x| x.mul(x.mul(0.4)?.add(0.5)?.maximum(0.0)?.minimum(1.0)?),
        |x| x.mul(1.5)?.add(0.25).and_then(|x| x.add(1.0)?.maximum(0.0)?.minimum(2.0)?.mul(x)?.div(6.0)?.add(-0.5)),
        |x| x.mul(per_channel(x, 1.0)?).and_then(|x| x.mul(x.maximum(-0.5)?.minimum(0.75)?)?.mul(3.0)),
        |x| x.mul(2.0)?.mul(x.add(0.5)?.maximum(0.0)?.minimum(1.0)?),
        |x| x.mul(x.add(per_channel(x, 0.0)?)?.maximum(0.0)?.minimum(1.0)?),
    ];
    for ((index, tail), groups) in tails.into_iter().enumerate().flat_map(|tail| [(tail, 1), (tail, 19)]) {
        let built = program(&[2, 19, 7, 11], |x| tail(conv(x, 19, [window(3, 1, 1); 2], groups)?));
        let inputs = random_inputs(&built, 1);
        for device in devices::cpus() {
            let actual = Watched::run(&device, None, &built, &inputs).unwrap();
            assert_same(&format!("tail {index} in {groups} groups"), &actual, &reference(&built, &inputs), 2e-5);
        }
    }
}
