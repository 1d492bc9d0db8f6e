//! Running a model with a CTC loss on samples of any length, such as pictures of a line of text.

use sextant_graph::preprocessing::{Preprocessing, Resize};
use sextant_graph::{Error, Term, shape};
use sextant_train::sequences::Wiring;

use crate::{Image, Instance, Model, Result, Tensor, ctc};

/// How a model takes a line: at its own height, and as wide as that makes it.
pub(crate) struct LineFormat {
    steps: Preprocessing,
    pub channels: usize,
    pub height: usize,
}

impl LineFormat {
    pub fn of(graph: &sextant_graph::Model) -> Result<Self, Error> {
        let input = graph.image_input()?;
        let Some(&[_, channels, height, _]) = input.shape.as_deref() else {
            let name = graph.tensor_name(input.tensor);
            return Err(Error::shape(format!("the input `{name}` must state batch x channels x height x width"))
                .with_help("a line is scaled to that height, and keeps its proportions"));
        };
        let steps = Preprocessing { resize: None, crop: None, ..graph.preprocessing.clone().unwrap_or_default() };
        sextant_data::check_preprocessing(&steps, channels)?;
        Ok(Self { steps, channels, height })
    }

    pub fn prepare(&self, image: &sextant_data::Image) -> Result<Tensor, Error> {
        let (size, height) = (image.size(self.steps.exif), self.height);
        let width = ((size.width as f64 * height as f64 / size.height as f64).round() as usize).max(1);
        let steps = Preprocessing { resize: Some(Resize::Exact { width, height }), ..self.steps.clone() };
        sextant_data::prepare(image, &steps, self.channels)?.tensor.reshape(&[self.channels, height, width])
    }
}

impl Model {
    /// A picture of a line as one sample of this model: channels x height x width. It is scaled to the height of the
    /// model's input and keeps its proportions, in place of the preprocessing's resize and crop.
    pub fn prepare_line(&self, image: &Image) -> Result<Tensor> {
        LineFormat::of(&self.graph)?.prepare(&image.0)
    }
}

impl Instance {
    /// For each sample, the frames x classes that the model's [`CtcLoss`](crate::layers::CtcLoss) would be given, which
    /// [`ctc`] decodes. A sample has no batch axis, and its frames lie along its last. Samples are batched and padded
    /// to size classes as in training, so a new length seldom needs a new plan.
    pub fn sequence_logits(&self, samples: &[Tensor]) -> Result<Vec<Tensor>> {
        let graph = &self.model().graph;
        let frame = |sample: &Tensor| sample.shape().split_last().map(|(_, frame)| frame.to_vec());
        let checked = |(index, sample): (usize, &Tensor)| {
            if sample.is_empty() || frame(sample).is_none() || frame(sample) != frame(&samples[0]) {
                return Err(Error::shape(format!("sample {index} is {}", shape::text(sample.shape())))
                    .with_help("each needs at least one frame along its last axis, and only that axis may vary"));
            }
            sample.to_f32()
        };
        let samples = samples.iter().enumerate().map(checked).collect::<Result<Vec<_>, Error>>()?;
        let all =
            Wiring::of(graph)?.scores(&mut |_, inputs, wanted| self.runtime.run(inputs, wanted), graph, &samples)?;
        let tensors =
            all.into_iter().map(|one| Tensor::new(&[one.values.len() / one.classes, one.classes], one.values));
        tensors.collect::<Result<_, Error>>()
    }

    /// The text in a picture of one line, by greedy decoding with the model's [alphabet](Model::alphabet).
    pub fn read_line(&self, image: &Image) -> Result<String> {
        let alphabet = self.model().required_alphabet()?;
        let logits = self.sequence_logits(&[self.model().prepare_line(image)?])?;
        alphabet.decode(&ctc::greedy(&logits[0], alphabet.blank())?.labels())
    }
}

impl Model {
    pub(crate) fn required_alphabet(&self) -> Result<ctc::Alphabet> {
        let help = format!("train it on texts, or give it one with {}", Term::SetAlphabet);
        self.alphabet().ok_or_else(|| Error::invalid("the model has no alphabet").with_help(help))
    }
}
