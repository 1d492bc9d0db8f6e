//! The arrays in Caffe's binary files. The numbers in patterns are those of the fields in `caffe.proto`.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use sextant_graph::limits::{self, MAX_RANK};
use sextant_graph::{Error, ErrorKind, Result, Tensor, Weight, shape};

use crate::malformed;
use crate::source::{Float, Source};
use crate::wire::{Value, Wire, damaged};

/// What protocol buffers allow, and so Caffe.
const MAX_FILE: u64 = 2 << 30;
const MAX_BLOBS: usize = 1 << 18;
const MAX_NAME: u64 = 1024;

/// A layer of a `.caffemodel` that has weights.
#[derive(Default)]
pub struct StoredLayer {
    pub name: String,
    pub blobs: Vec<Blob>,
}

/// One array.
pub struct Blob {
    pub weight: Weight,
    /// Where its values lie in double precision, if they do.
    doubles: Option<(Arc<Source>, u64)>,
}

impl From<Weight> for Blob {
    fn from(weight: Weight) -> Self {
        Self { weight, doubles: None }
    }
}

impl Blob {
    /// The values over `total`, in the precision that they are stored in. As in Caffe, a total of 0 gives zeros.
    pub fn divided(&self, total: f32) -> Result<Weight> {
        if let Some((source, first)) = self.doubles.clone().filter(|_| total != 0.0) {
            return Weight::from_ranges(self.weight.shape(), move |start, values| {
                let bytes = source.read_vec(first + 8 * start as u64, 8 * values.len() as u64)?;
                for (value, &sum) in values.iter_mut().zip(bytes.as_chunks().0) {
                    *value = (f64::from_le_bytes(sum) / f64::from(total)) as f32;
                }
                Ok(())
            });
        }
        let (read, factor) = (self.weight.reader()?, if total == 0.0 { 0.0 } else { total.recip() });
        Weight::from_ranges(self.weight.shape(), move |start, values| {
            read(start, values)?;
            values.iter_mut().for_each(|value| *value *= factor);
            Ok(())
        })
    }
}

/// The layers with weights in a `.caffemodel`.
pub fn read_layers(path: &Path) -> Result<Vec<StoredLayer>> {
    read(path, ".caffemodel", Reader::net)
}

/// The one array in a `.binaryproto`.
pub fn read_blob(path: &Path) -> Result<Weight> {
    read(path, ".binaryproto", |reader, whole| match whole.is_empty() {
        true => Err(malformed("the file is empty")),
        false => Ok(reader.blob(whole)?.weight),
    })
}

/// Has `parse` read a whole file, and names a file of another kind for what it is.
pub fn read<T>(path: &Path, kind: &str, parse: fn(&mut Reader, Range<u64>) -> Result<T>) -> Result<T> {
    let source = Source::open(path, MAX_FILE)?;
    let head = source.head()?;
    let reader = &mut Reader { wire: Wire::new(source.clone()), source: source.clone(), blobs: 0 };
    parse(reader, 0..source.len()).map_err(|error| {
        let error = match &head[..] {
            [0x89, b'H', b'D', b'F', ..] => Error::new(ErrorKind::Unsupported, "weights in HDF5 are not supported")
                .with_help("have Caffe save them with `snapshot_format: BINARYPROTO`"),
            [b'P', b'K', 3, 4, ..] => malformed(format!("this is a zip archive, not a {kind} file")),
            text if text.len() >= 8
                && text.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) =>
            {
                malformed(format!("this is text, not a binary {kind} file"))
            }
            _ => error,
        };
        error.in_file(path)
    })
}

/// Where a kind of layer message keeps what is needed here.
struct Numbering {
    name: u64,
    blobs: u64,
    /// The field that holds a layer of the first syntax.
    wrapped: Option<u64>,
}

const PRESENT: Numbering = Numbering { name: 1, blobs: 7, wrapped: None };
const V1: Numbering = Numbering { name: 4, blobs: 6, wrapped: Some(1) };
const V0: Numbering = Numbering { name: 1, blobs: 50, wrapped: None };

pub struct Reader {
    source: Arc<Source>,
    pub wire: Wire,
    blobs: usize,
}

impl Reader {
    fn net(&mut self, mut rest: Range<u64>) -> Result<Vec<StoredLayer>> {
        let mut layers = Vec::new();
        while let Some(field) = self.wire.field(&mut rest)? {
            let mut layer = StoredLayer::default();
            match field {
                (100, Value::Delimited(range)) => self.layer(range, &PRESENT, &mut layer)?,
                (2, Value::Delimited(range)) => self.layer(range, &V1, &mut layer)?,
                (1 | 2 | 100, Value::Varint(_) | Value::Fixed(_)) => {
                    return Err(malformed(
                        "this is not a .caffemodel file; it may be a solver's state or a mean image",
                    ));
                }
                _ => {}
            }
            layers.extend(Some(layer).filter(|layer| !layer.blobs.is_empty()));
        }
        Ok(layers)
    }

    fn layer(&mut self, mut rest: Range<u64>, numbering: &Numbering, layer: &mut StoredLayer) -> Result<()> {
        while let Some((number, value)) = self.wire.field(&mut rest)? {
            let Value::Delimited(range) = value else { continue };
            if number == numbering.name {
                layer.name = self.text(range, "a layer's name", MAX_NAME)?;
            } else if number == numbering.blobs {
                let blob = self.blob(range).map_err(|error| error.prefixed(format_args!("layer `{}`: ", layer.name)));
                layer.blobs.push(blob?);
            } else if Some(number) == numbering.wrapped {
                self.layer(range, &V0, layer)?;
            }
        }
        Ok(())
    }

    pub fn text(&mut self, range: Range<u64>, what: &str, most: u64) -> Result<String> {
        if range.end - range.start > most {
            return Err(Error::new(ErrorKind::Limit, format!("{what} has over {most} bytes")));
        }
        let bytes = range.map(|position| self.wire.byte(position)).collect::<Result<Vec<_>>>()?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn blob(&mut self, mut rest: Range<u64>) -> Result<Blob> {
        self.blobs += 1;
        if self.blobs > MAX_BLOBS {
            return Err(Error::new(ErrorKind::Limit, format!("the file has more than {MAX_BLOBS} blobs")));
        }
        let (mut extents, mut old_extents) = (Vec::new(), None);
        let (mut singles, mut doubles) = (Numbers::new(Float::Single), Numbers::new(Float::Double));
        while let Some(field) = self.wire.field(&mut rest)? {
            match field {
                (axis @ 1..=4, Value::Varint(len)) => {
                    old_extents.get_or_insert([0; 4])[axis as usize - 1] = extent(len)
                }
                (5, Value::Delimited(range) | Value::Fixed(range)) => singles.add(range, &mut self.wire)?,
                (8, Value::Delimited(range) | Value::Fixed(range)) => doubles.add(range, &mut self.wire)?,
                (7, Value::Delimited(range)) => self.extents(range, &mut extents)?,
                (1..=5 | 7 | 8, _) => return Err(damaged(rest.start)),
                _ => {}
            }
        }
        let numbers = if doubles.count() > 0 { doubles } else { singles };
        let extents = old_extents.map_or(extents, Vec::from);
        if shape::checked_len(&extents)? as u64 != numbers.count() {
            return Err(malformed(format!("a blob of {} holds {} values", shape::text(&extents), numbers.count())));
        }
        let is_run_of_doubles = numbers.float == Float::Double && numbers.gathered.is_empty();
        let doubles = is_run_of_doubles.then(|| (self.source.clone(), numbers.run.start));
        Ok(Blob { weight: numbers.into_weight(&extents, self.source.clone())?, doubles })
    }

    /// Takes one more than the limit at most, which is enough for the shape to be refused.
    fn extents(&mut self, mut rest: Range<u64>, extents: &mut Vec<usize>) -> Result<()> {
        while extents.len() <= MAX_RANK {
            match self.wire.field(&mut rest)? {
                Some((1, Value::Varint(len))) => extents.push(extent(len)),
                Some((1, Value::Delimited(mut packed))) => {
                    while !packed.is_empty() && extents.len() <= MAX_RANK {
                        extents.push(extent(self.wire.varint(&mut packed)?));
                    }
                }
                Some(_) => {}
                None => break,
            }
        }
        Ok(())
    }
}

fn extent(stored: u64) -> usize {
    stored.try_into().unwrap_or(usize::MAX)
}

/// A blob's values. Caffe writes them as one run, which stays in the file. The format also allows many pieces, and
/// those are gathered in memory.
struct Numbers {
    float: Float,
    gathered: Vec<u8>,
    run: Range<u64>,
}

impl Numbers {
    fn new(float: Float) -> Self {
        Self { float, gathered: Vec::new(), run: 0..0 }
    }

    fn count(&self) -> u64 {
        (self.gathered.len() as u64 + (self.run.end - self.run.start)) / self.float.bytes() as u64
    }

    fn add(&mut self, piece: Range<u64>, wire: &mut Wire) -> Result<()> {
        if !(piece.end - piece.start).is_multiple_of(self.float.bytes() as u64) {
            return Err(damaged(piece.start));
        }
        let first = self.gathered.is_empty() && self.run.is_empty();
        if first {
            self.run = piece;
            return Ok(());
        }
        for range in [std::mem::take(&mut self.run), piece] {
            let len = range.end - range.start;
            self.gathered.try_reserve(extent(len)).map_err(|_| limits::out_of_memory(len))?;
            for position in range {
                self.gathered.push(wire.byte(position)?);
            }
        }
        Ok(())
    }

    fn into_weight(self, extents: &[usize], source: Arc<Source>) -> Result<Weight> {
        let Self { float, gathered, run } = self;
        if gathered.is_empty() {
            return Weight::from_ranges(extents, move |start, values| {
                source.read_floats(run.start + (start * float.bytes()) as u64, float, values)
            });
        }
        let mut values = limits::filled(shape::len(extents), 0.0)?;
        float.decode(&gathered, &mut values);
        Weight::from_tensor(&Tensor::new(extents, values)?)
    }
}
