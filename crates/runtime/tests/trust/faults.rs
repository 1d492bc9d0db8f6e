//! Seeded faults in the text of real kernels, against the check before their first use.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use sextant_drivers::{Api, Driver, Geometry, Handle, KernelCache, Launch, Properties};
use sextant_gpu::{Gpu, Variant};
use sextant_graph::{Result, shape};
use sextant_plan::{Core, Device, Step, schedule};
use sextant_runtime::cases::{self, Case};
use sextant_runtime::{Settings, Target};
use sextant_testing::relative_error;

use crate::answers::{random_inputs, reference};
use crate::liar::Liar;
use crate::mutations::{EDITS, KINDS, Kind, SEQUENCE_EDITS, STORE};

/// How the names of their variants begin. `live` stands for any convolution whose filter is in a tensor.
const KERNELS: [&str; 12] = [
    "tiled",
    "direct",
    "matvec",
    "sliding",
    "rows",
    "map",
    "live",
    "filter-tiled",
    "filter-direct",
    "pool-gradient",
    "indexing",
    "long-rows",
];

/// A driver that compiles one text in place of another. It claims fast local memory, which brings in every variant.
struct Tampered {
    driver: Arc<dyn Driver>,
    properties: Properties,
    swap: Option<(String, String)>,
}

fn tampered(driver: &Arc<dyn Driver>, swap: Option<(String, String)>) -> Tampered {
    let properties = Properties { fast_local_memory: true, ..driver.properties().clone() };
    Tampered { driver: driver.clone(), properties, swap }
}

impl Driver for Tampered {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocate(&self, len: usize) -> Result<Handle> {
        self.driver.allocate(len)
    }

    fn write(&self, memory: &Handle, offset: usize, values: &[f32]) -> Result<()> {
        self.driver.write(memory, offset, values)
    }

    fn read(&self, memory: &Handle, offset: usize, values: &mut [f32]) -> Result<()> {
        self.driver.read(memory, offset, values)
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        let swap = self.swap.as_ref().filter(|(sound, _)| sound == source);
        self.driver.compile(swap.map_or(source, |(_, faulty)| faulty))
    }

    fn load(&self, binary: &[u8], entry: &str, geometry: Geometry) -> Result<Handle> {
        self.driver.load(binary, entry, geometry)
    }

    fn record(&self, launches: &[Launch]) -> Result<Handle> {
        self.driver.record(launches)
    }

    fn run(&self, recording: &Handle, times: usize) -> Result<()> {
        self.driver.run(recording, times)
    }
}

/// A launch that a fault can be planted in.
struct Host<'a> {
    case: &'a Case,
    step: Step,
    variant: String,
    source: String,
    geometry: Geometry,
    /// Whether it is its variant's last.
    stores: bool,
}

impl Host<'_> {
    fn is_of(&self, kernel: &str) -> bool {
        let is_live = matches!(&self.step.core, Core::Conv(conv) if conv.filter.live().is_some());
        kernel.is_empty() || if is_live { kernel == "live" } else { self.variant.starts_with(kernel) }
    }

    /// Whether an edit to this text can take effect.
    fn has(&self, text: &str) -> bool {
        self.step.views().count() > 1 && self.source.contains(text) && (self.stores || !text.ends_with(STORE))
    }

    fn first_input(&self) -> &'static str {
        match self.step.core {
            Core::Map | Core::Rows { .. } => "operand0",
            Core::PoolGradient(_) => "gradient",
            _ => "source",
        }
    }
}

struct Fault<'a> {
    host: &'a Host<'a>,
    kind: Kind,
    edit: String,
    source: String,
}

fn hosts<'a>(cases: &'a [Case], driver: Tampered) -> Vec<Host<'a>> {
    let (properties, gpu) = (driver.properties.clone(), Gpu::new(Arc::new(driver), KernelCache::new(None)));
    let mut hosts = Vec::new();
    for case in cases {
        for step in schedule(&case.program, gpu.describe()).unwrap().steps() {
            for variant in Variant::all(step, &properties).into_iter().filter(|_| step.flops() < 20_000_000) {
                let kernel = variant.prepare(step, &properties).unwrap();
                for (launch, (source, geometry)) in kernel.launches().enumerate() {
                    let (step, variant, stores) = (step.clone(), variant.to_string(), launch == kernel.earlier.len());
                    hosts.push(Host { case, step, variant, source: source.to_owned(), geometry, stores });
                }
            }
        }
    }
    hosts
}

/// Each seed has its kernel and its kind in turn. The case, the variant, the edit and its place are drawn.
fn plant<'a>(hosts: &'a [Host<'a>], seed: usize) -> Fault<'a> {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    let (kernel, kind) = (KERNELS[seed % KERNELS.len()], KINDS[seed / KERNELS.len() % KINDS.len()]);
    let large = if kind == Kind::LargeLaunch { [255, 1023, 4095, 65_535][random.usize(..4)] } else { 0 };
    let mut fitting = Vec::new();
    // Where no case gives a kernel such a large launch, its turn goes to the others.
    for kernel in [kernel, ""] {
        for host in hosts.iter().filter(|host| host.is_of(kernel) && host.geometry.groups > large) {
            let edits = EDITS.iter().filter(|(its, text, _)| *its == kind && host.has(text));
            fitting.extend(edits.map(|edit| (host, edit)));
        }
        if !fitting.is_empty() {
            break;
        }
    }
    let (host, edit) = fitting[random.usize(..fitting.len())];
    apply(host, edit, large, &mut random)
}

/// Each seed has its edit in turn, in a launch that is drawn.
fn plant_in_sequence<'a>(hosts: &'a [Host<'a>], seed: usize) -> Fault<'a> {
    let (mut random, edit) = (fastrand::Rng::with_seed(seed as u64), &SEQUENCE_EDITS[seed % SEQUENCE_EDITS.len()]);
    // A cluster whose blocks disagree waits for ever. A stray write counts as escaped unless it is caught, so it must
    // run, and the launch that packs a recurrence's weights has the text of the others without calling it.
    let runs = |host: &Host<'_>| edit.0 != Kind::StrayWrite || host.stores || host.variant.starts_with("ctc");
    let fitting: Vec<_> =
        hosts.iter().filter(|host| host.has(edit.1) && !host.variant.contains("cluster") && runs(host)).collect();
    assert!(!fitting.is_empty(), "no kernel has `{}`", edit.1);
    apply(fitting[random.usize(..fitting.len())], edit, 0, &mut random)
}

fn apply<'a>(host: &'a Host<'a>, edit: &(Kind, &str, &str), large: usize, random: &mut fastrand::Rng) -> Fault<'a> {
    let &(kind, text, replacement) = edit;
    let Geometry { groups, group_size, .. } = host.geometry;
    let (group, item) = (random.usize(..groups), random.usize(..group_size));
    let hit = [1.to_string(), format!("GROUP_ID == {group}"), format!("GROUP_ID == {group} && ITEM == {item}")];
    let words = [
        ("HIT", format!("({})", hit[random.usize(..3)])),
        ("SOME_GROUP", group.to_string()),
        ("SOME", random.usize(..1 << 20).to_string()),
        ("LARGE", large.to_string()),
        ("OUTPUT_SPAN", host.step.spans().next().unwrap().to_string()),
        ("FIRST_INPUT", host.first_input().to_owned()),
        ("@", text.to_owned()),
    ];
    let edit = words.iter().fold(replacement.to_owned(), |edit, (word, value)| edit.replace(word, value));
    Fault { host, kind, source: host.source.replace(text, &edit), edit }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Caught,
    /// It lies in code that does not run, or makes no difference.
    Harmless,
    Escaped,
}

fn fate(driver: &Arc<dyn Driver>, Fault { host, kind, edit, source }: &Fault<'_>) -> Fate {
    let driver = tampered(driver, Some((host.source.clone(), source.clone())));
    let gpu = Arc::new(Gpu::new(Arc::new(driver), KernelCache::new(None)));
    let target = Target::new(Arc::new(Liar::offering(gpu, &host.variant)), &Settings::default());
    let what = format!("{kind:?} in {} for `{}`, by `{}`", host.variant, host.step, edit.trim());
    let program = &host.case.program;
    // A fault in a maximum shows only for some inputs, so small cases get many.
    let rounds = (20_000 / shape::len(&host.step.shape)).clamp(1, 8) as u64;
    for inputs in (0..rounds).map(|seed| random_inputs(program, seed)) {
        let outputs = match target.run_program(program, &inputs) {
            Ok(outputs) => outputs,
            Err(error) => {
                let is_found =
                    ["outputs wrong", "unwritten", "out of bounds"].iter().any(|text| error.message().contains(text));
                assert!(is_found && error.message().contains(&host.variant), "{what}: {error}");
                return Fate::Caught;
            }
        };
        let error = relative_error(outputs[0].values().unwrap(), reference(program, &inputs)[0].values().unwrap());
        if error > 1e-5 || edit.contains("OUTPUT_SPAN") || *kind == Kind::StrayWrite {
            println!("escaped, and off by {error:.1e}: {what}");
            return Fate::Escaped;
        }
    }
    Fate::Harmless
}

/// How many of each kind met each fate.
struct Fates(BTreeMap<(Kind, Fate), usize>);

impl Fates {
    fn of<'a>(driver: &Arc<dyn Driver>, faults: usize, plant: impl Fn(usize) -> Fault<'a> + Sync) -> Self {
        let (next, fates) = (AtomicUsize::new(0), Mutex::new(BTreeMap::new()));
        let work = || {
            for seed in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&s| s < faults) {
                let fault = plant(seed);
                let fate = fate(driver, &fault);
                *fates.lock().unwrap().entry((fault.kind, fate)).or_default() += 1;
            }
        };
        std::thread::scope(|scope| {
            (0..std::thread::available_parallelism().unwrap().get()).for_each(|_| _ = scope.spawn(work))
        });
        let fates = Self(fates.into_inner().unwrap());
        let (name, caught, escaped) = (&driver.properties().name, fates.all(Fate::Caught), fates.all(Fate::Escaped));
        println!("of {faults} faults on {name}, {caught} were caught and {escaped} escaped: {:?}", fates.0);
        fates
    }

    fn all(&self, wanted: Fate) -> usize {
        self.0.iter().filter(|((_, fate), _)| *fate == wanted).map(|(_, count)| count).sum()
    }
}

fn check(driver: &Arc<dyn Driver>) {
    let cases = cases::all().unwrap();
    let (sequences, others): (Vec<_>, Vec<_>) = hosts(&cases, tampered(driver, None))
        .into_iter()
        .partition(|host| matches!(host.step.core, Core::Sequence(..)));

    let rounds = if sextant_testing::is_full() { 5 } else { 2 };
    let fates = Fates::of(driver, rounds * KERNELS.len() * KINDS.len(), |seed| plant(&others, seed));
    let (caught, escaped) = (fates.all(Fate::Caught), fates.all(Fate::Escaped));
    assert!(caught >= 56 * rounds && 100 * caught >= 99 * (caught + escaped));
    assert!(KINDS.iter().all(|&kind| fates.0[&(kind, Fate::Caught)] >= 4 * rounds));
    assert_eq!(fates.0.get(&(Kind::LargeLaunch, Fate::Escaped)), None);

    let faults = SEQUENCE_EDITS.len() * if sextant_testing::is_full() { 4 } else { 1 };
    let fates = Fates::of(driver, faults, |seed| plant_in_sequence(&sequences, seed));
    assert!(3 * fates.all(Fate::Caught) >= faults && fates.all(Fate::Escaped) == 0);
}

#[test]
fn on_opencl() {
    let found = sextant_drivers::list(Api::OpenCl).unwrap_or_default();
    match sextant_drivers::open(Api::OpenCl, found.iter().position(|device| device.is_gpu).unwrap_or(0)) {
        Ok(driver) => check(&driver),
        Err(_) => sextant_testing::skip("an OpenCL driver"),
    }
}

#[test]
fn on_cuda() {
    match sextant_drivers::open(Api::Cuda, 0) {
        Ok(driver) => check(&driver),
        Err(_) => sextant_testing::skip_hardware("a CUDA device"),
    }
}
