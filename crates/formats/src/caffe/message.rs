//! A parsed text file as a tree of fields, and their values by type.

use std::path::Path;

use sextant_graph::{Error, ErrorKind, Location, Result};

use crate::malformed;

/// A line of a file.
#[derive(Clone, Copy)]
pub struct Place<'t> {
    pub file: &'t Path,
    pub line: usize,
}

impl Place<'_> {
    pub fn location(&self) -> Location {
        Location { file: self.file.to_owned(), line: Some(self.line) }
    }

    /// The error for something wrong on this line.
    pub fn error(&self, message: impl Into<String>) -> Error {
        malformed(message).at(self.location())
    }

    /// The error for something on this line that may be right elsewhere.
    pub fn unsupported(&self, message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Unsupported, message).at(self.location())
    }
}

/// As much of a text from the file as a message should repeat.
pub fn excerpt(text: &str) -> &str {
    text.char_indices().nth(200).map_or(text, |(end, _)| &text[..end])
}

pub enum Content<'t> {
    /// A number, a boolean or the name of a choice.
    Word(&'t str),
    /// What stood in quotes.
    Text(String),
    Message(Message<'t>),
}

pub struct Field<'t> {
    pub name: &'t str,
    pub place: Place<'t>,
    pub content: Content<'t>,
}

impl<'t> Field<'t> {
    pub fn value<T: Scalar>(&self) -> Result<T> {
        T::parse(&self.content).ok_or_else(|| self.mistyped(T::WANTED))
    }

    /// A number that is finite as an `f32` too.
    pub fn finite(&self) -> Result<f64> {
        Some(self.value()?).filter(|&x: &f64| (x as f32).is_finite()).ok_or_else(|| self.mistyped("a finite number"))
    }

    pub fn message(&self) -> Result<&Message<'t>> {
        match &self.content {
            Content::Message(message) => Ok(message),
            _ => Err(self.mistyped("a block in braces")),
        }
    }

    fn mistyped(&self, wanted: &str) -> Error {
        let found = match &self.content {
            Content::Word(word) => format!("`{}`", excerpt(word)),
            Content::Text(text) => format!("the text {:?}", excerpt(text)),
            Content::Message(_) => "a block".to_owned(),
        };
        self.place.error(format!("`{}` must be {wanted}, not {found}", self.name))
    }
}

pub struct Message<'t> {
    pub place: Place<'t>,
    pub fields: Vec<Field<'t>>,
}

impl<'t> Message<'t> {
    /// Every field of this name.
    pub fn each<'m>(&'m self, name: &'m str) -> impl Iterator<Item = &'m Field<'t>> {
        self.fields.iter().filter(move |field| field.name == name)
    }

    /// The field of this name, which may be given once at most.
    pub fn field<'m>(&'m self, name: &'m str) -> Result<Option<&'m Field<'t>>> {
        let mut found = self.each(name);
        match (found.next(), found.next()) {
            (Some(first), Some(second)) => {
                Err(second.place.error(format!("`{name}` is given twice (first on line {})", first.place.line)))
            }
            (first, _) => Ok(first),
        }
    }

    pub fn optional<T: Scalar>(&self, name: &str) -> Result<Option<T>> {
        self.field(name)?.map(Field::value).transpose()
    }

    pub fn or<T: Scalar>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.optional(name)?.unwrap_or(default))
    }

    pub fn required<T: Scalar>(&self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| self.place.error(format!("`{name}` is missing")))
    }

    pub fn list<T: Scalar>(&self, name: &str) -> Result<Vec<T>> {
        self.each(name).map(Field::value).collect()
    }

    pub fn finite(&self, name: &str, default: f64) -> Result<f64> {
        self.field(name)?.map_or(Ok(default), Field::finite)
    }

    /// A finite number above 0.
    pub fn positive(&self, name: &str) -> Result<Option<f64>> {
        match self.field(name)?.map(Field::finite).transpose()? {
            Some(..=0.0) => Err(self.reject(name, "must be above 0")),
            value => Ok(value),
        }
    }

    /// A whole number above 0.
    pub fn count(&self, name: &str) -> Result<Option<usize>> {
        match self.optional(name)? {
            Some(0) => Err(self.reject(name, "must be at least 1")),
            count => Ok(count),
        }
    }

    /// A text that must be one of `names`.
    pub fn named(&self, name: &str, names: &[&'static str]) -> Result<Option<&'static str>> {
        let Some(field) = self.field(name)? else { return Ok(None) };
        let text: String = field.value()?;
        let found = names.iter().find(|&&known| known == text);
        found.map(|&known| Some(known)).ok_or_else(|| field.mistyped(&format!("one of {}", names.join(", "))))
    }

    /// An enumeration, whose options are numbered from 0.
    pub fn choice<T: Copy>(&self, name: &str, options: &[(&str, T)]) -> Result<Option<T>> {
        self.choice_from(0, name, options)
    }

    /// An enumeration, whose options are numbered from `first`.
    pub fn choice_from<T: Copy>(&self, first: usize, name: &str, options: &[(&str, T)]) -> Result<Option<T>> {
        let Some(field) = self.field(name)? else { return Ok(None) };
        let word = String::parse(&field.content).unwrap_or_default();
        let found =
            options.iter().zip(first..).find(|((name, _), number)| *name == word || word.parse() == Ok(*number));
        let names = || options.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        found.map(|((_, option), _)| Some(*option)).ok_or_else(|| field.mistyped(&format!("one of {}", names())))
    }

    /// Reads the block of this name, or an empty one if there is none.
    pub fn block<T>(&self, name: &str, read: impl FnOnce(&Message<'t>) -> Result<T>) -> Result<T> {
        match self.field(name)? {
            Some(field) => read(field.message()?),
            None => read(&Message { place: self.place, fields: Vec::new() }),
        }
    }

    /// Reads every block of this name.
    pub fn blocks<T>(&self, name: &str, read: impl Fn(&Message<'t>) -> Result<T>) -> Result<Vec<T>> {
        self.each(name).map(|field| read(field.message()?)).collect()
    }

    /// An error on the line of the field of this name.
    pub fn reject(&self, name: &str, why: &str) -> Error {
        self.each(name).next().map_or(self.place, |field| field.place).error(format!("`{name}` {why}"))
    }

    /// Checks that the field `name` does not come with any of its `rivals`.
    pub fn exclusive(&self, name: &str, rivals: &[&str]) -> Result<()> {
        let given = |name: &str| self.each(name).next().is_some();
        match rivals.iter().find(|rival| given(name) && given(rival)) {
            Some(rival) => Err(self.reject(rival, &format!("cannot be given together with `{name}`"))),
            None => Ok(()),
        }
    }
}

/// A type that one field can hold.
pub trait Scalar: Sized {
    /// What to write, for messages.
    const WANTED: &str;

    fn from_word(word: &str) -> Option<Self>;

    fn parse(content: &Content<'_>) -> Option<Self> {
        if let Content::Word(word) = content { Self::from_word(word) } else { None }
    }
}

impl Scalar for String {
    const WANTED: &str = "a text in quotes, of 1024 bytes at most";

    fn from_word(word: &str) -> Option<Self> {
        (word.len() <= 1024).then(|| word.to_owned())
    }

    fn parse(content: &Content<'_>) -> Option<Self> {
        match content {
            Content::Word(word) => Self::from_word(word),
            Content::Text(text) => Self::from_word(text),
            Content::Message(_) => None,
        }
    }
}

impl Scalar for bool {
    const WANTED: &str = "true or false";

    fn from_word(word: &str) -> Option<Self> {
        match word {
            "true" | "True" | "t" | "1" => Some(true),
            "false" | "False" | "f" | "0" => Some(false),
            _ => None,
        }
    }
}

macro_rules! real_numbers {
    ($($type:ty),*) => {$(
        impl Scalar for $type {
            const WANTED: &str = "a number";

            fn from_word(word: &str) -> Option<Self> {
                word.parse().ok().or_else(|| word.strip_suffix(['f', 'F'])?.parse().ok())
            }
        }
    )*};
}

real_numbers!(f32, f64);

impl Scalar for i64 {
    const WANTED: &str = "a whole number that fits in 64 bits";

    fn from_word(word: &str) -> Option<Self> {
        whole_number(word).map(Self::from).or_else(|| word.parse().ok())
    }
}

macro_rules! whole_numbers {
    ($($type:ty: $wanted:literal),*) => {$(
        impl Scalar for $type {
            const WANTED: &str = $wanted;

            fn from_word(word: &str) -> Option<Self> {
                whole_number(word)?.try_into().ok()
            }
        }
    )*};
}

whole_numbers!(
    usize: "a whole number from 0 to 2147483647",
    u64: "a whole number from 0 to 2147483647",
    isize: "a whole number that fits in 32 bits",
    i32: "a whole number that fits in 32 bits"
);

/// Decimal, or as in C, hexadecimal after `0x` and octal after `0`.
fn whole_number(word: &str) -> Option<i32> {
    let (sign, digits) = word.strip_prefix('-').map_or((1, word), |digits| (-1, digits));
    let (digits, radix) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&digits[2..], 16),
        [b'0', ..] => (digits, 8),
        _ => (digits, 10),
    };
    (sign * i64::from(u32::from_str_radix(digits, radix).ok()?)).try_into().ok()
}
