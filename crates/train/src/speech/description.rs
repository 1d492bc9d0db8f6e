//! What a model stores of itself as a recogniser. Its alphabet is its labels, with an empty one for the blank.

use serde::{Deserialize, Serialize};
use sextant_data::audio::{Cutting, Settings};
use sextant_decoding::Alphabet;
use sextant_graph::{Error, ErrorKind, Model, Result, Term};

use super::network::Architecture;

const KEY: &str = "speech";

/// The JSON under [`KEY`] in the model's metadata, so a field is never renamed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Description {
    pub features: Settings,
    pub cutting: Cutting,
    pub network: Architecture,
}

impl Description {
    pub fn of(model: &Model) -> Result<Self> {
        let text = model.metadata.get(KEY).ok_or_else(|| {
            Error::invalid(format!("the model `{}` is not a speech recogniser", model.name))
                .with_help(format!("give a .sextant file that {} wrote", Term::Trainer("speech")))
        })?;
        let description: Self = serde_json::from_str(text).map_err(|cause| {
            Error::new(ErrorKind::Unsupported, format!("the recogniser's settings cannot be read: {cause}"))
                .with_help("upgrade Sextant to a version that reads them")
        })?;
        description.cutting.check().map(|()| description)
    }

    pub fn store(&self, model: &mut Model) -> Result<()> {
        let text = serde_json::to_string(self)
            .map_err(|cause| Error::invalid(format!("cannot describe the recogniser: {cause}")))?;
        model.metadata.insert(KEY.to_owned(), text);
        Ok(())
    }
}

/// The blank is the first class.
pub fn alphabet_of(model: &Model) -> Result<Alphabet> {
    match model.labels.split_first() {
        Some((blank, rest)) if blank.is_empty() && rest.iter().all(|label| label.chars().count() == 1) => {
            Alphabet::new(&rest.concat(), 0)
        }
        _ => Err(Error::invalid("the recogniser's labels are not a blank and then single characters")),
    }
}

/// Without the blank.
pub fn characters(alphabet: &Alphabet) -> impl Iterator<Item = char> {
    alphabet.characters().iter().flatten().copied()
}
