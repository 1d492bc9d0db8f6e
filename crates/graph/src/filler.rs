//! The values that weights start training with.

use serde::{Deserialize, Serialize};

use crate::random::Stream;
use crate::{Error, ErrorKind, Result, Tensor, limits, shape};

/// The most multiply-adds that making one weight orthogonal may take: some minutes.
const MAX_ORTHOGONAL_WORK: f64 = 1e12;

/// What a filler's variance is divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fan {
    /// The weight's length over its first extent.
    In,
    /// The weight's length over its second extent.
    Out,
    /// The mean of the two.
    Average,
}

/// How a weight's first values are drawn. All but the last are Caffe's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Filler {
    /// One value throughout.
    Constant(f32),
    /// Evenly between two values.
    Uniform { min: f32, max: f32 },
    /// Normal. With `sparse`, each value is kept with a probability of that over the first extent.
    Gaussian { mean: f32, std: f32, sparse: Option<usize> },
    /// Positive, and summing to 1 for each index of axis 0.
    PositiveUnitball,
    /// Uniform, with a variance of 1 over the fan.
    Xavier(Fan),
    /// Normal, with a variance of 2 over the fan.
    Msra(Fan),
    /// The kernel with which a deconvolution interpolates.
    Bilinear,
    /// As a matrix with a row for each index of axis 0, its rows or its columns are orthogonal and of this length.
    Orthogonal { gain: f32 },
}

impl Fan {
    fn of(self, shape: &[usize]) -> f64 {
        let over = |axis: usize| (shape::len(shape) / shape.get(axis).unwrap_or(&1)) as f64;
        match self {
            Self::In => over(0),
            Self::Out => over(1),
            Self::Average => (over(0) + over(1)) / 2.0,
        }
    }
}

impl Filler {
    /// Values for a weight of this shape. A seed gives the same bits on every platform.
    pub fn draw(&self, shape: &[usize], seed: u64) -> Result<Tensor> {
        let len = shape::checked_len(shape)?;
        if len == 0 {
            return Tensor::new(shape, Vec::<f32>::new());
        }
        self.check(shape)?;
        let rows = shape.first().copied().unwrap_or(1);
        let mut stream = Stream::new(seed);
        let mut each =
            |draw: &dyn Fn(&mut Stream) -> f64| limits::collected((0..len).map(|_| draw(&mut stream) as f32));
        let values = match *self {
            Self::Constant(value) => limits::filled(len, value)?,
            Self::Uniform { min, max } => each(&|stream| stream.between(min.into(), max.into()))?,
            Self::Gaussian { mean, std, sparse } => each(&|stream| match sparse {
                Some(kept) if stream.between(0.0, rows as f64) >= kept as f64 => 0.0,
                _ => f64::from(mean) + f64::from(std) * stream.normal(),
            })?,
            Self::PositiveUnitball => {
                let mut values = each(&|stream| 1.0 - stream.between(0.0, 1.0))?;
                for row in values.chunks_mut(len / rows) {
                    let sum: f64 = row.iter().copied().map(f64::from).sum();
                    row.iter_mut().for_each(|value| *value = (f64::from(*value) / sum) as f32);
                }
                values
            }
            Self::Xavier(fan) => {
                let reach = (3.0 / fan.of(shape)).sqrt();
                each(&|stream| stream.between(-reach, reach))?
            }
            Self::Msra(fan) => {
                let deviation = (2.0 / fan.of(shape)).sqrt();
                each(&|stream| deviation * stream.normal())?
            }
            Self::Bilinear => {
                let side = shape[3];
                let tent = |tap: usize| 1.0 - (tap as f64 - (side - 1) as f64 / 2.0).abs() / side.div_ceil(2) as f64;
                limits::collected((0..len).map(|index| (tent(index % side) * tent(index / side % side)) as f32))?
            }
            Self::Orthogonal { gain } => orthogonal(rows, len / rows, gain, &mut stream)?,
        };
        Tensor::new(shape, values)
    }

    fn check(&self, shape: &[usize]) -> Result<()> {
        let numbers = match *self {
            Self::Constant(number) | Self::Orthogonal { gain: number } => [number, 0.0],
            Self::Uniform { min, max } => [min, max],
            Self::Gaussian { mean, std, .. } => [mean, std],
            _ => [0.0; 2],
        };
        let rows = shape.first().copied().unwrap_or(1);
        Err(Error::invalid(match *self {
            _ if numbers.iter().any(|number| !number.is_finite()) => "the filler's numbers must be finite".to_owned(),
            Self::Uniform { min, max } if min > max => format!("the filler's minimum {min} is above its maximum {max}"),
            Self::Gaussian { std, .. } if std < 0.0 => format!("the filler's deviation {std} is negative"),
            Self::Gaussian { sparse: Some(kept), .. } if kept > rows => {
                format!("a sparse filler cannot keep {kept} values of every {rows}")
            }
            Self::Bilinear if !matches!(shape, [_, _, height, width] if height == width) => {
                format!("the bilinear filler needs four axes and a square kernel, not {}", shape::text(shape))
            }
            _ => return Ok(()),
        }))
    }
}

/// Gram-Schmidt on normal vectors, which favours no direction.
fn orthogonal(rows: usize, columns: usize, gain: f32, stream: &mut Stream) -> Result<Vec<f32>> {
    let (count, length) = (rows.min(columns), rows.max(columns));
    if count as f64 * count as f64 * length as f64 > MAX_ORTHOGONAL_WORK {
        let message = format!("a weight of {rows}x{columns} is too large for the orthogonal filler");
        return Err(Error::new(ErrorKind::Limit, message).with_help("use the Xavier or MSRA filler"));
    }
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let mut vectors = limits::collected((0..count * length).map(|_| stream.normal()))?;
    for index in 0..count {
        let (earlier, vector) = vectors[..(index + 1) * length].split_at_mut(index * length);
        for unit in earlier.chunks(length) {
            let overlap = dot(unit, vector);
            vector.iter_mut().zip(unit).for_each(|(value, unit)| *value -= overlap * unit);
        }
        let norm = dot(vector, vector).sqrt();
        vector.iter_mut().for_each(|value| *value /= norm);
    }
    let place = |index: usize| if rows <= columns { index } else { index % columns * rows + index / columns };
    limits::collected((0..rows * columns).map(|index| (f64::from(gain) * vectors[place(index)]) as f32))
}
