//! The types of a model's tensors. A program has only real numbers: devices hold them as `f32`, and the host as `f64`.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::tensor::DTYPES;
pub use crate::tensor::{into_values, numbers_of, tensor_of};
use crate::{DType, Error, ErrorKind, Input, Model, Result, Tensor, TensorId, shape};

/// Up to here, an `f64` holds every whole number.
const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// One axis of an input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dimension {
    /// It must have this extent.
    Fixed(usize),
    /// It may have any. The name may be empty.
    Free(String),
}

/// What a model states of a tensor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declared {
    /// The type of its elements.
    #[serde(serialize_with = "write_name", deserialize_with = "read_name")]
    pub dtype: DType,
    /// The axes, if it is an input or an output whose rank is stated.
    pub dimensions: Option<Vec<Dimension>>,
}

fn write_name<S: Serializer>(dtype: &DType, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(dtype)
}

fn read_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<DType, D::Error> {
    let name = String::deserialize(deserializer)?;
    let found = DTYPES.iter().copied().find(|dtype| dtype.to_string() == name);
    found.ok_or_else(|| serde::de::Error::unknown_variant(&name, &[]))
}

/// The axes as people write them: `batch x 3 x 224 x 224`.
pub fn dimensions_text(dimensions: &[Dimension]) -> String {
    let text = |dimension: &Dimension| match dimension {
        Dimension::Fixed(extent) => extent.to_string(),
        Dimension::Free(name) if name.is_empty() => "any".to_owned(),
        Dimension::Free(name) => name.clone(),
    };
    if dimensions.is_empty() {
        "scalar".to_owned()
    } else {
        dimensions.iter().map(text).collect::<Vec<_>>().join(" x ")
    }
}

/// The type with this number in ONNX's `TensorProto.DataType`.
pub fn from_code(code: i64) -> Option<DType> {
    DTYPES.iter().copied().find(|&dtype| self::code(dtype) == code)
}

/// The reverse of [`from_code`].
pub fn code(dtype: DType) -> i64 {
    match dtype {
        DType::F32 => 1,
        DType::U8 => 2,
        DType::I8 => 3,
        DType::U16 => 4,
        DType::I16 => 5,
        DType::I32 => 6,
        DType::I64 => 7,
        DType::Bool => 9,
        DType::F16 => 10,
        DType::F64 => 11,
        DType::U32 => 12,
        DType::U64 => 13,
        DType::Bf16 => 16,
    }
}

/// The bits of one element in a file.
pub fn bits(dtype: DType) -> u32 {
    match dtype {
        DType::Bool | DType::I8 | DType::U8 => 8,
        DType::I16 | DType::U16 | DType::F16 | DType::Bf16 => 16,
        DType::I32 | DType::U32 | DType::F32 => 32,
        DType::I64 | DType::U64 | DType::F64 => 64,
    }
}

/// Whether it is a floating-point type.
pub fn is_float(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::Bf16 | DType::F32 | DType::F64)
}

/// Whether it holds whole numbers, and is not `bool`.
pub fn is_integer(dtype: DType) -> bool {
    !is_float(dtype) && dtype != DType::Bool
}

/// Whether it has values that an `f32` lacks.
pub fn is_wide(dtype: DType) -> bool {
    dtype != DType::F32 && bits(dtype) >= 32
}

/// The least and the most that it holds.
pub fn range(dtype: DType) -> [f64; 2] {
    let count = 2f64.powi(bits(dtype) as i32);
    match dtype {
        DType::Bool => [0.0, 1.0],
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => [0.0, count - 1.0],
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => [-count / 2.0, count / 2.0 - 1.0],
        _ => [f64::NEG_INFINITY, f64::INFINITY],
    }
}

fn inexact(value: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format!("whole numbers beyond 2^53, such as {value}, are not supported"))
}

/// Brings results into an integer type's range, as its arithmetic would. Its ends pass as they are: they mean "all".
pub fn wrap(values: &mut [f64], dtype: DType) -> Result<()> {
    let ([least, most], count) = (range(dtype), 2f64.powi(bits(dtype) as i32));
    for value in values.iter_mut().filter(|value| is_integer(dtype) && **value != least && **value != most) {
        if !value.is_finite() {
            return Err(Error::invalid(format!("{value} is no whole number; it may come of a division by 0")));
        }
        let whole = value.trunc() + 0.0;
        *value = if (least..=most).contains(&whole) { whole } else { (whole - least).rem_euclid(count) + least };
        if whole.abs() >= EXACT || value.abs() >= EXACT {
            return Err(inexact(format_args!("{:e}", whole.abs().max(value.abs()))));
        }
    }
    Ok(())
}

/// The tensor as another type, with whole numbers wrapped.
pub fn converted(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    match dtype {
        _ if tensor.dtype() == dtype => Ok(tensor.clone()),
        DType::F32 => tensor.to_f32(),
        _ => {
            let mut numbers = numbers_of(tensor)?;
            if tensor.dtype() == DType::F32 && is_wide(dtype) {
                // A device does no arithmetic on whole numbers, but it rounds the end of a wide type up.
                let most = range(dtype)[1];
                numbers.iter_mut().filter(|number| **number == most + 1.0).for_each(|number| *number = most);
            }
            wrap(&mut numbers, dtype)?;
            tensor_of(tensor.shape(), &numbers, dtype)
        }
    }
}

impl Model {
    /// The type of a tensor's elements.
    pub fn dtype(&self, tensor: TensorId) -> DType {
        self.declared.get(self.tensor_name(tensor)).map_or(DType::F32, |declared| declared.dtype)
    }

    /// What a caller gave for an input, in that input's type. A declared input takes only its own kind and shape.
    pub fn accept(&self, tensor: TensorId, given: &Tensor) -> Result<Tensor> {
        let name = self.tensor_name(tensor);
        let Some(Declared { dtype, dimensions }) = self.declared.get(name) else { return given.to_f32() };
        if let Some(dimensions) = dimensions {
            let fits = |(dimension, &extent): (&Dimension, &usize)| !matches!(*dimension, Dimension::Fixed(own) if own != extent);
            if dimensions.len() != given.shape().len() || !dimensions.iter().zip(given.shape()).all(fits) {
                let (needed, found) = (dimensions_text(dimensions), shape::text(given.shape()));
                let rank = dimensions.len();
                return Err(Error::shape(format!("the input `{name}` must be {needed} (rank {rank}), but is {found}")));
            }
        }
        if is_float(*dtype) != is_float(given.dtype()) {
            return Err(Error::invalid(format!(
                "the input `{name}` must be of type {dtype}, but is {}",
                given.dtype()
            )));
        }
        if !is_float(*dtype) {
            let [least, most] = range(*dtype);
            let is_end = |&value: &i64| value == i64::MAX || value == i64::MIN;
            let mut large = given
                .values::<i64>()
                .unwrap_or_default()
                .iter()
                .filter(|value| !is_end(value))
                .map(|value| value.unsigned_abs());
            let mut unsigned =
                given.values::<u64>().unwrap_or_default().iter().copied().filter(|&value| value != u64::MAX);
            if let Some(value) =
                large.find(|&value| value > EXACT as u64).or(unsigned.find(|&value| value > EXACT as u64))
            {
                return Err(inexact(value).prefixed(format_args!("the input `{name}`: ")));
            }
            if let Some(value) = numbers_of(given)?.iter().find(|value| !(least..=most).contains(value)) {
                return Err(Error::invalid(format!(
                    "the input `{name}` is of type {dtype}, which cannot hold {value}"
                )));
            }
        }
        converted(given, *dtype)
    }

    /// Whether the sizes of a stage that reads these tensors are to be taken as free. They are where an input of the
    /// model has a free axis, unless that is only a batch of one: an extent of 1 gets kernels of its own anyway.
    pub(crate) fn varies(&self, tensors: &[TensorId], shapes: &[Vec<usize>]) -> bool {
        self.inputs.iter().any(|input| {
            let declared = self.declared.get(self.tensor_name(input.tensor));
            let dimensions = declared.and_then(|declared| declared.dimensions.as_deref()).unwrap_or_default();
            let given = tensors.iter().zip(shapes).find(|(tensor, _)| **tensor == input.tensor);
            let is_single = given.is_some_and(|(_, shape)| shape.first() == Some(&1));
            dimensions.iter().skip(usize::from(is_single)).any(|dimension| matches!(dimension, Dimension::Free(_)))
        })
    }

    /// Makes this the input's shape where none is given. It overrules the extents that the model fixes.
    pub fn set_shape(&mut self, input: usize, shape: &[usize]) {
        let Input { tensor, shape: stated } = &mut self.inputs[input];
        *stated = Some(shape.to_vec());
        let dimensions =
            self.declared.get_mut(&self.tensors[tensor.0]).and_then(|declared| declared.dimensions.as_mut());
        for (dimension, &extent) in dimensions.into_iter().flatten().zip(shape) {
            if let Dimension::Fixed(own) = dimension {
                *own = extent;
            }
        }
    }
}
