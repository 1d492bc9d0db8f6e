//! A picture as an SVG file, with no script and nothing to fetch.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::Path;

use sextant_graph::{Error, Result};

use super::picture::{Picture, Point, runs};
use crate::cli::compare_page::escaped;

const WIDTH: f64 = 960.0;
const HEIGHT: f64 = 420.0;
const RIGHT: f64 = WIDTH - 24.0;
const TOP: f64 = 52.0;
const BOTTOM: f64 = HEIGHT - 40.0;
/// A little more than that of a digit.
const LETTER_WIDTH: f64 = 8.0;

/// A curve of no more points than this shows each as a dot.
const MAX_DOTS: usize = 60;

/// Refuses a name that promises another format.
pub fn check(path: &Path) -> Result<()> {
    let others = ["png", "jpg", "jpeg", "pdf", "csv", "sextant"];
    if path.extension().is_some_and(|end| others.iter().any(|other| end.eq_ignore_ascii_case(other))) {
        return Err(Error::invalid("a plot is an SVG file").in_file(path).with_help("end its name with .svg"));
    }
    Ok(())
}

pub fn save(picture: &Picture<'_>, path: &Path) -> Result<()> {
    sextant_formats::write_whole(path, |file| file.write_all(render(picture).as_bytes()))
}

fn render(picture: &Picture<'_>) -> String {
    let (levels, mut marks) = (picture.levels(), String::new());
    let left = 20.0 + LETTER_WIDTH * levels.iter().map(String::len).max().unwrap_or(0) as f64;
    let (x, y) = (|across: f64| left + across * (RIGHT - left), |up: f64| BOTTOM + up * (TOP - BOTTOM));
    for (index, label) in levels.iter().enumerate() {
        let y = y(index as f64 / (levels.len() - 1) as f64);
        let _ = write!(marks, r##"<path stroke="#e3e3e3" d="M{left} {y:.1}H{RIGHT}"/>"##);
        let _ = writeln!(marks, r#"<text x="{}" y="{:.1}" text-anchor="end">{label}</text>"#, left - 8.0, y + 4.0);
    }
    for (across, label) in picture.times(5) {
        let anchor = ["start", "middle", "end"][usize::from(across > 0.0) + usize::from(across >= 1.0)];
        let (x, y, label) = (x(across), BOTTOM + 22.0, escaped(&label));
        let _ = write!(marks, r##"<path stroke="#e3e3e3" d="M{x:.1} {TOP}V{BOTTOM}"/>"##);
        let _ = writeln!(marks, r#"<text x="{x:.1}" y="{y}" text-anchor="{anchor}">{label}</text>"#);
    }
    let curves = [("actual", "#3577dd", 2.4, &picture.actual), ("forecast", "#d96a0b", 1.4, &picture.forecast)];
    for ((name, colour, width, points), legend) in curves.into_iter().zip([RIGHT - 180.0, RIGHT - 84.0]) {
        let spot = |&point: &Point| {
            let (across, up) = picture.place(point);
            (x(across), y(up))
        };
        let _ = writeln!(marks, r#"<g id="{name}" stroke="{colour}" stroke-width="{width}" fill="{colour}">"#);
        for run in runs(points) {
            let line: Vec<String> = run.iter().map(spot).map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
            let _ = writeln!(marks, r#"<polyline fill="none" stroke-linejoin="round" points="{}"/>"#, line.join(" "));
            for (x, y) in run.iter().filter(|_| points.len() <= MAX_DOTS || run.len() == 1).map(spot) {
                let _ = writeln!(marks, r#"<circle cx="{x:.1}" cy="{y:.1}" r="1.5"/>"#);
            }
        }
        let _ = writeln!(marks, r#"<path d="M{legend} 26h20"/></g><text x="{}" y="30">{name}</text>"#, legend + 26.0);
    }
    // XML has no way to write these two.
    let title = escaped(&picture.title).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}"
 role="img" font-family="system-ui, sans-serif" font-size="13" fill="#555">
<title>{title}</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="{left}" y="30" font-size="16" font-weight="600" fill="#222">{title}</text>
{marks}</svg>
"##
    )
}
