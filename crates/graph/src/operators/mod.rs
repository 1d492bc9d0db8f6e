//! ONNX's operators, as one kind of layer. Each is a row in a table: a lowering, and what the stages must know of it.

mod activations;
mod arithmetic;
mod attention;
mod constants;
mod control;
mod convolution;
mod indexing;
mod layout;
mod losses;
mod normalization;
mod pooling;
mod products;
mod quantization;
mod recurrent;
mod reductions;
mod resizing;
mod sampling;
mod selection;
mod signals;
mod site;

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::folding::round_to_single;
use crate::types::{self, is_integer, is_wide};
use crate::{DType, Error, ErrorKind, Layer, Lower, Lowering, Model, Place, Result, Value};
use site::Site;

/// The oldest and the newest operator set whose meanings are known.
pub const VERSIONS: std::ops::RangeInclusive<u32> = 7..=29;

/// The value of an attribute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Attribute {
    Int(i64),
    Float(f32),
    Text(String),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Texts(Vec<String>),
    /// A shape, and its elements.
    Array(Vec<usize>, Vec<f64>),
}

/// One of ONNX's operators. `Weight` and `Argument` are ours: a stored tensor, and an input of a loop's body.
///
/// A body's layers are among the model's own. An attribute `NAME.inputs` or `NAME.outputs` names its tensors, and the
/// layer's last `captures` inputs are the outer tensors that it reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operator {
    /// As ONNX spells it.
    pub name: String,
    /// The operator set that gives it its meaning.
    pub version: u32,
    /// Those that are stated.
    pub attributes: BTreeMap<String, Attribute>,
    /// The positions of the optional inputs that are left out before the last, in order.
    pub absent: Vec<usize>,
}

/// What a layer needs of an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// Its values, when it runs.
    Values,
    /// The same, but an `f32` holds them well enough whatever their type.
    Indices,
    /// Its values, when it is lowered.
    Known,
    /// Only its shape.
    Shape,
    /// Its body reads it.
    Captured,
}

/// What an operator does with its values, which decides the types that a device can take.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Work {
    Moves,
    Computes,
    Casts,
    /// It turns small whole numbers into floats, or back.
    Quantizes,
    /// Lowering works out the result itself, from known inputs.
    Eager,
    Controls,
}

type One = for<'a, 'g> fn(&Site<'a, 'g>) -> Result<Value<'g>>;
type Many = for<'a, 'g> fn(&Site<'a, 'g>) -> Result<Vec<Value<'g>>>;

/// The type of the output at a position, from those of the inputs. None if it is not supported.
type Typing = fn(&Operator, &[Option<DType>], usize) -> Option<DType>;

#[derive(Clone, Copy)]
enum Rule {
    One(One),
    Many(Many),
}

/// A row of the table.
#[derive(Clone, Copy)]
pub struct Definition {
    /// As ONNX spells it.
    pub name: &'static str,
    /// What of it is refused, for the manual.
    pub limits: &'static str,
    rule: Rule,
    work: Work,
    /// Those that it understands, parted by spaces.
    attributes: &'static str,
    known: &'static [usize],
    indices: &'static [usize],
    shapes: &'static [usize],
    typing: Typing,
}

const fn with_rule(name: &'static str, attributes: &'static str, rule: Rule) -> Definition {
    let typing: Typing = |_, inputs, _| *inputs.first()?;
    Definition {
        name,
        limits: "",
        rule,
        work: Work::Computes,
        attributes,
        known: &[],
        indices: &[],
        shapes: &[],
        typing,
    }
}

const fn one(name: &'static str, attributes: &'static str, rule: One) -> Definition {
    with_rule(name, attributes, Rule::One(rule))
}

const fn many(name: &'static str, attributes: &'static str, rule: Many) -> Definition {
    with_rule(name, attributes, Rule::Many(rule))
}

impl Definition {
    const fn work(self, work: Work) -> Self {
        Self { work, ..self }
    }

    const fn moves(self) -> Self {
        self.work(Work::Moves)
    }

    const fn eager(self) -> Self {
        self.work(Work::Eager)
    }

    const fn known(self, known: &'static [usize]) -> Self {
        Self { known, ..self }
    }

    const fn indices(self, indices: &'static [usize]) -> Self {
        Self { indices, ..self }
    }

    const fn shapes(self, shapes: &'static [usize]) -> Self {
        Self { shapes, ..self }
    }

    const fn gives(self, typing: Typing) -> Self {
        Self { typing, ..self }
    }

    const fn but(self, limits: &'static str) -> Self {
        Self { limits, ..self }
    }

    /// Whether it understands an attribute of this name.
    pub fn takes(&self, attribute: &str) -> bool {
        self.attributes.split(' ').any(|name| name == attribute)
    }

    /// Whether the host computes it, whatever its types.
    pub fn is_on_host(&self) -> bool {
        self.work == Work::Eager
    }
}

const BOOL: Typing = |_, _, _| Some(DType::Bool);
const INDEX: Typing = |_, _, _| Some(DType::I64);
/// Values, and then their indices.
const INDEXED: Typing = |_, inputs, output| if output == 0 { *inputs.first()? } else { Some(DType::I64) };

/// Every operator.
pub fn definitions() -> impl Iterator<Item = &'static Definition> {
    [
        activations::ALL,
        arithmetic::ALL,
        attention::ALL,
        constants::ALL,
        control::ALL,
        convolution::ALL,
        indexing::ALL,
        layout::ALL,
        losses::ALL,
        normalization::ALL,
        pooling::ALL,
        products::ALL,
        quantization::ALL,
        recurrent::ALL,
        reductions::ALL,
        resizing::ALL,
        sampling::ALL,
        selection::ALL,
        signals::ALL,
    ]
    .into_iter()
    .flatten()
}

/// The operator of this name.
pub fn definition(name: &str) -> Option<&'static Definition> {
    static BY_NAME: LazyLock<HashMap<&str, &Definition>> =
        LazyLock::new(|| definitions().map(|definition| (definition.name, definition)).collect());
    BY_NAME.get(name).copied()
}

impl Operator {
    /// With no attributes.
    pub fn new(name: &str, version: u32) -> Self {
        Self { name: name.to_owned(), version, attributes: BTreeMap::new(), absent: Vec::new() }
    }

    /// With one more attribute.
    pub fn with(mut self, name: &str, value: Attribute) -> Self {
        self.attributes.insert(name.to_owned(), value);
        self
    }

    /// An attribute that is a whole number.
    pub fn int(&self, name: &str) -> Option<i64> {
        if let Attribute::Int(value) = self.attributes.get(name)? { Some(*value) } else { None }
    }

    /// An attribute that is a number.
    pub fn float(&self, name: &str) -> Option<f32> {
        match self.attributes.get(name)? {
            Attribute::Float(value) => Some(*value),
            Attribute::Int(value) => Some(*value as f32),
            _ => None,
        }
    }

    /// An attribute that is text.
    pub fn text(&self, name: &str) -> Option<&str> {
        if let Attribute::Text(value) = self.attributes.get(name)? { Some(value) } else { None }
    }

    /// An attribute that is a list of whole numbers.
    pub fn ints(&self, name: &str) -> Option<&[i64]> {
        if let Attribute::Ints(values) = self.attributes.get(name)? { Some(values) } else { None }
    }

    /// An attribute that is a list of texts; empty if there is none.
    pub fn texts(&self, name: &str) -> &[String] {
        if let Some(Attribute::Texts(values)) = self.attributes.get(name) { values } else { &[] }
    }

    /// The type that an attribute names, or else `default`. None if it is not supported.
    fn dtype(&self, name: &str, default: Option<DType>) -> Option<DType> {
        self.int(name).filter(|&code| code != 0).map_or(default, types::from_code)
    }

    /// The type of an output, from those of the inputs at ONNX's positions. None if it is not supported.
    pub fn output_type(&self, inputs: &[Option<DType>], output: usize) -> Option<DType> {
        (definition(&self.name)?.typing)(self, inputs, output)
    }

    /// Among the layer's inputs, the index of the one at ONNX's position, unless it is left out.
    pub fn index_of(&self, position: usize, count: usize) -> Option<usize> {
        let index = position.checked_sub(self.absent.iter().filter(|&&absent| absent < position).count())?;
        (index < count.saturating_sub(self.captures()) && !self.absent.contains(&position)).then_some(index)
    }

    /// How many of the layer's last inputs are read only by its bodies.
    pub fn captures(&self) -> usize {
        self.int("captures").and_then(|count| count.try_into().ok()).unwrap_or(0)
    }

    /// What it needs of one of the layer's `count` inputs.
    pub fn use_of(&self, index: usize, count: usize) -> Use {
        let position = self.absent.iter().fold(index, |position, &absent| position + usize::from(absent <= position));
        match definition(&self.name) {
            _ if index >= count.saturating_sub(self.captures()) => Use::Captured,
            Some(own) if own.shapes.contains(&position) => Use::Shape,
            Some(own) if own.known.contains(&position) || self.work(own) == Work::Eager => Use::Known,
            Some(own) if own.indices.contains(&position) => Use::Indices,
            _ => Use::Values,
        }
    }

    fn work(&self, definition: &Definition) -> Work {
        match (definition.work, self.text("reduction")) {
            // A scatter.
            (Work::Moves, Some("add")) => Work::Computes,
            (Work::Moves, Some("mul" | "max" | "min")) => Work::Eager,
            (work, _) => work,
        }
    }

    /// What runs the layer, if its values depend on those of the model's inputs.
    pub fn place(&self, model: &Model, layer: &Layer) -> Place {
        let Some(definition) = definition(&self.name) else { return Place::Device };
        let is_read = |&(index, _): &(usize, _)| self.use_of(index, layer.inputs.len()) == Use::Values;
        let inputs: Vec<DType> =
            layer.inputs.iter().enumerate().filter(is_read).map(|(_, &id)| model.dtype(id)).collect();
        let output = layer.outputs.first().map_or(DType::F32, |&tensor| model.dtype(tensor));
        let needs_host = match self.work(definition) {
            Work::Controls => return Place::Control,
            _ if output == DType::F64 || inputs.contains(&DType::F64) => true,
            Work::Moves => inputs.into_iter().any(is_wide) || is_wide(output),
            Work::Computes => inputs.into_iter().any(is_integer),
            Work::Casts => inputs.into_iter().any(is_integer) && is_integer(output),
            Work::Quantizes => is_wide(output),
            Work::Eager => true,
        };
        if needs_host { Place::Host } else { Place::Device }
    }
}

impl Lower for Operator {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let unknown = || Error::new(ErrorKind::Unsupported, format!("there is no operator `{}`", self.name));
        let (definition, site) = (definition(&self.name).ok_or_else(unknown)?, Site::new(self, layer));
        let outputs = match definition.rule {
            Rule::One(rule) => vec![rule(&site)?],
            Rule::Many(rule) => rule(&site)?,
        };
        // What an `f32` cannot hold, or what may have left its type's range, is worked out now if it can be.
        let settle = |(index, value): (usize, Value<'g>)| {
            let dtype = layer.output_type(index);
            let is_due = match self.work(definition) {
                _ if is_wide(dtype) => true,
                Work::Eager => true,
                Work::Casts => is_integer(dtype) || is_wide(site.dtype(0)),
                Work::Computes => is_integer(dtype),
                Work::Moves | Work::Quantizes | Work::Controls => false,
            };
            let Some(mut numbers) = is_due.then(|| value.folded()).transpose()?.flatten() else { return Ok(value) };
            if definition.work != Work::Moves {
                types::wrap(&mut numbers, dtype)?;
            }
            if !is_wide(dtype) {
                round_to_single(&mut numbers);
            }
            layer.graph.numbers(&value.shape(), &numbers)
        };
        outputs.into_iter().take(layer.output_count()).enumerate().map(settle).collect()
    }
}
