//! States that stay on the device from one run to the next. The expected values are worked out by hand.

use std::sync::Arc;

use sextant_graph::{ErrorKind, Graph, Program, Result, State, Tensor, Value};
use sextant_plan::Core;
use sextant_runtime::{Choice, Session, Settings, Target};

use crate::answers::stateful;
use crate::devices;

/// Odd, and more than one work-group or one thread's share.
const LEN: usize = 70_003;

/// Element `i` of each tensor is a number times this, so that a misplaced one shows. All the arithmetic is linear.
fn pattern(factor: f32) -> Tensor {
    Tensor::new(&[LEN], (0..LEN).map(|at| factor * (1 + at % 101) as f32).collect::<Vec<_>>()).unwrap()
}

/// From the states `a` and `b` and an input: their updates, and the outputs.
type Rule = for<'g> fn(Value<'g>, Value<'g>, Value<'g>) -> Result<([Option<Value<'g>>; 2], Vec<Value<'g>>)>;

/// A name, a rule, the states after two runs, and the second run's outputs. `a` starts as 1, `b` as 10, and the input
/// is always 100.
const RULES: &[(&str, Rule, [f32; 2], &[f32])] = &[
    ("in place", |a, _, x| Ok(([Some(a.mul(2.0)?.add(x)?), None], vec![])), [304.0, 10.0], &[]),
    ("swapped", |a, b, _| Ok(([Some(b), Some(a)], vec![a.add(b)?])), [1.0, 10.0], &[11.0]),
    ("crossed", |a, b, x| Ok(([Some(b.add(x)?), Some(a.mul(3.0)?)], vec![])), [103.0, 330.0], &[]),
    (
        "old value read later",
        |a, b, x| Ok(([Some(a.add(x)?), Some(b.add(a)?)], vec![a.neg()?])),
        [201.0, 112.0],
        &[-101.0],
    ),
    (
        "old and new read together",
        |a, _, x| a.add(x).and_then(|new| Ok(([Some(new), None], vec![new.add(a)?]))),
        [201.0, 10.0],
        &[302.0],
    ),
    ("a state as an output", |a, b, x| Ok(([Some(a.add(x)?), None], vec![a, b])), [201.0, 10.0], &[101.0, 10.0]),
    ("an update as an output", |a, _, x| a.add(x).map(|new| ([Some(new), None], vec![new])), [201.0, 10.0], &[201.0]),
    ("one value for both", |a, b, _| a.add(b).map(|sum| ([Some(sum); 2], vec![])), [22.0, 22.0], &[]),
    ("unchanged", |a, b, _| Ok(([Some(a), Some(b.sub(a)?)], vec![])), [1.0, 8.0], &[]),
    ("from the input", |a, _, x| Ok(([Some(x), Some(a)], vec![])), [100.0, 100.0], &[]),
    (
        "in two parts",
        |a, _, x| {
            let part = |start, len| a.narrow(0, start, len)?.add(x.narrow(0, start, len)?);
            Ok(([Some(a.graph().concat(&[part(0, 37)?, part(37, LEN - 37)?], 0)?), None], vec![]))
        },
        [201.0, 10.0],
        &[],
    ),
];

fn program(rule: Rule) -> Program {
    let graph = Graph::default();
    let [a, x, b] = [(); 3].map(|()| graph.input(&[LEN]).unwrap());
    let ([new_a, new_b], outputs) = rule(a, b, x).unwrap();
    stateful(&graph, &[("a", 0, new_a), ("b", 2, new_b)], &outputs)
}

fn started(target: &Target) -> Session {
    let mut session = Session::new(target.clone());
    session.write("a", &pattern(1.0)).and_then(|()| session.write("b", &pattern(10.0))).unwrap();
    session
}

#[track_caller]
fn assert_multiples(what: &str, found: &[Tensor], factors: &[f32]) {
    devices::assert_same(what, found, &factors.iter().copied().map(pattern).collect::<Vec<_>>(), 0.0);
}

fn states(session: &Session) -> [Tensor; 2] {
    ["a", "b"].map(|name| session.read(name).unwrap())
}

fn follow_the_rules(target: &Target) {
    for &(name, rule, after, outputs) in RULES {
        let (mut session, what) = (started(target), format!("{name} on {}", target.name()));
        let routine = session.prepare(&Arc::default(), program(rule)).unwrap();
        session.run(&routine, &[pattern(100.0)]).unwrap();
        assert_multiples(&what, &session.run(&routine, &[pattern(100.0)]).unwrap(), outputs);
        assert_multiples(&what, &states(&session), &after);
    }
}

fn share_between_programs(target: &Target) {
    let mut session = started(target);
    let gather = program(|a, _, x| Ok(([Some(a.add(x)?), None], vec![])));
    let gather = session.prepare(&Arc::default(), gather).unwrap();
    session.run(&gather, &[pattern(100.0)]).unwrap();
    let apply = program(|a, b, _| Ok(([Some(a.graph().full(&[LEN], 0.0)?), Some(b.sub(a)?)], vec![])));
    let apply = session.prepare(&Arc::default(), apply).unwrap();
    for routine in [&apply, &gather, &gather] {
        session.run(routine, &[pattern(100.0)]).unwrap();
    }
    assert_multiples(target.name(), &states(&session), &[200.0, -91.0]);
    session.write("b", &pattern(7.0)).unwrap();
    session.run(&apply, &[pattern(0.0)]).unwrap();
    assert_multiples(target.name(), &states(&session), &[0.0, -193.0]);
}

/// An update that reads other elements of its state than the one that it writes.
fn rearrange_a_state(target: &Target) {
    type Update = for<'g> fn(Value<'g>) -> Result<Value<'g>>;
    let updates: [(Update, [f32; 4]); 5] = [
        (|a| a.permute(&[1, 0]), [1.0, 3.0, 2.0, 4.0]),
        (|a| a.sub(a.permute(&[1, 0])?), [0.0, -1.0, 1.0, 0.0]),
        (|a| a.add(a.narrow(0, 0, 1)?), [2.0, 4.0, 4.0, 6.0]),
        (|a| a.graph().concat(&[a.narrow(0, 1, 1)?.neg()?, a.narrow(0, 0, 1)?], 0), [-3.0, -4.0, 1.0, 2.0]),
        (|a| a.matmul(a), [5.0, 11.0, 11.0, 25.0]),
    ];
    for (update, expected) in updates {
        let (graph, mut session) = (Graph::default(), Session::new(target.clone()));
        let new = update(graph.input(&[2, 2]).unwrap()).unwrap();
        session.write("a", &Tensor::new(&[2, 2], vec![1f32, 2.0, 3.0, 4.0]).unwrap()).unwrap();
        let routine = session.prepare(&Arc::default(), stateful(&graph, &[("a", 0, Some(new))], &[])).unwrap();
        session.run(&routine, &[]).unwrap();
        assert_eq!(session.read("a").unwrap().values::<f32>().unwrap(), expected, "{}", target.name());
    }
}

fn check(choice: Choice) {
    for verify in [false, true] {
        let target = Target::open(choice, &Settings { verify, ..Settings::default() }).unwrap();
        follow_the_rules(&target);
        share_between_programs(&target);
        rearrange_a_state(&target);
    }
}

#[test]
fn on_the_reference() {
    check(Choice::Reference);
}

#[test]
fn on_the_cpu() {
    check(Choice::Cpu);
}

#[test]
fn on_opencl() {
    devices::opencl().inspect(|_| check(Choice::OpenCl(None)));
}

#[test]
fn on_cuda() {
    devices::cuda().inspect(|_| check(Choice::Cuda(None)));
}

#[test]
fn an_update_is_one_step_that_overwrites_its_state() {
    let mut session = started(&Target::open(Choice::Cpu, &Settings::default()).unwrap());
    let routine = session.prepare(&Arc::default(), program(RULES[0].1)).unwrap();
    let steps: Vec<_> = routine.plan().unwrap().steps().collect();
    assert!(matches!(steps[..], [step] if matches!(step.core, Core::Map) && step.operands.contains(&step.output)));
}

#[test]
fn a_missing_state_or_a_wrong_shape_is_an_error_that_changes_nothing() {
    let mut session = started(&Target::open(Choice::Cpu, &Settings::default()).unwrap());
    let (mut other, short) = (program(RULES[0].1), Tensor::new(&[3], vec![0f32; 3]).unwrap());
    other.states.push(State { name: "c".into(), input: 1, update: None });
    assert!(session.prepare(&Arc::default(), other.clone()).err().unwrap().message().contains("no state `c`"));
    session.write("c", &short).unwrap();
    assert!(session.prepare(&Arc::default(), other).err().unwrap().message().contains("`c` is 3, not 70003"));

    let routine = session.prepare(&Arc::default(), program(RULES[0].1)).unwrap();
    assert_eq!(session.write("a", &short).unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!(session.run(&routine, &[short]).unwrap_err().kind(), ErrorKind::Shape);
    assert_multiples("the states", &states(&session), &[1.0, 10.0]);
}
