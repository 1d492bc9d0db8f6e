//! `compare` names the step that a device gets wrong, and nothing else.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use sextant_cpu::Cpu;
use sextant_graph::{LayerId, Model, Result, Tensor, TensorId, Weight};
use sextant_plan::{Address, Call, Description, Device, Handle, Kernel, Step};
use sextant_runtime::compare::{Against, ComparedTensor, Comparison, Request, Verdict};
use sextant_runtime::{Choice, Instance, Settings, Target};

const BRANCHES: &str = r#"
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: [2, 3, 9, 7] } } }
layer { name: "stem" type: "Convolution" bottom: "data" top: "stem" convolution_param { num_output: 5 kernel_size: 3 } }
layer { name: "left" type: "Convolution" bottom: "stem" top: "left" convolution_param { num_output: 4 kernel_size: 1 } }
layer { name: "gain" type: "Scale" bottom: "left" top: "left" scale_param { bias_term: true } }
layer { name: "leak" type: "ReLU" bottom: "left" top: "leaked" relu_param { negative_slope: 0.5 } }
layer { name: "right" type: "Pooling" bottom: "stem" top: "right" pooling_param { kernel_size: 3 pad: 1 } }
layer { name: "both" type: "Concat" bottom: "leaked" bottom: "right" top: "both" }
layer { name: "fc" type: "InnerProduct" bottom: "both" top: "fc" inner_product_param { num_output: 6 } }
layer { name: "prob" type: "Softmax" bottom: "fc" top: "prob" }
"#;

/// The input has to be copied into the concatenation, and is read by another layer too.
const COPIED: &str = r#"
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: [2, 3] } } }
layer { name: "size" type: "AbsVal" bottom: "data" top: "size" }
layer { name: "both" type: "Concat" bottom: "size" bottom: "data" top: "both" }
layer { name: "sum" type: "Reduction" bottom: "both" top: "sum" reduction_param { axis: 1 } }
layer { name: "other" type: "TanH" bottom: "data" top: "other" }
"#;

/// `scores` is read twice, so it is stored. The samples that pass the threshold go on to a second stage.
const DECISIONS: &str = r#"
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: [4, 1] } } }
layer { name: "scores" type: "AbsVal" bottom: "data" top: "scores" }
layer { name: "best" type: "ArgMax" bottom: "scores" top: "best" argmax_param { axis: 0 top_k: 2 } }
layer { name: "above" type: "Threshold" bottom: "scores" top: "above" threshold_param { threshold: 0.5 } }
layer { name: "kept" type: "Filter" bottom: "scores" bottom: "above" top: "kept" }
layer { name: "total" type: "Reduction" bottom: "kept" top: "total" }
"#;

/// The CPU, but the steps of one layer add something to one element.
struct Spoiler {
    cpu: Cpu,
    layer: LayerId,
    index: Vec<usize>,
    by: f32,
    /// Whether it does so only when other steps run in the same recording.
    races: bool,
    /// Each spoiled kernel's code and variant, and where the element lies in its output.
    spoiled: Mutex<Vec<(Handle, String, usize)>>,
    builds: AtomicUsize,
}

impl Spoiler {
    fn new(model: &Model, layer: &str, index: &[usize], by: f32) -> Self {
        let layer = LayerId(model.layers.iter().position(|one| one.name == layer).unwrap());
        let (cpu, index) = (Cpu::open(Some(1)).unwrap(), index.to_vec());
        Self { cpu, layer, index, by, races: false, spoiled: Mutex::default(), builds: AtomicUsize::new(0) }
    }
}

impl Device for Spoiler {
    fn describe(&self) -> &Description {
        self.cpu.describe()
    }

    fn allocate(&self, len: usize) -> Result<Handle> {
        self.cpu.allocate(len)
    }

    fn write(&self, to: &Address, values: &[f32]) -> Result<()> {
        self.cpu.write(to, values)
    }

    fn read(&self, from: &Address, values: &mut [f32]) -> Result<()> {
        self.cpu.read(from, values)
    }

    fn variants(&self, step: &Step) -> Vec<String> {
        self.cpu.variants(step)
    }

    fn source(&self, _: &Step, _: &str) -> Option<String> {
        None
    }

    fn build(&self, step: &Step, variant: &str) -> Result<Kernel> {
        self.builds.fetch_add(1, Ordering::Relaxed);
        let kernel = self.cpu.build(step, variant)?;
        if step.layers.contains(&self.layer) {
            let offset = self.index.iter().zip(&step.output.strides).map(|(index, stride)| index * stride).sum();
            self.spoiled.lock().unwrap().push((kernel.code.clone(), variant.to_owned(), offset));
        }
        Ok(kernel)
    }

    fn record(&self, calls: &[Call]) -> Result<Handle> {
        Ok(Arc::new(calls.to_vec()))
    }

    fn run(&self, recording: &Handle, times: usize) -> Result<()> {
        let calls: &Vec<Call> = recording.downcast_ref().unwrap();
        for call in (0..times).flat_map(|_| calls) {
            self.cpu.run(&self.cpu.record(std::slice::from_ref(call))?, 1)?;
            let spoiled = self.spoiled.lock().unwrap();
            let found = spoiled.iter().find(|(code, ..)| Arc::ptr_eq(code, &call.code));
            if let Some((.., offset)) = found.filter(|_| !self.races || calls.len() > 1) {
                let (at, mut value) =
                    (Address { offset: call.views[0].offset + offset, ..call.views[0].clone() }, [0.0]);
                self.read(&at, &mut value)?;
                self.write(&at, &[value[0] + self.by])?;
            }
        }
        Ok(())
    }

    fn time(&self, calls: &[Call]) -> Result<Vec<Duration>> {
        Ok(vec![Duration::from_millis(1); calls.len()])
    }
}

struct Bench {
    model: Arc<Model>,
    inputs: Vec<(TensorId, Tensor)>,
}

impl Bench {
    fn new(text: &str, values: Option<&[f32]>) -> Self {
        let file = tempfile::NamedTempFile::with_suffix(".prototxt").unwrap();
        std::fs::write(file.path(), text).unwrap();
        let mut model = sextant_formats::caffe::read_net(file.path()).unwrap();
        model.randomize_weights(1).unwrap();
        let shape = model.default_shapes().unwrap().remove(0);
        let random = || Weight::uniform(&shape, 2, 0.0, 2.0).unwrap().load();
        let input = values.map_or_else(random, |values| Tensor::new(&shape, values.to_vec())).unwrap();
        Self { inputs: vec![(model.inputs[0].tensor, input)], model: Arc::new(model) }
    }

    fn spoiled(&self, layer: &str, index: &[usize], by: f32) -> Target {
        target(Arc::new(Spoiler::new(&self.model, layer, index, by)))
    }

    fn ask(&self, target: Target, request: &Request) -> Comparison {
        Instance::new(self.model.clone(), target).compare(&self.inputs, request, &mut |_| ()).unwrap()
    }

    fn compare(&self, target: Target, against: Against) -> Comparison {
        self.ask(target, &Request { against, ..Request::default() })
    }

    fn dump(&self, target: Target, names: &[&str]) -> Vec<(String, Tensor)> {
        let wanted: Vec<_> = names.iter().map(|name| self.model.find_tensor(name).unwrap()).collect();
        let values = Instance::new(self.model.clone(), target).run(&self.inputs, &wanted).unwrap();
        names.iter().map(ToString::to_string).zip(values).collect()
    }
}

fn target(device: Arc<dyn Device>) -> Target {
    Target::new(device, &Settings { unchecked: true, ..Settings::default() })
}

fn open(choice: Choice) -> Target {
    Target::open(choice, &Settings::default()).unwrap()
}

/// Of the whole tensors.
fn verdicts(comparison: &Comparison) -> Vec<(&str, Verdict)> {
    comparison.tensors.iter().filter(|one| !one.partial).map(|one| (one.name.as_str(), one.verdict)).collect()
}

fn named<'a>(comparison: &'a Comparison, name: &str) -> &'a ComparedTensor {
    comparison.tensors.iter().rfind(|one| one.name == name).unwrap()
}

#[test]
fn the_spoiled_step_is_named_and_later_ones_inherit() {
    use Verdict::*;
    let bench = Bench::new(BRANCHES, None);
    let spoiler = Arc::new(Spoiler::new(&bench.model, "gain", &[1, 2, 6, 3], 8.0));
    let comparison = bench.compare(target(spoiler.clone()), Against::Reference);
    let expected =
        [("stem", Agrees), ("leaked", DeviceDeparts), ("right", Agrees), ("fc", Inherited), ("prob", Inherited)];
    assert_eq!(verdicts(&comparison), expected);

    let first = comparison.first_difference().unwrap();
    assert_eq!((first.name.as_str(), &first.shape[..]), ("leaked", &[2, 4, 7, 5][..]));
    assert_eq!(first.layers, ["left", "gain", "leak"]);
    assert_eq!(first.kernel.as_ref(), Some(&spoiler.spoiled.lock().unwrap()[0].1));
    let truth = bench.dump(open(Choice::Reference), &["leaked"]).remove(0).1;
    let (truth, worst) = (truth.values::<f32>().unwrap(), first.worst.as_ref().unwrap());
    assert_eq!((&worst.index[..], worst.expected), (&[1, 2, 6, 3][..], truth[140 + 2 * 35 + 6 * 5 + 3]));
    assert!((worst.got - worst.expected - 8.0).abs() < 1e-4);
    let share = f64::from(8.0 / truth.iter().fold(0f32, |most, value| most.max(value.abs())));
    assert!((first.error - share).abs() < 1e-4 && (first.own_error - share).abs() < 1e-4, "{first:?}");
    assert!(first.inherited_error < 1e-5);

    let later = named(&comparison, "fc");
    assert!(later.own_error < 1e-5 && later.error > 1e-2 && (later.inherited_error - later.error).abs() < 1e-5);
}

#[test]
fn it_builds_no_kernel_that_a_run_does_not() {
    let bench = Bench::new(BRANCHES, None);
    let [run, compared] = [(); 2].map(|()| Arc::new(Spoiler::new(&bench.model, "gain", &[], 0.0)));
    bench.dump(target(run.clone()), &["prob"]);
    let dump = bench.dump(open(Choice::Reference), &["left", "both", "prob"]);
    let comparison = bench.compare(target(compared.clone()), Against::Tensors(dump));
    assert_eq!(compared.builds.load(Ordering::Relaxed), run.builds.load(Ordering::Relaxed));
    let fused: Vec<_> = comparison.tensors.iter().map(|one| (one.name.as_str(), one.fused, one.verdict)).collect();
    assert_eq!(fused, [("left", true), ("both", false), ("prob", false)].map(|(a, b)| (a, b, Verdict::Agrees)));
}

#[test]
fn the_reference_tells_which_side_is_at_fault() {
    let bench = Bench::new(BRANCHES, None);
    let bad = || bench.spoiled("right", &[0, 4, 1, 2], f32::NAN);
    let dump = |target| Against::Tensors(bench.dump(target, &["stem", "both", "prob"]));
    for (ours, against, name, verdict) in [
        (bad(), Against::Device(open(Choice::Cpu)), "right", Verdict::DeviceDeparts),
        (open(Choice::Cpu), Against::Device(bad()), "right", Verdict::OtherDeparts),
        (open(Choice::Reference), Against::Device(bad()), "right", Verdict::OtherDeparts),
        (bad(), dump(open(Choice::Cpu)), "both", Verdict::DeviceDeparts),
        (open(Choice::Cpu), dump(bad()), "both", Verdict::OtherDeparts),
        (open(Choice::Reference), dump(bad()), "both", Verdict::OtherDeparts),
    ] {
        let comparison = bench.compare(ours, against);
        let first = comparison.first_difference().unwrap();
        assert_eq!((first.name.as_str(), first.verdict, first.error), (name, verdict, f64::INFINITY));
        assert_eq!(first.worst.as_ref().unwrap().index, [0, if name == "both" { 8 } else { 4 }, 1, 2]);
        assert_eq!(first.kernel.is_some(), name == "right" || verdict == Verdict::DeviceDeparts);
        assert_eq!(named(&comparison, "prob").verdict, Verdict::Inherited);
    }
    assert!(bench.compare(bad(), Against::Device(bad())).first_difference().is_none());
}

#[test]
fn a_spoiled_copy_reaches_only_the_layer_that_it_is_made_for() {
    use Verdict::*;
    let bench = Bench::new(COPIED, None);
    let comparison = bench.compare(bench.spoiled("both", &[1, 2], 1.0), Against::Reference);
    let first = comparison.first_difference().unwrap();
    assert_eq!((first.name.as_str(), first.partial, first.verdict), ("both", true, DeviceDeparts));
    assert_eq!(verdicts(&comparison), [("size", Agrees), ("sum", Inherited), ("other", Agrees)]);
}

#[test]
fn a_fault_that_only_a_whole_run_has_is_found() {
    let bench = Bench::new(BRANCHES, None);
    let spoiler = Spoiler { races: true, ..Spoiler::new(&bench.model, "stem", &[0; 4], 50.0) };
    let comparison = bench.compare(target(Arc::new(spoiler)), Against::Reference);
    let first = comparison.first_difference().unwrap();
    assert_eq!((first.name.as_str(), first.verdict), ("prob", Verdict::DeviceDeparts));
    assert!(first.remark.as_ref().unwrap().contains("a whole run"));
}

#[test]
fn near_ties_are_no_difference_but_other_jumps_are() {
    // Raised by a rounding error, the third score passes both the threshold and the second score.
    let bench = Bench::new(DECISIONS, Some(&[0.9, 0.499_999, 0.499_998, 0.1]));
    let nudged = || bench.spoiled("scores", &[2], 1e-5);
    let dump = |names| Against::Tensors(bench.dump(open(Choice::Reference), names));
    for against in [Against::Reference, Against::Device(open(Choice::Cpu)), dump(&["best", "above"])] {
        let comparison = bench.compare(nudged(), against);
        assert!(comparison.first_difference().is_none(), "{comparison:#?}");
        assert_eq!(["best", "above"].map(|name| named(&comparison, name).verdict), [Verdict::NearTie; 2]);
    }
    let comparison = bench.compare(nudged(), dump(&["above", "kept", "total"]));
    assert_eq!(verdicts(&comparison), ["above", "kept", "total"].map(|name| (name, Verdict::NearTie)));
    assert!(bench.compare(open(Choice::Cpu), dump(&["kept", "total"])).first_difference().is_none());

    let comparison = bench.compare(bench.spoiled("above", &[3], 1.0), Against::Reference);
    let first = comparison.first_difference().unwrap();
    assert_eq!((first.name.as_str(), first.verdict), ("above", Verdict::DeviceDeparts));
}

#[test]
fn every_step_is_timed_once_and_the_faulty_one_is_saved() {
    let bench = Bench::new(BRANCHES, None);
    let request = Request { profile: true, save_step: true, ..Request::default() };
    let steps = bench.ask(bench.spoiled("fc", &[], 0.0), &request);
    assert!(steps.tensors.iter().all(|one| one.ms == Some(1.0)) && steps.saved_step.is_none());

    let against = Against::Tensors(bench.dump(open(Choice::Cpu), &["both", "prob"]));
    let comparison = bench.ask(bench.spoiled("right", &[], 1.0), &Request { against, ..request });
    let times: Vec<f64> = comparison.tensors.iter().map(|one| one.ms.unwrap()).collect();
    let before = steps.tensors.iter().position(|one| one.name == "fc").unwrap();
    assert_eq!(times, [before as f64, (steps.tensors.len() - before) as f64]);
    assert!(comparison.saved_step.is_some());
}

#[test]
fn a_difference_that_f32_explains_is_told_from_a_faulty_kernel() {
    let text = r#"
        layer { name: "data" type: "Input" top: "data" input_param { shape { dim: [1, 3] } } }
        layer { name: "mean" type: "Reduction" bottom: "data" top: "mean" reduction_param { operation: MEAN } }"#;
    let is_excused = |bench: &Bench, target| {
        let comparison = bench.compare(target, Against::Reference);
        comparison.first_difference().unwrap().remark.as_ref().unwrap().contains("`DeviceOptions::verify` accepts")
    };
    let (overflowing, plain) = (Bench::new(text, Some(&[3e38; 3])), Bench::new(text, None));
    assert!(is_excused(&overflowing, open(Choice::Cpu)));
    assert!(!is_excused(&plain, plain.spoiled("mean", &[0, 0], 1.0)));
}
