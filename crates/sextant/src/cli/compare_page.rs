//! The page that `compare --html` writes: one file, with no script and nothing to fetch.

use sextant::{ComparedTensor, Comparison, Verdict};
use sextant_graph::shape;

use crate::cli::compare_words::{self as words, Parties};
use crate::cli::terminal;

const STYLE: &str = include_str!("compare_page.css");

/// The powers of ten at the ends of the error axis.
const LOWEST: i32 = -9;
const HIGHEST: i32 = 1;

/// Text that stays text, in an element or in a quoted attribute.
pub fn escaped(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    entities.into_iter().fold(terminal::clean(text), |text, (letter, entity)| text.replace(letter, entity))
}

/// Where an error lies on the axis, in percent.
fn position(error: f64) -> f64 {
    (100.0 * (error.log10() - f64::from(LOWEST)) / f64::from(HIGHEST - LOWEST)).clamp(0.0, 100.0)
}

fn class(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Agrees => "agrees",
        Verdict::NearTie => "tie",
        Verdict::Inherited => "inherits",
        _ => "departs",
    }
}

pub fn render(comparison: &Comparison, parties: &Parties<'_>) -> String {
    let [model, device, product, against] =
        [parties.model, parties.device.id(), parties.device.name(), parties.against].map(escaped);
    let absolute = if parties.atol > 0.0 { format!(", plus {:e}", parties.atol) } else { String::new() };
    let ignored = match comparison.ignored.as_slice() {
        [] => String::new(),
        names => format!("<p class=\"quiet\">Arrays {}.</p>", escaped(&words::ignored(names))),
    };
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{model}: {device} against {against}</title>
<style>
{STYLE}</style>
</head>
<body>
<h1>{model}</h1>
<p class="quiet"><b>{device}</b> ({product}) against <b>{against}</b>.
The tolerance is {rtol:e} of each tensor's largest magnitude{absolute}.</p>
{summary}
{ignored}
<h2>By layer</h2>
<ul class="legend">
<li><i class="own"></i>own error: against the reference, from the same inputs</li>
<li><i class="inherited"></i>inherited error: what the inputs' differences alone cause</li>
<li><i class="limit"></i>tolerance</li>
</ul>
{table}
<p class="quiet">Errors are shares of each tensor's largest magnitude. A <i>partial</i> value is on the way to the tensor of
that name. A <i>fused</i> tensor is never stored, so its value is the reference's, from what the device did store.
Made by Sextant {version}.</p>
</body>
</html>
"#,
        rtol = parties.rtol,
        summary = summary(comparison, parties),
        table = table(comparison, parties),
        version = env!("CARGO_PKG_VERSION"),
    )
}

fn summary(comparison: &Comparison, parties: &Parties<'_>) -> String {
    let Some(first) = comparison.first_difference() else {
        return format!("<section class=\"agrees\"><h2>{}</h2></section>", escaped(&parties.headline(comparison)));
    };
    let item = |(label, text): &(&str, String)| format!("<dt>{label}</dt><dd>{}</dd>", escaped(text));
    let details: String = parties.details(first).iter().map(item).collect();
    let (place, name) = (if first.partial { "on the way to" } else { "at" }, escaped(&first.name));
    let headline = format!("The first difference is {place} <a href=\"#first\">{name}</a>");
    format!("<section class=\"departs\"><h2>{headline}</h2><dl>{details}</dl></section>")
}

fn table(comparison: &Comparison, parties: &Parties<'_>) -> String {
    let times = || comparison.tensors.iter().filter_map(|tensor| tensor.ms);
    let slowest = times().reduce(f64::max);
    let first = comparison.first_difference();
    let row = |tensor| row(tensor, first.is_some_and(|first| std::ptr::eq(first, tensor)), slowest, parties);
    let rows: String = comparison.tensors.iter().map(row).collect();
    let tick = |power: i32| {
        let label = if power == 0 { "1".to_owned() } else { format!("1e{power}") };
        format!("<span style=\"left:{:.1}%\">{label}</span>", position(10f64.powi(power)))
    };
    let ticks: String = (LOWEST + 1..HIGHEST).step_by(2).map(tick).collect();
    let time = slowest.map_or(String::new(), |_| {
        format!("<th class=\"number\">ms</th><th class=\"time\">{:.3} ms in all</th>", times().sum::<f64>())
    });
    format!(
        r#"<table>
<thead><tr><th>Tensor and layers</th><th>Shape and kernel</th><th class="axis"><div>{ticks}</div></th>
<th class="number">Own</th><th class="number">Inherited</th><th class="number">Error</th><th>Verdict</th>{time}</tr></thead>
<tbody>
{rows}</tbody>
</table>"#
    )
}

fn row(tensor: &ComparedTensor, is_first: bool, slowest: Option<f64>, parties: &Parties<'_>) -> String {
    let qualifier = words::qualifier(tensor).map_or(String::new(), |word| format!(" <i>{word}</i>"));
    let hint: Vec<String> = tensor.remark.iter().cloned().chain(tensor.worst.as_ref().map(words::worst)).collect();
    let time = match (slowest, tensor.ms) {
        (None, _) => String::new(),
        (Some(_), None) => "<td></td><td></td>".to_owned(),
        (Some(slowest), Some(ms)) => {
            let width = 100.0 * ms / slowest.max(f64::MIN_POSITIVE);
            format!("<td class=\"number\">{ms:.3}</td><td class=\"time\"><i style=\"width:{width:.1}%\"></i></td>")
        }
    };
    let [own, inherited, error] = [tensor.own_error, tensor.inherited_error, tensor.error].map(words::error);
    let [own_end, inherited_end, limit] = [tensor.own_error, tensor.inherited_error, tensor.tolerance].map(position);
    format!(
        r#"<tr class="{class}"{id}><td class="name"><b>{name}</b>{qualifier}<small>{layers}</small></td>
<td>{shape}<small>{kernel}</small></td>
<td class="plot" title="{hint}"><i class="own" style="width:{own_end:.1}%"></i>
<i class="inherited" style="width:{inherited_end:.1}%"></i><i class="limit" style="left:{limit:.1}%"></i></td>
<td class="number">{own}</td><td class="number">{inherited}</td><td class="number">{error}</td>
<td class="verdict">{verdict}</td>{time}</tr>
"#,
        class = class(tensor.verdict),
        id = if is_first { " id=\"first\"" } else { "" },
        name = escaped(&tensor.name),
        layers = escaped(&words::names(&tensor.layers)),
        shape = shape::text(&tensor.shape),
        kernel = escaped(tensor.kernel.as_deref().unwrap_or_default()),
        hint = escaped(&hint.join("; ")),
        verdict = escaped(&parties.verdict(tensor.verdict)),
    )
}
