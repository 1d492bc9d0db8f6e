//! Compiled kernels on disk, by the driver's fingerprint and the source.

use std::path::PathBuf;

use sextant_graph::{ErrorKind, Result};

use crate::{Driver, Geometry, Handle, Key, Store};

const KIND: &str = "kernel";

/// Keeps compiled kernels between runs. A folder that is read-only, full or corrupt costs time only.
#[derive(Debug)]
pub struct KernelCache(Store);

impl KernelCache {
    /// A cache in `folder`, which is made at the first write. With `None`, every kernel is compiled.
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self(Store::new(folder))
    }

    /// The kernel called `entry` in `source`, and whether it had to be compiled.
    pub fn load(&self, driver: &dyn Driver, source: &str, entry: &str, geometry: Geometry) -> Result<(Handle, bool)> {
        let key = Key::new(driver.properties().fingerprint.as_bytes(), source.as_bytes());
        if let Some(binary) = self.0.get(&key, KIND) {
            match driver.load(&binary, entry, geometry) {
                Ok(kernel) => return Ok((kernel, false)),
                // Compiling again would change neither.
                Err(error) if matches!(error.kind(), ErrorKind::Limit | ErrorKind::Memory) => return Err(error),
                Err(error) => tracing::debug!("a cached kernel was refused: {error}"),
            }
        }
        let binary = driver.compile(source)?;
        self.0.put(&key, KIND, &binary);
        Ok((driver.load(&binary, entry, geometry)?, true))
    }
}
