//! A comparison in words, the same on the terminal and on the page.

use sextant::{ComparedTensor, Comparison, Device, Precision, Verdict, WorstElement};

/// A longer list of names loses its middle.
const MAX_NAMES: usize = 8;

/// What was compared with what.
pub struct Parties<'a> {
    pub model: &'a str,
    /// The model's.
    pub outputs: &'a [&'a str],
    pub device: &'a Device,
    pub is_remote: bool,
    /// A device's id, or a file.
    pub against: &'a str,
    pub is_dump: bool,
    pub rtol: f64,
    pub atol: f64,
}

impl Parties<'_> {
    fn own_name(&self) -> String {
        format!("{}{}", if self.is_remote { "remote " } else { "" }, self.device.id())
    }

    pub fn verdict(&self, verdict: Verdict) -> String {
        match verdict {
            Verdict::Agrees => "agrees".to_owned(),
            Verdict::NearTie => "near tie".to_owned(),
            Verdict::DeviceDeparts => format!("{} departs", self.own_name()),
            Verdict::OtherDeparts => format!("{} departs", if self.is_dump { "file" } else { self.against }),
            _ => "inherited".to_owned(),
        }
    }

    pub fn headline(&self, comparison: &Comparison) -> String {
        let (device, against) = (self.own_name(), self.against);
        if let Some(first) = comparison.first_difference() {
            let place = if first.partial { "on the way to" } else { "at" };
            return format!("{device} and {against} first differ {place} `{}`", first.name);
        }
        let agreeing = comparison.tensors.iter().filter(|tensor| tensor.verdict == Verdict::Agrees);
        let (count, largest) = (agreeing.clone().count(), agreeing.map(|tensor| tensor.error).fold(0.0, f64::max));
        let ties = match comparison.tensors.len() - count {
            0 => String::new(),
            ties => format!("; near ties decide {ties} more"),
        };
        let plural = if count == 1 { "" } else { "s" };
        let outputs =
            comparison.tensors.iter().filter(|tensor| !tensor.partial && self.outputs.contains(&&*tensor.name));
        let is_tied = |tensor: &ComparedTensor| tensor.verdict != Verdict::Agrees;
        let worst = outputs.max_by(|a, b| is_tied(a).cmp(&is_tied(b)).then(a.error.total_cmp(&b.error)));
        let cost = match (self.device.precision(), worst) {
            (Precision::F32, _) | (_, None) => String::new(),
            (precision, Some(ComparedTensor { name, remark: Some(remark), .. })) => {
                format!("; in `{name}` at {precision}, {remark}")
            }
            (precision, Some(output)) => {
                format!("; {precision} moves `{}` by {} of its largest value", output.name, error(output.error))
            }
        };
        format!("{device} and {against} agree on {count} tensor{plural}, to within {}{ties}{cost}", error(largest))
    }

    /// What is known of the first difference, by label.
    pub fn details(&self, first: &ComparedTensor) -> Vec<(&'static str, String)> {
        let mut details = Vec::new();
        details.extend((!first.layers.is_empty()).then(|| ("layers", names(&first.layers))));
        let inside = if first.fused { ", which never stores it" } else { "" };
        details.extend(first.kernel.as_ref().map(|kernel| ("kernel", format!("{kernel}{inside}"))));
        if first.error.is_finite() {
            let (found, allowed) = (error(first.error), error(first.tolerance));
            details.push(("error", format!("{found} of the largest magnitude, where {allowed} is allowed")));
        }
        details.extend(first.remark.clone().map(|remark| ("detail", remark)));
        details.extend(first.worst.as_ref().map(|element| ("worst", worst(element))));
        details.push(("cause", self.cause(first)));
        details
    }

    fn cause(&self, first: &ComparedTensor) -> String {
        let (device, against) = (self.device.id(), self.against);
        let overflows = first.worst.as_ref().is_some_and(|worst| worst.expected.is_finite() && !worst.got.is_finite());
        match first.verdict {
            Verdict::DeviceDeparts if overflows && self.device.precision() == Precision::F16 => {
                "it overflows: an input, a weight or a result is beyond 65,504, the most that f16 holds; use bf16 or tf32"
                    .to_owned()
            }
            Verdict::DeviceDeparts => format!("from the same inputs, {device} gives other values than the reference"),
            Verdict::OtherDeparts if !self.is_dump => {
                format!("from the same inputs, {against} gives other values than the reference; {device} does not")
            }
            Verdict::OtherDeparts if first.layers.is_empty() => {
                "the file was made from another input; check --input and the preprocessing".to_owned()
            }
            Verdict::OtherDeparts => {
                "the reference disagrees with the file too, so these layers' definition, weights or input differ"
                    .to_owned()
            }
            _ => "no step is at fault: errors within the tolerance have grown beyond it; see --rtol".to_owned(),
        }
    }
}

pub fn name(tensor: &ComparedTensor) -> String {
    format!("{}{}", tensor.name, qualifier(tensor).map_or(String::new(), |word| format!(" ({word})")))
}

pub fn qualifier(tensor: &ComparedTensor) -> Option<&'static str> {
    tensor.partial.then_some("partial").or(tensor.fused.then_some("fused"))
}

pub fn error(value: f64) -> String {
    match value {
        0.0 => "0".to_owned(),
        0.1..100.0 => format!("{value:.2}"),
        _ => format!("{value:.1e}"),
    }
}

pub fn worst(WorstElement { index, got, expected, .. }: &WorstElement) -> String {
    format!("{index:?} is {got:?}, but {expected:?} is expected")
}

pub fn names(all: &[String]) -> String {
    if all.len() <= MAX_NAMES {
        return all.join(", ");
    }
    let (first, last) = (&all[..MAX_NAMES / 2], &all[all.len() - MAX_NAMES / 2..]);
    format!("{}, … {} ({} in all)", first.join(", "), last.join(", "), all.len())
}

pub fn ignored(all: &[String]) -> String {
    format!("not compared, because the model computes no such tensor: {}", names(all))
}
