//! Tells the kind of a data set from its contents.

use std::io::Read;
use std::path::{Path, PathBuf};

use sextant_graph::{Error, ErrorKind, Result};

use super::bytes::Bytes;
#[cfg(feature = "hdf5")]
use super::hdf5;
use super::{Contents, Options, folders, idx, list, lmdb, malformed, npz, table, text};

const KINDS: &str = "give an IDX images file, a folder with a sub-folder for each class, a list of pictures, \
                     an .npz, CSV or HDF5 file, or an LMDB folder";

pub(super) fn open(path: &Path, options: &Options) -> Result<Contents> {
    if path.is_dir() {
        return open_folder(path, options);
    }
    let bytes = Bytes::open(path)?;
    let head = bytes.head()?;
    if head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06") || head.starts_with(b"\x93NUMPY") {
        npz::open(path, bytes, options)
    } else if lmdb::is_lmdb(&head) {
        lmdb::open(path, bytes)
    } else if idx::signature(&head).is_some() {
        idx::open(path, bytes)
    } else if is_hdf5(&bytes) {
        hdf5::open(path, bytes, options)
    } else {
        refuse_other(&bytes, &head)?;
        if let Some(files) = listed_hdf5(path, &bytes, options)? {
            return hdf5::open_list(path, &files, options);
        }
        list::open(path, &bytes, options)?.map_or_else(|| table::open(path, &bytes, options), Ok)
    }
}

fn open_folder(folder: &Path, options: &Options) -> Result<Contents> {
    let database = folder.join("data.mdb");
    if database.is_file() {
        return lmdb::open(folder, Bytes::open(&database)?);
    }
    let names = folder.read_dir().into_iter().flatten().flatten().take(1000).map(|entry| entry.file_name());
    let names: Vec<String> = names.filter_map(|name| name.into_string().ok()).collect();
    if folder.join("CURRENT").is_file() && names.iter().any(|name| name.starts_with("MANIFEST-")) {
        return Err(Error::new(ErrorKind::Unsupported, "this is a LevelDB database, which is not read").with_help(
            format!(
                "make it again with `--backend=lmdb`, or copy it to an LMDB after `pip install plyvel lmdb`:\n  \
             python -c \"import lmdb, plyvel, sys; t = lmdb.open(sys.argv[2], map_size=2**40).begin(write=True); \
             [t.put(k, v) for k, v in plyvel.DB(sys.argv[1])]; t.commit()\" '{}' new_lmdb",
                folder.display()
            ),
        ));
    }
    folders::open(folder, options).map_err(|error| match names.iter().filter(|name| name.contains("idx3")).max() {
        Some(name) if error.kind() == ErrorKind::Invalid => Error::invalid("this folder holds IDX files")
            .with_help(format!("give the file of images itself, such as {}", folder.join(name).display())),
        _ => error,
    })
}

/// The signature may follow a block of the user's, as in MATLAB's files.
fn is_hdf5(bytes: &Bytes) -> bool {
    let is_at = |&position: &u64| bytes.read_vec(position, 8).is_ok_and(|start| start == b"\x89HDF\r\n\x1a\n");
    [0, 512, 1024, 2048, 4096].iter().any(is_at)
}

/// Says what the file is, unless it is text that may be a list or a table.
fn refuse_other(bytes: &Bytes, head: &[u8]) -> Result<()> {
    let mut start = Vec::new();
    text::stream(bytes)?.take(1024).read_to_end(&mut start).map_err(text::unreadable)?;
    let start = start.trim_ascii_start();
    let (message, help) = match head {
        _ if start.is_empty() && bytes.len() < 1024 => ("the file is empty", "copy or download it again"),
        _ if start.starts_with(b"version https://git-lfs") => ("this is a Git LFS pointer", "run `git lfs pull`"),
        _ if start.starts_with(b"<") => {
            ("this is HTML or XML, not data", "download it again, from the raw file's link")
        }
        _ if head.get(257..262) == Some(b"ustar") => ("this is a tar archive", "unpack it first"),
        [0x80, 2..=5, ..] => ("this is a Python pickle", "save its arrays with `numpy.savez`"),
        [0xff, 0xd8, ..] | [0x89, b'P', b'N', b'G', ..] => ("this is one picture, not a data set", KINDS),
        _ if start.iter().any(|&byte| byte < 8) => ("this is not a data set of a known kind", KINDS),
        _ => return Ok(()),
    };
    Err(malformed(message).with_help(help))
}

/// The files with their lines, if the text is a list of HDF5 files.
fn listed_hdf5(path: &Path, bytes: &Bytes, options: &Options) -> Result<Option<Vec<(usize, PathBuf)>>> {
    let bases = list::bases(path, options);
    let find = |line: &str| {
        let name = list::unquoted(line);
        let places = bases.iter().map(|base| base.join(list::within(base, name)));
        // Caffe's lists start from the folder that it is run in, but are often moved together with their files.
        let beside = Path::new(name).file_name().map(|name| path.with_file_name(name));
        places.chain(beside).find(|file| file.is_file()).unwrap_or_else(|| bases[0].join(name))
    };
    let Some((_, first)) = text::lines(bytes)?.next().transpose()? else { return Ok(None) };
    let first = find(&first);
    let is_named = first.extension().is_some_and(|it| ["h5", "hdf5", "hdf"].iter().any(|known| it == *known));
    if !(is_named || first.is_file() && is_hdf5(&Bytes::open(&first)?)) {
        return Ok(None);
    }
    text::lines(bytes)?.map(|line| line.map(|(number, line)| (number, find(&line)))).collect::<Result<_>>().map(Some)
}

#[cfg(not(feature = "hdf5"))]
mod hdf5 {
    use super::{Bytes, Contents, Error, ErrorKind, Options, Path, PathBuf, Result};

    pub(super) fn open(path: &Path, _bytes: Bytes, options: &Options) -> Result<Contents> {
        open_list(path, &[], options)
    }

    pub(super) fn open_list(_list: &Path, _files: &[(usize, PathBuf)], _options: &Options) -> Result<Contents> {
        Err(Error::new(ErrorKind::Unsupported, "this build does not read HDF5").with_help("turn on the feature `hdf5`"))
    }
}
