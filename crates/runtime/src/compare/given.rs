//! Tensors from another framework, matched to the model's by name.

use std::collections::HashMap;

use sextant_graph::{Error, Model, Program, Result, Tensor, TensorId};

use super::trace::{Held, Origin};

#[derive(Default)]
pub struct Given {
    waiting: HashMap<TensorId, Tensor>,
    unknown: Vec<String>,
}

impl Given {
    /// As in Caffe, a name stands for the value after every layer that works on it in place.
    pub fn new(model: &Model, tensors: &[(String, Tensor)]) -> Result<Self> {
        let last: HashMap<&str, TensorId> = model.tensors.iter().map(String::as_str).zip((0..).map(TensorId)).collect();
        let mut given = Self::default();
        for (name, tensor) in tensors {
            match last.get(name.as_str()) {
                Some(&id) if given.waiting.insert(id, tensor.to_f32()?).is_some() => {
                    return Err(Error::invalid(format!("the tensor `{name}` is given twice")));
                }
                Some(_) => {}
                None => given.unknown.push(name.clone()),
            }
        }
        if given.waiting.keys().all(|&id| model.inputs.iter().any(|input| input.tensor == id)) {
            return Err(nothing_to_compare(model, tensors));
        }
        Ok(given)
    }

    /// Takes those that a program has.
    pub fn take(&mut self, program: &Program) -> Vec<Held> {
        let held = |&(tensor, node): &(TensorId, _)| {
            Some(Held { node, operand: None, value: self.waiting.remove(&tensor)?, origin: Origin::Given(tensor) })
        };
        program.tensors.iter().filter_map(held).collect()
    }

    /// The names of those that no program had.
    pub fn ignored(mut self, model: &Model) -> Vec<String> {
        self.unknown.extend(self.waiting.keys().map(|&id| model.tensor_name(id).to_owned()));
        self.unknown.sort();
        self.unknown
    }
}

pub fn nothing_to_compare(model: &Model, tensors: &[(String, Tensor)]) -> Error {
    let listed = |names: Vec<&str>| {
        let shown: Vec<String> = names.iter().take(5).map(|name| format!("`{name}`")).collect();
        let rest = if names.len() > shown.len() { ", …" } else { "" };
        if shown.is_empty() { "none".to_owned() } else { shown.join(", ") + rest }
    };
    let given = listed(tensors.iter().map(|(name, _)| name.as_str()).collect());
    let outputs = listed(model.outputs.iter().map(|&id| model.tensor_name(id)).collect());
    Error::invalid("no array is named as a tensor that the model computes")
        .with_help(format!("the arrays are {given}; the model's outputs are {outputs}, and `inspect` lists the rest"))
}
