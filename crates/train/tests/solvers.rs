//! Solvers and schedules, against what `make_expected.py` wrote.

use sextant_graph::{Graph, Program, Result, Tensor};
use sextant_runtime::{Choice, Settings, Target};
use sextant_testing::assert_close;
use sextant_train::{Clock, Decay, Learned, Method, Plateau, Policy, Schedule, Solver, State};

fn expected(key: &str) -> Vec<f32> {
    let all: serde_json::Value = serde_json::from_str(include_str!("expected.json")).unwrap();
    serde_json::from_value(all[key].clone()).unwrap()
}

/// From the rate, the count, and each weight followed by its slots, to the weights and slots after one update.
fn step(solver: &Solver, max_norm: Option<f32>) -> Result<Program> {
    let graph = Graph::default();
    let (momentum, halted) = (graph.full(&[], 0.9)?, graph.full(&[], 0.0)?);
    let clock = Clock { rate: graph.input(&[])?, count: graph.input(&[])?, momentum, halted };
    let state = |shape: &[usize]| -> Result<State<'_>> {
        let weight = graph.input(shape)?;
        Ok(State { weight, slots: (0..solver.method.slots()).map(|_| graph.input(shape)).collect::<Result<_>>()? })
    };
    let (weight, bias) = (state(&[3, 5])?, state(&[3])?);
    let (x, target) =
        (graph.constant(&[7, 1, 5], expected("data/x"))?, graph.constant(&[7, 3], expected("data/target"))?);
    let error = x.mul(weight.weight)?.sum(&[2])?.reshape(&[7, 3])?.add(bias.weight)?.tanh()?.sub(target)?;
    let gradients = error.mul(error)?.mul(solver.batches as f32 / 14.0)?.gradients(&[weight.weight, bias.weight])?;
    let learned = [
        Learned { state: weight, gradient: gradients[0].unwrap(), rate_factor: 1.0, decay_factor: 1.0, max_norm },
        Learned { state: bias, gradient: gradients[1].unwrap(), rate_factor: 2.0, decay_factor: 0.0, max_norm: None },
    ];
    let states = solver.update(clock, &learned)?.into_iter();
    Ok(graph.program(&states.flat_map(|state| [vec![state.weight], state.slots].concat()).collect::<Vec<_>>()))
}

#[test]
fn ten_steps_of_each_solver_match_pytorch_or_caffes_formula() {
    let plain = |method| Solver { method, decay: Decay::L2(0.02), clip: None, batches: 1 };
    let (sgd, delta, second_momentum) = (plain(Method::Sgd), 1e-3, 0.99);
    let table = [
        ("sgd", sgd),
        ("nesterov", plain(Method::Nesterov)),
        ("adagrad", plain(Method::AdaGrad { delta })),
        ("adadelta", plain(Method::AdaDelta { delta })),
        ("rmsprop", plain(Method::RmsProp { decay: 0.95, delta })),
        ("adamw", plain(Method::AdamW { second_momentum, delta })),
        ("max norm", sgd),
        ("caffe sgd", sgd),
        ("caffe nesterov", plain(Method::Nesterov)),
        ("caffe adam", plain(Method::Adam { second_momentum, delta })),
        ("caffe l1", Solver { decay: Decay::L1(0.02), ..sgd }),
        ("caffe clipped", Solver { clip: Some(0.3), batches: 3, ..sgd }),
    ];
    for (choice, (name, solver)) in
        [Choice::Reference, Choice::Cpu].into_iter().flat_map(|it| table.map(|row| (it, row)))
    {
        let target = Target::open(choice, &Settings::default()).unwrap();
        let program = step(&solver, (name == "max norm").then_some(2.0)).unwrap();
        let rates = Schedule::new(
            0.05,
            if name.starts_with("caffe") { Policy::Step { gamma: 0.5, size: 3 } } else { Policy::Fixed },
        );
        let mut state = Vec::new();
        for (shape, values) in [(&[3, 5][..], expected("data/weight")), (&[3], expected("data/bias"))] {
            let zeros = Tensor::new(shape, vec![0f32; values.len()]).unwrap();
            state.push(Tensor::new(shape, values).unwrap());
            state.extend(vec![zeros; solver.method.slots()]);
        }
        for iteration in 0..10 {
            let clock =
                [rates.at(iteration) as f32, iteration as f32 + 1.0].map(|x| Tensor::new(&[], vec![x]).unwrap());
            state = target.run_program(&program, &[&clock[..], &state].concat()).unwrap();
        }
        let weights = [&state[0], &state[state.len() / 2]].map(|weight| weight.values::<f32>().unwrap()).concat();
        assert_close(&format!("{name} on {choice:?}"), &weights, &expected(&format!("solvers/{name}")), 2e-6);
    }
}

#[test]
fn schedules_match_pytorch_or_caffes_formula() {
    let warming = Schedule { warm_up: 4, ..Schedule::new(1.0, Policy::Fixed) };
    let table = [
        ("step", Policy::Step { gamma: 0.1, size: 5 }),
        ("multistep", Policy::MultiStep { gamma: 0.1, steps: vec![2, 9] }),
        ("exp", Policy::Exp { gamma: 0.9 }),
        ("poly", Policy::Poly { power: 0.5, end: 9 }),
        ("cosine", Policy::Cosine { floor: 0.1, end: 11 }),
        ("staged", Policy::Staged(vec![(4, warming), (1, Schedule::new(1.0, Policy::Cosine { floor: 0.0, end: 7 }))])),
        ("inv", Policy::Inv { gamma: 0.1, power: 0.75 }),
        ("sigmoid", Policy::Sigmoid { gamma: -0.8, middle: 6 }),
    ];
    for (name, policy) in table {
        let rates = Schedule::new(0.5, policy);
        let rates: Vec<f32> = (0..12).map(|iteration| rates.at(iteration) as f32).collect();
        assert_close(name, &rates, &expected(&format!("schedules/{name}")), 1e-6);
    }
}

#[test]
fn a_plateau_is_found_where_pytorch_finds_it() {
    let (mut plateau, mut rates) = (Plateau::new(1, 0.1), vec![0.5]);
    for &loss in &expected("schedules/losses")[..11] {
        rates.push(rates[rates.len() - 1] * if plateau.has_stalled(loss.into()) { 0.5 } else { 1.0 });
    }
    assert_eq!(rates, expected("schedules/plateau"));
    assert!(rates[11] < rates[0]);
}
