//! Finding the files that a definition names.

use std::path::{Path, PathBuf};

use sextant_graph::{Error, ErrorKind, Location, Result};

use super::message::{Field, Message};

/// A path as a definition writes it. Nothing is looked for until it is asked, so a flag may stand in for a file that
/// is not there.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedPath {
    /// As it stands in the file.
    pub written: PathBuf,
    /// The file and line that name it.
    pub origin: Location,
    /// The solver that led to that file, if one did.
    pub solver: Option<PathBuf>,
}

impl NamedPath {
    pub(super) fn of(field: &Field<'_>, solver: Option<&Path>) -> Result<Self> {
        let written = field.value::<String>()?.into();
        Ok(Self { written, origin: field.place.location(), solver: solver.map(Path::to_owned) })
    }

    /// The path in a field, unless that is absent or empty.
    pub(super) fn optional(block: &Message<'_>, name: &str, solver: Option<&Path>) -> Result<Option<Self>> {
        let path = block.field(name)?.map(|field| Self::of(field, solver)).transpose()?;
        Ok(path.filter(|path| !path.written.as_os_str().is_empty()))
    }

    /// The file or folder. It is looked for from the working directory, as Caffe does; then beside the solver and the
    /// file that names it; then there by its last part alone.
    pub fn find(&self) -> Result<PathBuf> {
        let tried = self.candidates();
        let exists = |path: &Path| {
            let mut packed = path.as_os_str().to_owned();
            packed.push(".gz");
            [path.to_owned(), packed.into()].into_iter().find(|path| path.exists())
        };
        tried.iter().find_map(|path| exists(path)).ok_or_else(|| {
            let list: Vec<String> = tried.iter().map(|path| format!("`{}`", path.display())).collect();
            Error::new(ErrorKind::Io, format!("cannot find `{}`", self.written.display()))
                .at(self.origin.clone())
                .with_help(format!("tried {}", list.join(", ")))
        })
    }

    /// Where to write it: the first of the places of [`Self::find`] whose folder exists.
    pub fn for_writing(&self) -> PathBuf {
        let has_folder = |path: &PathBuf| path.with_file_name(".").is_dir();
        self.candidates().into_iter().find(has_folder).unwrap_or_else(|| self.written.clone())
    }

    fn candidates(&self) -> Vec<PathBuf> {
        let folders: Vec<&Path> = self.solver.iter().chain([&self.origin.file]).filter_map(|f| f.parent()).collect();
        let forms = [Some(self.written.as_path()), self.written.file_name().map(Path::new)];
        let mut paths = vec![self.written.clone()];
        for path in forms.into_iter().flatten().flat_map(|form| folders.iter().map(move |folder| folder.join(form))) {
            if !paths.contains(&path) {
                paths.push(path);
            }
        }
        paths
    }
}
