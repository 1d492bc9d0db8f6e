//! The numbers of a step, as constants in a pinned kernel and as arguments of a flexible one.

use std::cell::RefCell;

/// Collects the arguments while a kernel's text is written. They are told apart by name and never by value, so that the
/// text is the same for every size.
pub struct Sizes {
    is_flexible: bool,
    arguments: RefCell<Vec<(String, i32)>>,
}

impl Sizes {
    pub fn new(is_flexible: bool) -> Self {
        Self { is_flexible, arguments: RefCell::default() }
    }

    /// The name of an `int` that holds `bits`, if the kernel is flexible.
    pub fn argument(&self, name: std::fmt::Arguments<'_>, bits: i32) -> Option<String> {
        let (name, mut all) = (self.is_flexible.then(|| name.to_string())?, self.arguments.borrow_mut());
        if all.iter().all(|(other, _)| *other != name) {
            all.push((name.clone(), bits));
        }
        Some(name)
    }

    /// An `int`. Buffers are short enough for every size to be one.
    pub fn signed(&self, name: std::fmt::Arguments<'_>, value: usize) -> String {
        self.argument(name, value as i32).unwrap_or_else(|| value.to_string())
    }

    /// A `uint`.
    pub fn unsigned(&self, name: std::fmt::Arguments<'_>, value: usize) -> String {
        self.argument(name, value as i32).map_or_else(|| format!("{value}u"), |name| format!("(uint){name}"))
    }

    pub fn finish(self) -> Vec<(String, i32)> {
        self.arguments.into_inner()
    }
}
