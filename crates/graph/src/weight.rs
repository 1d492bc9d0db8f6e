//! Weights whose values are fetched when a device needs them, so that no raw copy stays in memory.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Result, Tensor, limits, shape};

type ReadRange = dyn Fn(usize, &mut [f32]) -> Result<()> + Send + Sync;
type Compute = dyn Fn() -> Result<Tensor> + Send + Sync;

#[derive(Clone)]
enum Source {
    Memory(Tensor),
    Ranges(Arc<ReadRange>),
    Computed(Arc<Compute>),
}

/// A constant, row-major `f32` tensor: in memory, or read or computed on demand. Cloning is cheap.
#[derive(Clone)]
pub struct Weight {
    id: u64,
    shape: Vec<usize>,
    source: Source,
}

impl Weight {
    fn with_source(shape: &[usize], source: Source) -> Result<Self> {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(0);
        shape::checked_len(shape)?;
        Ok(Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed) as u64, shape: shape.to_vec(), source })
    }

    /// A weight held in memory.
    pub fn from_tensor(tensor: &Tensor) -> Result<Self> {
        Self::with_source(tensor.shape(), Source::Memory(tensor.to_f32()?))
    }

    /// A weight of which `read(start, values)` fetches any range, from any thread, the same each time.
    pub fn from_ranges(
        shape: &[usize],
        read: impl Fn(usize, &mut [f32]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::with_source(shape, Source::Ranges(Arc::new(read)))
    }

    /// A weight that `compute` makes whole, each time that it is needed.
    pub fn computed(shape: &[usize], compute: impl Fn() -> Result<Tensor> + Send + Sync + 'static) -> Result<Self> {
        Self::with_source(shape, Source::Computed(Arc::new(compute)))
    }

    /// Equal for clones and reshapes of one weight, and for no others.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Makes it one weight with all others that have this hash of how they are computed.
    pub fn identified(self, hash: u64) -> Self {
        Self { id: hash | 1 << 63, ..self }
    }

    /// The extents, outermost first.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The same values under another shape with as many elements.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        crate::primitive::check_reshape(&self.shape, shape)?;
        Ok(Self { shape: shape.to_vec(), ..self.clone() })
    }

    /// All the values.
    pub fn load(&self) -> Result<Tensor> {
        match &self.source {
            Source::Memory(tensor) => tensor.reshape(&self.shape),
            Source::Computed(compute) => compute()?.reshape(&self.shape),
            Source::Ranges(read) => {
                let mut values = limits::filled(shape::len(&self.shape), 0.0)?;
                read(0, &mut values)?;
                Tensor::new(&self.shape, values)
            }
        }
    }

    /// A function that fills a slice with the values from a given position on. The range must lie within the weight.
    pub fn reader(&self) -> Result<Arc<ReadRange>> {
        if let Source::Ranges(read) = &self.source {
            return Ok(read.clone());
        }
        let tensor = self.load()?;
        Ok(Arc::new(move |start, values: &mut [f32]| {
            values.copy_from_slice(&tensor.values()?[start..start + values.len()]);
            Ok(())
        }))
    }
}

impl fmt::Debug for Weight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Weight({})", shape::text(&self.shape))
    }
}
