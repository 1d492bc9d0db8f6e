//! Internal to Sextant: tensors, models, layers and their lowering to programs.
//!
//! A [`Model`] holds named layers and has no size baked in. [`lower`] turns it, for given input shapes, into a
//! [`Program`] of a few primitives. This crate knows nothing of devices or files.

mod error;
mod gradient;
pub mod layers;
pub mod limits;
mod lowering;
mod model;
mod moments;
pub mod preprocessing;
pub mod primitive;
mod program;
mod random;
pub mod shape;
mod stages;
mod tensor;
mod value;
mod weight;

pub use error::{Error, ErrorKind, Location, Result};
pub use lowering::{Lower, Lowering, lower};
pub use model::{Input, Layer, LayerId, Model, TensorId};
pub use program::{Extent, Node, NodeId, Output, Program};
pub use random::Init;
pub use stages::Stage;
pub use tensor::{DType, Element, Tensor};
pub use value::{Graph, Operand, Value};
pub use weight::Weight;
