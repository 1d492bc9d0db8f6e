//! Runs a model, on the reference unless a device is named.

use std::sync::Arc;

use sextant_graph::{Model, Result, Tensor};
use sextant_runtime::{Choice, Instance, Settings, Target};

pub fn open(choice: Choice) -> Result<Target> {
    Target::open(choice, &Settings::default())
}

/// The tensors of these names.
pub fn evaluate_on(target: &Target, model: &Model, inputs: &[(String, Tensor)], names: &[&str]) -> Result<Vec<Tensor>> {
    let wanted = names.iter().map(|name| model.find_tensor(name)).collect::<Result<Vec<_>>>()?;
    let input = |name: &str| model.inputs.iter().find(|input| model.tensor_name(input.tensor) == name).unwrap().tensor;
    let inputs: Vec<_> = inputs.iter().map(|(name, tensor)| (input(name), tensor.clone())).collect();
    Instance::new(Arc::new(model.clone()), target.clone()).run(&inputs, &wanted)
}

pub fn evaluate(model: &Model, inputs: &[(String, Tensor)], names: &[&str]) -> Result<Vec<Tensor>> {
    evaluate_on(&open(Choice::Reference)?, model, inputs, names)
}

pub fn values(tensor: &Tensor) -> &[f32] {
    tensor.values().unwrap()
}

/// The tensor `y` for one input `x`.
pub fn y_of_x_on(target: &Target, model: &Model, shape: &[usize], x: &[f32]) -> Result<Vec<f32>> {
    let y = evaluate_on(target, model, &[("x".into(), Tensor::new(shape, x.to_vec())?)], &["y"])?;
    Ok(values(&y[0]).to_vec())
}

pub fn y_of_x(model: &Model, shape: &[usize], x: &[f32]) -> Result<Vec<f32>> {
    y_of_x_on(&open(Choice::Reference)?, model, shape, x)
}

/// Makes a module of tests that call `$check` with each device that is here.
macro_rules! on_each_device {
    ($($check:ident),*) => {$(
        mod $check {
            use sextant_runtime::Choice;

            use crate::evaluation::open;

            #[test]
            fn on_the_cpu() {
                super::$check(&open(Choice::Cpu).unwrap());
            }

            #[test]
            fn on_opencl() {
                match open(Choice::OpenCl(None)) {
                    Ok(target) => super::$check(&target),
                    Err(_) => sextant_testing::skip("an OpenCL driver"),
                }
            }

            #[test]
            fn on_cuda() {
                match open(Choice::Cuda(None)) {
                    Ok(target) => super::$check(&target),
                    Err(_) => sextant_testing::skip_hardware("a CUDA device"),
                }
            }
        }
    )*};
}
pub(crate) use on_each_device;
