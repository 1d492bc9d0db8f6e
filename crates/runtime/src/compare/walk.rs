//! Going through one stage with both sides in step, and comparing them wherever the leading one holds a value.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;

use sextant_graph::primitive::Primitive;
use sextant_graph::{Model, NodeId, Result, Tensor};

use super::gap::Gap;
use super::gauge::Gauge;
use super::naming::Naming;
use super::side::{Finding, Side};
use super::trace::{Held, Origin, Trace};
use super::{ComparedTensor, Verdict};
use crate::executable::{Executable, blame};
use crate::{lock, parallel};

/// Indices into the pairs of sides.
pub const OURS: usize = 0;
pub const THEIRS: usize = 1;

/// Below this much arithmetic, starting a thread for the second side costs more than it saves.
const THREAD_FLOPS: u64 = 1 << 20;

const UNREPEATABLE: &str = "a whole run gives other values than its steps do one at a time";

/// The worst of the comparisons that a value comes straight from.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Upstream {
    #[default]
    Agrees,
    NearTie,
    /// A near tie may have given the sides different shapes, so the reference cannot follow given tensors any more.
    Parted,
    Differs,
}

/// Of one value of the leading side.
struct Measures {
    total: Gap,
    own: Gap,
    inherited_error: f64,
}

/// A task of one side's plan.
#[derive(Clone, Copy)]
pub struct TaskOf {
    pub side: usize,
    pub task: usize,
}

pub struct Walk<'a> {
    pub model: &'a Model,
    pub gauge: &'a Gauge<'a>,
    pub naming: Naming<'a>,
    pub sides: [Side<'a>; 2],
    /// None for a side that did not run the stage.
    pub traces: [Option<&'a Trace>; 2],
    pub leader: usize,
    /// For each of the program's inputs.
    pub inherited: Vec<Upstream>,
    /// Of our tasks. Each is taken by the first comparison that it leads to.
    pub times: HashMap<usize, f64>,
    pub threads: Option<usize>,
}

/// What a walk has found so far.
#[derive(Default)]
pub struct Found {
    /// Each with the task that made it.
    pub tensors: Vec<(ComparedTensor, Option<TaskOf>)>,
    /// For each node.
    pub upstream: Vec<Upstream>,
    compared: BTreeSet<NodeId>,
}

impl Walk<'_> {
    /// `advanced` is told the arithmetic of each node once it is done.
    pub fn run(&mut self, advanced: &mut dyn FnMut(u64)) -> Result<Found> {
        let (program, mut found) = (self.gauge.program, Found::default());
        for (id, node) in program.iter() {
            let upstream = match node.primitive {
                Primitive::Input(index) => self.inherited[index],
                _ => node.operands.iter().map(|operand| found.upstream[operand.0]).max().unwrap_or_default(),
            };
            found.upstream.push(self.through(id, upstream));
            self.visit(id, true, &mut found)?;
            let threads = if program.flops(node) < THREAD_FLOPS { Some(1) } else { self.threads };
            parallel::map(threads, &self.sides.each_mut().map(Mutex::new), |side| lock(side).advance(id))
                .map_err(|error| blame(self.model, node.layer.as_slice(), error))?;
            self.visit(id, false, &mut found)?;
            advanced(program.flops(node));
        }
        Ok(found)
    }

    fn through(&self, id: NodeId, upstream: Upstream) -> Upstream {
        if upstream == Upstream::NearTie && self.gauge.is_cut(id) { Upstream::Parted } else { upstream }
    }

    /// Deals with the copies that were made for a node, or else with its own values.
    fn visit(&mut self, id: NodeId, copies: bool, found: &mut Found) -> Result<()> {
        let (leader, follower) = (self.leader, 1 - self.leader);
        let (leading, mut inherited) = (self.sides[leader].take(id, copies), Vec::new());
        for held in &leading {
            let subject = self.sides[leader].subject(held);
            let [ours, theirs] = self.sides.each_ref().map(|side| side.evaluation.value(subject));
            inherited.push(self.gauge.gap(subject, &ours?, &theirs?, None)?.error());
        }
        for held in self.sides[follower].take(id, copies) {
            let gap = self.sides[follower].follow(&held)?;
            self.sides[follower].findings.entry(id).or_default().push(Finding { origin: held.origin, gap });
        }
        for (held, inherited_error) in leading.iter().zip(inherited) {
            let subject = self.sides[leader].subject(held);
            let other = self.sides[follower].evaluation.value(subject)?;
            let [got, expected]: [&Tensor; 2] =
                if leader == OURS { [&held.value, &other] } else { [&other, &held.value] };
            let total = self.gauge.gap(subject, got, expected, self.sides[leader].slack.get(&subject))?;
            let own = self.sides[leader].follow(held)?;
            let repeats = matches!(held.origin, Origin::Run(_)) && self.executable(leader).is_some();
            if repeats && own.distance == 0.0 {
                continue;
            }
            let remark = if repeats { Some(UNREPEATABLE.to_owned()) } else { total.remark.clone() };
            self.record(held, Measures { total: Gap { remark, ..total }, own, inherited_error }, found);
        }
        Ok(())
    }

    fn executable(&self, side: usize) -> Option<&Executable> {
        self.traces[side]?.executable()
    }

    /// The nodes that lead to `id` from those that were compared, in order and with `id` itself.
    fn stretch(&self, id: NodeId, compared: &BTreeSet<NodeId>) -> BTreeSet<NodeId> {
        let (mut nodes, mut pending) = (BTreeSet::new(), vec![id]);
        while let Some(id) = pending.pop() {
            if !compared.contains(&id) && nodes.insert(id) {
                pending.extend(&self.gauge.program[id].operands);
            }
        }
        nodes
    }

    fn record(&mut self, held: &Held, Measures { total, own, inherited_error }: Measures, found: &mut Found) {
        let (id, subject) = (held.node, self.sides[self.leader].subject(held));
        let stretch = if held.operand.is_some() { BTreeSet::new() } else { self.stretch(id, &found.compared) };
        let (upstream, is_given) = (found.upstream[subject.0], matches!(held.origin, Origin::Given(_)));
        let last = Finding { origin: held.origin, gap: own };
        let mut findings: Vec<(usize, &Finding)> = Vec::new();
        for side in [OURS, THEIRS] {
            let earlier = stretch.iter().filter_map(|id| self.sides[side].findings.get(id)).flatten();
            findings.extend(earlier.chain((side == self.leader).then_some(&last)).map(|finding| (side, finding)));
        }
        findings.retain(|&(side, _)| !(is_given && side == THEIRS && upstream == Upstream::Parted));
        let fault = findings.iter().find(|(_, finding)| finding.gap.exceeds()).filter(|_| total.exceeds());
        let primitive = &self.gauge.program[subject].primitive;
        let verdict = verdict(&total, fault.map(|&(side, _)| side), upstream, primitive);
        let passed_on = match verdict {
            Verdict::Agrees => Upstream::Agrees,
            Verdict::NearTie => self.through(id, upstream.clamp(Upstream::NearTie, Upstream::Parted)),
            _ => Upstream::Differs,
        };
        if held.operand.is_some() {
            found.upstream[id.0] = found.upstream[id.0].max(passed_on);
        } else {
            found.upstream[id.0] = passed_on;
            found.compared.insert(id);
        }

        let task_of = |&(side, finding): &(usize, &Finding)| match finding.origin {
            Origin::Task(task) => Some(TaskOf { side, task }),
            _ => None,
        };
        let ours = findings.iter().filter_map(task_of).filter(|one| one.side == OURS);
        let ms = ours.filter_map(|one| self.times.remove(&one.task)).reduce(|sum, ms| sum + ms);
        let (maker, layers) = match (held.origin, self.executable(self.leader)) {
            (Origin::Task(task), Some(executable)) => {
                (Some(TaskOf { side: self.leader, task }), executable.plan.tasks[task].layers().to_vec())
            }
            _ => {
                let task = self.naming.task(id).filter(|_| is_given);
                (task.map(|task| TaskOf { side: OURS, task }), self.naming.layers(held, &stretch))
            }
        };
        let (task, (name, partial)) = (fault.and_then(task_of).or(maker), self.naming.name(held));
        let tensor = ComparedTensor {
            name,
            partial,
            fused: is_given && self.naming.is_fused(id),
            shape: self.gauge.shape(subject),
            layers: layers.iter().map(|layer| self.model.layers[layer.0].name.clone()).collect(),
            kernel: task.and_then(|one| Some(self.executable(one.side)?.variant(one.task).to_owned())),
            verdict,
            error: total.error(),
            own_error: findings.iter().map(|(_, finding)| finding.gap.error()).fold(0.0, f64::max),
            inherited_error,
            tolerance: total.tolerance(),
            worst: total.worst,
            remark: total.remark,
            ms,
        };
        found.tensors.push((tensor, task));
    }
}

/// `at_fault` is the side whose own error is beyond the tolerance, if any.
fn verdict(total: &Gap, at_fault: Option<usize>, upstream: Upstream, primitive: &Primitive) -> Verdict {
    match (at_fault, upstream) {
        _ if !total.exceeds() && total.ties == 0 => Verdict::Agrees,
        _ if !total.exceeds() => Verdict::NearTie,
        (Some(OURS), _) => Verdict::DeviceDeparts,
        (Some(_), _) => Verdict::OtherDeparts,
        (None, Upstream::NearTie | Upstream::Parted) => Verdict::NearTie,
        // Suppression decides by overlaps too, so any change that sound inputs cause is a near tie.
        (None, Upstream::Agrees) if matches!(primitive, Primitive::Suppress(_)) => Verdict::NearTie,
        (None, _) => Verdict::Inherited,
    }
}
