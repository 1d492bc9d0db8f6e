//! Safetensors: the length of a JSON header, the header, then the tensors' bytes.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value};
use sextant_graph::{Error, ErrorKind, Result, Weight, shape};

use crate::malformed;
use crate::source::{Float, Source, cut_short};

const MAX_HEADER: u64 = 16 << 20;

/// The floating-point tensors of a file, by name. Their values are read when they are needed. Integer tensors, which
/// hold counters and not weights, are passed over.
pub fn read(path: &Path) -> Result<BTreeMap<String, Weight>> {
    weights(&Source::open(path, u64::MAX)?).map_err(|error| error.in_file(path))
}

fn weights(source: &Arc<Source>) -> Result<BTreeMap<String, Weight>> {
    let head = source.head()?;
    let header_len = match head.split_first_chunk() {
        Some((&len, [b'{', ..])) => u64::from_le_bytes(len),
        _ => return Err(malformed("this is not a safetensors file")),
    };
    if header_len > MAX_HEADER {
        return Err(Error::new(ErrorKind::Limit, format!("the header is larger than {} MiB", MAX_HEADER >> 20)));
    }
    let data_start = 8 + header_len;
    if data_start > source.len() {
        return Err(cut_short("it ends in the middle of its header"));
    }
    let header: Map<String, Value> = serde_json::from_slice(&source.read_vec(8, header_len)?)
        .map_err(|cause| malformed(format!("the header is damaged: {cause}")))?;
    let mut weights = BTreeMap::new();
    for (name, entry) in header.into_iter().filter(|(name, _)| name != "__metadata__") {
        let found = weight(source, data_start, &entry).map_err(|error| error.prefixed(format_args!("`{name}`: ")))?;
        weights.extend(found.map(|weight| (name, weight)));
    }
    Ok(weights)
}

fn weight(source: &Arc<Source>, data_start: u64, entry: &Value) -> Result<Option<Weight>> {
    let damaged = || malformed("its entry in the header is damaged");
    let float = match entry["dtype"].as_str().ok_or_else(damaged)? {
        "F16" => Float::Half,
        "BF16" => Float::Brain,
        "F32" => Float::Single,
        "F64" => Float::Double,
        "BOOL" | "I8" | "I16" | "I32" | "I64" | "U8" | "U16" | "U32" | "U64" => return Ok(None),
        other => return Err(Error::new(ErrorKind::Unsupported, format!("the type {other} is not supported"))),
    };
    let numbers = |key: &str| entry[key].as_array()?.iter().map(Value::as_u64).collect::<Option<Vec<_>>>();
    let (Some(extents), Some(&[start, end])) = (numbers("shape"), numbers("data_offsets").as_deref()) else {
        return Err(damaged());
    };
    let extents: Vec<usize> = extents.into_iter().map(|extent| extent.try_into().unwrap_or(usize::MAX)).collect();
    let width = float.bytes() as u64;
    if end.checked_sub(start) != Some(shape::checked_len(&extents)? as u64 * width) {
        return Err(malformed(format!("bytes {start} to {end} cannot hold a tensor of {}", shape::text(&extents))));
    }
    if end > source.len() - data_start {
        return Err(cut_short("it ends before this tensor does"));
    }
    let source = source.clone();
    let read = move |first: usize, values: &mut [f32]| {
        source.read_floats(data_start + start + first as u64 * width, float, values)
    };
    Weight::from_ranges(&extents, read).map(Some)
}
