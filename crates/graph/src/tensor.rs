//! Dense arrays on the host.

use std::fmt;
use std::sync::Arc;

use half::{bf16, f16};

use crate::{Error, Result, limits, shape};

/// A Rust type that a [`Tensor`] can hold. `f16` and `bf16` are those of the crate `half`, version 2. It cannot be
/// implemented elsewhere.
pub trait Element: Copy + sealed::Stored {}

mod sealed {
    pub trait Stored: Sized {
        #[doc(hidden)]
        const DTYPE: super::DType;
        #[doc(hidden)]
        fn store(values: Vec<Self>) -> super::Storage;
        #[doc(hidden)]
        fn view(storage: &super::Storage) -> Option<&[Self]>;
        fn take(storage: &mut super::Storage) -> Option<Vec<Self>>;
    }
}

/// An element as a number. A float is rounded; a whole number must be in range.
trait Number: Copy {
    fn get(self) -> f64;
    fn of(value: f64) -> Self;
}

macro_rules! numbers {
    ($($type:ident),*; $($half:ident),*) => {
        $(impl Number for $type {
            fn get(self) -> f64 {
                self as f64
            }

            fn of(value: f64) -> Self {
                value as Self
            }
        })*
        $(impl Number for $half {
            fn get(self) -> f64 {
                self.to_f64()
            }

            fn of(value: f64) -> Self {
                // `from_f64` drops the low bits that would break a tie.
                Self::from_f32(value as f32)
            }
        })*
    };
}

numbers!(f32, f64, i8, i16, i32, i64, u8, u16, u32, u64; f16, bf16);

impl Number for bool {
    fn get(self) -> f64 {
        self.into()
    }

    fn of(value: f64) -> Self {
        value != 0.0
    }
}

macro_rules! element_types {
    ($($variant:ident $type:ident),*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($type), "`")] $variant,)*
        }

        impl fmt::Display for DType {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => stringify!($type),)* })
            }
        }

        #[derive(PartialEq)]
        pub enum Storage {
            $($variant(Vec<$type>),)*
        }

        impl Storage {
            fn dtype(&self) -> DType {
                match self { $(Self::$variant(_) => DType::$variant,)* }
            }

            fn to_f32(&self) -> Result<Vec<f32>> {
                match self { $(Self::$variant(values) => limits::collected(values.iter().map(|&x| x.get() as f32)),)* }
            }
        }

        /// Every type.
        pub const DTYPES: &[DType] = &[$(DType::$variant),*];

        /// The elements as numbers. Whole ones beyond 2^53 are rounded.
        pub fn numbers_of(tensor: &Tensor) -> Result<Vec<f64>> {
            match &*tensor.storage {
                $(Storage::$variant(values) => limits::collected(values.iter().map(|&x| x.get())),)*
            }
        }

        /// Numbers that the type can hold, or nearly, as a tensor.
        pub fn tensor_of(shape: &[usize], numbers: &[f64], dtype: DType) -> Result<Tensor> {
            match dtype {
                $(DType::$variant => Tensor::new(shape, limits::collected(numbers.iter().map(|&x| $type::of(x)))?),)*
            }
        }

        $(
            impl Element for $type {}

            impl sealed::Stored for $type {
                const DTYPE: DType = DType::$variant;

                fn store(values: Vec<Self>) -> Storage {
                    Storage::$variant(values)
                }

                fn view(storage: &Storage) -> Option<&[Self]> {
                    if let Storage::$variant(values) = storage { Some(values) } else { None }
                }

                fn take(storage: &mut Storage) -> Option<Vec<Self>> {
                    if let Storage::$variant(values) = storage { Some(std::mem::take(values)) } else { None }
                }
            }
        )*
    };
}

element_types!(F32 f32, F64 f64, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, Bool bool, F16 f16, Bf16 bf16);

/// A dense, row-major array on the host. Clones share their elements.
#[derive(Clone, PartialEq)]
pub struct Tensor {
    shape: Vec<usize>,
    storage: Arc<Storage>,
}

impl Tensor {
    /// A tensor of this shape. It is an error if `values` has another length.
    pub fn new<T: Element>(shape: &[usize], values: Vec<T>) -> Result<Self> {
        check_fit(values.len(), shape)?;
        Ok(Self { shape: shape.to_vec(), storage: Arc::new(T::store(values)) })
    }

    /// The extents, outermost first.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.storage.dtype()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        shape::len(&self.shape)
    }

    /// Whether an extent is zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements. It is an error if they are of another type.
    pub fn values<T: Element>(&self) -> Result<&[T]> {
        T::view(&self.storage)
            .ok_or_else(|| Error::invalid(format!("the tensor holds {}, not {}", self.dtype(), T::DTYPE)))
    }

    /// The same elements under another shape.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        check_fit(self.len(), shape)?;
        Ok(Self { shape: shape.to_vec(), storage: self.storage.clone() })
    }

    /// The tensor with its elements rounded to `f32`.
    pub fn to_f32(&self) -> Result<Self> {
        match self.dtype() {
            DType::F32 => Ok(self.clone()),
            _ => Self::new(&self.shape, self.storage.to_f32()?),
        }
    }
}

/// The elements, which are copied only if a clone shares them.
pub fn into_values<T: Element>(mut tensor: Tensor) -> Result<Vec<T>> {
    let own = Arc::get_mut(&mut tensor.storage).and_then(T::take);
    own.map_or_else(|| limits::collected(tensor.values()?.iter().copied()), Ok)
}

fn check_fit(len: usize, shape: &[usize]) -> Result<()> {
    if shape::checked_len(shape)? != len {
        return Err(Error::shape(format!("{len} values do not make a tensor of {}", shape::text(shape))));
    }
    Ok(())
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({} {})", self.dtype(), shape::text(&self.shape))
    }
}
