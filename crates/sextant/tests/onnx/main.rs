//! ONNX models.

mod cases;
mod manual;
mod nodes;
mod writing;
