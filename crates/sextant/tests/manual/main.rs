//! The manual is followed as a reader would follow it: each page in an empty folder, from top to bottom.
//!
//! | A block of | Is |
//! |---|---|
//! | `sh` | run, and must exit with 0, or with N if it is marked `sh status=N` |
//! | `output` | held against what the block before printed |
//! | `rust` | compiled, and run after the page's commands; each goes on from those above it |
//! | `python` | run where its modules are installed, and else only compiled |
//!
//! `exemptions.rs` lists all that is not run as it is written.
#![cfg(unix)]

mod exemptions;
mod folder;
mod markdown;
mod output;
mod reader;
mod references;
mod stand_ins;

/// A test for each page, with the files that it takes the reader to have, or to download.
macro_rules! pages {
    ($($test:ident: $path:literal $given:tt;)*) => {
        const FOLLOWED: &[&str] = &[$($path),*];

        $(#[test]
        fn $test() {
            reader::follow(stringify!($test), $path, &$given, sextant_snippets::rust_of!($path));
        })*
    };
}

pages! {
    readme: "README.md" ["resnet18", "photo.jpg", "clock.png"];
    architecture: "docs/architecture.md" [];
    caffe: "docs/caffe.md" ["MNIST", "photo.jpg", "squeezenet_v1.1.prototxt", "solver.prototxt", "deploy.prototxt"];
    checks: "docs/checks.md" [];
    clusters: "docs/clusters.md" ["resnet18", "photos"];
    commands: "docs/commands.md" [
        "resnet18", "photo.jpg", "photos", "holiday", "held-out", "MNIST", "squeezenet_v1.1.prototxt", "ssd.prototxt",
        "solver.prototxt", "deploy.prototxt", "x.npy"
    ];
    compare: "docs/compare.md" [
        "resnet18", "photo.jpg", "deploy.prototxt", "x.npy", "model.onnx", "other.npz", "the frameworks' tensors"
    ];
    data: "docs/data.md" [];
    devices: "docs/devices.md" [];
    file_format: "docs/file-format.md" [];
    forecasting: "docs/forecasting.md" [];
    images: "docs/images.md" [];
    layers: "docs/layers.md" [];
    library: "docs/library.md" ["resnet18", "photo.jpg", "photos", "squeezenet_v1.1.prototxt", "deploy.prototxt"];
    onnx: "docs/onnx.md" ["photo.jpg", "photos", "model.onnx", "inputs.npz"];
    platforms: "docs/platforms.md" [];
    precision: "docs/precision.md" ["resnet18", "photo.jpg", "photos"];
    running: "docs/running.md" ["resnet18", "photo.jpg"];
    sequences: "docs/sequences.md" ["3gram.arpa"];
    speech: "docs/speech.md" ["fsdd"];
    training: "docs/training.md" ["MNIST", "resnet18", "photo.jpg", "photos"];
    tuning: "docs/tuning.md" ["photo.jpg", "deploy.prototxt"];
    weights: "docs/weights.md" ["resnet18", "photo.jpg", "model.safetensors"];
}
