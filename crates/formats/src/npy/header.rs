//! The start of a `.npy` file: a magic string, a version, and a Python dictionary that describes the array.

use std::io::Read;

use sextant_graph::{Error, ErrorKind, Result};

use super::read_failure;
use crate::malformed;

const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_LEN: u32 = 1 << 16;

/// What a `.npy` file says of its array.
pub struct Header {
    /// NumPy's code for the elements, without the byte order: `f4`, `u1`.
    pub code: String,
    /// Whether the bytes of an element are in the other order than this machine's.
    pub swapped: bool,
    /// Whether the first axis varies fastest.
    pub fortran_order: bool,
    /// The extents, outermost first.
    pub shape: Vec<usize>,
}

const NATIVE_ORDER: char = if cfg!(target_endian = "little") { '<' } else { '>' };

impl Header {
    /// Takes the header from the start of a stream, which is left at the first element.
    pub fn read(stream: &mut impl Read) -> Result<Self> {
        let mut start = Vec::new();
        stream.take(8).read_to_end(&mut start).map_err(read_failure)?;
        let width = match start.strip_prefix(MAGIC) {
            Some([1, _]) => 2,
            Some([2 | 3, _]) => 4,
            _ if start.starts_with(b"PK") => return Err(malformed("this is an .npz archive, not one .npy array")),
            _ => return Err(malformed("this is not a NumPy .npy file")),
        };
        let mut len = [0; 4];
        stream.read_exact(&mut len[..width]).map_err(read_failure)?;
        let len = u32::from_le_bytes(len);
        if len > MAX_LEN {
            return Err(Error::new(ErrorKind::Limit, format!("the header is longer than {MAX_LEN} bytes")));
        }
        let mut text = vec![0; len as usize];
        stream.read_exact(&mut text).map_err(read_failure)?;
        let text: String = String::from_utf8_lossy(&text).replace('"', "'").split_whitespace().collect();
        if text.contains("'descr':[") {
            return Err(Error::new(ErrorKind::Unsupported, "arrays of records are not supported"));
        }
        Self::parse(&text).ok_or_else(|| malformed("the array's header is damaged"))
    }

    /// From the dictionary, with single quotes and no spaces.
    fn parse(text: &str) -> Option<Self> {
        let between = |open: &str, close: &[char]| Some(text.split_once(open)?.1.split_once(close)?.0);
        let descr = between("'descr':'", &['\''])?;
        let fortran_order = between("'fortran_order':", &[',', '}'])?.to_ascii_lowercase().parse().ok()?;
        // Python 2 wrote long integers with an `L`.
        let extents = between("'shape':(", &[')'])?.split_terminator(',').map(|extent| extent.trim_end_matches('L'));
        Some(Self {
            code: descr.trim_start_matches(['<', '>', '|', '=']).to_owned(),
            swapped: descr.starts_with(['<', '>']) && !descr.starts_with(NATIVE_ORDER),
            fortran_order,
            shape: extents.map(|extent| extent.parse().ok()).collect::<Option<_>>()?,
        })
    }
}

/// The header of a row-major array in this machine's byte order, padded so that the elements are aligned.
pub fn encode(code: &str, shape: &[usize]) -> Vec<u8> {
    let extents: String = shape.iter().map(|extent| format!("{extent},")).collect();
    let text = format!("{{'descr': '{NATIVE_ORDER}{code}', 'fortran_order': False, 'shape': ({extents}), }}");
    let before = MAGIC.len() + 4;
    let len = (before + text.len() + 1).next_multiple_of(64) - before;
    [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), format!("{text:width$}\n", width = len - 1).as_bytes()].concat()
}
