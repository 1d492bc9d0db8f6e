//! Trading precision for speed.

use std::fmt;
use std::str::FromStr;

use sextant_plan::Precision as Inner;

/// What a GPU may round the factors of products, and images between layers, to. Sums and weights that learn stay `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// They keep every bit.
    #[default]
    F32,
    /// 11 bits, with the range of `f32`.
    Tf32,
    /// 11 bits. A value beyond 65,504 becomes infinite.
    F16,
    /// 8 bits, with the range of `f32`.
    Bf16,
}

const ALL: [Precision; 4] = [Precision::F32, Precision::Tf32, Precision::F16, Precision::Bf16];

impl Precision {
    /// The share of a tensor's largest magnitude by which a comparison lets it differ, unless it is told another.
    pub fn rtol(self) -> f64 {
        match self {
            Self::F32 => 1e-4,
            Self::Tf32 | Self::F16 => 1e-2,
            Self::Bf16 => 5e-2,
        }
    }

    pub(crate) fn inner(self) -> Inner {
        match self {
            Self::F32 => Inner::F32,
            Self::Tf32 => Inner::Tf32,
            Self::F16 => Inner::F16,
            Self::Bf16 => Inner::Bf16,
        }
    }

    pub(crate) fn of(inner: Inner) -> Self {
        ALL.into_iter().find(|one| one.inner() == inner).unwrap_or_default()
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner().fmt(f)
    }
}

impl FromStr for Precision {
    type Err = crate::Error;

    fn from_str(text: &str) -> crate::Result<Self> {
        let unknown = || sextant_graph::Error::invalid(format!("`{text}` is not f32, tf32, f16 or bf16"));
        ALL.into_iter().find(|one| one.to_string() == text).ok_or_else(unknown)
    }
}
