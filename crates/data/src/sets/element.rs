//! How files store numbers.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Number {
    Unsigned,
    Signed,
    Float,
}

#[derive(Clone, Copy)]
pub(super) struct Element {
    pub(super) bytes: usize,
    /// Appends the numbers in a run of bytes.
    pub(super) decode: fn(&[u8], &mut Vec<f32>),
}

impl Element {
    /// Little-endian.
    pub(super) const F32: Self = Self { bytes: 4, decode: |bytes, values| append(bytes, values, f32::from_le_bytes) };

    /// None if there is no such number of this many bytes.
    pub(super) fn new(number: Number, bytes: usize, big_endian: bool) -> Option<Self> {
        macro_rules! decoder {
            ($type:ty, $round:expr) => {
                match big_endian {
                    true => |bytes, values| append(bytes, values, |stored| $round(<$type>::from_be_bytes(stored))),
                    false => |bytes, values| append(bytes, values, |stored| $round(<$type>::from_le_bytes(stored))),
                }
            };
        }
        let decode: fn(&[u8], &mut Vec<f32>) = match (number, bytes) {
            (Number::Unsigned, 1) => decoder!(u8, f32::from),
            (Number::Unsigned, 2) => decoder!(u16, f32::from),
            (Number::Unsigned, 4) => decoder!(u32, |x| x as f32),
            (Number::Unsigned, 8) => decoder!(u64, |x| x as f32),
            (Number::Signed, 1) => decoder!(i8, f32::from),
            (Number::Signed, 2) => decoder!(i16, f32::from),
            (Number::Signed, 4) => decoder!(i32, |x| x as f32),
            (Number::Signed, 8) => decoder!(i64, |x| x as f32),
            (Number::Float, 2) => decoder!(half::f16, f32::from),
            (Number::Float, 4) => decoder!(f32, f32::from),
            (Number::Float, 8) => decoder!(f64, |x| x as f32),
            _ => return None,
        };
        Some(Self { bytes, decode })
    }
}

fn append<const N: usize>(bytes: &[u8], values: &mut Vec<f32>, convert: impl Fn([u8; N]) -> f32) {
    values.extend(bytes.as_chunks().0.iter().map(|&stored| convert(stored)));
}
