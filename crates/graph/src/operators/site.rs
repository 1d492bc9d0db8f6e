//! One operator while it is lowered: its inputs by ONNX's positions, and its attributes with their defaults.

use super::{Attribute, Operator};
use crate::{DType, Error, ErrorKind, Graph, Lowering, Result, Value, shape};

pub struct Site<'a, 'g> {
    pub operator: &'a Operator,
    pub layer: &'a Lowering<'g>,
    pub graph: &'g Graph,
    pub version: u32,
}

pub fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{what} is not supported"))
}

/// A size or a count.
pub fn extent(value: i64) -> Result<usize> {
    let fitting = usize::try_from(value).ok().filter(|&value| value <= crate::limits::MAX_ELEMENTS);
    fitting.ok_or_else(|| Error::shape(format!("{value} is no size")))
}

pub fn extents(values: &[i64]) -> Result<Vec<usize>> {
    let extents = values.iter().copied().map(extent).collect::<Result<Vec<_>>>()?;
    shape::checked_len(&extents)?;
    Ok(extents)
}

/// One of `rank` axes. Negative ones count from the end.
pub fn axis_of(axis: i64, rank: usize) -> Result<usize> {
    let found = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok().filter(|&found| found < rank);
    found.ok_or_else(|| Error::shape(format!("there is no axis {axis} among {rank}")))
}

/// As [`axis_of`], for several that must differ.
pub fn axes_of(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let found = axes.iter().map(|&axis| axis_of(axis, rank)).collect::<Result<Vec<_>>>()?;
    if found.len() > rank || (1..found.len()).any(|index| found[..index].contains(&found[index])) {
        return Err(Error::invalid(format!("an axis is repeated in {axes:?}")));
    }
    Ok(found)
}

/// The shape with these extents in place of one axis.
pub fn spliced(shape: &[usize], axis: usize, extents: &[usize]) -> Vec<usize> {
    [&shape[..axis], extents, &shape[axis + 1..]].concat()
}

/// An error that gives the shapes, unless they fit.
pub fn require(fits: bool, values: &[Value<'_>], need: &str) -> Result<()> {
    let shapes = || values.iter().map(|value| shape::text(&value.shape())).collect::<Vec<_>>().join(" and ");
    if fits { Ok(()) } else { Err(Error::shape(format!("it needs {need}, but has {}", shapes()))) }
}

impl<'a, 'g> Site<'a, 'g> {
    pub fn new(operator: &'a Operator, layer: &'a Lowering<'g>) -> Self {
        Self { operator, layer, graph: layer.graph, version: operator.version }
    }

    fn index(&self, position: usize) -> Option<usize> {
        self.operator.index_of(position, self.layer.inputs.len())
    }

    pub fn optional(&self, position: usize) -> Option<Value<'g>> {
        self.index(position).map(|index| self.layer.inputs[index])
    }

    pub fn input(&self, position: usize) -> Result<Value<'g>> {
        self.optional(position).ok_or_else(|| Error::invalid(format!("its input {} is missing", position + 1)))
    }

    /// The first input.
    pub fn x(&self) -> Result<Value<'g>> {
        self.input(0)
    }

    /// The first input, which must have a batch, channels, and at least so many further axes.
    pub fn images(&self, least: usize) -> Result<Value<'g>> {
        let x = self.x()?;
        require(x.rank() >= 2 + least, &[x], if least > 0 { "batch x channels x sizes" } else { "batch x channels" })?;
        Ok(x)
    }

    /// The type of an input; `f32` if it is left out.
    pub fn dtype(&self, position: usize) -> DType {
        self.index(position).map_or(DType::F32, |index| self.layer.input_type(index))
    }

    pub fn number(&self, value: f32) -> Result<Value<'g>> {
        self.graph.full(&[], value)
    }

    /// The values of an input that the table marks as known.
    pub fn numbers(&self, position: usize) -> Result<Vec<f64>> {
        self.input(position)?.folded()?.ok_or_else(|| {
            let name = self.layer.input_name(self.index(position).unwrap_or(0));
            Error::new(
                ErrorKind::Unsupported,
                format!("it needs the values of `{name}`, which are known only in a run"),
            )
        })
    }

    /// The same, of an input with one element that may be left out.
    pub fn scalar(&self, position: usize) -> Result<Option<f64>> {
        let Some(given) = self.optional(position) else { return Ok(None) };
        require(shape::len(&given.shape()) == 1, &[given], "one number")?;
        Ok(Some(self.numbers(position)?[0]))
    }

    /// As [`Self::scalar`], for one that is needed.
    pub fn needed(&self, position: usize) -> Result<f64> {
        self.input(position)?;
        Ok(self.scalar(position)?.unwrap_or_default())
    }

    pub fn integers(&self, position: usize) -> Result<Vec<i64>> {
        Ok(self.numbers(position)?.into_iter().map(|number| number as i64).collect())
    }

    /// A list that is an attribute in early versions, and then an input.
    pub fn list(&self, name: &str, position: usize) -> Result<Option<Vec<i64>>> {
        match self.operator.ints(name) {
            Some(values) => Ok(Some(values.to_vec())),
            None => self.optional(position).map(|_| self.integers(position)).transpose(),
        }
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.operator.int(name).unwrap_or(default)
    }

    /// Whether an attribute whose default is 0 is set.
    pub fn flag(&self, name: &str) -> bool {
        self.int(name, 0) != 0
    }

    /// An attribute that must be stated and positive.
    pub fn count(&self, name: &str) -> Result<usize> {
        let count = self.operator.int(name).filter(|&count| count > 0);
        extent(count.ok_or_else(|| Error::invalid(format!("it needs a positive `{name}`")))?)
    }

    pub fn float(&self, name: &str, default: f32) -> f32 {
        self.operator.float(name).unwrap_or(default)
    }

    pub fn floats(&self, name: &str) -> Option<&[f32]> {
        if let Attribute::Floats(values) = self.operator.attributes.get(name)? { Some(values) } else { None }
    }

    /// An attribute that is one of these words, by default the first.
    pub fn choice(&self, name: &str, words: &[&'static str]) -> Result<&'static str> {
        let given = self.operator.text(name).unwrap_or(words[0]);
        words
            .iter()
            .copied()
            .find(|&word| word == given)
            .ok_or_else(|| unsupported(format_args!("`{name}` = `{given:.40}`")))
    }

    /// The attribute `axis`, of the first input.
    pub fn axis(&self, default: i64) -> Result<usize> {
        axis_of(self.int("axis", default), self.x()?.rank())
    }

    /// A size for each of `count` axes.
    pub fn sizes(&self, name: &str, count: usize, default: usize) -> Result<Vec<usize>> {
        match self.operator.ints(name) {
            None | Some([]) => Ok(vec![default; count]),
            Some(values) if values.len() == count => values.iter().copied().map(extent).collect(),
            Some(values) => Err(Error::shape(format!("`{name}` has {} values, but needs {count}", values.len()))),
        }
    }
}
