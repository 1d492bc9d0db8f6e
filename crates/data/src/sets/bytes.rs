//! Bytes that any thread reads at any position: a user's file, or a nameless temporary one.
//!
//! Files are read and not mapped, because mapped pages count as the process's memory, and because a mapped file that
//! is cut short kills the process.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use sextant_formats::{cut_short, read_at};
use sextant_graph::{Error, ErrorKind, Result, limits};

use super::malformed;

/// Up to this many bytes stay in memory, and so many are read ahead.
const SMALL: usize = 64 << 10;

/// How much of an array is rearranged at once.
pub(super) const BLOCK_BYTES: usize = 1 << 20;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b, 8];

pub(crate) enum Bytes {
    File(File, u64),
    Memory(Vec<u8>),
}

impl Bytes {
    /// The contents of a file, which is unpacked if it is gzipped and copied if it is a pipe.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let unreadable = |cause| Error::io("read", path, cause);
        let file = File::open(path).map_err(unreadable)?;
        let about = file.metadata().map_err(unreadable)?;
        let bytes = match about.is_file() && about.len() > SMALL as u64 {
            true => Self::File(file, about.len()),
            false => Self::copy(file, unreadable)?,
        };
        if !bytes.head()?.starts_with(GZIP_MAGIC) {
            return Ok(bytes);
        }
        Self::copy(MultiGzDecoder::new(bytes.stream()), |cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => cut_short("it ends in the middle of its gzipped data").in_file(path),
            _ => malformed(format!("the gzipped file is damaged: {cause}")).in_file(path),
        })
    }

    /// All that is left of a stream.
    pub(super) fn copy(mut stream: impl Read, unreadable: impl Fn(io::Error) -> Error) -> Result<Self> {
        let (mut spill, mut block) = (Spill::default(), vec![0; SMALL]);
        while let count @ 1.. = stream.read(&mut block).map_err(&unreadable)? {
            spill.write(&block[..count])?;
        }
        spill.finish()
    }

    pub(super) fn len(&self) -> u64 {
        match self {
            Self::File(_, len) => *len,
            Self::Memory(bytes) => bytes.len() as u64,
        }
    }

    /// Enough of the start to tell what kind of file it is.
    pub(super) fn head(&self) -> Result<Vec<u8>> {
        self.read_vec(0, self.len().min(4096) as usize)
    }

    /// Fails unless there are `len` bytes at `position`.
    pub(super) fn require(&self, position: u64, len: u64) -> Result<()> {
        match position.saturating_add(len) {
            end if end <= self.len() => Ok(()),
            end => Err(cut_short(format_args!("it has {} bytes, but its contents need at least {end}", self.len()))),
        }
    }

    pub(super) fn read(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        self.require(position, buffer.len() as u64)?;
        match self {
            Self::Memory(bytes) => buffer.copy_from_slice(&bytes[position as usize..][..buffer.len()]),
            Self::File(file, _) => read_at(file, position, buffer).map_err(|cause| match cause.kind() {
                io::ErrorKind::UnexpectedEof => cut_short("it has shrunk since it was opened"),
                _ => Error::new(ErrorKind::Io, format!("cannot read the file: {cause}")).caused_by(cause),
            })?,
        }
        Ok(())
    }

    pub(super) fn read_vec(&self, position: u64, len: usize) -> Result<Vec<u8>> {
        self.require(position, len as u64)?;
        let mut bytes = limits::filled(len, 0)?;
        self.read(position, &mut bytes).map(|()| bytes)
    }

    pub(super) fn stream(&self) -> Stream<'_> {
        Stream { bytes: self, position: 0 }
    }
}

/// [`Bytes`] from the start.
pub(super) struct Stream<'b> {
    bytes: &'b Bytes,
    position: u64,
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.len().saturating_sub(self.position).min(buffer.len() as u64) as usize;
        if count > 0 {
            self.bytes.read(self.position, &mut buffer[..count]).map_err(io::Error::other)?;
        }
        self.position += count as u64;
        Ok(count)
    }
}

impl io::Seek for Stream<'_> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        let (base, step) = match to {
            io::SeekFrom::Start(start) => (start, 0),
            io::SeekFrom::Current(step) => (self.position, step),
            io::SeekFrom::End(step) => (self.bytes.len(), step),
        };
        self.position = base.checked_add_signed(step).ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// One reader's last read. Where reads follow one another, it reads ahead.
#[derive(Default)]
pub(super) struct Window {
    buffer: Vec<u8>,
    /// The address of the [`Bytes`] that the buffer shows.
    source: usize,
    start: u64,
}

impl Window {
    pub(super) fn read<'w>(&'w mut self, bytes: &'w Bytes, position: u64, len: usize) -> Result<&'w [u8]> {
        bytes.require(position, len as u64)?;
        if let Bytes::Memory(bytes) = bytes {
            return Ok(&bytes[position as usize..][..len]);
        }
        let (source, end) = (std::ptr::from_ref(bytes).addr(), self.start + self.buffer.len() as u64);
        let follows = source == self.source && (self.start..=end).contains(&position);
        if !follows || position + len as u64 > end {
            let ahead = if follows { (bytes.len() - position).min(SMALL as u64) as usize } else { 0 };
            (self.source, self.start) = (source, position);
            // A fault in what lies ahead is not this sample's.
            self.fill(bytes, len.max(ahead)).or_else(|_| self.fill(bytes, len))?;
        }
        Ok(&self.buffer[(position - self.start) as usize..][..len])
    }

    fn fill(&mut self, bytes: &Bytes, len: usize) -> Result<()> {
        let more = len.saturating_sub(self.buffer.len());
        self.buffer.try_reserve(more).map_err(|_| limits::out_of_memory(len as u64))?;
        self.buffer.resize(len, 0);
        bytes.read(self.start, &mut self.buffer).inspect_err(|_| self.buffer.clear())
    }
}

/// Bytes that are being written. Once they are many, they go to a temporary file.
#[derive(Default)]
pub(super) struct Spill {
    buffer: Vec<u8>,
    file: Option<File>,
    len: u64,
}

impl Spill {
    pub(super) fn len(&self) -> u64 {
        self.len
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.len += bytes.len() as u64;
        if self.buffer.len() + bytes.len() > SMALL {
            return self.flush(bytes);
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Bytes> {
        if self.file.is_some() {
            self.flush(&[])?;
        }
        Ok(self.file.map_or(Bytes::Memory(self.buffer), |file| Bytes::File(file, self.len)))
    }

    fn flush(&mut self, more: &[u8]) -> Result<()> {
        let no_room = |cause: io::Error| {
            Error::new(ErrorKind::Io, format!("cannot unpack the data into a temporary file: {cause}"))
                .with_help("set TMPDIR to a folder on a disk with room for the unpacked data")
                .caused_by(cause)
        };
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(temporary_file().map_err(no_room)?),
        };
        file.write_all(&self.buffer).and_then(|()| file.write_all(more)).map_err(no_room)?;
        self.buffer.clear();
        Ok(())
    }
}

/// A file with no name, which vanishes however the process ends. It is on a disk if one of the usual folders is.
fn temporary_file() -> io::Result<File> {
    let folders = [std::env::temp_dir(), PathBuf::from("/var/tmp"), PathBuf::from(".")];
    let on_disk = folders.iter().filter(|folder| !is_in_memory(folder)).find_map(|at| tempfile::tempfile_in(at).ok());
    on_disk.map_or_else(tempfile::tempfile, Ok)
}

#[cfg(any(target_os = "linux", target_os = "android"))]
fn is_in_memory(folder: &Path) -> bool {
    const TMPFS: u32 = 0x0102_1994;
    const RAMFS: u32 = 0x8584_58f6;
    rustix::fs::statfs(folder).is_ok_and(|about| matches!(about.f_type as u32, TMPFS | RAMFS))
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn is_in_memory(_folder: &Path) -> bool {
    false
}
