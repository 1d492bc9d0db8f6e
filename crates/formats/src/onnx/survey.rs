//! What can be said of a file's nodes before any is translated: which are not supported, and in what order they run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet};

use sextant_graph::operators::{VERSIONS, definition};
use sextant_graph::{Error, ErrorKind, Result};

use super::proto::{File, Function, Graph, Node, Setting, is_standard};
use crate::malformed;

/// The ways in which a `Constant` may state its value.
const VALUES: [&str; 5] = ["value", "value_float", "value_floats", "value_int", "value_ints"];

/// Before the oldest known set, these meant something else with the same attributes.
const CHANGED: [&str; 5] = ["PRelu", "Tile", "Concat", "Dropout", "BatchNormalization"];

/// How the names start of the operators that ONNX Runtime's quantiser adds to the standard's.
const QUANTIZED: [&str; 4] =
    ["com.microsoft.QLinear", "com.microsoft.QGemm", "com.microsoft.QAttention", "com.microsoft.DynamicQuantize"];

impl Node {
    pub fn bodies(&self) -> impl Iterator<Item = &Graph> {
        self.attributes
            .iter()
            .filter_map(|(_, setting)| if let Setting::Graph(body) = setting { Some(body) } else { None })
    }

    /// Its inputs, and the outer names that its bodies read.
    fn reads(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.inputs.iter().map(String::as_str).collect();
        for body in self.bodies() {
            let own: HashSet<&str> = body.names().collect();
            let read = body.nodes.iter().flat_map(Self::reads).chain(body.outputs.iter().map(|port| &*port.name));
            names.extend(read.filter(|name| !own.contains(name)));
        }
        names
    }

    /// Why it cannot be read, if it cannot.
    fn refusal(&self, version: i64) -> Option<String> {
        let name = &*self.operator;
        if !is_standard(&self.domain) {
            return Some(format!("{:.60}.{name:.60}", self.domain));
        }
        let Some(known) = definition(name).filter(|_| !matches!(name, "Weight" | "Argument")) else {
            return Some(format!("{name:.60}"));
        };
        if name == "Scan" && version < 9 || CHANGED.contains(&name) && version < i64::from(*VERSIONS.start()) {
            return Some(format!("{name} of opset {version}"));
        }
        let is_known =
            |attribute: &str| if name == "Constant" { VALUES.contains(&attribute) } else { known.takes(attribute) };
        let unknown = self
            .attributes
            .iter()
            .find(|(attribute, setting)| !is_known(attribute) || matches!(setting, Setting::Other));
        unknown.map(|(attribute, _)| format!("{name} with `{attribute:.60}`"))
    }
}

impl Graph {
    /// Those that it defines.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let (inputs, stored) =
            (self.inputs.iter().map(|port| &port.name), self.initializers.iter().map(|tensor| &tensor.name));
        inputs.chain(stored).chain(self.nodes.iter().flat_map(|node| &node.outputs)).map(String::as_str)
    }
}

impl File {
    /// The function that a node calls, with its index.
    pub fn function(&self, node: &Node) -> Option<(usize, &Function)> {
        let is_called =
            |own: &Node| (&own.domain, &own.operator, &own.overload) == (&node.domain, &node.operator, &node.overload);
        self.functions.iter().enumerate().find(|(_, function)| is_called(&function.signature))
    }

    /// Refuses, in one error, all the operators that the graph uses and that are not supported.
    pub fn check_operators(&self, graph: &Graph, version: i64) -> Result<()> {
        let (mut pending, mut called, mut refused) = (vec![(&graph.nodes, version)], BTreeSet::new(), BTreeMap::new());
        while let Some((nodes, version)) = pending.pop() {
            if !(1..=i64::from(*VERSIONS.end())).contains(&version) {
                let (oldest, newest) = VERSIONS.into_inner();
                return Err(Error::new(ErrorKind::Unsupported, format!("opset {version} is not supported"))
                    .with_help(format!("export the model with an opset from {oldest} to {newest}")));
            }
            for node in nodes {
                pending.extend(node.bodies().map(|body| (&body.nodes, version)));
                match self.function(node) {
                    Some((index, own)) => {
                        pending.extend(called.insert(index).then(|| (&own.nodes, own.version.unwrap_or(version))))
                    }
                    None => node.refusal(version).into_iter().for_each(|what| *refused.entry(what).or_insert(0) += 1),
                }
            }
        }
        let named = |(what, count): (&String, &usize)| {
            if *count > 1 { format!("{what} ({count} nodes)") } else { what.clone() }
        };
        if refused.is_empty() {
            return Ok(());
        }
        let list = refused.iter().map(named).collect::<Vec<_>>().join(", ");
        let error =
            Error::new(ErrorKind::Unsupported, format!("the model uses operators that are not supported: {list}"));
        if refused.keys().any(|what| QUANTIZED.iter().any(|start| what.starts_with(start))) {
            return Err(error.with_help(
                "quantise the original model in QDQ form, with ONNX Runtime's \
                 `quantize_static(..., quant_format=QuantFormat.QDQ)`",
            ));
        }
        Err(error)
    }
}

/// The nodes in an order in which they can run, which is the file's own if that is one.
pub fn sorted(nodes: &[Node]) -> Result<Vec<&Node>> {
    let mut writers = HashMap::new();
    for (index, name) in
        nodes.iter().enumerate().flat_map(|(index, node)| node.outputs.iter().map(move |name| (index, name)))
    {
        if !name.is_empty() && writers.insert(name.as_str(), index).is_some() {
            return Err(malformed(format!("the tensor `{name:.200}` is written twice")));
        }
    }
    let (mut readers, mut waits) = (vec![Vec::new(); nodes.len()], vec![0usize; nodes.len()]);
    for (index, node) in nodes.iter().enumerate() {
        for &writer in node.reads().into_iter().filter_map(|name| writers.get(name)) {
            readers[writer].push(index);
            waits[index] += 1;
        }
    }
    let mut ready: BinaryHeap<_> = (0..nodes.len()).filter(|&index| waits[index] == 0).map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(index)) = ready.pop() {
        order.push(&nodes[index]);
        for &reader in &readers[index] {
            waits[reader] -= 1;
            ready.extend((waits[reader] == 0).then_some(Reverse(reader)));
        }
    }
    match waits.iter().position(|&left| left > 0) {
        Some(stuck) => Err(malformed(format!(
            "the graph has a cycle, which `{:.200}` waits for",
            nodes[stuck].outputs.join("`, `")
        ))),
        None => Ok(order),
    }
}
