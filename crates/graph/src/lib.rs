//! Internal to Sextant: tensors, models, layers and their lowering to programs.
//!
//! A [`Model`] holds named layers and has no size baked in. [`lower`] turns it, for given input shapes, into a
//! [`Program`] of a few primitives. This crate knows nothing of devices or files.

mod demand;
mod error;
mod filler;
pub mod folding;
mod function;
mod gradient;
pub mod layers;
mod learning;
pub mod limits;
mod lowering;
mod model;
mod moments;
pub mod operators;
pub mod preprocessing;
pub mod primitive;
mod program;
mod random;
pub mod sequence;
pub mod shape;
mod stages;
mod tensor;
mod terms;
pub mod types;
mod value;
mod weight;

pub use demand::{Condition, Demand};
pub use error::{Error, ErrorKind, Location, Result};
pub use filler::{Fan, Filler};
pub use learning::{ClassInput, Learning, Training};
pub use lowering::{Lower, Lowering, TrainingProgram, lower, lower_for_training, lower_knowing};
pub use model::{Input, Layer, LayerId, Model, TensorId, nearest};
pub use program::{Extent, Node, NodeId, Output, Program, State};
pub use random::Init;
pub use stages::{Place, Stage};
pub use tensor::{DType, Element, Tensor};
pub use terms::{Interface, Term};
pub use value::{Graph, Operand, Value};
pub use weight::Weight;
