//! The file formats and the layers, on the reference.

mod arrays;
mod caffemodel;
mod cases;
mod evaluation;
mod layers;
mod mutation;
mod prototxt;
mod published;
mod scratch;
