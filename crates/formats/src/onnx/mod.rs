//! ONNX models.

mod kinds;
mod metadata;
mod proto;
mod survey;
mod tensors;
mod translation;
mod writing;

use std::path::Path;

use sextant_graph::{Model, Result};

use crate::malformed;
use crate::source::{Source, cut_short, peek};
pub use metadata::entry as metadata;
use proto::Parser;
pub use writing::write;

/// By its name, or by its start: the version of the format, and then another field.
pub fn is_onnx(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz").ends_with(".onnx")
        || matches!(peek(path)[..], [0x08, 1..=31, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a, ..])
}

/// The model, whose weights stay in its files.
pub fn read(path: &Path) -> Result<Model> {
    let source = Source::open(path, u64::MAX)?;
    let read = || {
        let file = Parser::file(&source)?;
        let graph = file
            .graph
            .as_ref()
            .ok_or_else(|| malformed("the file holds no graph; it is no ONNX model, or is cut short"))?;
        let version = match file.version {
            None if graph.nodes.iter().any(|node| proto::is_standard(&node.domain)) => {
                return Err(cut_short("it names no opset"));
            }
            version => version.unwrap_or(1),
        };
        file.check_operators(graph, version)?;
        let mut model = translation::translate(path, &file, graph, version, tensors::Store::new(path, source.clone()))?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        model.name = name.trim_end_matches(".gz").trim_end_matches(".onnx").to_owned();
        metadata::restore(&mut model, &file.metadata)?;
        Ok(model)
    };
    read().map_err(|error: sextant_graph::Error| if error.location().is_some() { error } else { error.in_file(path) })
}
