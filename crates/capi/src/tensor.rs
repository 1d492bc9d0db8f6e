//! Arrays of any type.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null;

use half::{bf16, f16};
use sextant::{DType, Element, Tensor};

use crate::arguments::{array, room_for, too_large};
use crate::error::{Failure, Result, SEXTANT_ERROR_SHAPE, sextant_status};
use crate::ownership::give;

/// A dense, row-major array on the host. It never changes.
pub struct sextant_tensor(pub(crate) Tensor);

/// A SEXTANT_DTYPE_ constant: the type of a tensor's elements. Later versions may add types.
pub type sextant_dtype = i32;

/// float
pub const SEXTANT_DTYPE_F32: sextant_dtype = 1;
/// double
pub const SEXTANT_DTYPE_F64: sextant_dtype = 2;
/// int8_t
pub const SEXTANT_DTYPE_I8: sextant_dtype = 3;
/// int16_t
pub const SEXTANT_DTYPE_I16: sextant_dtype = 4;
/// int32_t
pub const SEXTANT_DTYPE_I32: sextant_dtype = 5;
/// int64_t
pub const SEXTANT_DTYPE_I64: sextant_dtype = 6;
/// uint8_t
pub const SEXTANT_DTYPE_U8: sextant_dtype = 7;
/// uint16_t
pub const SEXTANT_DTYPE_U16: sextant_dtype = 8;
/// uint32_t
pub const SEXTANT_DTYPE_U32: sextant_dtype = 9;
/// uint64_t
pub const SEXTANT_DTYPE_U64: sextant_dtype = 10;
/// A byte of 0 or 1. Any other is taken as 1.
pub const SEXTANT_DTYPE_BOOL: sextant_dtype = 11;
/// IEEE half precision, in 16 bits.
pub const SEXTANT_DTYPE_F16: sextant_dtype = 12;
/// The upper 16 bits of a float.
pub const SEXTANT_DTYPE_BF16: sextant_dtype = 13;

macro_rules! dtypes {
    ($($constant:ident $variant:ident $read:expr,)*) => {
        fn from_bytes(dtype: sextant_dtype, shape: &[usize], bytes: &[u8]) -> Result<Tensor> {
            match dtype {
                $($constant => filled(shape, bytes, $read),)*
                _ => Err(Failure::invalid(format!("{dtype} is not a SEXTANT_DTYPE_ constant"))),
            }
        }

        /// The type, and the address of the elements.
        fn view(tensor: &Tensor) -> Option<(sextant_dtype, *const c_void)> {
            match tensor.dtype() {
                $(DType::$variant => Some(($constant, address(tensor, $read)?)),)*
                _ => None,
            }
        }
    };
}

dtypes! {
    SEXTANT_DTYPE_F32 F32 f32::from_ne_bytes,
    SEXTANT_DTYPE_F64 F64 f64::from_ne_bytes,
    SEXTANT_DTYPE_I8 I8 i8::from_ne_bytes,
    SEXTANT_DTYPE_I16 I16 i16::from_ne_bytes,
    SEXTANT_DTYPE_I32 I32 i32::from_ne_bytes,
    SEXTANT_DTYPE_I64 I64 i64::from_ne_bytes,
    SEXTANT_DTYPE_U8 U8 u8::from_ne_bytes,
    SEXTANT_DTYPE_U16 U16 u16::from_ne_bytes,
    SEXTANT_DTYPE_U32 U32 u32::from_ne_bytes,
    SEXTANT_DTYPE_U64 U64 u64::from_ne_bytes,
    SEXTANT_DTYPE_BOOL Bool |[byte]: [u8; 1]| byte != 0,
    SEXTANT_DTYPE_F16 F16 f16::from_ne_bytes,
    SEXTANT_DTYPE_BF16 Bf16 bf16::from_ne_bytes,
}

fn filled<T: Element, const N: usize>(shape: &[usize], bytes: &[u8], read: impl Fn([u8; N]) -> T) -> Result<Tensor> {
    let needed = shape.iter().try_fold(N, |size, &extent| size.checked_mul(extent)).ok_or_else(|| too_large("data"))?;
    if needed != bytes.len() {
        let message = format!("`size` is {}, but {shape:?} elements of {N} bytes take {needed}", bytes.len());
        return Err(Failure::new(SEXTANT_ERROR_SHAPE, message));
    }
    let mut values = room_for(needed / N, "data")?;
    values.extend(bytes.as_chunks().0.iter().map(|&element| read(element)));
    Ok(Tensor::new(shape, values)?)
}

/// The reader only names the type.
fn address<T: Element, const N: usize>(tensor: &Tensor, _: impl Fn([u8; N]) -> T) -> Option<*const c_void> {
    Some(tensor.values::<T>().ok()?.as_ptr().cast())
}

/// Makes a tensor of `rank` extents, outermost first, from a copy of `data`, which need not be aligned. `size` is that
/// of `data` in bytes, and must be just what the shape and the type take. A scalar has rank 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sextant_tensor_new(
    dtype: sextant_dtype,
    shape: *const usize,
    rank: usize,
    data: *const c_void,
    size: usize,
    tensor: Option<&mut MaybeUninit<*mut sextant_tensor>>,
) -> sextant_status {
    give(tensor, "tensor", |_| {
        // SAFETY: each is null or an array of its count.
        let (shape, bytes) = unsafe { (array(shape, rank, "shape")?, array(data.cast(), size, "data")?) };
        from_bytes(dtype, shape, bytes).map(sextant_tensor)
    })
}

/// The type of the elements, or 0 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn sextant_tensor_dtype(tensor: Option<&sextant_tensor>) -> sextant_dtype {
    tensor.and_then(|tensor| view(&tensor.0)).map_or(0, |(dtype, _)| dtype)
}

/// The number of extents, or 0 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn sextant_tensor_rank(tensor: Option<&sextant_tensor>) -> usize {
    tensor.map_or(0, |tensor| tensor.0.shape().len())
}

/// The extents, outermost first, or NULL for NULL. They last as long as the tensor.
#[unsafe(no_mangle)]
pub extern "C" fn sextant_tensor_shape(tensor: Option<&sextant_tensor>) -> *const usize {
    tensor.map_or(null(), |tensor| tensor.0.shape().as_ptr())
}

/// The number of elements, or 0 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn sextant_tensor_len(tensor: Option<&sextant_tensor>) -> usize {
    tensor.map_or(0, |tensor| tensor.0.len())
}

/// The elements, aligned for their type, or NULL for NULL. They last as long as the tensor.
#[unsafe(no_mangle)]
pub extern "C" fn sextant_tensor_data(tensor: Option<&sextant_tensor>) -> *const c_void {
    tensor.and_then(|tensor| view(&tensor.0)).map_or(null(), |(_, data)| data)
}
