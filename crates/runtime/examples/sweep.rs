//! Times every variant of every step of some networks on one device, to see how good the first guess is.
//!
//! `sweep DEVICE BATCH[,BATCH…] NET…` prints a tab-separated row for each distinct step and variant: the
//! step, how often it occurs, the variant's rank and name, and its microseconds. The steps run on random data.
//! `SWEEP_VARIANTS=N` keeps to each step's first N variants, and `SWEEP_TRAIN=1` takes the steps of training. `SWEEP_ONLY`
//! keeps to the steps that contain one of its texts, between bars, and `SWEEP_PRECISION` is as `--precision`. A net is a
//! `.prototxt` or a `.sextant` file, and a batch of `-` keeps the shapes that it states.

use std::collections::BTreeMap;
use std::error::Error;

use sextant_graph::primitive::Primitive;
use sextant_graph::sequence::{Part, Sequence};
use sextant_graph::{Graph, NodeId, Program, Stage, Weight, lower, lower_for_training};
use sextant_plan::{Address, Call, Core, Device, Handle, Kernel, Precision, Step, schedule};
use sextant_runtime::{Settings, Target, parallel};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [device, batches, nets @ ..] = arguments.as_slice() else {
        return Err("usage: sweep DEVICE BATCHES NET…".into());
    };
    let wanted = std::env::var("SWEEP_PRECISION").unwrap_or_default();
    let lower_ones = [Precision::Tf32, Precision::F16, Precision::Bf16];
    let precision = lower_ones.into_iter().find(|one| one.to_string() == wanted).unwrap_or_default();
    let target = Target::open(device.parse()?, &Settings { precision, ..Settings::default() })?;
    let device = &**target.device().ok_or("the reference has no variants")?;

    let mut steps: BTreeMap<String, (Step, usize)> = BTreeMap::new();
    for net in nets {
        let model = match sextant_formats::native::is_native(net.as_ref()) {
            true => sextant_formats::native::read(net.as_ref())?.model,
            false => sextant_formats::caffe::read_net(net.as_ref())?,
        };
        for batch in batches.split(',') {
            let mut shapes = model.default_shapes()?;
            if batch != "-" {
                shapes[0][0] = batch.parse()?;
            }
            let stage = |outputs: &Vec<_>| Stage { outputs: outputs.clone(), ..model.whole() };
            let loss = model.layers.iter().find(|layer| layer.training.loss_weights.iter().any(|&it| it != 0.0));
            let trained = stage(loss.filter(|_| batch == "-").map_or(&model.outputs, |loss| &loss.outputs));
            let program = match std::env::var_os("SWEEP_TRAIN") {
                Some(_) => with_gradients(lower_for_training(&model, &trained, &shapes)?.program)?,
                None => lower(&model, &stage(&model.outputs), &shapes)?,
            };
            for step in schedule(&program, device.describe())?.steps() {
                steps.entry(step.to_string()).or_insert_with(|| (step.clone(), 0)).1 += 1;
            }
        }
    }

    let only = std::env::var("SWEEP_ONLY").unwrap_or_default();
    steps.retain(|name, _| only.split('|').any(|text| name.contains(text)));
    let longest = steps.values().flat_map(|(step, _)| step.spans().chain([filter_len(step)])).max().unwrap_or(0);
    let values = Weight::uniform(&[2 * longest + (1 << 22)], 0, 0.0, 1.0)?.load()?;
    let buffer = || -> sextant_graph::Result<Handle> {
        let buffer = device.allocate(values.len())?;
        device.write(&Address { buffer: buffer.clone(), offset: 0 }, values.values()?).map(|()| buffer)
    };
    let (input, filter, output) = (buffer()?, buffer()?, buffer()?);
    let most = std::env::var("SWEEP_VARIANTS").ok().and_then(|most| most.parse().ok()).unwrap_or(usize::MAX);
    let mut built = build_all(device, steps.values().map(|(step, _)| step), most)?;
    for (index, (name, (step, count))) in steps.iter().enumerate() {
        let own = own_operands(device, step)?;
        for (_, rank, variant, kernel) in built.extract_if(.., |one| one.0 == index) {
            let operands = own.iter().map(|own| own.as_ref().unwrap_or(&input));
            let buffers = std::iter::once(&output).chain(operands).chain(std::iter::repeat(&input));
            let views = step
                .views()
                .zip(buffers)
                .map(|(view, buffer)| Address { buffer: buffer.clone(), offset: view.offset % 16 });
            let filter = step.fixed_filter().map(|_| filter.clone());
            let call =
                Call { code: kernel.code, views: views.collect(), filter, scratch: device.allocate(kernel.scratch)? };
            println!("{name}\t{count}\t{rank}\t{variant}\t{:.2}", device.time(&[call])?[0].as_secs_f64() * 1e6);
        }
    }
    Ok(())
}

/// For each operand of a walk along time, a buffer of its own where random numbers would cut the walk short.
fn own_operands(device: &dyn Device, step: &Step) -> sextant_graph::Result<Vec<Option<Handle>>> {
    let Core::Sequence(sequence, _) = &step.core else { return Ok(Vec::new()) };
    let buffer = |(part, shape): (Part, Vec<usize>)| {
        let value = |index: usize| match (part, sequence) {
            (Part::Lengths, Sequence::Ctc(ctc)) => Some(ctc.frames as f32),
            (Part::Lengths, _) => Some(f32::MAX),
            (Part::LabelLengths, Sequence::Ctc(ctc)) => Some(ctc.longest as f32),
            (Part::RowSteps, Sequence::Ctc(ctc)) => Some(if index == 0 { ctc.batch as f32 } else { 1.0 }),
            (Part::Labels, Sequence::Ctc(ctc)) => {
                Some(((ctc.blank + 1 + index * 7919 % (ctc.classes - 1).max(1)) % ctc.classes) as f32)
            }
            _ => None,
        };
        let Some(values) = (0..shape.iter().product::<usize>() + 16).map(value).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let buffer = device.allocate(values.len())?;
        device.write(&Address { buffer: buffer.clone(), offset: 0 }, &values).map(|()| Some(buffer))
    };
    sequence.operands().into_iter().map(buffer).collect()
}

/// The gradients of the first output's squares with respect to the weights, which become inputs.
fn with_gradients(mut program: Program) -> sextant_graph::Result<Program> {
    let mut weights = Vec::new();
    for (index, node) in program.nodes.iter_mut().enumerate() {
        if let Primitive::Parameter(_) = node.primitive {
            node.primitive = Primitive::Input(program.inputs.len());
            program.inputs.push(node.shape.clone());
            weights.push(NodeId(index));
        }
    }
    let (output, graph) = (program.outputs[0].node, Graph::from(program));
    let weights: Vec<_> = weights.into_iter().map(|id| graph.value(id)).collect();
    let gradients = graph.value(output).mul(graph.value(output))?.gradients(&weights)?;
    Ok(graph.program(&gradients.into_iter().flatten().collect::<Vec<_>>()))
}

/// More than any packing of the step's filter needs.
fn filter_len(step: &Step) -> usize {
    let Core::Conv(conv) = &step.core else { return 0 };
    conv.outputs() * conv.depth() * if conv.source.taps() == 9 { 4 } else { 2 }
}

/// Of the step at an index: a variant's rank, its name and its kernel.
type Built = (usize, usize, String, Kernel);

/// The first variants of each step that build, compiled side by side. The fallbacks with tiny work-groups are left out.
fn build_all<'s>(
    device: &dyn Device,
    steps: impl Iterator<Item = &'s Step>,
    most: usize,
) -> sextant_graph::Result<Vec<Built>> {
    let mut wanted = Vec::new();
    for (index, step) in steps.enumerate() {
        let usable = |(_, name): &(usize, String)| !name.ends_with("group16") && !name.ends_with("group1");
        let variants = device.variants(step).into_iter().enumerate().filter(usable).take(most);
        let variants = variants.chain(device.optional_variants(step).into_iter().map(|name| (usize::MAX, name)));
        wanted.extend(variants.map(|(rank, name)| (index, step, rank, name)));
    }
    let built = parallel::map(None, &wanted, |(index, step, rank, name)| {
        let kernel = device.build(step, name).inspect_err(|error| eprintln!("{step}: {name}: {error}"));
        Ok(kernel.ok().map(|kernel| (*index, *rank, name.clone(), kernel)))
    })?;
    Ok(built.into_iter().flatten().collect())
}
