//! Reading arguments, with errors that say which is wrong and what it should be.

use std::cell::RefCell;
use std::path::PathBuf;

use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};
use sextant::Tensor;

use crate::arrays;
use crate::errors::invalid;

/// The most characters of a wrong value that an error shows.
const SHOWN: usize = 60;

/// What a Python value can be read as.
pub trait Argument: Sized {
    /// Ends the sentence "It must be".
    fn wanted() -> String;

    /// Only the error's type counts: a `TypeError` stays one, and a wrong value becomes the package's `Error`.
    fn read(value: &Bound<'_, PyAny>) -> PyResult<Self>;
}

/// Implements [`Argument`] for each `Type: "what is wanted", |value| how it is read;`.
macro_rules! arguments {
    ($($type:ty: $wanted:literal, |$value:ident| $read:expr;)*) => {$(
        impl $crate::learning::arguments::Argument for $type {
            fn wanted() -> String {
                $wanted.to_owned()
            }

            fn read($value: &pyo3::Bound<'_, pyo3::PyAny>) -> pyo3::PyResult<Self> {
                $read
            }
        }
    )*};
}
pub(super) use arguments;

arguments! {
    bool: "True or False", |value| value.extract();
    usize: "a whole number that is not negative", |value| value.extract();
    u64: "a whole number that is not negative", |value| value.extract();
    u32: "a whole number that is not negative", |value| value.extract();
    isize: "a whole number", |value| value.extract();
    i32: "a whole number of 32 bits", |value| value.extract();
    f32: "a finite number", |value| valid(Some(value.extract::<f32>()?).filter(|number| number.is_finite()));
    f64: "a finite number", |value| valid(Some(value.extract::<f64>()?).filter(|number| number.is_finite()));
    String: "a string", |value| value.extract();
    PathBuf: "a path", |value| value.extract();
    Tensor: "an array of numbers", |value| arrays::tensor(value);
}

impl<T: Argument> Argument for Vec<T> {
    fn wanted() -> String {
        format!("a sequence, each entry {}", T::wanted())
    }

    fn read(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        if value.is_instance_of::<PyString>() || value.is_instance_of::<PyBytes>() {
            return Err(PyTypeError::new_err(()));
        }
        value.try_iter()?.map(|entry| T::read(&entry?)).collect()
    }
}

impl<A: Argument, B: Argument> Argument for (A, B) {
    fn wanted() -> String {
        format!("a pair of {} and {}", A::wanted(), B::wanted())
    }

    fn read(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        valid((value.len()? == 2).then_some(()))?;
        Ok((A::read(&value.get_item(0)?)?, B::read(&value.get_item(1)?)?))
    }
}

/// A sequence, or one entry alone.
pub struct Several<T>(pub Vec<T>);

impl<T: Argument> Argument for Several<T> {
    fn wanted() -> String {
        format!("{}, or a sequence of those", T::wanted())
    }

    fn read(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        T::read(value).map(|one| vec![one]).or_else(|_| Vec::read(value)).map(Self)
    }
}

/// For [`Argument::read`]: none is a value of the right type that is not allowed.
pub fn valid<T>(value: Option<T>) -> PyResult<T> {
    value.ok_or_else(|| PyValueError::new_err(()))
}

/// For [`Argument::read`]: what a string names.
pub fn choice<T: Copy>(value: &Bound<'_, PyAny>, choices: &[(&str, T)]) -> PyResult<T> {
    let name: String = value.extract()?;
    valid(choices.iter().find(|(other, _)| *other == name).map(|&(_, chosen)| chosen))
}

/// Reads a value that errors call `what`.
pub fn checked<T: Argument>(what: &str, value: &Bound<'_, PyAny>) -> PyResult<T> {
    T::read(value).map_err(|error| {
        let (py, is_of_type) = (value.py(), error.is_instance_of::<PyTypeError>(value.py()));
        if !is_of_type && !error.is_instance_of::<PyValueError>(py) && !error.is_instance_of::<PyOverflowError>(py) {
            return error;
        }
        let mut shown = value.repr().map(|text| text.to_string()).unwrap_or_default();
        if let Some((end, _)) = shown.char_indices().nth(SHOWN) {
            shown.replace_range(end.., "...");
        }
        let message = format!("{what} must be {}, not {shown}", T::wanted());
        if is_of_type { PyTypeError::new_err(message) } else { invalid(message) }
    })
}

/// The arguments of one call, by name. None stands for one that is left out.
pub struct Arguments<'py> {
    pub callee: String,
    values: Bound<'py, PyDict>,
    asked: RefCell<Vec<&'static str>>,
}

impl<'py> Arguments<'py> {
    /// Reads a call's arguments by `read`, and refuses any that it did not ask for.
    pub fn read<T>(callee: &str, values: &Bound<'py, PyDict>, read: impl FnOnce(&Self) -> PyResult<T>) -> PyResult<T> {
        let given = Self { callee: callee.to_owned(), values: values.clone(), asked: RefCell::default() };
        let (result, asked) = (read(&given)?, given.asked.take());
        match values.keys().iter().map(|key| key.to_string()).find(|key| !asked.contains(&key.as_str())) {
            Some(key) => {
                Err(PyTypeError::new_err(format!("{callee} has no argument `{key}`; it takes {}", asked.join(", "))))
            }
            None => Ok(result),
        }
    }

    pub fn py(&self) -> Python<'py> {
        self.values.py()
    }

    pub fn any(&self, name: &'static str) -> PyResult<Bound<'py, PyAny>> {
        self.asked.borrow_mut().push(name);
        Ok(self.values.get_item(name)?.unwrap_or_else(|| self.py().None().into_bound(self.py())))
    }

    pub fn required<T: Argument>(&self, name: &'static str) -> PyResult<T> {
        checked(&format!("{}: `{name}`", self.callee), &self.any(name)?)
    }

    pub fn optional<T: Argument>(&self, name: &'static str) -> PyResult<Option<T>> {
        let value = self.any(name)?;
        (!value.is_none()).then(|| checked(&format!("{}: `{name}`", self.callee), &value)).transpose()
    }

    /// Refuses two arguments of which one would undo the other. `is_set` tells a value that has an effect.
    pub fn exclusive<T: Argument>(&self, names: [&str; 2], is_set: fn(T) -> bool) -> PyResult<()> {
        let is_given = |name: &&str| {
            self.values.get_item(name).ok().flatten().is_some_and(|value| T::read(&value).is_ok_and(is_set))
        };
        match names.iter().all(is_given) {
            true => Err(invalid(format!("{} takes `{}`, not both", self.callee, names.join("` or `")))),
            false => Ok(()),
        }
    }

    /// For a callee that the package's own Python should not have named.
    pub fn unknown(&self) -> PyErr {
        invalid(format!("there is no `{}`", self.callee))
    }
}

/// Applies each argument that is given through the method of its name. Those after `;` are methods with no parameter.
macro_rules! with {
    ($given:ident, $start:expr $(, $name:ident $(: $type:ty)?)* $(; $($flag:ident),*)?) => {{
        let mut made = $start;
        $(if let Some(value) = $given.optional$(::<$type>)?(stringify!($name))? {
            made = made.$name(value);
        })*
        $($(if $given.optional(stringify!($flag))? == Some(true) {
            made = made.$flag();
        })*)?
        made
    }};
}
pub(super) use with;
