//! ONNX models.

mod cases;
mod manual;
mod nodes;
mod sizes;
mod tuning;
mod writing;
