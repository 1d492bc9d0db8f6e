//! The file formats, and the layers and published networks on every device.

mod arrays;
mod caffemodel;
mod cases;
mod deployed;
mod evaluation;
mod gradients;
mod invariant;
mod kept;
mod layers;
mod mutation;
mod native;
mod prototxt;
mod published;
mod scratch;
mod snapshots;
mod solver;
mod streams;
mod training;
