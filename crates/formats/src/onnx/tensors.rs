//! The values of stored tensors, from the model's file or from one beside it.

use std::collections::HashMap;
use std::path::{Component, Path};
use std::sync::Arc;

use half::{bf16, f16};
use sextant_graph::{DType, Error, ErrorKind, Result, Weight, limits, shape, types};

use super::proto::Stored;
use crate::malformed;
use crate::source::{Float, Source, cut_short};

/// The names of the types that are not read, from code 8 on.
const OTHER_TYPES: [(i64, &str); 5] =
    [(8, "string"), (14, "complex"), (17, "8-bit float"), (21, "4-bit"), (24, "narrow")];

pub fn dtype(code: i64) -> Result<DType> {
    types::from_code(code).ok_or_else(|| {
        let message = match OTHER_TYPES.iter().rfind(|(first, _)| *first <= code) {
            Some((_, name)) => format!("{name} tensors (type {code}) are not supported"),
            None if code < 0 => "sequences, maps and optional values are not supported".to_owned(),
            None => "its type is not stated".to_owned(),
        };
        Error::new(ErrorKind::Unsupported, message)
    })
}

pub fn extents(stored: &Stored) -> Result<Vec<usize>> {
    let extents = stored.extents.iter().map(|&extent| usize::try_from(extent)).collect::<Result<Vec<_>, _>>();
    let extents = extents.map_err(|_| malformed(format!("{:?} is no shape", stored.extents)))?;
    shape::checked_len(&extents).map(|_| extents)
}

/// An element from the low bits of a word.
fn element(word: u64, dtype: DType) -> Result<f64> {
    let unused = 64 - types::bits(dtype);
    let whole = match dtype {
        DType::F16 => return Ok(f16::from_bits(word as u16).into()),
        DType::Bf16 => return Ok(bf16::from_bits(word as u16).into()),
        DType::F32 => return Ok(f32::from_bits(word as u32).into()),
        DType::F64 => return Ok(f64::from_bits(word)),
        DType::Bool => i128::from(word != 0),
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => i128::from((word << unused) as i64 >> unused),
        _ => i128::from(word << unused >> unused),
    };
    // Exporters write numbers near the ends of the range for "all".
    let ends = types::range(dtype);
    if whole.unsigned_abs() > 1 << f64::MANTISSA_DIGITS && !ends.contains(&(whole as f64)) {
        return Err(Error::new(
            ErrorKind::Unsupported,
            format!("whole numbers beyond 2^53, such as {whole}, are not supported"),
        ));
    }
    Ok(whole as f64)
}

fn decode(bytes: &[u8], dtype: DType) -> impl Iterator<Item = Result<f64>> {
    let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    bytes.chunks(types::bits(dtype) as usize / 8).map(move |bytes| element(word(bytes), dtype))
}

pub struct Store<'s> {
    path: &'s Path,
    source: Arc<Source>,
    external: HashMap<String, Arc<Source>>,
}

impl<'s> Store<'s> {
    pub fn new(path: &'s Path, source: Arc<Source>) -> Self {
        Self { path, source, external: HashMap::new() }
    }

    fn open(&mut self, location: &str) -> Result<Arc<Source>> {
        if let Some(source) = self.external.get(location) {
            return Ok(source.clone());
        }
        if self.path == Path::new(super::IN_MEMORY) {
            let error = Error::invalid(format!("its data is in `{location:.200}`, but the model is in no folder"));
            return Err(error.with_help("give the model's path instead of its bytes"));
        }
        let leaves = || malformed(format!("its data is in `{location:.200}`, which is outside the model's folder"));
        let relative = Path::new(location);
        if !relative.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(leaves());
        }
        let folder = self.path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let real = |path: &Path| path.canonicalize().map_err(|cause| Error::io("read", path, cause));
        let file = real(&folder.join(relative)).map_err(|error| error.with_help("keep the model's data beside it"))?;
        // In a cache of downloads, both files are links into one other folder.
        if !file.is_file() || !file.starts_with(real(folder)?) && file.parent() != real(self.path)?.parent() {
            return Err(leaves());
        }
        Ok(self.external.entry(location.to_owned()).or_insert(Source::open_plain(&file)?).clone())
    }

    /// The file and the position of all the elements, if they lie in one run.
    fn locate(&mut self, stored: &Stored, bytes: u64) -> Result<Option<(Arc<Source>, u64)>> {
        let entry = |key: &str| stored.external.iter().find(|(own, _)| own == key).map(|(_, value)| value);
        let Some(location) = entry("location") else {
            let [run] = &stored.bytes[..] else { return Ok(None) };
            return Ok((run.end - run.start == bytes).then(|| (self.source.clone(), run.start)));
        };
        let source = self.open(location)?;
        let offset = entry("offset")
            .map_or(Ok(0), |text| text.parse::<u64>())
            .map_err(|_| malformed("its offset is no number"))?;
        if offset.saturating_add(bytes) > source.len() {
            return Err(cut_short(format_args!(
                "`{location}` has {} bytes, and ends before this tensor does",
                source.len()
            )));
        }
        Ok(Some((source, offset)))
    }

    pub fn numbers(&mut self, stored: &Stored) -> Result<Vec<f64>> {
        let (dtype, len) = (dtype(stored.code)?, shape::len(&extents(stored)?));
        let size = len as u64 * u64::from(types::bits(dtype) / 8);
        let (source, runs) = match self.locate(stored, size)? {
            Some((source, start)) => (source, Vec::from_iter(Some(start..start + size))),
            None => (self.source.clone(), stored.bytes.clone()),
        };
        let found = runs.iter().map(|run| run.end - run.start).sum::<u64>()
            + stored.integers.len() as u64 * u64::from(types::bits(dtype) / 8);
        if found != size {
            return Err(malformed(format!("it has {found} bytes of values, but its shape needs {size}")));
        }
        let mut numbers = limits::reserved(len)?;
        for run in runs {
            decode(&source.read_vec(run.start, run.end - run.start)?, dtype)
                .try_for_each(|number| number.map(|it| numbers.push(it)))?;
        }
        stored.integers.iter().try_for_each(|&word| element(word as u64, dtype).map(|number| numbers.push(number)))?;
        Ok(numbers)
    }

    /// It is read when a device needs it, if it lies in one run.
    pub fn weight(&mut self, stored: &Stored) -> Result<Weight> {
        let (dtype, extents) = (dtype(stored.code)?, extents(stored)?);
        let each = u64::from(types::bits(dtype) / 8);
        let Some((source, first)) = self.locate(stored, shape::len(&extents) as u64 * each)? else {
            return Weight::from_tensor(&types::tensor_of(&extents, &self.numbers(stored)?, DType::F32)?);
        };
        Weight::from_ranges(&extents, move |start, values| {
            let position = first + start as u64 * each;
            if dtype == DType::F32 {
                return source.read_floats(position, Float::Single, values);
            }
            let bytes = source.read_vec(position, values.len() as u64 * each)?;
            values
                .iter_mut()
                .zip(decode(&bytes, dtype))
                .try_for_each(|(value, number)| number.map(|it| *value = it as f32))
        })
    }
}
