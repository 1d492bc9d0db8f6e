//! Solvers and their schedules.

use pyo3::prelude::*;
use sextant::{Schedule, Solver};

use super::arguments::{Arguments, arguments, with};
use super::settings::made;

arguments! {
    Schedule: "a finite number or a Schedule", |value| made(value).or_else(|_| f64::read(value).map(Schedule::constant));
    Solver: "a Solver", |value| made(value);
}

pub fn schedule(given: &Arguments<'_>) -> PyResult<Schedule> {
    let (number, count) = (|name| given.required::<f64>(name), |name| given.required::<u64>(name));
    let earlier = || given.required::<Schedule>("self");
    Ok(match given.callee.as_str() {
        "Schedule.constant" => Schedule::constant(number("value")?),
        "Schedule.step" => Schedule::step(number("start")?, number("factor")?, count("interval")?),
        "Schedule.multistep" => {
            Schedule::multistep(number("start")?, number("factor")?, &given.required::<Vec<u64>>("iterations")?)
        }
        "Schedule.exponential" => Schedule::exponential(number("start")?, number("factor")?),
        "Schedule.inverse" => Schedule::inverse(number("start")?, number("gamma")?, number("power")?),
        "Schedule.polynomial" => Schedule::polynomial(number("start")?, number("power")?, count("iterations")?),
        "Schedule.sigmoid" => Schedule::sigmoid(number("height")?, number("gamma")?, count("middle")?),
        "Schedule.cosine" => Schedule::cosine(number("start")?, number("end")?, count("iterations")?),
        "Schedule.linear" => Schedule::linear(number("start")?, number("end")?, count("iterations")?),
        "Schedule.warm_up" => earlier()?.warm_up(count("iterations")?),
        "Schedule.then" => earlier()?.then(count("iteration")?, given.required::<Schedule>("next")?),
        _ => return Err(given.unknown()),
    })
}

#[pyfunction]
pub fn schedule_at(schedule: &Bound<'_, PyAny>, iteration: &Bound<'_, PyAny>) -> PyResult<f64> {
    Ok(made::<Schedule>(schedule)?.at(super::arguments::checked("`iteration`", iteration)?))
}

pub fn solver(given: &Arguments<'_>) -> PyResult<Solver> {
    let method: fn(Schedule) -> Solver = match given.callee.as_str() {
        "Solver.sgd" => Solver::sgd,
        "Solver.nesterov" => Solver::nesterov,
        "Solver.adagrad" => Solver::adagrad,
        "Solver.adadelta" => Solver::adadelta,
        "Solver.rmsprop" => Solver::rmsprop,
        "Solver.adam" => Solver::adam,
        "Solver.adamw" => Solver::adamw,
        _ => return Err(given.unknown()),
    };
    given.exclusive(["weight_decay", "l1_decay"], |_: f32| true)?;
    let solver = with!(given, method(given.required("rate")?), momentum: Schedule, second_momentum, epsilon);
    let solver = with!(given, solver, weight_decay, l1_decay, clip_gradients, accumulate);
    Ok(match given.optional("slow_on_plateau")? {
        Some((factor, patience)) => solver.slow_on_plateau(factor, patience),
        None => solver,
    })
}
