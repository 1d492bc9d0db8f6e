//! From a file's graph to layers. Functions are written out where they are called, and bodies before their layers.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use sextant_graph::layers::Op;
use sextant_graph::limits::MAX_NODES;
use sextant_graph::operators::{Attribute, Operator};
use sextant_graph::types::{self, Declared, Dimension};
use sextant_graph::{DType, Error, ErrorKind, Input, Layer, Location, Model, Result, TensorId, Training, shape};

use super::kinds::{self, Purpose};
use super::proto::{File, Function, Graph, MAX_DEPTH, Node, Setting, Stored, too_deep};
use super::survey::sorted;
use super::tensors::{Store, dtype, extents};
use crate::malformed;

/// A tensor of up to this many elements is a setting, such as a scale for each axis, and not a weight, unless
/// its [`Purpose`] says otherwise.
const MAX_SETTING: usize = 8;

#[derive(Clone, Copy)]
enum Binding {
    Tensor(TensorId),
    /// An index into [`Translator::constants`].
    Constant(usize),
}

/// A stored tensor. It becomes a layer only once an operator reads it.
struct Constant<'f> {
    name: String,
    stored: &'f Stored,
    is_learned: bool,
    tensor: Option<TensorId>,
}

/// What names mean at some place in the file.
#[derive(Clone)]
struct Scope<'f> {
    names: HashMap<&'f str, Binding>,
    /// Those of the call that is being written out.
    attributes: HashMap<&'f str, &'f Setting>,
    version: u32,
    depth: usize,
}

struct Translator<'f> {
    path: &'f Path,
    file: &'f File,
    store: Store<'f>,
    model: Model,
    constants: Vec<Constant<'f>>,
    /// The names of the outermost graph, and those made for others.
    taken: HashSet<String>,
    /// The results of `MatMul`, to which a bias may be added.
    products: HashSet<TensorId>,
    /// The nodes so far, with each call of a function.
    nodes: usize,
    /// Some exporters write every weight as a `Constant` node.
    learns_constants: bool,
}

pub fn translate<'f>(
    path: &'f Path,
    file: &'f File,
    graph: &'f Graph,
    version: i64,
    store: Store<'f>,
) -> Result<Model> {
    let (taken, learns_constants) = (graph.names().map(str::to_owned).collect(), graph.initializers.is_empty());
    let mut own = Translator {
        path,
        file,
        store,
        model: Model::default(),
        constants: Vec::new(),
        taken,
        products: HashSet::new(),
        nodes: 0,
        learns_constants,
    };
    let mut scope = Scope { names: HashMap::new(), attributes: HashMap::new(), version: version as u32, depth: 0 };
    own.initializers(graph, &mut scope);
    for port in graph.inputs.iter().filter(|port| graph.initializers.iter().all(|stored| stored.name != port.name)) {
        let named = |error: Error| error.prefixed(format_args!("input `{:.200}`: ", port.name));
        let (tensor, dimensions) = (own.model.add_tensor(&port.name), port.dimensions.clone());
        let shape = dimensions.as_deref().and_then(usual_shape);
        shape::checked_len(shape.as_deref().unwrap_or_default()).map_err(named)?;
        own.model.inputs.push(Input { tensor, shape });
        own.model.declared.insert(port.name.clone(), Declared { dtype: dtype(port.code).map_err(named)?, dimensions });
        scope.names.insert(&port.name, Binding::Tensor(tensor));
    }
    own.nodes(&graph.nodes, &mut scope)?;
    for port in &graph.outputs {
        let mut tensor = own.tensor(find(&scope, &port.name)?, Purpose::Unknown)?;
        if own.model.tensor_name(tensor) != port.name {
            let (identity, dtype) = (Operator::new("Identity", scope.version), own.model.dtype(tensor));
            tensor = own.add(&port.name, identity.into(), vec![tensor], vec![(port.name.clone(), dtype)])[0];
        }
        let dtype = own.model.dtype(tensor);
        let declared = own.model.declared.entry(port.name.clone()).or_insert(Declared { dtype, dimensions: None });
        if own.model.inputs.iter().all(|input| input.tensor != tensor) {
            declared.dimensions.clone_from(&port.dimensions);
        }
        own.model.outputs.push(tensor);
    }
    kinds::keep_sums_as_floats(&mut own.model);
    Ok(own.model)
}

/// With a batch of 1, if no other axis is free.
fn usual_shape(dimensions: &[Dimension]) -> Option<Vec<usize>> {
    let extent = |(axis, dimension): (usize, &Dimension)| match *dimension {
        Dimension::Fixed(extent) => Some(extent),
        Dimension::Free(_) => (axis == 0).then_some(1),
    };
    dimensions.iter().enumerate().map(extent).collect()
}

fn find(scope: &Scope<'_>, name: &str) -> Result<Binding> {
    scope.names.get(name).copied().ok_or_else(|| malformed(format!("nothing gives the tensor `{name:.200}`")))
}

/// Without the optional ones that are left out at the end.
fn trimmed(names: &[String]) -> &[String] {
    &names[..names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)]
}

impl<'f> Translator<'f> {
    /// A name that no other tensor has. Those of the outermost graph are kept.
    fn unique(&mut self, name: &str, scope: &Scope<'_>) -> String {
        let mut own = name.to_owned();
        if name.is_empty() || scope.depth > 0 {
            while own.is_empty() || !self.taken.insert(own.clone()) {
                own = format!("{}#{}", if own.is_empty() { "unused" } else { &own }, self.taken.len());
            }
        }
        own
    }

    fn add(&mut self, name: &str, op: Op, inputs: Vec<TensorId>, outputs: Vec<(String, DType)>) -> Vec<TensorId> {
        let kind = if let Op::Operator(operator) = &op { operator.name.clone() } else { op.name().to_owned() };
        let ids: Vec<TensorId> = outputs.iter().map(|(name, _)| self.model.add_tensor(name)).collect();
        let typed = outputs.into_iter().filter(|(_, dtype)| *dtype != DType::F32);
        self.model.declared.extend(typed.map(|(name, dtype)| (name, Declared { dtype, dimensions: None })));
        let (origin, training) = (Some(Location { file: self.path.to_owned(), line: None }), Training::default());
        let (name, outputs, weight_names) = (name.to_owned(), ids.clone(), BTreeMap::new());
        self.model.layers.push(Layer { name, kind, op, inputs, outputs, weight_names, training, origin });
        ids
    }

    fn bind(&mut self, name: &'f str, stored: &'f Stored, is_learned: bool, scope: &mut Scope<'f>) {
        scope.names.insert(name, Binding::Constant(self.constants.len()));
        let name = self.unique(name, scope);
        self.constants.push(Constant { name, stored, is_learned, tensor: None });
    }

    fn initializers(&mut self, graph: &'f Graph, scope: &mut Scope<'f>) {
        graph.initializers.iter().for_each(|stored| self.bind(&stored.name, stored, true, scope));
    }

    /// Makes a stored tensor the last layer's weight with this role.
    fn attach(&mut self, role: &str, constant: usize) -> Result<()> {
        let Constant { name, stored, .. } = &self.constants[constant];
        if !self.model.weights.contains_key(name) {
            let weight =
                self.store.weight(stored).map_err(|error| error.prefixed(format_args!("tensor `{name:.200}`: ")))?;
            self.model.weights.insert(name.clone(), weight);
        }
        self.model
            .layers
            .last_mut()
            .into_iter()
            .for_each(|layer| _ = layer.weight_names.insert(role.to_owned(), name.clone()));
        Ok(())
    }

    fn with_value(&mut self, operator: Operator, stored: &Stored) -> Result<Operator> {
        let value = Attribute::Array(extents(stored)?, self.store.numbers(stored)?);
        Ok(operator.with("value", value).with("dtype", Attribute::Int(stored.code)))
    }

    /// The first to read a stored tensor decides what it is.
    fn tensor(&mut self, binding: Binding, purpose: Purpose) -> Result<TensorId> {
        let index = match binding {
            Binding::Tensor(tensor) => return Ok(tensor),
            Binding::Constant(index) => index,
        };
        let Constant { ref name, stored, is_learned, tensor } = self.constants[index];
        if let Some(tensor) = tensor {
            return Ok(tensor);
        }
        let name = name.clone();
        let named = |error: Error| error.prefixed(format_args!("tensor `{name:.200}`: "));
        let (dtype, len) = (dtype(stored.code).map_err(named)?, shape::len(&extents(stored).map_err(named)?));
        let is_learned = is_learned && types::is_float(dtype) && purpose != Purpose::Setting;
        let is_parameter = is_learned && purpose == Purpose::Parameter && len > 0 && !stored.extents.is_empty();
        let is_weight = (len > MAX_SETTING || is_parameter) && !types::is_wide(dtype);
        let operator = match is_weight {
            true => Operator::new("Weight", 1)
                .with("shape", Attribute::Ints(stored.extents.clone()))
                .with("dtype", Attribute::Int(stored.code))
                .with("learned", Attribute::Int(is_learned.into())),
            false => self.with_value(Operator::new("Constant", 1), stored).map_err(named)?,
        };
        let tensor = self.add(&name, operator.into(), Vec::new(), vec![(name.clone(), dtype)])[0];
        if is_weight {
            self.attach("weight", index)?;
            self.model.stated_weights.extend((!is_learned).then(|| (name.clone(), self.model.weights[&name].clone())));
        }
        Ok(*self.constants[index].tensor.insert(tensor))
    }

    fn nodes(&mut self, nodes: &'f [Node], scope: &mut Scope<'f>) -> Result<()> {
        if scope.depth > MAX_DEPTH {
            return Err(too_deep());
        }
        for node in sorted(nodes)? {
            self.nodes += 1;
            if self.nodes > MAX_NODES {
                return Err(Error::new(
                    ErrorKind::Limit,
                    format!("the model has more than {MAX_NODES} nodes, which is the limit"),
                ));
            }
            let name =
                [&node.name].into_iter().chain(&node.outputs).find(|name| !name.is_empty()).unwrap_or(&node.operator);
            let is_outer = scope.depth == 0;
            let result = match self.file.function(node) {
                Some((_, function)) => self.call(node, function, scope),
                None => self.node(node, name, scope),
            };
            result.map_err(|error| {
                if is_outer {
                    error.prefixed(format_args!("node `{name:.200}` ({:.60}): ", node.operator))
                } else {
                    error
                }
            })?;
        }
        Ok(())
    }

    fn call(&mut self, node: &'f Node, function: &'f Function, scope: &mut Scope<'f>) -> Result<()> {
        let (signature, version) =
            (&function.signature, function.version.map_or(scope.version, |version| version as u32));
        let attributes = settings(signature, scope).chain(settings(node, scope)).collect();
        let mut inner = Scope { names: HashMap::new(), attributes, version, depth: scope.depth + 1 };
        for (formal, actual) in signature.inputs.iter().zip(&node.inputs).filter(|(_, actual)| !actual.is_empty()) {
            inner.names.insert(formal, find(scope, actual)?);
        }
        self.nodes(&function.nodes, &mut inner)?;
        for (formal, actual) in signature.outputs.iter().zip(&node.outputs).filter(|(_, actual)| !actual.is_empty()) {
            scope.names.insert(actual, find(&inner, formal)?);
        }
        Ok(())
    }

    /// The inputs and the outputs of a body, whose inputs have these types.
    fn body(&mut self, body: &'f Graph, types: &[DType], scope: &Scope<'f>) -> Result<[Vec<TensorId>; 2]> {
        let mut inner = Scope { depth: scope.depth + 1, ..scope.clone() };
        self.initializers(body, &mut inner);
        let mut inputs = Vec::new();
        for (port, &dtype) in body.inputs.iter().zip(types) {
            let name = self.unique(&port.name, &inner);
            inputs.extend(self.add(
                &name,
                Operator::new("Argument", 1).into(),
                Vec::new(),
                vec![(name.clone(), dtype)],
            ));
            inner.names.insert(&port.name, Binding::Tensor(inputs[inputs.len() - 1]));
        }
        self.nodes(&body.nodes, &mut inner)?;
        Ok([
            inputs,
            body.outputs
                .iter()
                .map(|port| self.tensor(find(&inner, &port.name)?, Purpose::Unknown))
                .collect::<Result<_>>()?,
        ])
    }

    fn node(&mut self, node: &'f Node, name: &str, scope: &mut Scope<'f>) -> Result<()> {
        let (mut operator, mut bodies) = (Operator::new(&node.operator, scope.version), Vec::new());
        for (key, setting) in settings(node, scope).collect::<Vec<_>>() {
            operator = match (setting, &node.outputs[..]) {
                (Setting::Tensor(stored), [output]) if node.operator == "Constant" => {
                    self.bind(output, stored, self.learns_constants, scope);
                    return Ok(());
                }
                (Setting::Plain(value), _) if node.operator == "Constant" => kinds::with_plain_value(operator, value),
                (Setting::Plain(value), _) => operator.with(key, value.clone()),
                (Setting::Tensor(stored), _) => self.with_value(operator, stored)?,
                (Setting::Graph(body), _) => {
                    bodies.push((key, body));
                    operator
                }
                _ => operator,
            };
        }
        // In a function, an optional input may be one that the call leaves out.
        let is_formal = |name: &str| {
            scope.depth > 0 && self.file.functions.iter().any(|own| own.signature.inputs.iter().any(|it| it == name))
        };
        let bound = |name: &String| {
            (!name.is_empty() && (scope.names.contains_key(&**name) || !is_formal(name))).then(|| find(scope, name))
        };
        let given = trimmed(&node.inputs).iter().map(|name| bound(name).transpose()).collect::<Result<Vec<_>>>()?;
        if let ("Identity", &[Some(Binding::Constant(index))], [output]) =
            (&*node.operator, &given[..], &node.outputs[..])
        {
            // PyTorch's exporter stores parameters that happen to be equal once, and names the others in this way.
            match self.constants[index] {
                Constant { stored, is_learned: true, .. } if scope.depth == 0 => self.bind(output, stored, true, scope),
                _ => _ = scope.names.insert(output, Binding::Constant(index)),
            }
            return Ok(());
        }

        let outputs = trimmed(&node.outputs);
        let stored =
            |binding: &Option<Binding>| if let Binding::Constant(index) = (*binding)? { Some(index) } else { None };
        let weights: Option<Vec<usize>> = given.iter().skip(1).map(stored).collect();
        let shapes =
            weights.iter().flatten().map(|&index| extents(self.constants[index].stored)).collect::<Result<Vec<_>>>()?;
        let kind = match (given.first(), weights) {
            (Some(&Some(Binding::Tensor(x))), Some(weights))
                if outputs.len() == 1 && kinds::suits_own_layer(&operator, self.model.dtype(x)) =>
            {
                kinds::own_layer(&operator, &shapes).map(|kind| (x, kind, weights))
            }
            _ => None,
        };
        let (op, inputs, types, weights) = match kind {
            Some((x, (op, roles), weights)) => {
                (op, vec![x], vec![self.model.dtype(x)], roles.iter().zip(weights).collect())
            }
            None => {
                let (inputs, types) = self.wire(&mut operator, &given, &bodies, outputs.len(), scope)?;
                (operator.into(), inputs, types, Vec::new())
            }
        };
        let named = outputs.iter().map(|output| self.unique(output, scope)).zip(types).collect();
        let tensors = self.add(name, op, inputs, named);
        self.products.extend(tensors.iter().filter(|_| node.operator == "MatMul"));
        self.model.layers.last_mut().into_iter().for_each(|layer| layer.kind.clone_from(&node.operator));
        scope.names.extend(outputs.iter().map(String::as_str).zip(tensors.into_iter().map(Binding::Tensor)));
        weights.into_iter().try_for_each(|(role, constant)| self.attach(role, constant))
    }

    /// The inputs of an operator's layer and the types of its `count` outputs, once its bodies are translated.
    fn wire(
        &mut self,
        operator: &mut Operator,
        given: &[Option<Binding>],
        bodies: &[(&str, &'f Graph)],
        count: usize,
        scope: &Scope<'f>,
    ) -> Result<(Vec<TensorId>, Vec<DType>)> {
        let follows_product =
            given.iter().any(|it| matches!(it, Some(Binding::Tensor(x)) if self.products.contains(x)));
        let read = |(position, binding): (usize, &Option<Binding>)| {
            binding.map(|it| self.tensor(it, kinds::purpose(&operator.name, position, follows_product))).transpose()
        };
        let given = given.iter().enumerate().map(read).collect::<Result<Vec<_>>>()?;
        operator.absent = (0..given.len()).filter(|&position| given[position].is_none()).collect();
        let types: Vec<Option<DType>> = given.iter().map(|tensor| tensor.map(|it| self.model.dtype(it))).collect();
        let mut inputs: Vec<TensorId> = given.into_iter().flatten().collect();
        if bodies.is_empty() {
            let unsupported = || {
                Error::new(ErrorKind::Unsupported, "the type of its output is not supported, or an input is missing")
            };
            let results = (0..count).map(|output| operator.output_type(&types, output).ok_or_else(unsupported));
            return Ok((inputs, results.collect::<Result<_>>()?));
        }

        let is_loop = operator.name == "Loop";
        let counters = [DType::I64, DType::Bool].into_iter().filter(|_| is_loop);
        let arguments: Vec<DType> =
            counters.chain(types.into_iter().skip(if is_loop { 2 } else { 0 }).flatten()).collect();
        let (first_tensor, first_layer) = (self.model.tensors.len(), self.model.layers.len());
        let (mut read, mut results) = (BTreeSet::new(), Vec::new());
        for &(key, body) in bodies {
            let [inputs, outputs] = self.body(body, &arguments, scope)?;
            results = outputs.iter().skip(is_loop.into()).map(|&tensor| self.model.dtype(tensor)).collect();
            if results.len() < count {
                return Err(malformed(format!("it has {count} outputs, but its `{key}` gives {}", results.len())));
            }
            for (part, tensors) in [("inputs", &inputs), ("outputs", &outputs)] {
                let names = tensors.iter().map(|&tensor| self.model.tensor_name(tensor).to_owned()).collect();
                operator.attributes.insert(format!("{key}.{part}"), Attribute::Texts(names));
            }
            read.extend(outputs);
        }
        read.extend(self.model.layers[first_layer..].iter().flat_map(|layer| &layer.inputs));
        read.retain(|tensor| tensor.0 < first_tensor);
        operator.attributes.insert("captures".to_owned(), Attribute::Int(read.len() as i64));
        inputs.extend(read);
        Ok((inputs, results))
    }
}

/// A node's attributes, with those that refer to a call's in their place.
fn settings<'f>(node: &'f Node, scope: &Scope<'f>) -> impl Iterator<Item = (&'f str, &'f Setting)> {
    node.attributes.iter().filter_map(|(key, setting)| match setting {
        Setting::Reference(name) => Some((key.as_str(), *scope.attributes.get(name.as_str())?)),
        _ => Some((key.as_str(), setting)),
    })
}
