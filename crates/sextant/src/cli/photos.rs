//! What `classify` and `detect` share: going through images, of which some may be bad.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::{Value, json};
use sextant::{Image, Instance};
use sextant_graph::{Error, ErrorKind, Result};

use crate::cli::options::{Globals, ImageOptions, ModelOptions, Preparation};
use crate::cli::progress::{Progress, Unit};
use crate::cli::terminal;

#[derive(Args)]
pub struct Photos {
    #[command(flatten)]
    model: ModelOptions,
    /// JPEG, PNG, BMP, WebP or TIFF files, or folders of them
    #[arg(required = true, value_name = "IMAGE")]
    images: Vec<PathBuf>,
    /// The names of the classes, one on each line
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    #[command(flatten)]
    preprocessing: ImageOptions,
}

/// What was found in one image, for people and for `--json`.
pub struct Findings {
    pub lines: Vec<String>,
    pub json: Vec<Value>,
}

impl Photos {
    /// The files that were named, and the images in the folders that were.
    pub fn files(&self) -> Vec<Result<PathBuf>> {
        let expand =
            |path: &PathBuf| if path.is_dir() { sextant_data::list_images(path) } else { vec![Ok(path.clone())] };
        self.images.iter().flat_map(expand).collect()
    }

    /// Prints what `examine` finds in each file, in JSON under `key`. A bad image is reported, and the rest go on.
    pub fn examine_all(
        &self,
        globals: &Globals,
        files: Vec<Result<PathBuf>>,
        key: &str,
        mut examine: impl FnMut(&Instance, &Path, &Image) -> Result<Findings>,
    ) -> Result<()> {
        let mut model = self.model.load(globals)?;
        if let Some(labels) = &self.labels {
            model.load_labels(labels)?;
        }
        let known = self.preprocessing.apply(&mut model)? && !self.model.has_other_weights();
        let preparation = Preparation::new(&model, sextant::internal::graph(&model).image_input()?)?;
        let instance = model.on(&globals.open_device()?);
        preparation.announce(known, &self.preprocessing);

        // A fault of the model or of the device would come again for every image, so it ends the command.
        let is_this_image = |error: &Error, image: &Image| {
            let of_size = matches!(error.kind(), ErrorKind::Shape | ErrorKind::Limit | ErrorKind::Memory);
            of_size && (!preparation.is_fixed_size() || model.prepare(image).is_err())
        };
        let (mut entries, mut progress) = (Vec::new(), Progress::new(Unit::Items("images"), Some(files.len() as u64)));
        for (done, file) in (1..).zip(files) {
            match file.and_then(|path| Ok((Image::open(&path)?, path))) {
                Err(error) => entries.push(report_bad(error, None)),
                Ok((image, path)) => match examine(&instance, &path, &image) {
                    Ok(found) if globals.json => {
                        entries.push(json!({ "file": path.to_string_lossy(), key: found.json }))
                    }
                    Ok(found) => {
                        terminal::result(path.to_string_lossy());
                        found.lines.iter().for_each(|line| terminal::result(format!("  {line}")));
                    }
                    Err(error) if is_this_image(&error, &image) => {
                        let is_unsized = error.kind() == ErrorKind::Shape && !preparation.is_fixed_size();
                        let help =
                            is_unsized.then_some("if the model takes one size, give it with --resize WxH or --crop N");
                        entries.push(report_bad(help.into_iter().fold(error, Error::with_help), Some(&path)));
                    }
                    Err(error) => return Err(error),
                },
            }
            progress.advance_to(done);
        }
        if globals.json {
            terminal::json(&entries.into());
        }
        Ok(())
    }
}

/// Reports one bad input, and returns its entry for `--json`. Without `input`, it is the error's own file.
pub fn report_bad(error: Error, input: Option<&Path>) -> Value {
    let entry = terminal::error_json(&error, input);
    terminal::error(&match input {
        Some(path) if error.location().is_some() => error.prefixed(format_args!("{}: ", path.display())),
        Some(path) => error.in_file(path),
        None => error,
    });
    entry
}

/// A class as people read it.
pub fn class_text(class: usize, label: Option<&str>) -> String {
    label.map_or_else(|| format!("class {class}"), |label| format!("{label} ({class})"))
}
