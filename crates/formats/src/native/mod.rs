//! The `.sextant` file: safetensors, with the model in its metadata. `docs/file-format.md` gives the layout.

mod definition;
mod json;

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use sextant_graph::preprocessing::{Mean, Preprocessing};
use sextant_graph::{Error, ErrorKind, Model, Result, Term, Weight};

use crate::export::own_weights;
use crate::safetensors::{self, Header};
use crate::source::{Source, cut_short};
use crate::whole::write_values;
use crate::{malformed, write_whole};
use definition::Definition;
pub(crate) use definition::StoredSteps;

const VERSION: u64 = 1;

const CHECKSUM_KEY: &str = "sextant.checksum";
const VERSION_KEY: &str = "sextant.version";
const MODEL_KEY: &str = "sextant.model";
const CHECKPOINT_KEY: &str = "sextant.checkpoint";

/// How the header starts. The checksum's digits follow, and count as `BLANK` in the checksum itself.
const OPENING: &[u8] = br#"{"__metadata__":{"sextant.checksum":""#;
const BLANK: &str = "00000000";
const DIGITS: Range<usize> = 8 + OPENING.len()..8 + OPENING.len() + BLANK.len();

/// How the names of the tensors that are not weights start.
const RESERVED: &str = "__sextant__/";
const MEAN_IMAGE: &str = "__sextant__/mean";
const CHECKPOINT_PREFIX: &str = "__sextant__/checkpoint/";

const UPGRADE: &str = "upgrade Sextant to a version that reads it";

/// What a trainer keeps beside the model. Nothing here looks into it.
#[derive(Clone, Debug, Default)]
pub struct Checkpoint {
    /// JSON.
    pub state: String,
    /// Under any names, those of weights included.
    pub tensors: BTreeMap<String, Weight>,
}

/// What a file holds. The values of weights and tensors are read when they are needed.
#[derive(Clone, Debug)]
pub struct Contents {
    /// With its weights, preprocessing and labels.
    pub model: Model,
    /// If training can go on from this file.
    pub checkpoint: Option<Checkpoint>,
}

/// Whether a file is meant to be of this kind, by its name or by its start, gzipped or not.
pub fn is_native(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.strip_suffix(".gz").unwrap_or(&name).ends_with(".sextant")
        || crate::source::peek(path).get(8..).is_some_and(|header| header.starts_with(OPENING))
}

/// Opens a file and checks all of it against its checksum.
pub fn read(path: &Path) -> Result<Contents> {
    contents(&Source::open(path, u64::MAX)?, path).map_err(|error| error.in_file(path))
}

/// Writes a file whole or not at all. `path` may be the file that the weights are read from.
pub fn write(path: &Path, model: &Model, checkpoint: Option<&Checkpoint>) -> Result<()> {
    let (header, tensors) = layout(model, checkpoint).map_err(|error| error.in_file(path))?;
    write_whole(path, |file| {
        let (mut file, mut sum) = (BufWriter::new(file), crc32fast::Hasher::new());
        let mut put = |bytes: &[u8]| -> io::Result<()> {
            sum.update(bytes);
            file.write_all(bytes)
        };
        put(&header)?;
        tensors.values().try_for_each(|tensor| write_values(tensor, &mut put))?;
        file.seek(SeekFrom::Start(DIGITS.start as u64))?;
        write!(file, "{:08x}", sum.finalize())?;
        file.flush()
    })
}

/// The header with a blank checksum, and the tensors that follow it.
fn layout(model: &Model, checkpoint: Option<&Checkpoint>) -> Result<(Vec<u8>, BTreeMap<String, Weight>)> {
    let mut tensors = own_weights(model);
    if let Some(name) = tensors.keys().find(|name| name.starts_with(RESERVED)) {
        return Err(Error::invalid(format!("the weight `{name}` cannot be saved, because `{RESERVED}` is reserved"))
            .with_help("rename its layer"));
    }
    if let Some(Preprocessing { mean: Mean::Image(image), .. }) = &model.preprocessing {
        tensors.insert(MEAN_IMAGE.to_owned(), Weight::from_tensor(image)?);
    }
    let (version, definition) = (VERSION.to_string(), json::encode(&Definition::of(model))?);
    let mut metadata = vec![(CHECKSUM_KEY, BLANK), (VERSION_KEY, &version), (MODEL_KEY, &definition)];
    if let Some(Checkpoint { state, tensors: kept }) = checkpoint {
        metadata.push((CHECKPOINT_KEY, state));
        tensors.extend(kept.iter().map(|(name, tensor)| (format!("{CHECKPOINT_PREFIX}{name}"), tensor.clone())));
    }
    Ok((safetensors::header(&metadata, &tensors)?, tensors))
}

fn contents(source: &Arc<Source>, path: &Path) -> Result<Contents> {
    let head = source.head()?;
    match head.get(8) {
        None if head.is_empty() => return Err(malformed("the file is empty")),
        None => return Err(cut_short("it ends before its header")),
        Some(b'{') => {}
        Some(_) => return Err(malformed("this is not a .sextant file, or its start is damaged")),
    }
    let header = Header::read(source)?;
    // A later version may have another kind of checksum, so the version comes first.
    check_version(&header)?;
    let mut weights = header.weights(source)?;
    check_sum(source)?;

    let mean = weights.remove(MEAN_IMAGE).map(|image| image.load()).transpose()?;
    let kept =
        |(name, tensor): (&String, &Weight)| Some((name.strip_prefix(CHECKPOINT_PREFIX)?.to_owned(), tensor.clone()));
    let checkpoint = (header.metadata(CHECKPOINT_KEY))
        .map(|state| Checkpoint { state: state.to_owned(), tensors: weights.iter().filter_map(kept).collect() });
    weights.retain(|name, _| !name.starts_with(RESERVED));
    let text = header.metadata(MODEL_KEY).ok_or_else(|| malformed("the file is damaged: it defines no model"))?;
    Ok(Contents { model: json::decode::<Definition>(text)?.into_model(path, weights, mean)?, checkpoint })
}

fn check_version(header: &Header) -> Result<()> {
    match header.metadata(VERSION_KEY).map(str::parse) {
        Some(Ok(1..=VERSION)) => Ok(()),
        Some(Ok(later @ 1..)) => {
            let message = format!("the file has format version {later}, and this Sextant reads up to {VERSION}");
            Err(Error::new(ErrorKind::Unsupported, message).with_help(UPGRADE))
        }
        None if header.metadata(MODEL_KEY).is_none() => {
            Err(malformed("this safetensors file holds only weights, and no model")
                .with_help(format!("give the model's definition, and this file with {}", Term::Weights)))
        }
        _ => Err(malformed("the file is damaged: it has no valid format version")),
    }
}

fn check_sum(source: &Source) -> Result<()> {
    let (mut block, mut sum, mut stated) = (vec![0; 1 << 18], crc32fast::Hasher::new(), Vec::new());
    for start in (0..source.len()).step_by(block.len()) {
        let len = (source.len() - start).min(block.len() as u64);
        let bytes = &mut block[..len as usize];
        source.read(start, bytes)?;
        if let Some(digits) = bytes.get_mut(DIGITS).filter(|_| start == 0) {
            stated = digits.to_vec();
            digits.copy_from_slice(BLANK.as_bytes());
        }
        sum.update(bytes);
    }
    if stated != format!("{:08x}", sum.finalize()).as_bytes() {
        let help = format!("download or copy it again; to change weights, give a .safetensors with {}", Term::Weights);
        return Err(malformed("the file is damaged: its contents do not match its checksum").with_help(help));
    }
    Ok(())
}
