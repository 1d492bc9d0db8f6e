//! The values that flags take. An error here is wrong usage.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use clap::builder::{PossibleValue, TypedValueParser};
use clap::{Arg, Command};
use sextant_graph::preprocessing::Resize;
use sextant_runtime::Choice;

type Parsed<T> = Result<T, String>;

/// The words that a shell offers, and a parser that may take others too.
#[derive(Clone)]
pub struct Offering<P>(pub &'static [&'static str], pub P);

impl<P: TypedValueParser> TypedValueParser for Offering<P> {
    type Value = P::Value;

    fn parse_ref(&self, command: &Command, flag: Option<&Arg>, text: &OsStr) -> Result<P::Value, clap::Error> {
        self.1.parse_ref(command, flag, text)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(self.0.iter().map(PossibleValue::new)))
    }
}

pub fn device(text: &str) -> Parsed<String> {
    let explain = |error: sextant_graph::Error| error.help().unwrap_or(error.message()).to_owned();
    text.parse::<Choice>().map(|_| text.to_owned()).map_err(explain)
}

pub fn precision(text: &str) -> sextant::Result<sextant::Precision> {
    text.parse()
}

pub fn positive(text: &str) -> Parsed<usize> {
    text.trim().parse().ok().filter(|&count| count > 0).ok_or_else(|| "give a whole number from 1 up".to_owned())
}

/// A finite number, or a fraction such as `1/255`.
pub fn number(text: &str) -> Parsed<f32> {
    let (above, below) = text.split_once('/').unwrap_or((text, "1"));
    let value = above.trim().parse::<f64>().and_then(|above| Ok(above / below.trim().parse::<f64>()?));
    let finite = value.ok().map(|value| value as f32).filter(|value| value.is_finite());
    finite.ok_or_else(|| format!("`{}` is not a number such as 0.5 or 1/255", text.trim()))
}

pub fn not_negative(text: &str) -> Parsed<f32> {
    number(text).ok().filter(|value| *value >= 0.0).ok_or_else(|| "give a number that is not negative".to_owned())
}

pub fn probability(text: &str) -> Parsed<f32> {
    number(text).ok().filter(|value| (0.0..=1.0).contains(value)).ok_or_else(|| "give a number from 0 to 1".to_owned())
}

pub fn rate(text: &str) -> Parsed<f64> {
    let is_usable = |rate: &f64| *rate > 0.0 && (*rate as f32).is_finite();
    text.trim().parse().ok().filter(is_usable).ok_or_else(|| "give a number above 0, such as 0.01".to_owned())
}

/// One value for all channels, or one for each.
#[derive(Clone)]
pub struct Channels(pub Vec<f32>);

pub fn channels(text: &str) -> Parsed<Channels> {
    let values = text.split(',').map(number).collect::<Parsed<Vec<_>>>()?;
    match values.len() {
        1 | 3 => Ok(Channels(values)),
        count => Err(format!("give one value or three, not {count}")),
    }
}

#[derive(Clone)]
pub enum Mean {
    Values(Channels),
    File(PathBuf),
}

pub fn mean(argument: OsString) -> Parsed<Mean> {
    let path = PathBuf::from(argument);
    match channels(&path.to_string_lossy()) {
        Ok(values) => Ok(Mean::Values(values)),
        Err(problem) if path.to_string_lossy().contains(',') && !path.exists() => Err(problem),
        Err(_) => Ok(Mean::File(path)),
    }
}

fn extents(text: &str) -> Option<Vec<usize>> {
    text.split(['x', 'X', '×', ',']).map(|extent| positive(extent).ok()).collect()
}

pub fn resize(text: &str) -> Parsed<Resize> {
    match extents(text).as_deref() {
        Some(&[side]) => Ok(Resize::ShorterSide(side)),
        Some(&[width, height]) => Ok(Resize::Exact { width, height }),
        _ => Err("give WIDTHxHEIGHT such as 256x256, or the shorter side such as 256".to_owned()),
    }
}

#[derive(Clone)]
pub struct Shape {
    /// Without one, it is for the only input.
    pub input: Option<String>,
    pub extents: Vec<usize>,
}

pub fn shape(text: &str) -> Parsed<Shape> {
    let (input, sizes) = text.rsplit_once('=').map_or((None, text), |(name, sizes)| (Some(name.to_owned()), sizes));
    let extents = extents(sizes).ok_or("give a name and sizes from 1 up, such as data=1x3x224x224")?;
    Ok(Shape { input, extents })
}

pub fn seconds(text: &str) -> Result<std::time::Duration, String> {
    // A year is for ever, and leaves room to add to.
    let seconds = text.trim().parse().ok().filter(|seconds: &f64| *seconds > 0.0).map(|seconds| seconds.min(3e7));
    seconds.map(std::time::Duration::from_secs_f64).ok_or_else(|| "write a number of seconds above 0".to_owned())
}
