//! An ONNX graph while it is written: its nodes as bytes, and its weights still unread.

use std::collections::HashSet;

use sextant_graph::operators::Attribute;
use sextant_graph::{DType, Result, Tensor, Weight, types};

/// A message of protocol buffers.
#[derive(Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    fn varint(mut self, mut value: u64) -> Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    pub fn integer(self, field: u64, value: i64) -> Self {
        self.varint(field << 3).varint(value as u64)
    }

    fn float(self, field: u64, value: f32) -> Self {
        self.varint(field << 3 | 5).raw(&value.to_le_bytes())
    }

    fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    /// The start of a field of this many bytes.
    pub fn opening(self, field: u64, len: u64) -> Self {
        self.varint(field << 3 | 2).varint(len)
    }

    pub fn bytes(self, field: u64, bytes: impl AsRef<[u8]>) -> Self {
        self.opening(field, bytes.as_ref().len() as u64).raw(bytes.as_ref())
    }
}

/// A tensor's fields before its values.
pub fn tensor_head(name: &str, extents: &[usize], dtype: DType) -> Message {
    let head = extents.iter().fold(Message::default(), |head, &extent| head.integer(1, extent as i64));
    head.integer(2, types::code(dtype)).bytes(8, name)
}

/// Numbers as a tensor of this type.
fn tensor(name: &str, extents: &[usize], numbers: &[f64], dtype: DType) -> Message {
    let word = |&number: &f64| match dtype {
        DType::F16 => half::f16::from_f64(number).to_bits().into(),
        DType::Bf16 => half::bf16::from_f64(number).to_bits().into(),
        DType::F32 => (number as f32).to_bits().into(),
        DType::F64 => number.to_bits(),
        DType::U64 => number as u64,
        _ => number as i64 as u64,
    };
    let bytes =
        numbers.iter().map(word).flat_map(|word| word.to_le_bytes().into_iter().take(types::bits(dtype) as usize / 8));
    tensor_head(name, extents, dtype).bytes(9, Vec::from_iter(bytes))
}

/// An [`Attribute::Array`] gets the type `dtype`.
pub fn attribute(name: &str, value: &Attribute, dtype: DType) -> Message {
    let named = Message::default().bytes(1, name);
    match value {
        Attribute::Float(value) => named.float(2, *value).integer(20, 1),
        Attribute::Int(value) => named.integer(3, *value).integer(20, 2),
        Attribute::Text(value) => named.bytes(4, value).integer(20, 3),
        Attribute::Array(extents, numbers) => named.bytes(5, tensor("", extents, numbers, dtype).0).integer(20, 4),
        Attribute::Floats(all) => all.iter().fold(named, |named, &value| named.float(7, value)).integer(20, 6),
        Attribute::Ints(all) => all.iter().fold(named, |named, &value| named.integer(8, value)).integer(20, 7),
        Attribute::Texts(all) => all.iter().fold(named, |named, value| named.bytes(9, value)).integer(20, 8),
    }
}

pub fn int(value: impl TryInto<i64>) -> Attribute {
    Attribute::Int(value.try_into().unwrap_or(i64::MAX))
}

pub fn ints(values: impl IntoIterator<Item = usize>) -> Attribute {
    Attribute::Ints(values.into_iter().map(|value| value as i64).collect())
}

pub struct Node {
    operator: String,
    inputs: Vec<String>,
    pub outputs: Vec<String>,
    attributes: Vec<Message>,
}

#[derive(Default)]
pub struct Draft {
    pub nodes: Vec<Node>,
    /// Small tensors, as messages.
    pub settings: Vec<Message>,
    pub weights: Vec<(String, Weight)>,
    /// What new names start with.
    pub stem: String,
    taken: HashSet<String>,
}

impl Draft {
    /// This name, or one like it if that is taken.
    pub fn claim(&mut self, name: &str) -> String {
        let mut own = name.to_owned();
        while own.is_empty() || !self.taken.insert(own.clone()) {
            own = format!("{own}_{}", self.taken.len());
        }
        own
    }

    pub fn push(&mut self, operator: &str, inputs: &[&str], attributes: Vec<Message>, count: usize) -> Vec<String> {
        let outputs = Vec::from_iter((0..count).map(|_| self.claim(&format!("{}/{operator}", self.stem))));
        let inputs = inputs.iter().map(|&name| name.to_owned()).collect();
        self.nodes.push(Node { operator: operator.to_owned(), inputs, outputs: outputs.clone(), attributes });
        outputs
    }

    /// A node with one output.
    pub fn node(&mut self, operator: &str, inputs: &[&str], attributes: &[(&str, Attribute)]) -> String {
        self.push(
            operator,
            inputs,
            attributes.iter().map(|(name, value)| attribute(name, value, DType::F32)).collect(),
            1,
        )
        .remove(0)
    }

    /// One with no attributes.
    pub fn apply(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.node(operator, inputs, &[])
    }

    pub fn cast(&mut self, x: &str, dtype: DType) -> String {
        self.node("Cast", &[x], &[("to", Attribute::Int(types::code(dtype)))])
    }

    pub fn setting(&mut self, extents: &[usize], numbers: &[f64], dtype: DType) -> String {
        let name = self.claim(&format!("{}/setting", self.stem));
        self.settings.push(tensor(&name, extents, numbers, dtype));
        name
    }

    pub fn number(&mut self, value: f32) -> String {
        self.setting(&[], &[value.into()], DType::F32)
    }

    pub fn list(&mut self, values: &[i64]) -> String {
        self.setting(&[values.len()], &Vec::from_iter(values.iter().map(|&value| value as f64)), DType::I64)
    }

    /// A node whose second input is a number.
    pub fn with_number(&mut self, operator: &str, x: &str, value: f32) -> String {
        let number = self.number(value);
        self.apply(operator, &[x, &number])
    }

    /// One whose further inputs are lists.
    pub fn with_lists(&mut self, operator: &str, x: &str, lists: &[&[i64]]) -> String {
        let lists = Vec::from_iter(lists.iter().map(|list| self.list(list)));
        self.apply(operator, &Vec::from_iter([x].into_iter().chain(lists.iter().map(String::as_str))))
    }

    /// The extent of an axis, with no axes itself.
    pub fn extent(&mut self, x: &str, axis: isize) -> String {
        let (shape, axis) = (self.apply("Shape", &[x]), self.setting(&[], &[axis as f64], DType::I64));
        self.apply("Gather", &[&shape, &axis])
    }

    /// A weight that several layers share is written once.
    pub fn weight(&mut self, name: &str, weight: Weight) -> String {
        let is_same = |(_, other): &&(String, Weight)| other.id() == weight.id() && other.shape() == weight.shape();
        if let Some((name, _)) = self.weights.iter().find(is_same) {
            return name.clone();
        }
        let name = self.claim(name);
        self.weights.push((name.clone(), weight));
        name
    }

    pub fn values(&mut self, name: &str, extents: &[usize], values: Vec<f32>) -> Result<String> {
        Ok(self.weight(name, Weight::from_tensor(&Tensor::new(extents, values)?)?))
    }

    /// Gives a result its final name, in the node that makes it if that is the last.
    pub fn name(&mut self, result: &str, name: &str, is_fresh: bool) {
        match self
            .nodes
            .last_mut()
            .and_then(|node| node.outputs.iter_mut().find(|output| is_fresh && *output == result))
        {
            Some(output) => name.clone_into(output),
            None => self.nodes.push(Node {
                operator: "Identity".into(),
                inputs: vec![result.into()],
                outputs: vec![name.into()],
                attributes: Vec::new(),
            }),
        }
    }
}

impl Node {
    pub fn message(&self) -> Message {
        let inputs = self.inputs.iter().fold(Message::default(), |node, name| node.bytes(1, name));
        let named = self.outputs.iter().fold(inputs, |node, name| node.bytes(2, name)).bytes(3, &self.outputs[0]);
        self.attributes.iter().fold(named.bytes(4, &self.operator), |node, attribute| node.bytes(5, &attribute.0))
    }
}
