//! The bytes of a file, unpacked if it is gzipped, to be read at any position from any thread.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::bufread::MultiGzDecoder;
use half::{bf16, f16};
use sextant_graph::{Error, ErrorKind, Result, limits};
use tempfile::{SpooledData, SpooledTempFile};

use crate::malformed;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Unpacked data beyond this size goes to a nameless temporary file.
const MAX_IN_MEMORY: usize = 16 << 20;

/// The most bytes that a compressed file of this size may unpack to. Trained weights come nowhere near the ratio.
pub fn unpacking_allowance(packed: u64) -> u64 {
    packed.saturating_mul(100).max(512 << 20)
}

/// The error for a file that is, or unpacks to, more than `limit` bytes.
pub fn too_large(limit: u64) -> Error {
    Error::new(ErrorKind::Limit, format!("the file's contents are larger than the limit of {} MiB", limit >> 20))
}

/// How little-endian floating-point numbers are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Float {
    Half,
    Brain,
    Single,
    Double,
}

impl Float {
    pub fn bytes(self) -> usize {
        match self {
            Self::Half | Self::Brain => 2,
            Self::Single => 4,
            Self::Double => 8,
        }
    }

    pub fn decode(self, bytes: &[u8], values: &mut [f32]) {
        fn each<const N: usize>(bytes: &[u8], values: &mut [f32], convert: impl Fn([u8; N]) -> f32) {
            values.iter_mut().zip(bytes.as_chunks().0).for_each(|(value, &stored)| *value = convert(stored));
        }
        match self {
            Self::Half => each(bytes, values, |stored| f16::from_le_bytes(stored).to_f32()),
            Self::Brain => each(bytes, values, |stored| bf16::from_le_bytes(stored).to_f32()),
            Self::Single => each(bytes, values, f32::from_le_bytes),
            Self::Double => each(bytes, values, |stored| f64::from_le_bytes(stored) as f32),
        }
    }
}

enum Bytes {
    /// With how it looked when it was opened.
    File(File, Box<Metadata>),
    Memory(Vec<u8>),
}

pub struct Source {
    path: PathBuf,
    bytes: Bytes,
}

impl Source {
    /// Opens a file whose contents may be `limit` bytes at most.
    pub fn open(path: &Path, limit: u64) -> Result<Arc<Self>> {
        let bytes = Self::contents(path, limit).map_err(|error| error.in_file(path))?;
        let source = Self { path: path.to_owned(), bytes };
        if source.len() > limit {
            return Err(too_large(limit).in_file(path));
        }
        source.refuse_failed_download().map_err(|error| error.in_file(path))?;
        Ok(Arc::new(source))
    }

    /// Bytes that are in no file. Errors call them `name`.
    pub fn in_memory(name: &Path, bytes: Vec<u8>) -> Result<Arc<Self>> {
        let source = Self { path: name.to_owned(), bytes: Bytes::Memory(bytes) };
        source.refuse_failed_download()?;
        Ok(Arc::new(source))
    }

    /// Opens a file of bare numbers, whose first bytes may look like anything.
    pub fn open_plain(path: &Path) -> Result<Arc<Self>> {
        let opened = File::open(path).and_then(|file| Ok((file.metadata()?, file)));
        let (metadata, file) = opened.map_err(|cause| Error::io("read", path, cause))?;
        Ok(Arc::new(Self { path: path.to_owned(), bytes: Bytes::File(file, Box::new(metadata)) }))
    }

    fn contents(path: &Path, limit: u64) -> Result<Bytes> {
        let unreadable = |cause| Error::io("read", path, cause);
        let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
        let metadata = file.get_ref().metadata().map_err(unreadable)?;
        let limit = limit.min(unpacking_allowance(metadata.len()));
        if file.fill_buf().map_err(unreadable)?.starts_with(&GZIP_MAGIC) {
            spool(MultiGzDecoder::new(file), limit, |cause| match cause.kind() {
                io::ErrorKind::UnexpectedEof => cut_short("it ends in the middle of its gzipped data"),
                _ => malformed(format!("the gzipped file is damaged: {cause}")),
            })
        } else if metadata.is_file() {
            Ok(Bytes::File(file.into_inner(), Box::new(metadata)))
        } else {
            spool(file, limit, unreadable)
        }
    }

    /// Names what a download often leaves in place of the file.
    fn refuse_failed_download(&self) -> Result<()> {
        let head = String::from_utf8_lossy(&self.head()?).to_ascii_lowercase();
        let head = head.trim_start_matches('\u{feff}').trim_start();
        if head.starts_with("version https://git-lfs") {
            return Err(malformed("this is a Git LFS pointer, not the file that it stands for")
                .with_help("run `git lfs pull` in its repository"));
        }
        if ["<!doctype", "<html", "<head", "<body", "<!--", "<?xml"].iter().any(|start| head.starts_with(start)) {
            return Err(malformed("this is an HTML page, not the file itself")
                .with_help("download it again, from the link to the raw file"));
        }
        Ok(())
    }

    pub fn len(&self) -> u64 {
        match &self.bytes {
            Bytes::File(_, metadata) => metadata.len(),
            Bytes::Memory(bytes) => bytes.len() as u64,
        }
    }

    /// Enough of the start to tell what kind of file it is.
    pub fn head(&self) -> Result<Vec<u8>> {
        self.read_vec(0, self.len().min(256))
    }

    pub fn read_vec(&self, position: u64, len: u64) -> Result<Vec<u8>> {
        let mut bytes = limits::filled(len.try_into().map_err(|_| limits::out_of_memory(len))?, 0)?;
        self.read(position, &mut bytes)?;
        Ok(bytes)
    }

    pub fn read(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        let result = match &self.bytes {
            Bytes::Memory(bytes) => {
                let rest = usize::try_from(position).ok().and_then(|start| bytes.get(start..));
                rest.unwrap_or_default().read_exact(buffer)
            }
            Bytes::File(file, opened) => {
                let result = read_at(file, position, buffer);
                let stamp = |metadata: &Metadata| (metadata.len(), metadata.modified().ok());
                if file.metadata().is_ok_and(|now| stamp(&now) != stamp(opened)) {
                    let changed = Error::new(ErrorKind::Io, "the file has changed since it was opened");
                    return Err(changed.in_file(&self.path).with_help("load the model again"));
                }
                result
            }
        };
        result.map_err(|cause| Error::io("read", &self.path, cause))
    }

    /// Fills `values` from the numbers stored at `position`.
    pub fn read_floats(&self, position: u64, float: Float, values: &mut [f32]) -> Result<()> {
        const BLOCK: usize = 1 << 14;
        if float == Float::Single && cfg!(target_endian = "little") {
            return self.read(position, bytemuck::cast_slice_mut(values));
        }
        let starts = (position..).step_by(BLOCK * float.bytes());
        for (block, start) in values.chunks_mut(BLOCK).zip(starts) {
            float.decode(&self.read_vec(start, (block.len() * float.bytes()) as u64)?, block);
        }
        Ok(())
    }

    /// A cursor at the start.
    pub fn cursor(&self) -> Cursor<'_> {
        Cursor { source: self, position: 0 }
    }
}

/// The first bytes of a file, unpacked. There are none for what cannot be read, or can be read only once.
pub fn peek(path: &Path) -> Vec<u8> {
    let start = |stream: &mut dyn Read| {
        let mut bytes = Vec::new();
        stream.take(64).read_to_end(&mut bytes).map(|_| bytes)
    };
    let read = || {
        let mut file = BufReader::new(File::open(path)?);
        if file.fill_buf()?.starts_with(&GZIP_MAGIC) { start(&mut MultiGzDecoder::new(file)) } else { start(&mut file) }
    };
    if path.is_file() { read().unwrap_or_default() } else { Vec::new() }
}

/// The error for a file that lacks its end.
pub fn cut_short(evidence: impl std::fmt::Display) -> Error {
    malformed(format!("the file is cut short (truncated): {evidence}")).with_help("download or copy it again")
}

/// Copies a stream to where it can be read at any position.
fn spool(mut stream: impl Read, limit: u64, unreadable: impl Fn(io::Error) -> Error) -> Result<Bytes> {
    let no_room = |cause: io::Error| {
        Error::new(ErrorKind::Io, format!("cannot unpack the file into the temporary folder: {cause}")).caused_by(cause)
    };
    let (mut copy, mut block, mut len) = (SpooledTempFile::new(MAX_IN_MEMORY), vec![0; 1 << 16], 0);
    while let count @ 1.. = stream.read(&mut block).map_err(&unreadable)? {
        len += count as u64;
        if len > limit {
            return Err(too_large(limit));
        }
        copy.write_all(&block[..count]).map_err(no_room)?;
    }
    match copy.into_inner() {
        SpooledData::InMemory(cursor) => Ok(Bytes::Memory(cursor.into_inner())),
        SpooledData::OnDisk(file) => file.metadata().map(|now| Bytes::File(file, Box::new(now))).map_err(no_room),
    }
}

/// Fills the buffer from a position, from any thread.
#[cfg(unix)]
pub fn read_at(file: &File, position: u64, buffer: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, position)
}

/// Fills the buffer from a position, from any thread.
#[cfg(not(unix))]
pub fn read_at(mut file: &File, position: u64, buffer: &mut [u8]) -> io::Result<()> {
    // A file has one position, so threads take turns.
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = TURN.lock();
    io::Seek::seek(&mut file, io::SeekFrom::Start(position))?;
    file.read_exact(buffer)
}

/// A [`Source`] as a stream.
pub struct Cursor<'s> {
    source: &'s Source,
    position: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.len().saturating_sub(self.position).min(buffer.len() as u64);
        let filled = self.source.read(self.position, &mut buffer[..count as usize]);
        filled.map_err(|error| io::Error::other(error.message()))?;
        self.position += count;
        Ok(count as usize)
    }
}

impl io::Seek for Cursor<'_> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        let position = match to {
            io::SeekFrom::Start(position) => Some(position),
            io::SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            io::SeekFrom::End(offset) => self.source.len().checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
