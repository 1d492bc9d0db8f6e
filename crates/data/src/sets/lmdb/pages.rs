//! Walks the B+ tree of an LMDB file.
//!
//! LMDB's own library maps the file and trusts it: a cut or damaged one kills the process, every page that was read
//! counts as its memory, and it wants to write a lock file. Reading needs only this much of the format, as 64-bit
//! little-endian machines write it:
//!
//! - A page starts with its number (8 bytes), 2 spare bytes, its flags (2), and where its list of nodes ends (2).
//!   That list starts at byte 16, with 2 bytes for each node's place in the page.
//! - A node is a size (4), flags (2) and the key's length (2), then the key and the value. In a branch the first 6
//!   bytes are the child's number. A large value lies after the header of another page, whose number stands for it.
//! - Pages 0 and 1 describe the database, and that of the later transaction holds.

use sextant_graph::{Error, ErrorKind, Result};

use crate::sets::bytes::{Bytes, Spill};
use crate::sets::catalog::{Entry, Label};
use crate::sets::{little_endian, malformed};

const MAGIC: [u8; 4] = 0xbeef_c0de_u32.to_le_bytes();
const HEADER: usize = 16;
const MAX_DEPTH: u64 = 32;

const BRANCH: u64 = 1;
const LEAF: u64 = 2;
const LARGE_VALUE: u64 = 1;

/// In an entry's `origin`, the key's length lies below its position.
pub(super) const KEY_BITS: u32 = 16;

/// The header is shorter in files of 32-bit machines, and longer in those of LMDB 1.
pub(in crate::sets) fn is_lmdb(head: &[u8]) -> bool {
    [12, HEADER, 24].iter().any(|&at| head.get(at..at + 4) == Some(&MAGIC))
}

struct Meta {
    page_size: u64,
    depth: u64,
    entries: u64,
    root: u64,
    transaction: u64,
}

impl Meta {
    fn read(file: &Bytes, position: u64) -> Result<Self> {
        let page = file.read_vec(position, 152)?;
        let number = |at: usize, len: usize| little_endian(&page[at..at + len]);
        if !is_lmdb(&page) {
            return Err(damaged("its header is not LMDB's"));
        }
        if page[HEADER..HEADER + 4] != MAGIC || number(20, 4) != 1 {
            return Err(Error::new(ErrorKind::Unsupported, "only the files of LMDB 0.9 on 64-bit machines are read")
                .with_help("copy it with `mdb_dump` there and `mdb_load` here"));
        }
        let (page_size, depth) = (number(40, 4), number(94, 2));
        if !page_size.is_power_of_two() || !(256..=1 << 16).contains(&page_size) || depth > MAX_DEPTH {
            return Err(damaged("its header makes no sense"));
        }
        Ok(Self { page_size, depth, entries: number(120, 8), root: number(128, 8), transaction: number(144, 8) })
    }
}

/// An [`Entry`] for each value, in the order of the keys, and the size of all values.
pub(super) fn index(file: &Bytes) -> Result<(Bytes, u64)> {
    let first = Meta::read(file, 0)?;
    let second = Meta::read(file, first.page_size)?;
    let meta = if second.transaction > first.transaction { second } else { first };
    let (page_size, pages_left) = (meta.page_size, file.len() / meta.page_size);
    let mut walk = Walk { file, page_size, pages_left, entries: Spill::default(), count: 0, bytes: 0 };
    if meta.depth > 0 {
        walk.page(meta.root, meta.depth)?;
    }
    if walk.count != meta.entries {
        return Err(damaged(format_args!("it should have {} entries, but has {}", meta.entries, walk.count)));
    }
    Ok((walk.entries.finish()?, walk.bytes))
}

struct Walk<'f> {
    file: &'f Bytes,
    page_size: u64,
    /// Bounds the walk where damage has made pages share children.
    pages_left: u64,
    entries: Spill,
    count: u64,
    bytes: u64,
}

impl Walk<'_> {
    /// A leaf is at height 1.
    fn page(&mut self, number: u64, height: u64) -> Result<()> {
        let position = number.saturating_mul(self.page_size);
        let page = self.file.read_vec(position, self.page_size as usize)?;
        let broken = || damaged(format_args!("page {number} makes no sense"));
        let field = |at: usize, len: usize| page.get(at..at + len).map(little_endian).ok_or_else(broken);
        self.pages_left = self.pages_left.checked_sub(1).ok_or_else(broken)?;
        if field(0, 8)? != number || field(10, 2)? & (BRANCH | LEAF) != if height > 1 { BRANCH } else { LEAF } {
            return Err(broken());
        }
        for pointer in (HEADER..field(12, 2)? as usize).step_by(2) {
            let node = field(pointer, 2)? as usize;
            if height > 1 {
                self.page(field(node, 6)?, height - 1)?;
                continue;
            }
            let (len, key, key_len) = (field(node, 4)?, node + 8, field(node + 6, 2)?);
            let value = key + key_len as usize;
            let start = match field(node + 4, 2)? {
                0 if value as u64 + len <= self.page_size => position + value as u64,
                LARGE_VALUE => field(value, 8)?.saturating_mul(self.page_size).saturating_add(HEADER as u64),
                2 | 4 | 6 => {
                    let message = "the LMDB has named databases or repeated keys, which Caffe's do not";
                    return Err(Error::new(ErrorKind::Unsupported, message));
                }
                _ => return Err(broken()),
            };
            self.file.require(start, len)?;
            let origin = (position + key as u64) << KEY_BITS | key_len;
            Entry { start, len: len as u32, origin, label: Label::MISSING, faulty: false }.write(&mut self.entries)?;
            (self.count, self.bytes) = (self.count + 1, self.bytes.saturating_add(len));
        }
        Ok(())
    }
}

fn damaged(evidence: impl std::fmt::Display) -> Error {
    malformed(format!("the LMDB is damaged: {evidence}")).with_help("copy or make it again")
}
