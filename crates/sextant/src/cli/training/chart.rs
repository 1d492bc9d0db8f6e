//! Curves over iterations, as inline SVG.

use std::fmt::Write;

use crate::cli::caffe::numbers::general;
use crate::cli::compare_page::escaped;

/// The most points of a curve, so that neither memory nor the page grows with the run.
const MAX_POINTS: usize = 1000;
/// A curve of no more points than this shows each as a dot.
const MAX_DOTS: usize = 60;

/// The edges of the plot, in a view of 560 by 270.
const LEFT: f64 = 62.0;
const RIGHT: f64 = 536.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 228.0;

struct Curve {
    name: String,
    colour: usize,
    points: Vec<(f64, f64)>,
    /// Each point stands for this many values, and the last for the `pending` latest.
    stride: usize,
    pending: usize,
}

impl Curve {
    fn push(&mut self, point: (f64, f64)) {
        if self.pending == self.stride && self.points.len() == MAX_POINTS {
            self.points = self.points.chunks(2).map(|pair| (pair[1].0, pair[0].1.midpoint(pair[1].1))).collect();
            (self.stride, self.pending) = (2 * self.stride, 2 * self.stride);
        }
        self.pending = self.pending % self.stride + 1;
        match self.points.last_mut().filter(|_| self.pending > 1) {
            Some(last) => *last = (point.0, last.1 + (point.1 - last.1) / self.pending as f64),
            None => self.points.push(point),
        }
    }
}

/// How values lie along the vertical axis.
#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    Plain,
    FromZero,
    Percent,
    /// Logarithmic where the values are positive and far apart.
    Wide,
}

pub struct Axis {
    low: f64,
    high: f64,
    is_logarithmic: bool,
    pub ticks: Vec<f64>,
}

impl Axis {
    /// With about five ticks at round numbers, no closer than `finest`, and one at each end.
    pub fn linear(low: f64, high: f64, finest: f64) -> Self {
        let span = if high - low > 1e-5 * high.abs() {
            high - low
        } else if high == 0.0 {
            1.0
        } else {
            high.abs()
        };
        let least = (span / 5.0).max(finest);
        let power = 10f64.powf(least.log10().floor());
        let step = power * [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= 0.999 * least).unwrap_or(10.0);
        let (first, last) = ((low / step + 1e-4).floor(), (high / step - 1e-4).ceil());
        let first = if last > first { first } else { last - 1.0 };
        let ticks = (0..=(last - first) as usize).map(|index| (first + index as f64) * step).collect();
        Self { low: first * step, high: last * step, is_logarithmic: false, ticks }
    }

    fn logarithmic(low: f64, high: f64) -> Self {
        let powers = Self::linear(low.log10(), high.log10(), 1.0);
        Self { is_logarithmic: true, ticks: powers.ticks.iter().map(|power| 10f64.powf(*power)).collect(), ..powers }
    }

    pub fn place(&self, value: f64, start: f64, end: f64) -> f64 {
        let value = if self.is_logarithmic { value.log10() } else { value };
        start + (end - start) * (value - self.low) / (self.high - self.low)
    }
}

pub struct Chart {
    pub title: String,
    scale: Scale,
    curves: Vec<Curve>,
}

impl Chart {
    pub fn new(title: &str, scale: Scale) -> Self {
        Self { title: title.to_owned(), scale, curves: Vec::new() }
    }

    /// Adds a point to the curve of this name, unless its value cannot be drawn.
    pub fn push(&mut self, curve: &str, colour: usize, iteration: u64, value: Option<f64>) {
        let Some(value) = value.filter(|value| (*value as f32).is_finite()) else { return };
        if self.curves.iter().all(|other| other.name != curve) {
            self.curves.push(Curve { name: curve.to_owned(), colour, points: Vec::new(), stride: 1, pending: 1 });
            self.curves.sort_by_key(|curve| curve.colour);
        }
        let curves = self.curves.iter_mut().filter(|other| other.name == curve);
        curves.for_each(|curve| curve.push((iteration as f64, value)));
    }

    fn label(&self, value: f64) -> String {
        if self.scale == Scale::Percent { general(100.0 * value) + "%" } else { general(value) }
    }

    /// A figure whose horizontal axis reaches `iterations`, or nothing if there are no points.
    pub fn render(&self, iterations: u64) -> String {
        let points = || self.curves.iter().flat_map(|curve| &curve.points);
        let Some(low) = points().map(|point| point.1).reduce(f64::min) else { return String::new() };
        let high = points().map(|point| point.1).fold(low, f64::max);
        let vertical = match self.scale {
            Scale::Wide if low > 0.0 && high > 30.0 * low => Axis::logarithmic(low, high),
            Scale::FromZero => Axis::linear(low.min(0.0), high, 0.0),
            _ => Axis::linear(low, high, 0.0),
        };
        let last = points().map(|point| point.0).fold(iterations.max(1) as f64, f64::max);
        let horizontal = Axis { high: last, ..Axis::linear(0.0, last, 1.0) };
        let (across, up) = (|x| horizontal.place(x, LEFT, RIGHT), |y| vertical.place(y, BOTTOM, TOP));

        let (mut legend, mut marks) = (String::new(), String::new());
        for &tick in &vertical.ticks {
            let (y, label) = (up(tick), self.label(tick));
            let _ = write!(marks, r#"<path class="grid" d="M{LEFT} {y:.1}H{RIGHT}"/>"#);
            let _ = writeln!(marks, r#"<text class="value" x="{}" y="{y:.1}">{label}</text>"#, LEFT - 8.0);
        }
        for &tick in horizontal.ticks.iter().filter(|&&tick| tick <= last) {
            let x = across(tick);
            let _ = write!(marks, r#"<path class="grid" d="M{x:.1} {TOP}V{BOTTOM}"/>"#);
            let _ = writeln!(marks, r#"<text x="{x:.1}" y="{}">{tick:.0}</text>"#, BOTTOM + 18.0);
        }
        for Curve { name, colour, points, .. } in &self.curves {
            let (name, class) = (escaped(name), format!("curve{}", colour % 6));
            let _ = write!(legend, r#"<span class="{class}">{name}</span>"#);
            let line: Vec<String> = points.iter().map(|&(x, y)| format!("{:.1},{:.1}", across(x), up(y))).collect();
            let _ = writeln!(marks, r#"<polyline class="{class}" points="{}"/>"#, line.join(" "));
            for &(x, y) in points.iter().filter(|_| points.len() <= MAX_DOTS) {
                let _ = write!(marks, r#"<circle class="{class}" cx="{:.1}" cy="{:.1}" r="2.5">"#, across(x), up(y));
                let _ = writeln!(marks, "<title>{name}: {} at iteration {x}</title></circle>", self.label(y));
            }
        }
        format!(
            r#"<figure><figcaption><b>{title}</b>{kind}{legend}</figcaption>
<svg viewBox="0 0 560 270" role="img" aria-label="{title} by iteration">
{marks}<text x="{middle}" y="265">iteration</text></svg></figure>
"#,
            title = escaped(&self.title),
            kind = if vertical.is_logarithmic { "<small>log scale</small>" } else { "" },
            middle = LEFT.midpoint(RIGHT),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_curve_is_averaged_and_keeps_its_end() {
        let mut chart = Chart::new("loss", Scale::Plain);
        (1..=100_001).for_each(|iteration| chart.push("train", 0, iteration, Some((iteration % 2) as f64)));
        let points = &chart.curves[0].points;
        assert!((MAX_POINTS / 2..=MAX_POINTS).contains(&points.len()));
        assert_eq!(points[points.len() - 1].0, 100_001.0);
        assert!(points.iter().all(|point| (point.1 - 0.5).abs() < 0.02));
    }

    #[test]
    fn any_range_of_values_has_an_axis() {
        for values in [[0.0, 0.0], [0.01, 0.01], [-3.0, -3.0], [1e-40, 3e38], [-3e38, 3e38], [1.0, f64::NAN]] {
            for scale in [Scale::Plain, Scale::FromZero, Scale::Wide] {
                let mut chart = Chart::new("loss", scale);
                (0..).zip(values).for_each(|(iteration, value)| chart.push("train", 0, iteration, Some(value)));
                let svg = chart.render(0);
                assert!(svg.len() < 4000 && !svg.contains("NaN") && !svg.contains("inf"), "{values:?}: {svg}");
            }
        }
    }
}
