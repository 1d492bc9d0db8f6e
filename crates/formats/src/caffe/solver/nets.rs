//! The train net and the test nets of a solver, by Caffe's rules.

use std::collections::HashMap;

use sextant_graph::{Model, Result};

use crate::caffe::message::{Content, Field, Message};
use crate::caffe::net::{self, Net, Purpose};
use crate::caffe::paths::NamedPath;
use crate::caffe::selection::{Phase, Selection};
use crate::caffe::{oldest, parse_text, weights};

const TRAIN_FIELDS: [&str; 4] = ["net", "net_param", "train_net", "train_net_param"];

/// Each test net is built whole, so their number is bounded.
const MAX_TESTS: usize = 64;

/// A network that training is tested with.
#[derive(Clone, Debug)]
pub struct TestNet {
    /// The layers and their data.
    pub net: Net,
    /// Its `test_iter`: the batches of one test, at least 1.
    pub batches: u64,
}

pub fn read(text: &mut Message<'_>, training: &Selection) -> Result<(Net, Vec<TestNet>)> {
    for field in &mut text.fields {
        if let (true, Content::Message(net)) = (field.name.ends_with("net_param"), &mut field.content) {
            oldest::upgrade(net)?;
        }
    }
    let mut named = text.fields.iter().filter(|field| TRAIN_FIELDS.contains(&field.name));
    let train = match (named.next(), named.next()) {
        (Some(only), None) => only,
        (Some(first), Some(second)) => {
            let (name, line) = (first.name, first.place.line);
            return Err(second.place.error(format!("`{name}` on line {line} already gives the network to train")));
        }
        _ => return Err(text.reject("net", "is missing").with_help("name the network: `net: \"train_val.prototxt\"`")),
    };

    let mut tests: Vec<&Field<'_>> = text.each("test_net_param").chain(text.each("test_net")).collect();
    let batches: Vec<u64> = text.list("test_iter")?;
    if batches.len() > MAX_TESTS {
        return Err(text.reject("test_iter", &format!("may be given {MAX_TESTS} times at most")));
    }
    // `net` and `net_param` are tested too, once for each `test_iter` that is left over.
    if train.name.starts_with("net") && batches.len() > tests.len() {
        tests.resize(batches.len(), train);
    }
    let states: Vec<&Field<'_>> = text.each("test_state").collect();
    for (name, count) in [("test_iter", batches.len()), ("test_state", states.len())] {
        if count != tests.len() && (count > 0 || name == "test_iter") {
            let place = text.each(name).chain(tests.iter().copied()).next().map_or(text.place, |field| field.place);
            let nets = tests.len();
            return Err(
                place.error(format!("`{name}` must be given once for each test net: {nets} times, not {count}"))
            );
        }
    }

    let train = build(train, training, text.field("train_state")?)?;
    let test = |(index, (field, batches))| {
        let mut net = build(field, &Phase::Test.into(), states.get(index).copied())?;
        share_weights(&mut net.model, &train.model);
        Ok(TestNet { net, batches })
    };
    // `test_iter: 0` is a common way to turn a test off.
    let wanted = tests.into_iter().zip(batches).enumerate().filter(|(_, (_, batches))| *batches > 0);
    let tests = wanted.map(test).collect::<Result<_>>()?;
    Ok((train, tests))
}

/// The solver's state for a network prevails over the network's own, and that over the usual phase.
fn build(field: &Field<'_>, usual: &Selection, state: Option<&Field<'_>>) -> Result<Net> {
    let state = state.map(Field::message).transpose()?;
    let select = |net: &Message<'_>| {
        let phase =
            state.map(Phase::of).transpose()?.flatten().or(net.block("state", Phase::of)?).unwrap_or(usual.phase);
        let own = Selection { phase, ..usual.clone() };
        let selection = state.map_or(Ok(own.clone()), |state| own.over(state))?;
        net::build(net, &selection, Purpose::Training { solver: Some(field.place.file) })
    };
    match field.name.ends_with("_param") {
        true => select(field.message()?),
        false => parse_text(&NamedPath::of(field, None)?.find()?, |mut net| {
            oldest::upgrade(&mut net)?;
            select(&net)
        }),
    }
}

/// Caffe matches a test net's weights to the train net's by layer name. A shared weight is named after the first
/// layer that has it, which need not be the same in both.
fn share_weights(test: &mut Model, train: &Model) {
    let trained: HashMap<(&str, &str), String> = (train.layers.iter())
        .flat_map(|layer| {
            weights::roles(layer).iter().map(move |&role| ((&*layer.name, role), layer.weight_name(role)))
        })
        .collect();
    let mut renamed = HashMap::new();
    for layer in &test.layers {
        for &role in weights::roles(layer) {
            renamed.extend(trained.get(&(&*layer.name, role)).map(|name| (layer.weight_name(role), name.clone())));
        }
    }
    for layer in &mut test.layers {
        for &role in weights::roles(layer) {
            let own = layer.weight_name(role);
            if let Some(name) = renamed.get(&own).filter(|&name| *name != own) {
                layer.weight_names.insert(role.to_owned(), name.clone());
            }
        }
    }
}
