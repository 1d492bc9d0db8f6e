//! From layers to primitives. This is the only shape inference, and the only place that raises a shape error.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};

use crate::layers::positions;
use crate::limits::MAX_FLOPS;
use crate::primitive::{Parameter, Primitive};
use crate::{
    ClassInput, Condition, DType, Demand, Error, ErrorKind, Extent, Filler, Graph, Init, Layer, LayerId, Learning,
    Model, NodeId, Output, Program, Result, Stage, Tensor, TensorId, Term, Value, shape,
};

/// What a layer computes.
pub trait Lower {
    /// The layer's outputs. An error need not name the layer: the caller does.
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>>;

    /// Whether an output's shape depends on values. Such a layer calls [`Lowering::cut_short`].
    fn decides_shape(&self) -> bool {
        false
    }
}

/// What a layer sees while it is lowered.
pub struct Lowering<'g> {
    /// Where constants are made.
    pub graph: &'g Graph,
    /// The layer's inputs.
    pub inputs: Vec<Value<'g>>,
    model: &'g Model,
    layer: &'g Layer,
    id: LayerId,
    context: &'g Context,
}

/// What the layers of one program share.
#[derive(Default)]
struct Context {
    extents: RefCell<HashMap<NodeId, (usize, NodeId)>>,
    /// In training, the input that all random values follow from.
    key: Option<NodeId>,
    /// The layer that last drew random values, and how many times it has.
    draws: Cell<(usize, usize)>,
    statistics: RefCell<Vec<(String, NodeId)>>,
    /// Each weight that was read, by name.
    learning: RefCell<BTreeMap<String, Learning>>,
    class_inputs: RefCell<Vec<ClassInput>>,
    demands: RefCell<Vec<Demand>>,
}

/// The forward pass of a training step.
#[derive(Clone, Debug)]
pub struct TrainingProgram {
    /// Its last input, which has no axes, is any finite number, and decides every random value. Its outputs are the
    /// stage's, and then the new value of each of `statistics`.
    pub program: Program,
    /// The weights that the pass itself replaces, by name.
    pub statistics: Vec<String>,
    /// How each weight learns, by name.
    pub learning: BTreeMap<String, Learning>,
    /// Those of the stage's inputs that hold class indices.
    pub class_inputs: Vec<ClassInput>,
}

impl<'g> Lowering<'g> {
    /// The inputs, where there must be `N` of them.
    pub fn take<const N: usize>(&self) -> Result<[Value<'g>; N]> {
        let plural = if N == 1 { "" } else { "s" };
        (self.inputs.as_slice().try_into())
            .map_err(|_| Error::invalid(format!("it takes {N} input{plural}, but has {}", self.inputs.len())))
    }

    /// How many outputs the layer has.
    pub fn output_count(&self) -> usize {
        self.layer.outputs.len()
    }

    /// The name of an input, for messages.
    pub fn input_name(&self, index: usize) -> &str {
        self.model.tensor_name(self.layer.inputs[index])
    }

    /// The type of an input.
    pub fn input_type(&self, index: usize) -> DType {
        self.model.dtype(self.layer.inputs[index])
    }

    /// The type of an output; `f32` if there is no such output.
    pub fn output_type(&self, index: usize) -> DType {
        self.layer.outputs.get(index).map_or(DType::F32, |&tensor| self.model.dtype(tensor))
    }

    /// The shape of the weight with this role, if the model has it.
    pub fn stored_shape(&self, role: &str) -> Option<&[usize]> {
        self.model.weights.get(&self.layer.weight_name(role)).map(|weight| weight.shape())
    }

    /// The weight with this role. A stored one must have `shape`, give or take leading extents of 1.
    pub fn weight(&self, role: &str, shape: &[usize], init: Init) -> Result<Value<'g>> {
        self.parameter(role, shape, init, true)
    }

    /// As [`Self::weight`], for one that no solver changes.
    pub fn statistic(&self, role: &str, shape: &[usize], init: Init) -> Result<Value<'g>> {
        self.parameter(role, shape, init, false)
    }

    /// As [`Self::weight`], with the filler that it has unless the layer's [`crate::Training`] names one.
    pub fn filled_weight(&self, role: &str, shape: &[usize], filler: Filler) -> Result<Value<'g>> {
        let terms = shape::checked_len(shape.get(1..).unwrap_or_default())?;
        let init = if let Filler::Constant(value) = filler { Init::Around(value) } else { Init::FanIn(terms) };
        self.started_weight(role, shape, init, filler)
    }

    /// As [`Self::filled_weight`], where random weights are drawn in another way than the filler suggests.
    pub fn started_weight(&self, role: &str, shape: &[usize], init: Init, filler: Filler) -> Result<Value<'g>> {
        let weight = self.weight(role, shape, init)?;
        if let Some(learning) = self.context.learning.borrow_mut().get_mut(&self.layer.weight_name(role)) {
            learning.filler.get_or_insert(filler);
        }
        Ok(weight)
    }

    /// Notes that each of `indices` must be a whole number below `classes`, or else `ignored`.
    pub fn expect_classes(&self, indices: Value<'g>, classes: usize, ignored: Option<i32>) {
        let mut node = indices.node();
        while node.primitive.is_view() && !matches!(node.primitive, Primitive::Slice(..)) {
            node = self.graph.value(node.operands[0]).node();
        }
        if let Primitive::Input(input) = node.primitive {
            self.context.class_inputs.borrow_mut().push(ClassInput { input, layer: self.id, classes, ignored });
        }
    }

    /// Has the host check `values` before each run, if they follow easily from the inputs.
    pub fn demand(&self, condition: Condition, values: &[Value<'g>]) {
        self.context.demands.borrow_mut().extend(Demand::new(self.graph, self.id, condition, values));
    }

    fn parameter(&self, role: &str, shape: &[usize], init: Init, is_learned: bool) -> Result<Value<'g>> {
        let name = self.layer.weight_name(role);
        let learning = || self.layer.training.weights.get(role).cloned().unwrap_or_default();
        let mut known = self.context.learning.borrow_mut();
        let learning = known.entry(name.clone()).or_insert_with(learning);
        if self.is_frozen() {
            learning.rate_factor = 0.0;
        }
        let stored = self.model.weights.get(&name);
        if let Some(found) = stored.map(|weight| weight.shape())
            && shape::with_rank(found, shape.len()) != shape::with_rank(shape, found.len())
        {
            let (needed, found) = (shape::text(shape), shape::text(found));
            return Err(Error::shape(format!("it needs a `{role}` of {needed}, but the stored one is {found}")));
        }
        let weight = stored.map(|weight| weight.reshape(shape)).transpose()?;
        self.graph.parameter(Parameter { name, init, weight, is_learned }, shape)
    }

    /// Whether this is the forward pass of a training step.
    pub fn is_training(&self) -> bool {
        self.context.key.is_some()
    }

    /// See [`crate::Training::frozen`].
    pub fn is_frozen(&self) -> bool {
        self.layer.training.frozen
    }

    /// Has a training step replace the [`Self::statistic`] with this role by `value`, which has as many elements. Of
    /// layers that share it, the last decides.
    pub fn update(&self, role: &str, value: Value<'g>) {
        let (name, mut statistics) = (self.layer.weight_name(role), self.context.statistics.borrow_mut());
        statistics.retain(|(other, _)| *other != name);
        statistics.push((name, value.id()));
    }

    /// Values from 0 to below 1 that are new at each training step.
    pub fn uniform(&self, shape: &[usize]) -> Result<Value<'g>> {
        let key = self.context.key.ok_or_else(|| Error::invalid("it draws random values, which only training has"))?;
        let draw = match self.context.draws.get() {
            (layer, draws) if layer == self.id.0 => draws,
            _ => 0,
        };
        self.context.draws.set((self.id.0, draw + 1));
        // Each half of the axes is numbered on its own, so that no table of positions is as large as the tensor.
        let split = shape.len().div_ceil(2);
        let numbered = |axes: std::ops::Range<usize>| {
            let part: Vec<usize> =
                (0..shape.len()).map(|axis| if axes.contains(&axis) { shape[axis] } else { 1 }).collect();
            positions(self.graph, 0, 1, shape::len(&part))?.reshape(&part)
        };
        let salt = self.graph.full(&[], self.id.0 as f32)?.random(draw as f32)?;
        let rows = self.graph.value(key).random(salt)?.random(numbered(0..split)?)?;
        rows.random(numbered(split..shape.len())?)
    }

    /// Declares that along `axis` only the first `len` (a value with one element) entries of `output` are real.
    /// `output` must be a node that this layer made.
    pub fn cut_short(&self, output: Value<'g>, axis: usize, len: Value<'g>) {
        self.context.extents.borrow_mut().insert(output.id(), (axis, len.id()));
    }
}

/// The program that computes a stage's outputs from its inputs, which have these shapes.
pub fn lower(model: &Model, stage: &Stage, shapes: &[Vec<usize>]) -> Result<Program> {
    Ok(lower_stage(model, stage, shapes, &[], false)?.program)
}

/// As [`lower`], for these inputs. The program holds only for the same values of those that are [`Stage::known`].
pub fn lower_knowing(model: &Model, stage: &Stage, inputs: &[Tensor]) -> Result<Program> {
    let shapes: Vec<Vec<usize>> = inputs.iter().map(|tensor| tensor.shape().to_vec()).collect();
    Ok(lower_stage(model, stage, &shapes, inputs, false)?.program)
}

/// As [`lower`], with each layer as it is in training.
pub fn lower_for_training(model: &Model, stage: &Stage, shapes: &[Vec<usize>]) -> Result<TrainingProgram> {
    if let Some(layer) = stage.layers.iter().map(|id| &model.layers[id.0]).find(|one| one.op.as_lower().decides_shape())
    {
        let message = "it cannot be trained through, because the shape of its output depends on values";
        return Err(layer.blame(Error::new(ErrorKind::Unsupported, message)));
    }
    lower_stage(model, stage, shapes, &[], true)
}

impl Model {
    /// Each reading of one of the model's inputs, which have these shapes, as class indices.
    pub fn class_inputs(&self, shapes: &[Vec<usize>]) -> Result<Vec<ClassInput>> {
        Ok(lower_stage(self, &self.whole(), shapes, &[], false)?.class_inputs)
    }
}

fn lower_stage(
    model: &Model,
    stage: &Stage,
    shapes: &[Vec<usize>],
    inputs: &[Tensor],
    is_training: bool,
) -> Result<TrainingProgram> {
    let graph = Graph::default();
    let mut values: HashMap<TensorId, Value<'_>> = HashMap::new();
    for (&tensor, shape) in stage.inputs.iter().zip(shapes) {
        let named = |error: Error| error.prefixed(format_args!("input `{}`: ", model.tensor_name(tensor)));
        values.insert(tensor, graph.input(shape).map_err(named)?);
    }
    for (&tensor, given) in stage.inputs.iter().zip(inputs).filter(|(tensor, _)| stage.known.contains(tensor)) {
        values.insert(tensor, graph.push(Primitive::Constant(given.clone()), &[], given.shape())?);
    }
    let key = is_training.then(|| graph.input(&[])).transpose()?.map(|key| key.id());
    let context = Context { key, ..Context::default() };
    for &id in &stage.layers {
        let layer = &model.layers[id.0];
        graph.set_layer(Some(id));
        let input = |(position, &tensor): (usize, &TensorId)| match computed(model, &values, tensor)? {
            value if is_training && layer.training.detached.contains(&position) => value.detach(),
            value => Ok(value),
        };
        let inputs = layer.inputs.iter().enumerate().map(input).collect::<Result<_>>()?;
        let outputs = lower_layer(&Lowering { graph: &graph, inputs, model, layer, id, context: &context })
            .map_err(|error| layer.blame(with_size_hint(error, model, stage, shapes)))?;
        values.extend(layer.outputs.iter().copied().zip(outputs));
    }

    let (mut outputs, mut lengths) = (Vec::new(), Vec::new());
    for &tensor in &stage.outputs {
        let node = computed(model, &values, tensor)?.id();
        let extent = context.extents.borrow().get(&node).map(|&(axis, len)| {
            lengths.push(Output { node: len, extent: None });
            Extent { axis, output: stage.outputs.len() + lengths.len() - 1 }
        });
        outputs.push(Output { node, extent });
    }
    outputs.append(&mut lengths);
    let (statistics, updates): (Vec<String>, Vec<NodeId>) = context.statistics.take().into_iter().unzip();
    outputs.extend(updates.into_iter().map(|node| Output { node, extent: None }));
    let mut tensors: Vec<_> = values.iter().map(|(&tensor, value)| (tensor, value.id())).collect();
    tensors.sort_unstable();
    let is_flexible = !is_training && model.varies(&stage.inputs, shapes);
    let is_exact =
        |id: &LayerId| model.layers[id.0].outputs.iter().any(|&one| !crate::types::is_float(model.dtype(one)));
    let exact_layers = stage.layers.iter().copied().filter(is_exact).collect();
    let whole = Program { tensors, is_flexible, exact_layers, ..graph.finish() };
    let program = Program { demands: context.demands.take(), ..whole.into_pruned(outputs).0 };
    check_work(model, &program)?;
    Ok(TrainingProgram {
        program,
        statistics,
        learning: context.learning.take(),
        class_inputs: context.class_inputs.take(),
    })
}

fn computed<'g>(model: &Model, values: &HashMap<TensorId, Value<'g>>, tensor: TensorId) -> Result<Value<'g>> {
    let missing = || Error::invalid(format!("nothing computes the tensor `{}`", model.tensor_name(tensor)));
    values.get(&tensor).copied().ok_or_else(missing)
}

fn lower_layer<'g>(lowering: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
    let outputs = lowering.layer.op.as_lower().lower(lowering)?;
    if outputs.len() != lowering.output_count() {
        let (gives, named) = (outputs.len(), lowering.output_count());
        return Err(Error::invalid(format!("it has {named} outputs named, but computes {gives}")));
    }
    Ok(outputs)
}

/// The usual cause of a shape error is an input of another size than the model was made for.
fn with_size_hint(error: Error, model: &Model, stage: &Stage, shapes: &[Vec<usize>]) -> Error {
    let differing = stage.inputs.iter().zip(shapes).find_map(|(&tensor, given)| {
        let stated = model.inputs.iter().find(|input| input.tensor == tensor)?.shape.as_ref()?;
        (stated.get(1..) != given.get(1..)).then_some((tensor, given, stated))
    });
    let Some((tensor, given, stated)) = differing.filter(|_| error.kind() == ErrorKind::Shape) else { return error };
    let cure = match (given.as_slice(), stated.as_slice()) {
        ([_, found, _, _], [_, channels, height, width]) if found == channels && height == width => {
            format!(". For an image, try {} or {}", Term::Crop(*width), Term::Resize(*width, *height))
        }
        ([_, found, _, _], [_, channels, height, width]) if found == channels => {
            format!(". For an image, try {}", Term::Resize(*width, *height))
        }
        _ => String::new(),
    };
    let (name, given, stated) = (model.tensor_name(tensor), shape::text(given), shape::text(stated));
    error.with_help(format!("the input `{name}` is {given}; the model was made for {stated}{cure}"))
}

fn check_work(model: &Model, program: &Program) -> Result<()> {
    let mut total = 0u64;
    for node in &program.nodes {
        total = total.saturating_add(program.flops(node));
        if let Some(LayerId(layer)) = node.layer.filter(|_| total > MAX_FLOPS) {
            let message = format!("one run would take more than {MAX_FLOPS:e} operations, which is the limit");
            return Err(model.layers[layer].blame(Error::new(ErrorKind::Limit, message)));
        }
    }
    Ok(())
}
