//! Faulty kernels among the steps of training.

use std::sync::Arc;

use sextant_graph::primitive::{Primitive, Reduction};
use sextant_graph::{ErrorKind, Graph, Program, Result, Tensor, Value, shape};
use sextant_plan::{Core, Step};
use sextant_runtime::cases::building::{per_channel, program, window};
use sextant_runtime::{Session, Settings, Target, cases};

use crate::answers::{random_inputs, stateful};
use crate::liar::{Liar, Lie};
use crate::lies::cached_in;

/// The pixels of ResNet's first layer at a batch of 64, in as few channels as will do.
const LONG: [usize; 4] = [64, 2, 112, 112];
const OVER_THE_BATCH: &[usize] = &[0, 2, 3];

fn filter_gradient(x: Value<'_>) -> Result<Value<'_>> {
    let [batch, channels, height, width] = x.extents()?;
    let primitive = Primitive::ConvFilterGradient { windows: [window(1, 1, 0); 2], groups: 1 };
    x.graph().push(primitive, &[x.graph().input(&[batch, 3, height, width])?, x], &[3, channels, 1, 1])
}

fn variance<'g>(x: Value<'g>, mean: Value<'g>) -> Result<Value<'g>> {
    let centred = x.sub(mean)?;
    centred.mul(centred)?.mean(OVER_THE_BATCH)
}

/// The message with which the check refuses this lie about the steps that `is_meant` picks.
fn refusal(program: &Program, is_meant: fn(&Step) -> bool, lie: Lie) -> Option<String> {
    let target = Target::new(Arc::new(Liar::new(&[lie]).about(is_meant)), &Settings::default());
    Session::new(target).prepare(&Arc::default(), program.clone()).err().map(|error| error.message().to_owned())
}

#[track_caller]
fn assert_caught(program: &Program, is_meant: fn(&Step) -> bool, lies: &[Lie]) {
    assert_eq!(refusal(program, is_meant, Lie::None), None);
    for &lie in lies {
        assert!(refusal(program, is_meant, lie).is_some_and(|message| message.contains("outputs wrong")), "{lie:?}");
    }
}

/// The first element, one within and the last, each lost or doubled.
fn single_elements(view: usize, len: usize) -> [Lie; 3] {
    [(0, 0.0), (len / 3, 2.0), (len - 1, 0.0)].map(|(at, factor)| Lie::Misreads { view, at, factor })
}

#[test]
fn one_wrong_term_in_a_million_shows() {
    let len = shape::len(&LONG);
    let is_filter_gradient = |step: &Step| matches!(step.core, Core::FilterGradient(_));
    let lies = [single_elements(1, len), single_elements(2, len / 2 * 3)].concat();
    assert_caught(&program(&LONG, filter_gradient).unwrap(), is_filter_gradient, &lies);

    let sums = [
        program(&LONG, |x| x.mean(OVER_THE_BATCH)),
        program(&LONG, |x| x.mul(x.graph().input(&LONG)?.sub(per_channel(x, 0.0)?)?)?.sum(OVER_THE_BATCH)),
        program(&LONG, |x| variance(x, x.mean(OVER_THE_BATCH)?)),
    ];
    for sum in sums {
        assert_caught(&sum.unwrap(), |step| matches!(step.core, Core::Rows { .. }), &single_elements(1, len));
    }
}

#[test]
fn the_longest_sums_still_show_one_term() {
    let shape = [5, 1, 1021, 1009];
    let lies = [Lie::Misreads { view: 1, at: shape::len(&shape) - 1, factor: 0.0 }];
    assert_caught(&program(&shape, filter_gradient).unwrap(), |step| step.core.computes(), &lies);
}

#[test]
fn each_new_core_is_held_to_its_precision_and_to_each_of_its_inputs() {
    let live = program(&[2, 5, 9, 7], |x| x.conv(x.graph().input(&[11, 5, 3, 3])?, [window(3, 1, 1); 2], 1));
    let lies = [&single_elements(2, 11 * 5 * 9)[..], &[Lie::Tf32]].concat();
    assert_caught(&live.unwrap(), |step| step.core.computes(), &lies);
    assert_caught(&program(&[3, 5, 41, 37], filter_gradient).unwrap(), |step| step.core.computes(), &[Lie::Tf32]);

    let pooling = program(&[2, 5, 9, 7], |x| {
        Ok(x.pool(Reduction::Max, [window(3, 2, 1); 2])?.exp()?.gradients(&[x])?[0].unwrap())
    });
    let lies = [&single_elements(1, 2 * 5 * 5 * 4)[..], &[Lie::Tf32, Lie::BreaksTiesLate]].concat();
    assert_caught(&pooling.unwrap(), |step| matches!(step.core, Core::PoolGradient(_)), &lies);

    for primitive in [Primitive::Gather(0), Primitive::ScatterAdd(0)] {
        let indexed =
            program(&[19, 7], |x| x.graph().push(primitive.clone(), &[x, x.graph().input(&[19, 1])?], &[19, 7]));
        let lies = [Lie::Misreads { view: 2, at: 18, factor: 0.0 }, Lie::ClampsIndices(18.0), Lie::Tf32];
        assert_caught(&Program { trusts_indices: true, ..indexed.unwrap() }, |step| step.core.computes(), &lies);
    }
}

#[test]
fn a_long_sum_hides_nothing_that_follows_it() {
    let case = cases::all().unwrap().into_iter().find(|case| case.name == "train batch norm in one step").unwrap();
    // The views after the input's are the factors of the two means, and the bias of each channel.
    let lies = [(2, 0), (3, 0), (4, 0), (4, 1)].map(|(view, at)| Lie::Misreads { view, at, factor: 0.0 });
    assert_caught(&case.program, |step| matches!(step.core, Core::Rows { .. }), &lies);
}

#[test]
fn a_stored_mask_and_a_label_are_tried_both_ways() {
    let masked = program(&[37], |mask| mask.select(mask.graph().input(&[37])?, 0.0));
    assert_caught(&masked.unwrap(), |_| true, &[Lie::Overrides(1, 1.0), Lie::Overrides(1, 0.0)]);
    let ignored = program(&[13], |label| label.equal(-1.0)?.select(0.0, label.graph().input(&[13])?));
    assert_caught(&ignored.unwrap(), |_| true, &[Lie::Overrides(1, 5.0)]);
}

#[test]
fn a_step_that_overwrites_its_input_is_checked_that_way() {
    let graph = Graph::default();
    let doubled = graph.input(&[37]).unwrap().mul(2.0).unwrap();
    let device = Arc::new(Liar::new(&[Lie::RunsTwice]).about(|_| true));
    let mut session = Session::new(Target::new(device, &Settings::default()));
    session.write("a", &Tensor::new(&[37], vec![1f32; 37]).unwrap()).unwrap();
    session.prepare(&Arc::default(), graph.program(&[doubled])).unwrap();
    let error = session.prepare(&Arc::default(), stateful(&graph, &[("a", 0, Some(doubled))], &[])).err().unwrap();
    assert!(error.message().contains("37 of 37 outputs wrong"), "{error}");
}

#[test]
fn verify_strikes_off_a_liar_and_the_next_session_does_without_it() {
    let (graph, folder) = (Graph::default(), tempfile::tempdir().unwrap());
    let (x, sum) = (graph.input(&[2, 5, 9, 7]).unwrap(), graph.input(&[3, 5, 1, 1]).unwrap());
    let step = stateful(&graph, &[("sum", 1, Some(sum.add(filter_gradient(x).unwrap()).unwrap()))], &[]);
    let device = Arc::new(Liar::new(&[Lie::WrongOnLargeValues, Lie::None]).about(|step| step.core.computes()));
    let filled = |shape: &[usize], value: f32| Tensor::new(shape, vec![value; shape::len(shape)]).unwrap();
    let start = || {
        let target = Target::new(device.clone(), &Settings { verify: true, ..cached_in(folder.path()) });
        let mut session = Session::new(target);
        session.write("sum", &filled(&[3, 5, 1, 1], 0.0)).unwrap();
        let routine = session.prepare(&Arc::default(), step.clone()).unwrap();
        let mut inputs = random_inputs(&step, 1);
        inputs.remove(1);
        session.run(&routine, &inputs).unwrap();
        session.write("sum", &filled(&[3, 5, 1, 1], 1.0)).unwrap();
        session.run(&routine, &[filled(&[2, 5, 9, 7], 200.0), filled(&[2, 3, 9, 7], 0.5)])?;
        session.read("sum")
    };
    let error = start().unwrap_err();
    let parts = ["filter gradient", "first", "on a real input", "struck off"];
    assert!(error.kind() == ErrorKind::Device && parts.iter().all(|part| error.to_string().contains(part)), "{error}");
    device.take_launches();
    assert_eq!(start().unwrap().values::<f32>().unwrap(), [1.0 + 126.0 * 100.0; 15]);
    assert!(!device.take_launches().contains(&"first"));
}
