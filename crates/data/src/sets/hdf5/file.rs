//! An HDF5 file as the parser sees it, and the walk through an index of chunks that the parser does not offer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hdf5_pure::{ChunkIndex, Dataset, FormatError, Source};
use sextant_graph::{Error, Result};

use crate::sets::bytes::Bytes;
use crate::sets::{little_endian, malformed};

/// How a node of a version 1 B-tree of chunks starts. Then come its level (1 byte), its number of entries (2) and the
/// addresses of two siblings (8 each). An entry is a chunk's stored size (4), the filters that were skipped (4), its
/// corner (8 for each axis, and 8 more), and the address of the chunk or of the node below (8).
const NODE: &[u8] = b"TREE\x01";
const NODE_HEADER: usize = 24;

/// Values of [`Reader::root`] that are not addresses.
const UNWATCHED: u64 = 0;
const WATCHED: u64 = u64::MAX;

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    malformed(format!("the HDF5 file is damaged, cut short, or of a form that is not read: {cause}"))
        .with_help("copy it again, or save it with h5py, with no filter but gzip")
}

/// The parser is other people's code, fed with anybody's files.
pub(super) fn guarded<T>(parse: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(parse)).unwrap_or_else(|_| Err(damaged("its parser failed")))
}

struct Reader {
    bytes: Arc<Bytes>,
    /// While it is watched, the first read of a node is refused, and leaves its address here.
    root: Arc<AtomicU64>,
}

impl Source for Reader {
    fn len(&self) -> u64 {
        self.bytes.len()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<(), FormatError> {
        self.bytes.read(offset, buffer).map_err(|error| FormatError::Source(error.message().to_owned()))?;
        let found = || self.root.compare_exchange(WATCHED, offset, Ordering::Relaxed, Ordering::Relaxed).is_ok();
        if buffer.starts_with(NODE) && found() { Err(FormatError::Source("the root is found".into())) } else { Ok(()) }
    }
}

pub(super) struct File {
    pub(super) bytes: Arc<Bytes>,
    pub(super) parsed: hdf5_pure::File,
    root: Arc<AtomicU64>,
}

pub(super) struct Chunk {
    pub(super) corner: Vec<u64>,
    pub(super) address: u64,
    pub(super) len: u64,
    /// A bit for each filter.
    pub(super) skipped: u32,
}

impl File {
    pub(super) fn open(bytes: &Arc<Bytes>) -> Result<Self> {
        let root = Arc::new(AtomicU64::new(UNWATCHED));
        let parsed = hdf5_pure::File::from_source(Reader { bytes: bytes.clone(), root: root.clone() });
        let parsed = parsed.map_err(damaged)?;
        bytes.require(0, parsed.superblock().eof_address).map(|()| Self { bytes: bytes.clone(), parsed, root })
    }

    /// Visits the chunks in the order of their corners, or none where their index cannot be listed.
    ///
    /// The parser lists a whole index at once, which for a chunk a sample takes memory in step with the data. So the
    /// kind of index that h5py writes is walked here. The parser tells where that starts only by reading it.
    pub(super) fn each_chunk(
        &self,
        dataset: &Dataset,
        rank: usize,
        visit: &mut dyn FnMut(Chunk) -> Result<()>,
    ) -> Result<()> {
        // With no user block before the superblock, addresses are positions.
        let is_plain = self.parsed.superblock().offset_size == 8 && self.bytes.head()?.starts_with(b"\x89HDF");
        if is_plain && dataset.chunk_index().map_err(damaged)? == Some(ChunkIndex::BTreeV1) {
            self.root.store(WATCHED, Ordering::Relaxed);
        }
        let listed = dataset.chunks();
        let root = self.root.swap(UNWATCHED, Ordering::Relaxed);
        if !matches!(root, UNWATCHED | WATCHED) {
            return self.walk(root, None, rank, visit);
        }
        let mut listed = listed.unwrap_or_default();
        listed.sort_by(|one, other| one.offset.cmp(&other.offset));
        listed.into_iter().try_for_each(|it| {
            visit(Chunk { corner: it.offset, address: it.address, len: it.storage_size, skipped: it.filter_mask })
        })
    }

    /// `visit` must refuse chunks that are out of order, or damage could make the walk very long.
    fn walk(
        &self,
        address: u64,
        level: Option<u8>,
        rank: usize,
        visit: &mut dyn FnMut(Chunk) -> Result<()>,
    ) -> Result<()> {
        let header = self.bytes.read_vec(address, NODE_HEADER)?;
        let (count, entry_len) = (little_endian(&header[6..8]) as usize, 8 * (rank + 3));
        if !header.starts_with(NODE) || level.is_some_and(|level| level != header[5] || count == 0) {
            return Err(damaged("the index of chunks makes no sense"));
        }
        for entry in self.bytes.read_vec(address + NODE_HEADER as u64, count * entry_len)?.chunks_exact(entry_len) {
            let address = little_endian(&entry[entry_len - 8..]);
            if let Some(below) = header[5].checked_sub(1) {
                self.walk(address, Some(below), rank, visit)?;
            } else {
                let corner = entry[8..].chunks_exact(8).take(rank).map(little_endian).collect();
                let (len, skipped) = (little_endian(&entry[..4]), little_endian(&entry[4..8]) as u32);
                visit(Chunk { corner, address, len, skipped })?;
            }
        }
        Ok(())
    }
}
