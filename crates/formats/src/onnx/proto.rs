//! The messages of an ONNX file, as far as they matter. Tensors' values stay in the file.

use std::ops::Range;
use std::sync::Arc;

use sextant_graph::operators::Attribute;
use sextant_graph::types::Dimension;
use sextant_graph::{Error, ErrorKind, Result};

use crate::source::Source;
use crate::wire::{Value, Wire, damaged};

/// How deep bodies and functions may lie within each other.
pub const MAX_DEPTH: usize = 32;

#[derive(Default)]
pub struct File {
    pub graph: Option<Graph>,
    pub version: Option<i64>,
    pub functions: Vec<Function>,
    pub header: Header,
}

/// What a file says of itself.
#[derive(Default)]
pub struct Header {
    /// The program that wrote it.
    pub producer_name: String,
    /// The model's namespace.
    pub domain: String,
    /// The model's own version.
    pub version: Option<i64>,
    /// The model's documentation.
    pub description: String,
    /// The outermost graph's name.
    pub graph_name: String,
    /// That graph's documentation.
    pub graph_description: String,
    /// Every entry, with ours.
    pub metadata: Vec<(String, String)>,
}

#[derive(Default)]
pub struct Graph {
    pub name: String,
    pub description: String,
    pub nodes: Vec<Node>,
    pub initializers: Vec<Stored>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

#[derive(Default)]
pub struct Function {
    /// Its name, its inputs, its outputs and its attributes' defaults.
    pub signature: Node,
    pub nodes: Vec<Node>,
    pub version: Option<i64>,
}

#[derive(Default)]
pub struct Node {
    pub name: String,
    pub operator: String,
    pub domain: String,
    pub overload: String,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: Vec<(String, Setting)>,
}

/// The value of an attribute.
pub enum Setting {
    Plain(Attribute),
    Tensor(Stored),
    Graph(Graph),
    /// That of the enclosing function's attribute of this name.
    Reference(String),
    Other,
}

/// An input or an output of a graph.
#[derive(Default)]
pub struct Port {
    pub name: String,
    /// 0 if it is not stated, and -1 for what is no tensor.
    pub code: i64,
    pub dimensions: Option<Vec<Dimension>>,
}

#[derive(Default)]
pub struct Stored {
    pub name: String,
    pub code: i64,
    pub extents: Vec<i64>,
    /// The runs of little-endian elements.
    pub bytes: Vec<Range<u64>>,
    /// Or else the elements, or their bits.
    pub integers: Vec<i64>,
    /// Or else where they lie in another file.
    pub external: Vec<(String, String)>,
}

pub fn too_deep() -> Error {
    Error::new(
        ErrorKind::Limit,
        format!("bodies and functions are nested more than {MAX_DEPTH} deep, which is the limit"),
    )
}

pub fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

pub struct Parser {
    wire: Wire,
    depth: usize,
}

fn bytes(value: Value) -> Result<Range<u64>> {
    match value {
        Value::Delimited(range) | Value::Fixed(range) => Ok(range),
        Value::Varint(_) => Err(crate::malformed("the file is damaged, or is not of this kind")),
    }
}

fn integer(value: Value) -> Result<i64> {
    if let Value::Varint(number) = value { Ok(number as i64) } else { Err(damaged(bytes(value)?.start)) }
}

impl Parser {
    pub fn file(source: &Arc<Source>) -> Result<File> {
        let mut parser = Self { wire: Wire::new(source.clone()), depth: 0 };
        parser.message(Value::Delimited(0..source.len()), |parser, file: &mut File, field, value| {
            match field {
                2 => file.header.producer_name = parser.text(value)?,
                4 => file.header.domain = parser.text(value)?,
                5 => file.header.version = Some(integer(value)?),
                6 => file.header.description = parser.text(value)?,
                7 => file.graph = Some(parser.graph(value)?),
                8 => file.version = parser.version(value)?.or(file.version),
                14 => file.header.metadata.push(parser.pair(value)?),
                25 => file.functions.push(parser.function(value)?),
                _ => {}
            }
            Ok(())
        })
    }

    fn message<T: Default>(
        &mut self,
        value: Value,
        take: impl Fn(&mut Self, &mut T, u64, Value) -> Result<()>,
    ) -> Result<T> {
        let (mut rest, mut message) = (bytes(value)?, T::default());
        while let Some((field, value)) = self.wire.field(&mut rest)? {
            take(self, &mut message, field, value)?;
        }
        Ok(message)
    }

    fn bytes(&mut self, value: Value) -> Result<Vec<u8>> {
        bytes(value)?.map(|position| self.wire.byte(position)).collect()
    }

    fn text(&mut self, value: Value) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(value)?).into_owned())
    }

    fn integers(&mut self, value: Value, list: &mut Vec<i64>) -> Result<()> {
        let Value::Delimited(mut rest) = value else { return integer(value).map(|number| list.push(number)) };
        while !rest.is_empty() {
            list.push(self.wire.varint(&mut rest)? as i64);
        }
        Ok(())
    }

    fn pair(&mut self, value: Value) -> Result<(String, String)> {
        self.message(value, |parser, pair: &mut (String, String), field, value| {
            match field {
                1 => pair.0 = parser.text(value)?,
                2 => pair.1 = parser.text(value)?,
                _ => {}
            }
            Ok(())
        })
    }

    /// That of an operator set, if it is the standard one.
    fn version(&mut self, value: Value) -> Result<Option<i64>> {
        let (domain, version) = self.message(value, |parser, set: &mut (String, i64), field, value| {
            match field {
                1 => set.0 = parser.text(value)?,
                2 => set.1 = integer(value)?,
                _ => {}
            }
            Ok(())
        })?;
        Ok(is_standard(&domain).then_some(version))
    }

    fn graph(&mut self, value: Value) -> Result<Graph> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let graph = self.message(value, |parser, graph: &mut Graph, field, value| {
            match field {
                1 => graph.nodes.push(parser.node(value)?),
                2 => graph.name = parser.text(value)?,
                5 => graph.initializers.push(parser.tensor(value)?),
                10 => graph.description = parser.text(value)?,
                11 => graph.inputs.push(parser.port(value)?),
                12 => graph.outputs.push(parser.port(value)?),
                15 => return Err(Error::new(ErrorKind::Unsupported, "sparse initializers are not supported")),
                _ => {}
            }
            Ok(())
        });
        self.depth -= 1;
        graph
    }

    fn function(&mut self, value: Value) -> Result<Function> {
        self.message(value, |parser, function: &mut Function, field, value| {
            match field {
                1 => function.signature.operator = parser.text(value)?,
                4 => function.signature.inputs.push(parser.text(value)?),
                5 => function.signature.outputs.push(parser.text(value)?),
                7 => function.nodes.push(parser.node(value)?),
                9 => function.version = parser.version(value)?.or(function.version),
                10 => function.signature.domain = parser.text(value)?,
                11 => function.signature.attributes.push(parser.attribute(value)?),
                13 => function.signature.overload = parser.text(value)?,
                _ => {}
            }
            Ok(())
        })
    }

    fn node(&mut self, value: Value) -> Result<Node> {
        self.message(value, |parser, node: &mut Node, field, value| {
            match field {
                1 => node.inputs.push(parser.text(value)?),
                2 => node.outputs.push(parser.text(value)?),
                3 => node.name = parser.text(value)?,
                4 => node.operator = parser.text(value)?,
                5 => node.attributes.push(parser.attribute(value)?),
                7 => node.domain = parser.text(value)?,
                8 => node.overload = parser.text(value)?,
                _ => {}
            }
            Ok(())
        })
    }

    fn attribute(&mut self, value: Value) -> Result<(String, Setting)> {
        #[derive(Default)]
        struct Fields {
            name: String,
            kind: i64,
            floats: Vec<f32>,
            integers: Vec<i64>,
            texts: Vec<String>,
            whole: Option<Setting>,
        }
        let fields = self.message(value, |parser, fields: &mut Fields, field, value| {
            match field {
                1 => fields.name = parser.text(value)?,
                2 | 7 => {
                    fields.floats.extend(parser.bytes(value)?.as_chunks().0.iter().copied().map(f32::from_le_bytes))
                }
                3 | 8 => parser.integers(value, &mut fields.integers)?,
                4 | 9 => fields.texts.push(parser.text(value)?),
                5 => fields.whole = Some(Setting::Tensor(parser.tensor(value)?)),
                6 => fields.whole = Some(Setting::Graph(parser.graph(value)?)),
                20 => fields.kind = integer(value)?,
                21 => {
                    fields.whole = Some(parser.text(value)?)
                        .filter(|name| !name.is_empty())
                        .map(Setting::Reference)
                        .or(fields.whole.take())
                }
                _ => {}
            }
            Ok(())
        })?;
        let Fields { name, kind, mut floats, mut integers, mut texts, whole } = fields;
        let plain = match kind {
            1 => Some(Attribute::Float(floats.pop().unwrap_or_default())),
            2 => Some(Attribute::Int(integers.pop().unwrap_or_default())),
            3 => Some(Attribute::Text(texts.pop().unwrap_or_default())),
            6 => Some(Attribute::Floats(floats)),
            7 => Some(Attribute::Ints(integers)),
            8 => Some(Attribute::Texts(texts)),
            _ => None,
        };
        Ok((name, whole.or(plain.map(Setting::Plain)).unwrap_or(Setting::Other)))
    }

    fn tensor(&mut self, value: Value) -> Result<Stored> {
        self.message(value, |parser, tensor: &mut Stored, field, value| {
            match field {
                1 => parser.integers(value, &mut tensor.extents)?,
                2 => tensor.code = integer(value)?,
                4 | 9 | 10 => tensor.bytes.extend(Some(bytes(value)?).filter(|run| !run.is_empty())),
                5 | 7 | 11 => parser.integers(value, &mut tensor.integers)?,
                8 => tensor.name = parser.text(value)?,
                13 => tensor.external.push(parser.pair(value)?),
                _ => {}
            }
            Ok(())
        })
    }

    fn port(&mut self, value: Value) -> Result<Port> {
        self.message(value, |parser, port: &mut Port, field, value| {
            match field {
                1 => port.name = parser.text(value)?,
                2 => *port = Port { name: std::mem::take(&mut port.name), ..parser.port_type(value)? },
                _ => {}
            }
            Ok(())
        })
    }

    fn port_type(&mut self, value: Value) -> Result<Port> {
        let tensor_type = |parser: &mut Self, port: &mut Port, field, value| {
            match field {
                1 => port.code = integer(value)?,
                2 => port.dimensions = Some(parser.dimensions(value)?),
                _ => {}
            }
            Ok(())
        };
        self.message(value, |parser, port: &mut Port, field, value| {
            match field {
                1 => *port = parser.message(value, tensor_type)?,
                4 | 5 | 8 | 9 => port.code = -1,
                _ => {}
            }
            Ok(())
        })
    }

    fn dimensions(&mut self, value: Value) -> Result<Vec<Dimension>> {
        let dimension = |parser: &mut Self, dimension: &mut Option<Dimension>, field, value| {
            match field {
                1 => *dimension = integer(value)?.try_into().ok().map(Dimension::Fixed),
                2 => *dimension = Some(Dimension::Free(parser.text(value)?)),
                _ => {}
            }
            Ok(())
        };
        self.message(value, |parser, all: &mut Vec<Dimension>, field, value| {
            if field == 1 {
                all.push(parser.message(value, dimension)?.unwrap_or(Dimension::Free(String::new())));
            }
            Ok(())
        })
    }
}
