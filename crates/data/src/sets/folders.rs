//! A folder with a sub-folder of pictures for each class.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use sextant_graph::{Error, Result};

use super::bytes::Window;
use super::catalog::{Catalog, Label, Labels, Writer, class_name, unknown_class};
use super::pictures::Pictures;
use super::{Contents, Kind, Options};
use crate::decode::is_image;
use crate::folder::{is_sample, unreadable_folder, visible_entries};

/// How many paths are sorted in memory at once.
const RUN: usize = 2048;

pub(super) fn open(root: &Path, options: &Options) -> Result<Contents> {
    let (mut folders, mut loose) = (Vec::new(), false);
    for entry in visible_entries(root).map_err(|cause| unreadable_folder(root, cause))? {
        let entry = entry.map_err(|cause| unreadable_folder(root, cause))?;
        match entry.path() {
            // Archives made on a Mac unpack with this beside their contents.
            path if path.is_dir() => folders.extend(Some(entry.file_name()).filter(|name| name != "__MACOSX")),
            path => loose = loose || path.is_file() && is_image(&path),
        }
    }
    folders.sort();
    refuse_splits(root, &folders)?;

    let (mut writer, mut names) = (Writer::default(), Vec::new());
    for folder in &folders {
        let (name, mut sorter) = (class_name(&folder.to_string_lossy()).into_owned(), Sorter::default());
        gather(root, Path::new(folder), &mut sorter)?;
        if sorter.count == 0 {
            tracing::warn!("{} holds no pictures", root.join(folder).display());
            continue;
        }
        let class = match &options.classes {
            Some(known) => (known.iter().position(|known| *known == name))
                .ok_or_else(|| unknown_class(&name, known).in_file(&root.join(folder)))?,
            None => names.len(),
        };
        sorter.drain(|path| writer.push(0, Label::number(class as f32), Ok(path)))?;
        names.push(name);
    }
    if names.is_empty() {
        let what = if loose { "pictures, but no sub-folders that give their classes" } else { "no pictures" };
        return Err(Error::invalid(format!("the folder holds {what}"))
            .with_help("make a sub-folder of pictures for each class, or give a file that lists pictures and labels"));
    }
    if loose {
        tracing::warn!("the pictures directly in {} have no class, and are left out", root.display());
    }
    let pictures = Pictures { catalog: writer.finish()?, labels: Labels::default(), base: root.into(), list: None };
    Ok(pictures.contents(Kind::Folder, Some(options.classes.clone().unwrap_or(names))))
}

/// The folder above `train` and `test` would pass for one with those two classes.
fn refuse_splits(root: &Path, folders: &[std::ffi::OsString]) -> Result<()> {
    const SPLITS: [&str; 7] = ["train", "training", "test", "testing", "val", "valid", "validation"];
    let is_split = |name: &std::ffi::OsString| SPLITS.iter().any(|split| name.eq_ignore_ascii_case(split));
    if folders.is_empty() || !folders.iter().all(is_split) {
        return Ok(());
    }
    let names: Vec<_> = folders.iter().map(|name| root.join(name).display().to_string()).collect();
    Err(Error::invalid("the sub-folders are whole data sets, not classes")
        .with_help(format!("give one of them: {}", names.join(", "))))
}

/// Links to folders are not followed within a class, since they can form a loop.
fn gather(root: &Path, within: &Path, sorter: &mut Sorter) -> Result<()> {
    let folder = root.join(within);
    for entry in visible_entries(&folder).map_err(|cause| unreadable_folder(&folder, cause))? {
        let entry = entry.map_err(|cause| unreadable_folder(&folder, cause))?;
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            gather(root, &within.join(entry.file_name()), sorter)?;
        } else if is_sample(&entry.path()) {
            sorter.push(within.join(entry.file_name()))?;
        }
    }
    Ok(())
}

/// Sorts any number of paths in little memory: sorted runs are written out, and then merged.
#[derive(Default)]
struct Sorter {
    run: Vec<Vec<u8>>,
    written: Writer,
    count: usize,
}

impl Sorter {
    fn push(&mut self, path: PathBuf) -> Result<()> {
        self.run.push(path.into_os_string().into_encoded_bytes());
        self.count += 1;
        if self.run.len() == RUN { self.write_run() } else { Ok(()) }
    }

    fn write_run(&mut self) -> Result<()> {
        self.run.sort_unstable();
        self.run.drain(..).try_for_each(|path| self.written.push(0, Label::MISSING, Ok(&path)))
    }

    fn drain(mut self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.write_run()?;
        let (catalog, mut heads) = (self.written.finish()?, BinaryHeap::new());
        for start in (0..self.count).step_by(RUN) {
            heads.extend(head(&catalog, start..self.count.min(start + RUN))?);
        }
        while let Some(Reverse((path, next, end))) = heads.pop() {
            take(&path)?;
            heads.extend(head(&catalog, next..end)?);
        }
        Ok(())
    }
}

/// The first path of a run, and the bounds of the rest.
type Head = Reverse<(Vec<u8>, usize, usize)>;

fn head(catalog: &Catalog, mut run: Range<usize>) -> Result<Option<Head>> {
    let Some(first) = run.next() else { return Ok(None) };
    let entry = catalog.entry(first, &mut Window::default())?;
    Ok(Some(Reverse((catalog.payload(entry, &mut Window::default())?.to_vec(), run.start, run.end))))
}
