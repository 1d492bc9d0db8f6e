//! From a network's definition to a model: which layers take part, and how their blobs connect.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use sextant_graph::layers::Op;
use sextant_graph::{Error, ErrorKind, Layer, Model, Result, TensorId};

use super::data::DataLayer;
use super::layers::{self, Role};
use super::learning::Factors;
use super::message::{Field, Message, excerpt};
use super::selection::{Phase, Selection};
use super::{inputs, schema, weights};

/// The most layers, and the most tensors.
const MAX_COUNT: usize = 1 << 16;

/// A network with what it reads.
#[derive(Clone, Debug)]
pub struct Net {
    /// Without the weights of a `.caffemodel`.
    pub model: Model,
    /// Each input of the model is a top of one of these.
    pub data: Vec<DataLayer>,
}

/// How much of a definition has to make sense.
#[derive(Clone, Copy)]
pub enum Purpose<'p> {
    /// A fault in what only training reads is passed over, and data layers are not described.
    Inference,
    /// All of it. Paths are also looked for beside the solver.
    Training { solver: Option<&'p Path> },
}

/// `net` must not be in the oldest syntax.
pub fn build(net: &Message<'_>, selection: &Selection, purpose: Purpose<'_>) -> Result<Net> {
    schema::check_net(net)?;
    let selection = net.block("state", |state| selection.over(state))?;
    let phase = selection.phase;
    let mut builder = Builder {
        phase,
        purpose,
        model: Model { name: net.or("name", String::new())?, ..Model::default() },
        data: Vec::new(),
        blobs: HashMap::new(),
        left_out: HashSet::new(),
        shared: HashMap::new(),
        owned: HashSet::new(),
        factors: Factors::default(),
    };
    for (top, shape) in inputs::declared(net)? {
        let tops = vec![builder.add_input(top, shape)?];
        builder.data.push(DataLayer::input(&top.value::<String>()?, tops, phase, top.place.location()));
    }
    for (index, field) in net.fields.iter().filter(|field| ["layer", "layers"].contains(&field.name)).enumerate() {
        check_count(index, "layers", field)?;
        let layer = field.message()?;
        if selection.admits(layer)? {
            builder.add(layer)?;
        } else {
            builder.left_out.extend(layer.list::<String>("top").unwrap_or_default());
        }
    }
    if builder.model.tensors.is_empty() {
        return Err(net.place.error(format!("the file defines no layers for the {phase} phase")));
    }
    Ok(builder.finish())
}

/// Checks that `field` may add one more to `count`.
fn check_count(count: usize, what: &str, field: &Field<'_>) -> Result<()> {
    if count < MAX_COUNT {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Limit, format!("the network has more than {MAX_COUNT} {what}"))
        .at(field.place.location()))
}

struct Builder<'p> {
    phase: Phase,
    purpose: Purpose<'p>,
    model: Model,
    data: Vec<DataLayer>,
    /// The latest tensor of each name.
    blobs: HashMap<String, TensorId>,
    /// The tops of the layers that their rules leave out.
    left_out: HashSet<String>,
    /// For each `param { name }`, the weight of the first layer that gave it.
    shared: HashMap<String, String>,
    /// The weights that layers have as their own.
    owned: HashSet<String>,
    factors: Factors,
}

impl Builder<'_> {
    fn add(&mut self, layer: &Message<'_>) -> Result<()> {
        let written: String = layer.required("type")?;
        let name = match layer.optional("name")? {
            Some(name) => name,
            None => layer.list("top")?.into_iter().next().unwrap_or_else(|| written.clone()),
        };
        let (kind, role) = layers::find(layer, &written).map_err(|e| e.prefixed(format!("layer `{name}`: ")))?;
        (self.add_known(layer, &name, kind, role))
            .map_err(|error| error.prefixed(format_args!("layer `{name}` ({kind}): ")).at(layer.place.location()))
    }

    fn add_known(&mut self, text: &Message<'_>, name: &str, kind: &str, role: Role) -> Result<()> {
        schema::check_layer(text)?;
        let mut tops: Vec<&Field<'_>> = text.each("top").collect();
        let op = match role {
            Role::Computes(read) | Role::Measures(read) => layers::in_phase(read(text)?, text, self.phase)?,
            Role::Saves => return Ok(()),
            Role::Feeds(read) => {
                let shapes = read(text, tops.len())?;
                return self.add_data(text, name, kind, tops.into_iter().zip(shapes));
            }
            Role::Invents => {
                let dummies = inputs::dummies(text, tops)?;
                if !dummies.random.is_empty() {
                    self.add_data(text, name, kind, dummies.random.into_iter().map(|(top, shape)| (top, Some(shape))))?;
                }
                tops = dummies.filled;
                if tops.is_empty() {
                    return Ok(());
                }
                dummies.fill.into()
            }
        };

        let mut inputs = text.each("bottom").map(|bottom| self.find(bottom)).collect::<Result<Vec<_>>>()?;
        // SSD passes the images as a fourth input only to draw on them.
        if matches!(op, Op::DetectionOutput(_)) && inputs.len() == 4 {
            inputs.pop();
        }
        let bottoms: HashSet<TensorId> = inputs.iter().copied().collect();
        let mut outputs = tops.iter().map(|top| self.define(top, &bottoms)).collect::<Result<Vec<_>>>()?;
        match role {
            _ if !outputs.is_empty() || matches!(op, Op::Silence(_)) => {}
            Role::Measures(_) => outputs.push(self.model.add_tensor(name)),
            _ => return Err(text.place.error("it has no `top`")),
        }
        let (name, kind, origin) = (name.to_owned(), kind.to_owned(), Some(text.place.location()));
        let (weight_names, training) = (BTreeMap::new(), Default::default());
        let mut layer = Layer { name, kind, op, inputs, outputs, weight_names, training, origin };
        self.name_weights(&mut layer, text)?;
        layer.training = match self.purpose {
            Purpose::Inference => self.factors.read(&layer, text, false).unwrap_or_default(),
            Purpose::Training { .. } => self.factors.read(&layer, text, true)?,
        };
        self.model.weights.extend(weights::stated(&layer, text)?);
        self.model.layers.push(layer);
        Ok(())
    }

    fn add_data<'m, 't: 'm>(
        &mut self,
        text: &Message<'_>,
        name: &str,
        kind: &str,
        tops: impl Iterator<Item = (&'m Field<'t>, Option<Vec<usize>>)>,
    ) -> Result<()> {
        let tops = tops.map(|(top, shape)| self.add_input(top, shape)).collect::<Result<_>>()?;
        if let Purpose::Training { solver } = self.purpose {
            let plain = DataLayer::input(name, tops, Phase::of(text)?.unwrap_or(self.phase), text.place.location());
            self.data.push(plain.described(kind, text, solver)?);
        }
        Ok(())
    }

    fn add_input(&mut self, top: &Field<'_>, shape: Option<Vec<usize>>) -> Result<TensorId> {
        let tensor = self.define(top, &HashSet::new())?;
        self.model.inputs.push(sextant_graph::Input { tensor, shape });
        Ok(tensor)
    }

    fn find(&self, bottom: &Field<'_>) -> Result<TensorId> {
        let name: String = bottom.value()?;
        self.blobs.get(&name).copied().ok_or_else(|| {
            let error = bottom.place.error(format!("no input or earlier layer gives its bottom `{}`", excerpt(&name)));
            if self.left_out.contains(&name) {
                let rules = "the layer that gives it is left out by its `include` or `exclude` rules";
                return error.with_help(format!(
                    "{rules}; the phase is {}, so check that, the stages and the level",
                    self.phase
                ));
            }
            match self.model.find_tensor(&name).err().as_ref().and_then(Error::help) {
                Some(nearest) => error.with_help(nearest),
                None => error,
            }
        })
    }

    /// A new tensor. It may take the name only of one that its layer reads, which is how Caffe works in place.
    fn define(&mut self, top: &Field<'_>, bottoms: &HashSet<TensorId>) -> Result<TensorId> {
        check_count(self.model.tensors.len(), "tensors", top)?;
        let name: String = top.value()?;
        if self.blobs.get(&name).is_some_and(|earlier| !bottoms.contains(earlier)) {
            return Err(top.place.error(format!("an earlier top or input is named `{}` too", excerpt(&name))));
        }
        let tensor = self.model.add_tensor(&name);
        self.blobs.insert(name, tensor);
        Ok(tensor)
    }

    /// Points each weight whose `param` has the name of an earlier one at that one.
    fn name_weights(&mut self, layer: &mut Layer, text: &Message<'_>) -> Result<()> {
        let mut params = text.each("param");
        for role in weights::roles(layer) {
            let share = params.next().map(|param| shared_name(param, self.purpose)).transpose()?.flatten();
            let own = layer.weight_name(role);
            if let Some(first) = share.as_ref().and_then(|share| self.shared.get(share)) {
                layer.weight_names.insert(role.to_string(), first.clone());
            } else if self.owned.insert(own.clone()) {
                self.shared.extend(share.map(|share| (share, own)));
            } else {
                return Err(text
                    .reject("name", "is that of an earlier layer, and weights are matched by layer name")
                    .with_help("rename one; to share weights, give both the same `param { name: \"...\" }`"));
            }
        }
        Ok(())
    }

    fn finish(self) -> Net {
        let mut model = self.model;
        model.layers.iter_mut().for_each(|layer| self.factors.apply(layer));
        model.stated_weights = model.weights.clone();
        let read: HashSet<TensorId> = model.layers.iter().flat_map(|layer| layer.inputs.iter().copied()).collect();
        let written = model.layers.iter().flat_map(|layer| layer.outputs.iter().copied());
        model.outputs = written.filter(|tensor| !read.contains(tensor)).collect();
        if model.layers.is_empty() {
            model.outputs = model.inputs.iter().map(|input| input.tensor).collect();
        }
        Net { model, data: self.data }
    }
}

/// The name under which a `param` is shared. Old files give only that name, in place of a block.
fn shared_name(param: &Field<'_>, purpose: Purpose<'_>) -> Result<Option<String>> {
    let name: String = match param.message() {
        // Such weights may differ in shape, so each layer takes the copy that Caffe saved under its own name. In
        // training they have to be one.
        Ok(block)
            if block.choice("share_mode", &[("STRICT", false), ("PERMISSIVE", true)])? == Some(true)
                && matches!(purpose, Purpose::Inference) =>
        {
            return Ok(None);
        }
        Ok(block) => block.or("name", String::new())?,
        Err(_) => param.value()?,
    };
    Ok(Some(name).filter(|name| !name.is_empty()))
}
