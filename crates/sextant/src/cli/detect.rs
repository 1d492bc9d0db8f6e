//! `sextant detect`.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;
use sextant::Detection;
use sextant_graph::{Error, ErrorKind, Result};

use crate::cli::options::Globals;
use crate::cli::photos::{Findings, Photos, class_text};
use crate::cli::{terminal, values};

#[derive(Args)]
pub struct Detect {
    /// The lowest score to report
    #[arg(long, value_name = "P", default_value_t = 0.5, value_parser = values::probability)]
    threshold: f32,
    /// Write each image, with its boxes, into this folder
    #[arg(long, value_name = "FOLDER")]
    draw: Option<PathBuf>,
    #[command(flatten)]
    photos: Photos,
}

impl Detect {
    pub fn execute(&self, globals: &Globals) -> Result<()> {
        let corners = |one: &Detection| [one.left, one.top, one.right, one.bottom];
        let line = |one: &Detection| {
            let ([left, top, right, bottom], class) = (corners(one), class_text(one.class, one.label.as_deref()));
            format!("{:6.2}%  {class}  from {left:.0},{top:.0} to {right:.0},{bottom:.0}", 100.0 * one.score)
        };
        let entry = |one: &Detection| {
            let (score, corners) = (terminal::number(one.score), corners(one).map(terminal::number));
            json!({ "class": one.class, "label": one.label, "score": score, "box": corners })
        };
        let files = self.photos.files();
        let mut drawings = self.draw.as_deref().map(|folder| Drawings::new(folder, &files)).transpose()?;
        self.photos.examine_all(globals, files, "detections", |instance, path, image| {
            let found = instance.detect(image, self.threshold)?;
            let mut lines: Vec<String> = found.iter().map(line).collect();
            if found.is_empty() {
                lines.push(format!("nothing with a score of {} or more", self.threshold));
            }
            if let Some(target) = drawings.as_mut().map(|drawings| drawings.path_for(path)) {
                // The boxes are still worth printing when one picture cannot be written.
                match instance.draw(image, &found).and_then(|drawing| drawing.save(&target)) {
                    Ok(()) => lines.push(format!("drawn in {}", target.display())),
                    Err(error) => terminal::error(&error),
                }
            }
            Ok(Findings { lines, json: found.iter().map(entry).collect() })
        })
    }
}

/// Names for the drawings, none of which replaces an input or an earlier drawing.
struct Drawings<'a> {
    folder: &'a Path,
    /// In lower case, as some file systems compare them.
    taken: HashSet<OsString>,
}

impl<'a> Drawings<'a> {
    fn new(folder: &'a Path, inputs: &[Result<PathBuf>]) -> Result<Self> {
        let real_folder = std::fs::create_dir_all(folder).and_then(|()| folder.canonicalize()).map_err(|cause| {
            Error::new(ErrorKind::Io, format!("cannot make the folder: {cause}")).in_file(folder).caused_by(cause)
        })?;
        let real_inputs = inputs.iter().flatten().filter_map(|path| path.canonicalize().ok());
        let inside = real_inputs.filter(|path| path.parent() == Some(&real_folder));
        Ok(Self { folder, taken: inside.filter_map(|path| Some(path.file_name()?.to_ascii_lowercase())).collect() })
    }

    /// The input's own name where that is free and is a JPEG's or a PNG's.
    fn path_for(&mut self, input: &Path) -> PathBuf {
        let written = |extension: &&std::ffi::OsStr| {
            ["jpg", "jpeg", "png"].iter().any(|known| extension.eq_ignore_ascii_case(known))
        };
        let extension = input.extension().filter(written).unwrap_or("png".as_ref());
        let mut copy = 1;
        loop {
            let mut name = input.file_stem().unwrap_or_default().to_owned();
            name.push(if copy == 1 { ".".to_owned() } else { format!("-{copy}.") });
            name.push(extension);
            if self.taken.insert(name.to_ascii_lowercase()) {
                return self.folder.join(name);
            }
            copy += 1;
        }
    }
}
