//! Tells the kind of a data set from its contents.

use std::path::Path;

use sextant_graph::Result;

use super::bytes::Bytes;
use super::{Contents, Options, idx};

pub(super) fn open(path: &Path, _options: &Options) -> Result<Contents> {
    idx::open(path, Bytes::open(path)?)
}
