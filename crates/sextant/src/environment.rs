//! Settings from environment variables. One that is empty counts as unset.

use std::env;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use sextant_graph::{Error, Result};
use sextant_runtime::Choice;

pub(crate) fn text(name: &str) -> Option<String> {
    let value = env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

pub(crate) fn device() -> Result<Choice> {
    let named = |name: String| name.parse().map_err(|error: Error| error.prefixed("SEXTANT_DEVICE: "));
    text("SEXTANT_DEVICE").map_or(Ok(Choice::Auto), named)
}

pub(crate) fn threads() -> Result<Option<usize>> {
    let count = |value: String| {
        let wrong = |_| Error::invalid(format!("SEXTANT_THREADS is `{value}`, but must be a whole number from 1 up"));
        value.parse().map(NonZeroUsize::get).map_err(wrong)
    };
    text("SEXTANT_THREADS").map(count).transpose()
}

pub(crate) fn cache_dir() -> Option<PathBuf> {
    let named = env::var_os("SEXTANT_CACHE_DIR").filter(|value| !value.is_empty());
    named.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("sextant")))
}
