//! The gradient of every primitive and every layer, against finite differences on the reference.

use sextant_graph::layers::*;
use sextant_graph::primitive::{Primitive, Range, Reduction, Window};
use sextant_graph::{
    ErrorKind, Graph, Model, NodeId, Program, Result, Stage, Tensor, Value, Weight, lower, lower_for_training,
};
use sextant_reference::Evaluation;
use sextant_runtime::Choice;
use sextant_runtime::cases::building::{softmax, window};
use sextant_testing::assert_close;

use crate::cases::load_cases;
use crate::evaluation::{open, values};
use crate::scratch::net;

fn random(shape: &[usize], seed: u64) -> Tensor {
    Weight::uniform(shape, seed, 0.0, 2.0).unwrap().load().unwrap()
}

/// The sum of the elements under random weights, so that no error in one can be made up for by another.
fn weighted(y: Value<'_>) -> Result<Value<'_>> {
    let weights = y.graph().constant(&y.shape(), values(&random(&y.shape(), 99)).to_vec())?;
    y.mul(weights)?.sum(&(0..y.shape().len()).collect::<Vec<_>>())
}

/// The program's one output, with `value` in place of a node's own.
fn loss_with(program: &Program, inputs: &[Tensor], node: NodeId, value: &Tensor) -> f64 {
    let mut evaluation = Evaluation::new(program, inputs);
    for (id, _) in program.iter() {
        evaluation.advance(&[]).unwrap();
        if id == node {
            evaluation.overrule(id, value).unwrap();
        }
    }
    evaluation.unrounded(program.outputs[0].node)[0]
}

/// The elements whose gradients were compared, and those left out because the function has a corner there.
#[derive(Debug, Default)]
struct Tally {
    smooth: usize,
    corners: usize,
}

/// Checks up to `most` elements of each input and weight that the first output varies with.
fn check(what: &str, program: Program, inputs: &[Tensor], most: usize, tally: &mut Tally) {
    let output = program.outputs[0].node;
    let graph = Graph::from(program);
    let program = graph.program(&[weighted(graph.value(output)).unwrap()]);
    let graph = Graph::from(program.clone());
    for (id, node) in program.iter() {
        let at = match &node.primitive {
            Primitive::Input(index) => inputs[*index].clone(),
            Primitive::Parameter(parameter) => parameter.weight.as_ref().unwrap().load().unwrap(),
            _ => continue,
        };
        let gradient = graph.value(program.outputs[0].node).gradients(&[graph.value(id)]).unwrap()[0];
        let gradient = gradient
            .map(|gradient| sextant_reference::evaluate(&graph.program(&[gradient]), inputs, &|_, error| error));
        // Labels and indices have none, and cannot be nudged.
        let Some(gradient) = gradient.map(|outputs| outputs.unwrap().remove(0)) else { continue };
        assert_eq!(gradient.shape(), at.shape(), "{what}");
        let middle = loss_with(&program, inputs, id, &at);
        for index in (0..at.len()).step_by(at.len().div_ceil(most).max(1) | 1) {
            let slope = |step: f32| {
                let mut nudged = values(&at).to_vec();
                nudged[index] += step * nudged[index].abs().max(1.0);
                let distance = f64::from(nudged[index]) - f64::from(values(&at)[index]);
                (loss_with(&program, inputs, id, &Tensor::new(at.shape(), nudged).unwrap()) - middle) / distance
            };
            let (left, right, found) = (slope(-1e-6), slope(1e-6), f64::from(values(&gradient)[index]));
            let scale = 1.0 + left.abs().min(right.abs());
            assert!(found.is_finite(), "{what}: element {index} of {node}");
            if (left - right).abs() > 1e-2 * scale {
                tally.corners += 1;
                continue;
            }
            let expected = (left + right) / 2.0;
            assert!((found - expected).abs() < 1e-5 * scale, "{what}: {found} for {expected} at {index} of {node}");
            tally.smooth += 1;
        }
    }
}

const UNEVEN: [Window; 2] =
    [Window { kernel: 3, stride: 2, dilation: 2, pad_before: 1, pad_after: 4 }, window(2, 3, 1)];

type Formula = for<'g> fn(Value<'g>, Value<'g>) -> Result<Value<'g>>;

/// A gradient as a function in its own right.
fn first_gradient<'g>(y: Value<'g>, variable: Value<'g>) -> Result<Value<'g>> {
    Ok(weighted(y.tanh()?)?.gradients(&[variable])?[0].unwrap())
}

const FORMULAS: &[(&str, &[usize], &[usize], Formula)] = &[
    ("sums and products", &[3, 1, 5], &[2, 1], |a, b| a.add(b)?.mul(a)?.sub(b)?.neg()),
    ("quotients", &[3, 1], &[1, 5], |a, b| a.div(b.abs()?.add(0.5)?)),
    ("exp, log, sqrt and tanh", &[7], &[7], |a, b| a.exp()?.add(b.abs()?.sqrt()?)?.log()?.tanh()),
    ("powers", &[3, 5], &[5], |a, b| a.abs()?.add(0.1)?.pow(b)?.add(a.pow(3.0)?)),
    ("maxima and minima", &[3, 5], &[3, 1], |a, b| a.maximum(b)?.mul(b.minimum(a)?.exp()?)),
    ("selection", &[3, 5], &[5], |a, b| a.greater(b)?.select(a.mul(a)?, b)?.add(a.equal(b)?)),
    ("a root that is not selected", &[3, 5], &[5], |a, b| a.greater(0.0)?.select(a.sqrt()?, b)),
    ("reductions", &[2, 3, 5], &[2, 3, 5], |a, b| a.max(&[0, 2])?.mul(b.mean(&[1])?)),
    ("softmax", &[2, 7, 3], &[1], |a, b| softmax(a.mul(b)?, &[1])),
    ("views", &[2, 3, 5], &[3, 1], |a, b| a.permute(&[2, 0, 1])?.reshape(&[2, 3, 5])?.mul(b.broadcast(&[2, 3, 5])?)),
    ("slices", &[2, 11, 3], &[2, 7, 3], |a, b| {
        a.slice(1, Range { start: 2, len: 3, step: 4 })?.mul(b.narrow(1, 1, 3)?)
    }),
    ("concatenation", &[2, 3], &[2, 5], |a, b| {
        a.graph().concat(&[a, b, a.narrow(1, 0, 0)?, a], 1)?.pad(0, [1, 2], 0.5)
    }),
    ("matrix product", &[3, 7], &[5, 7], |a, b| a.matmul(b)),
    ("tied weights", &[3, 7], &[5, 7], |a, b| a.matmul(b)?.tanh()?.matmul(b.permute(&[1, 0])?)),
    ("convolution", &[2, 6, 7, 5], &[9, 2, 3, 2], |a, b| a.conv(b, UNEVEN, 3)),
    ("max pooling", &[2, 3, 7, 5], &[1], |a, b| a.pool(Reduction::Max, [window(3, 2, 1), window(2, 1, 0)])?.mul(b)),
    ("sum pooling", &[2, 3, 7, 5], &[1], |a, b| a.pool(Reduction::Sum, UNEVEN)?.mul(b)),
    ("gather", &[5, 3], &[4, 1], |a, b| a.gather(0, a.graph().constant(&[4, 1], vec![4.0, 0.0, 4.0, 2.0])?)?.mul(b)),
    ("gather by rank", &[1, 7], &[3, 7], |a, b| a.gather(1, b.top_k(1, 2)?)?.mul(b.narrow(1, 0, 2)?)),
    ("a convolution's input gradient", &[2, 6, 7, 5], &[9, 2, 3, 2], |a, b| first_gradient(a.conv(b, UNEVEN, 3)?, a)),
    ("a convolution's filter gradient", &[2, 6, 7, 5], &[9, 2, 3, 2], |a, b| first_gradient(a.conv(b, UNEVEN, 3)?, b)),
    ("a sum pooling's gradient", &[2, 3, 7, 5], &[1], |a, b| {
        first_gradient(a.pool(Reduction::Sum, UNEVEN)?.mul(b)?, a)
    }),
    ("a gather's gradient", &[3, 7], &[1], |a, b| first_gradient(a.gather(1, a.top_k(1, 2)?)?.mul(b)?, a)),
];

#[test]
fn every_primitive_matches_finite_differences() {
    for &(name, first, second, formula) in FORMULAS {
        let (graph, inputs, mut tally) = (Graph::default(), [random(first, 1), random(second, 2)], Tally::default());
        let y = formula(graph.input(first).unwrap(), graph.input(second).unwrap()).unwrap();
        check(name, graph.program(&[y]), &inputs, usize::MAX, &mut tally);
        assert_eq!((tally.smooth, tally.corners), (inputs[0].len() + inputs[1].len(), 0), "{name}");
    }
}

/// The program of a stage, and its inputs. That of training takes one more, for its random values.
fn lowered(model: &Model, stage: &Stage, mut inputs: Vec<Tensor>, is_training: bool) -> (Program, Vec<Tensor>) {
    let shapes: Vec<_> = inputs.iter().map(|input| input.shape().to_vec()).collect();
    if !is_training {
        return (lower(model, stage, &shapes).unwrap(), inputs);
    }
    inputs.push(Tensor::new(&[], vec![3.0f32]).unwrap());
    (lower_for_training(model, stage, &shapes).unwrap().program, inputs)
}

#[test]
fn every_layer_matches_finite_differences() {
    check_cases(false);
}

#[test]
fn every_layer_in_training_matches_finite_differences() {
    check_cases(true);
}

fn check_cases(is_training: bool) {
    let mut tally = Tally::default();
    for case in load_cases() {
        let model = &case.model;
        let given = |input: &sextant_graph::Input| {
            case.inputs.iter().find(|(name, _)| name == model.tensor_name(input.tensor)).unwrap().1.to_f32().unwrap()
        };
        let inputs: Vec<Tensor> = model.inputs.iter().map(given).collect();
        if is_training && model.layers.iter().any(|layer| layer.op.as_lower().decides_shape()) {
            continue;
        }
        for (name, _) in &case.expected {
            let stage = Stage { outputs: vec![model.find_tensor(name).unwrap()], ..model.whole() };
            let (program, inputs) = lowered(model, &stage, inputs.clone(), is_training);
            if !program.nodes.iter().any(|node| matches!(node.primitive, Primitive::Suppress(_))) {
                check(&format!("{}/{name}", case.name), program, &inputs, 24, &mut tally);
            }
        }
    }
    assert!(tally.smooth > 3000 && tally.corners < tally.smooth / 20, "{tally:?}");
}

/// What the second input of a layer in the table below is, if it has one.
#[derive(Clone, Copy)]
enum Second {
    None,
    /// Class indices, one of which is 1.
    Labels,
    Values,
}

#[test]
fn the_layers_that_no_caffe_case_trains_match_finite_differences() {
    let class_weights = Some(vec![0.5, 2.0, 1.0, 0.25, 3.0]);
    let channels = |pooling| ChannelPool { pooling, window: window(3, 2, 1), rounding: Rounding::Up };
    let entropy = |ignore_label| CrossEntropyLoss { axis: 1, ignore_label, class_weights: class_weights.clone() };
    let table: [(Op, Second); 16] = [
        (Dropout { ratio: 0.4 }.into(), Second::None),
        (BatchNorm::default().into(), Second::None),
        (BatchNorm { statistics: Statistics::Running, ..BatchNorm::default() }.into(), Second::None),
        (LayerNorm { axis: 1, epsilon: 1e-5, affine: true }.into(), Second::None),
        (LogSoftmax { axis: 1 }.into(), Second::None),
        (channels(Pooling::Max).into(), Second::None),
        (channels(Pooling::Average { count_padding: false }).into(), Second::None),
        (channels(Pooling::Stochastic).into(), Second::None),
        (entropy(Some(1)).into(), Second::Labels),
        (entropy(None).into(), Second::Values),
        (
            LikelihoodLoss { axis: 1, ignore_label: Some(1), class_weights: class_weights.clone() }.into(),
            Second::Labels,
        ),
        (MarginLoss { margin: 0.5, squared: true }.into(), Second::Labels),
        (SquaredErrorLoss.into(), Second::Values),
        (AbsoluteErrorLoss.into(), Second::Values),
        (GaussianKlLoss.into(), Second::Values),
        (WassersteinLoss { lambda: 20.0, iterations: 3 }.into(), Second::Values),
    ];
    let positive = |seed| Weight::uniform(&[3, 5], seed, 1.0, 0.9).unwrap().load().unwrap();
    for (op, second) in table {
        let mut inputs = vec![positive(1)];
        match second {
            Second::None => {}
            Second::Labels => inputs.push(Tensor::new(&[3], vec![4.0f32, 1.0, 0.0]).unwrap()),
            Second::Values => inputs.push(positive(2)),
        }
        let (mut model, name, mut tally) = (Model::default(), op.name(), Tally::default());
        let tensors: Vec<_> = inputs.iter().map(|input| model.add_input("x", Some(input.shape().to_vec()))).collect();
        let outputs = vec![model.add_layer("y", op, &tensors)];
        model.randomize_weights(1).unwrap();
        let (program, inputs) = lowered(&model, &Stage { outputs, ..model.whole() }, inputs, true);
        check(name, program, &inputs, usize::MAX, &mut tally);
        assert!(tally.smooth >= 15 && tally.corners == 0, "{name}: {tally:?}");
    }
}

/// The gradient of a layer's output by its input `x`. A second input, `other`, is all zeros.
fn slopes(layer: &str, x: &[f32], is_training: bool) -> Vec<f32> {
    let model = net(format!("input: 'x' input: 'other' layer {{ name: 'it' bottom: 'x' top: 'y' {layer} }}")).unwrap();
    let stage = Stage { outputs: vec![model.find_tensor("y").unwrap()], ..model.whole() };
    let shape = vec![1, 1, 1, x.len()];
    let inputs = [x.to_vec(), vec![0.0; x.len()]].map(|values| Tensor::new(&shape, values).unwrap());
    let (program, inputs) = lowered(&model, &stage, inputs.to_vec(), is_training);
    let input = program.iter().find(|(_, node)| matches!(node.primitive, Primitive::Input(0))).unwrap().0;
    let (output, graph) = (program.outputs[0].node, Graph::from(program));
    let gradient = graph.value(output).gradients(&[graph.value(input)]).unwrap()[0].unwrap();
    // On the CPU, because `exp` overflows much sooner in f32.
    values(&open(Choice::Cpu).unwrap().run_program(&graph.program(&[gradient]), &inputs).unwrap()[0]).to_vec()
}

/// The answers are the derivatives' limits, with Caffe's choices at corners.
#[test]
fn corners_and_extremes_have_caffes_gradients() {
    let table: [(&str, &[f32], &[f32]); 9] = [
        ("type: 'ReLU'", &[-1.0, 0.0, 1.0], &[0.0, 0.0, 1.0]),
        ("type: 'AbsVal'", &[-1.0, 0.0, 1.0], &[-1.0, 0.0, 1.0]),
        ("type: 'Sigmoid'", &[-200.0, 0.0, 200.0], &[0.0, 0.25, 0.0]),
        ("type: 'Swish'", &[-200.0, 0.0, 200.0], &[0.0, 0.5, 1.0]),
        ("type: 'ELU'", &[-200.0, 200.0], &[0.0, 1.0]),
        ("type: 'BNLL'", &[-200.0, 0.0, 200.0], &[0.0, 0.5, 1.0]),
        ("type: 'SigmoidCrossEntropyLoss' bottom: 'other'", &[-200.0, 0.0, 200.0], &[0.0, 0.5, 1.0]),
        ("type: 'ContrastiveLoss' bottom: 'other' bottom: 'other'", &[0.0], &[0.0]),
        ("type: 'Pooling' pooling_param { kernel_h: 1 kernel_w: 3 }", &[2.0, 7.0, 7.0, 7.0], &[0.0, 2.0, 0.0, 0.0]),
    ];
    for (layer, x, expected) in table {
        for is_training in [false, true] {
            assert_close(layer, &slopes(layer, x, is_training), expected, 1e-6);
        }
    }
}

#[test]
fn detections_have_no_gradient() {
    let case = load_cases().into_iter().find(|case| case.name == "detection").unwrap();
    let program = lower(&case.model, &case.model.whole(), &case.model.default_shapes().unwrap()).unwrap();
    let (id, node) = program.iter().find(|(_, node)| matches!(node.primitive, Primitive::Suppress(_))).unwrap();
    let graph = Graph::from(program.clone());
    let error = graph.value(id).gradients(&[graph.value(node.operands[0])]).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}
