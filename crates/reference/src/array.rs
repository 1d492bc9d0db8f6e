//! Dense arrays of `f64`, addressed by one index an axis.

use sextant_graph::{Result, Tensor, limits, shape};

#[derive(Default)]
pub struct Array {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

impl Array {
    pub fn filled(shape: &[usize], value: f64) -> Result<Self> {
        Ok(Self { shape: shape.to_vec(), values: limits::filled(shape::len(shape), value)? })
    }

    pub fn from_fn(shape: &[usize], mut element: impl FnMut(&[usize]) -> f64) -> Result<Self> {
        let mut values = limits::reserved(shape::len(shape))?;
        for_each_index(shape, |at| values.push(element(at)));
        Ok(Self { shape: shape.to_vec(), values })
    }

    pub fn from_tensor(tensor: &Tensor) -> Result<Self> {
        let values = match tensor.values::<f32>() {
            Ok(values) => limits::collected(values.iter().map(|&x| f64::from(x)))?,
            Err(_) => sextant_graph::types::numbers_of(tensor)?,
        };
        Ok(Self { shape: tensor.shape().to_vec(), values })
    }

    pub fn to_tensor(&self) -> Result<Tensor> {
        Tensor::new(&self.shape, limits::collected(self.values.iter().map(|&x| x as f32))?)
    }

    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        Ok(Self { shape: shape.to_vec(), values: limits::collected(self.values.iter().copied())? })
    }

    /// Where an element lies. Along an axis of extent 1 every index means 0, which is broadcasting.
    pub fn position(&self, at: &[usize]) -> usize {
        self.shape.iter().zip(at).fold(0, |sum, (&extent, &index)| if extent == 1 { sum } else { sum * extent + index })
    }

    pub fn get(&self, at: &[usize]) -> f64 {
        self.values[self.position(at)]
    }
}

/// Visits every index of `shape` in row-major order.
pub fn for_each_index(shape: &[usize], mut visit: impl FnMut(&[usize])) {
    let mut at = vec![0; shape.len()];
    for _ in 0..shape::len(shape) {
        visit(&at);
        for axis in (0..shape.len()).rev() {
            at[axis] += 1;
            if at[axis] < shape[axis] {
                break;
            }
            at[axis] = 0;
        }
    }
}
