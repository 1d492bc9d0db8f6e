//! JSON that keeps every number, has its keys in the order of the fields, and is read strictly.
//!
//! Values pass through CBOR's tree, which unlike JSON's holds infinities and NaN. In the text those are
//! `{"$float": "inf"}`, `"-inf"` and `"NaN"`.

use std::io::{self, Write};

use ciborium::Value;
use ciborium::value::Error::Custom;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::ser::{Formatter, Serializer};
use sextant_graph::{Error, ErrorKind, Result};

use super::UPGRADE;
use crate::malformed;

const FLOAT: &str = "$float";

pub fn encode(value: &impl Serialize) -> Result<String> {
    let mut tree = tree(value)?;
    rewrite(&mut tree, &|node| {
        let number = node.as_float().filter(|number| !number.is_finite())?;
        Some(Value::Map(vec![(FLOAT.into(), number.to_string().into())]))
    });
    let mut text = Vec::new();
    tree.serialize(&mut Serializer::with_formatter(&mut text, Doubles)).map_err(unwritable)?;
    String::from_utf8(text).map_err(unwritable)
}

/// The tree passes on an `f64` as an `f32` where that is equal, and the shortest digits of an `f32` are another `f64`.
struct Doubles;

impl Formatter for Doubles {
    fn write_f32<W: ?Sized + Write>(&mut self, writer: &mut W, value: f32) -> io::Result<()> {
        self.write_f64(writer, value.into())
    }
}

pub fn decode<T: Serialize + DeserializeOwned>(text: &str) -> Result<T> {
    let mut stored: Value = serde_json::from_str(text).map_err(damaged)?;
    rewrite(&mut stored, &|node| match &node.as_map()?[..] {
        [(key, number)] if key.as_text() == Some(FLOAT) => number.as_text()?.parse().ok().map(Value::Float),
        _ => None,
    });
    let value = stored.deserialized().map_err(|Custom(cause)| {
        match cause.strip_prefix("unknown variant `").and_then(|rest| rest.split_once('`')) {
            Some((name, _)) => unknown(name),
            None => damaged(cause),
        }
    })?;
    // Serde passes over a field that it does not know, and such a field may change the result.
    dropped_key(&stored, &tree(&value)?).map_or(Ok(value), |key| Err(unknown(key)))
}

fn tree(value: &impl Serialize) -> Result<Value> {
    Value::serialized(value).map_err(unwritable)
}

/// Replaces each node for which `replacement` gives another.
fn rewrite(node: &mut Value, replacement: &impl Fn(&Value) -> Option<Value>) {
    match (replacement(node), node) {
        (Some(other), node) => *node = other,
        (None, Value::Array(items)) => items.iter_mut().for_each(|item| rewrite(item, replacement)),
        (None, Value::Map(pairs)) => pairs.iter_mut().for_each(|(_, item)| rewrite(item, replacement)),
        _ => {}
    }
}

/// A key that is in `stored`, and not at the same place in `kept`.
fn dropped_key<'v>(stored: &'v Value, kept: &Value) -> Option<&'v str> {
    match (stored, kept) {
        (Value::Array(stored), Value::Array(kept)) => stored.iter().zip(kept).find_map(|(a, b)| dropped_key(a, b)),
        (Value::Map(stored), Value::Map(kept)) => {
            let kept: std::collections::HashMap<_, _> = kept.iter().map(|(key, item)| (key.as_text(), item)).collect();
            stored.iter().find_map(|(key, item)| match kept.get(&key.as_text()) {
                Some(other) => dropped_key(item, other),
                None => key.as_text(),
            })
        }
        _ => None,
    }
}

fn unknown(name: &str) -> Error {
    let message = format!("the model uses `{name:.100}`, which this version of Sextant does not know");
    Error::new(ErrorKind::Unsupported, message).with_help(UPGRADE)
}

fn damaged(cause: impl ToString) -> Error {
    malformed(format!("the model's definition is damaged: {:.300}", cause.to_string()))
}

fn unwritable(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the model cannot be written as JSON: {cause}"))
}
