//! Settings from environment variables. One that is empty counts as unset.

use std::env;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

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

pub(crate) fn remote_timeout() -> Result<Option<Duration>> {
    let seconds = |value: String| {
        // A worker sends a pulse each second.
        let found =
            value.parse().ok().filter(|&seconds: &u32| seconds >= 2).map(|seconds| Duration::from_secs(seconds.into()));
        found.ok_or_else(|| {
            Error::invalid(format!("SEXTANT_REMOTE_TIMEOUT is `{value}`, but must be whole seconds from 2 up"))
        })
    };
    text("SEXTANT_REMOTE_TIMEOUT").map(seconds).transpose()
}

pub(crate) fn cache_dir() -> Option<PathBuf> {
    let named = env::var_os("SEXTANT_CACHE_DIR").filter(|value| !value.is_empty());
    // A phone's shell has no home that can be written.
    let on_a_phone =
        env::var_os("ANDROID_ROOT").is_some() && env::var_os("HOME").is_none_or(|home| home == "/" || home == "/data");
    let usual = if on_a_phone { Some("/data/local/tmp/cache".into()) } else { dirs::cache_dir() };
    named.map(PathBuf::from).or_else(|| Some(usual?.join("sextant")))
}
