//! Safetensors: the length of a JSON header, the header, then the tensors' bytes.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value};
use sextant_graph::{Error, ErrorKind, Result, Weight, shape};

use crate::source::{Float, Source, cut_short};
use crate::whole::write_values;
use crate::{malformed, write_whole};

const MAX_HEADER: u64 = 16 << 20;
const METADATA: &str = "__metadata__";

/// The floating-point tensors of a file, by name. Their values are read when they are needed. Integer tensors, which
/// hold counters and not weights, are passed over.
pub fn read(path: &Path) -> Result<BTreeMap<String, Weight>> {
    let source = Source::open(path, u64::MAX)?;
    Header::read(&source).and_then(|header| header.weights(&source)).map_err(|error| error.in_file(path))
}

/// Writes the tensors as `f32`, a piece at a time.
pub fn write(path: &Path, tensors: &BTreeMap<String, Weight>) -> Result<()> {
    // Hugging Face's loaders refuse a file that does not say whose layout it has.
    let header = header(&[("format", "pt")], tensors).map_err(|error| error.in_file(path))?;
    write_whole(path, |file| {
        let mut file = BufWriter::new(file);
        file.write_all(&header)?;
        tensors.values().try_for_each(|tensor| write_values(tensor, |bytes| file.write_all(bytes)))?;
        file.flush()
    })
}

/// All that comes before the values of `tensors`, which follow in their order. The metadata is first, in its order.
pub(crate) fn header(metadata: &[(&str, &str)], tensors: &BTreeMap<String, Weight>) -> Result<Vec<u8>> {
    if tensors.contains_key(METADATA) {
        return Err(Error::invalid(format!("a tensor cannot be named `{METADATA}`")));
    }
    let pairs: Vec<String> =
        metadata.iter().map(|&(key, text)| format!("{}:{}", Value::from(key), Value::from(text))).collect();
    let (mut text, mut start) = (format!(r#"{{"{METADATA}":{{{}}}"#, pairs.join(",")), 0);
    for (name, tensor) in tensors {
        let end = start + 4 * shape::len(tensor.shape()) as u64;
        let (name, extents) = (Value::from(name.as_str()), Value::from(tensor.shape()));
        text += &format!(r#",{name}:{{"dtype":"F32","shape":{extents},"data_offsets":[{start},{end}]}}"#);
        start = end;
    }
    text.push('}');
    // Spaces align the values, for readers that map the file.
    let len = text.len().next_multiple_of(8);
    check_header_len(len as u64)?;
    Ok([&(len as u64).to_le_bytes(), text.as_bytes(), &b"        "[..len - text.len()]].concat())
}

fn check_header_len(len: u64) -> Result<()> {
    if len > MAX_HEADER {
        return Err(Error::new(ErrorKind::Limit, format!("the header is larger than {} MiB", MAX_HEADER >> 20)));
    }
    Ok(())
}

/// What a file says of itself and its tensors.
pub(crate) struct Header {
    entries: Map<String, Value>,
    data_start: u64,
}

impl Header {
    pub fn read(source: &Source) -> Result<Self> {
        let len = match source.head()?.split_first_chunk() {
            Some((&len, [b'{', ..])) => u64::from_le_bytes(len),
            _ => return Err(malformed("this is not a safetensors file")),
        };
        check_header_len(len)?;
        if 8 + len > source.len() {
            return Err(cut_short("it ends in the middle of its header"));
        }
        let entries = serde_json::from_slice(&source.read_vec(8, len)?)
            .map_err(|cause| malformed(format!("the header is damaged: {cause}")))?;
        Ok(Self { entries, data_start: 8 + len })
    }

    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.entries.get(METADATA)?.get(key)?.as_str()
    }

    pub fn weights(&self, source: &Arc<Source>) -> Result<BTreeMap<String, Weight>> {
        let mut weights = BTreeMap::new();
        for (name, entry) in self.entries.iter().filter(|(name, _)| *name != METADATA) {
            let found = weight(source, self.data_start, entry).map_err(|e| e.prefixed(format_args!("`{name}`: ")))?;
            weights.extend(found.map(|weight| (name.clone(), weight)));
        }
        Ok(weights)
    }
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
