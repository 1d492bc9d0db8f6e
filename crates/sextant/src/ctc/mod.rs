//! Connectionist temporal classification as plain functions: the loss and its gradient, decoding, forced alignment and
//! error rates. They need no model. [`CtcLoss`](crate::layers::CtcLoss) is the same loss as a layer.
//!
//! Logits are scores before the softmax; log probabilities serve as well. A *label* is a class other than the blank,
//! and every score that is returned is a natural logarithm.
//!
//! ```
//! use sextant::{Device, Tensor, ctc};
//!
//! // Three frames of one sample, over a blank, `a` and `b`.
//! let logits = Tensor::new(&[3, 1, 3], vec![0f32, 4., 0., 4., 0., 0., 0., 0., 4.])?;
//! let labels = Tensor::new(&[1, 2], vec![1, 2])?;
//! let found = ctc::loss(&logits, &labels, &[3], &[2], 0, &Device::open("cpu")?)?;
//! assert!(found.losses[0] < 0.2 && found.gradient.shape() == [3, 1, 3]);
//!
//! let alphabet = ctc::Alphabet::new("ab", 0)?;
//! assert_eq!(alphabet.decode(&ctc::greedy(&logits, 0)?.labels())?, "ab");
//! # Ok::<(), sextant::Error>(())
//! ```

mod alphabet;
mod beam;
#[cfg(feature = "cli")]
pub(crate) mod lent;
mod loss;
mod paths;

pub use alphabet::{Alphabet, error_rates};
pub use beam::{Beam, Language, LanguageModel, beam_search, read_words};
pub use loss::{Loss, Losses, loss};
pub use paths::{Alignment, align, greedy, split};
pub use sextant_decoding::{ErrorCount, ErrorRates, Hypothesis, LabelSpan, WordSpan};
