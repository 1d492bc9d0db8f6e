//! Arithmetic on shapes, which are plain slices of extents, outermost first.

use crate::limits::{MAX_ELEMENTS, MAX_RANK};
use crate::{Error, ErrorKind, Result};

/// The shape as people write it: `1x3x224x224`.
pub fn text(shape: &[usize]) -> String {
    if shape.is_empty() {
        return "scalar".to_owned();
    }
    shape.iter().map(usize::to_string).collect::<Vec<_>>().join("x")
}

/// The number of elements, once the shape is known to be within the limits. The extents of an empty tensor are
/// bounded too, so that no product of a checked shape's extents overflows.
pub fn checked_len(shape: &[usize]) -> Result<usize> {
    if shape.len() > MAX_RANK {
        return Err(Error::new(
            ErrorKind::Limit,
            format!("a tensor has {} axes; the limit is {MAX_RANK}", shape.len()),
        ));
    }
    match shape.iter().try_fold(1usize, |product, &extent| product.checked_mul(extent.max(1))) {
        Some(product) if product <= MAX_ELEMENTS => Ok(len(shape)),
        _ => {
            let message = format!("a tensor of {} is too large; the limit is {MAX_ELEMENTS} elements", text(shape));
            Err(Error::new(ErrorKind::Limit, message))
        }
    }
}

/// The number of elements of a shape that has passed [`checked_len`].
pub fn len(shape: &[usize]) -> usize {
    shape.iter().product()
}

/// Row-major strides, in elements.
pub fn strides(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| len(&shape[axis + 1..])).collect()
}

/// The axis that `axis` names in a tensor of this shape. Negative ones count from the end.
pub fn axis(shape: &[usize], axis: isize) -> Result<usize> {
    let resolved = if axis < 0 { shape.len().checked_add_signed(axis) } else { Some(axis.unsigned_abs()) };
    resolved
        .filter(|&resolved| resolved < shape.len())
        .ok_or_else(|| Error::shape(format!("there is no axis {axis} in a tensor of {}", text(shape))))
}

/// The shape that both broadcast to, by NumPy's rule.
pub fn broadcast(left: &[usize], right: &[usize]) -> Result<Vec<usize>> {
    let rank = left.len().max(right.len());
    let pair = |(a, b): (usize, usize)| match (a, b) {
        (1, other) | (other, 1) => Ok(other),
        _ if a == b => Ok(a),
        _ => Err(Error::shape(format!("the shapes {} and {} do not match", text(left), text(right)))),
    };
    with_rank(left, rank).into_iter().zip(with_rank(right, rank)).map(pair).collect()
}

/// The shape with ones in front, up to `rank` axes.
pub fn with_rank(shape: &[usize], rank: usize) -> Vec<usize> {
    std::iter::repeat_n(1, rank.saturating_sub(shape.len())).chain(shape.iter().copied()).collect()
}

/// The order of axes that undoes `order`.
pub fn inverse(order: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; order.len()];
    order.iter().enumerate().for_each(|(position, &axis)| inverse[axis] = position);
    inverse
}
