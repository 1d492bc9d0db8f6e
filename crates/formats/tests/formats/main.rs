//! The file formats, and the layers and published networks on every device.

mod arrays;
mod caffemodel;
mod cases;
mod deployed;
mod evaluation;
mod gradients;
mod invariant;
mod layers;
mod mutation;
mod prototxt;
mod published;
mod scratch;
