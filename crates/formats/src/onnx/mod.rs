//! ONNX models.

mod kinds;
mod metadata;
mod proto;
mod survey;
mod tensors;
mod translation;
mod writing;

use std::path::Path;
use std::sync::Arc;

use sextant_graph::{Model, Result};

use crate::malformed;
use crate::source::{Source, cut_short, peek};
pub use metadata::{entry as metadata, others as all_metadata};
pub use proto::Header;
use proto::Parser;
pub use writing::write;

/// What stands for the path of a model that is in no file.
const IN_MEMORY: &str = "<bytes>";

/// By its name, or by its start: the version of the format, and then another field.
pub fn is_onnx(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz").ends_with(".onnx")
        || matches!(peek(path)[..], [0x08, 1..=31, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a, ..])
}

/// The model, whose weights stay in its files.
pub fn read(path: &Path) -> Result<Model> {
    Ok(read_with_header(path)?.0)
}

/// As [`read`], with what the file says of itself.
pub fn read_with_header(path: &Path) -> Result<(Model, Header)> {
    parse(path, Source::open(path, u64::MAX)?)
}

/// As [`read_with_header`], from the content of a file that has no external data.
pub fn decode(bytes: Vec<u8>) -> Result<(Model, Header)> {
    parse(IN_MEMORY.as_ref(), Source::in_memory(IN_MEMORY.as_ref(), bytes)?)
}

fn parse(path: &Path, source: Arc<Source>) -> Result<(Model, Header)> {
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
        metadata::restore(&mut model, &file.header.metadata)?;
        let (graph_name, graph_description) = (graph.name.clone(), graph.description.clone());
        Ok((model, Header { graph_name, graph_description, ..file.header }))
    };
    read().map_err(|error: sextant_graph::Error| if error.location().is_some() { error } else { error.in_file(path) })
}
