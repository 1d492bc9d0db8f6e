//! ONNX models.

mod cases;
mod manual;
mod nodes;
mod tuning;
mod writing;
