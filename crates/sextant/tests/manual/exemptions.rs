//! All that the manual shows and this test does not run as it is written.

/// Pages that other tests follow (`python/tests`, `crates/capi/tests`), or whose commands are benchmarks.
pub const ELSEWHERE: [&str; 5] =
    ["docs/c.md", "docs/performance.md", "docs/python-training.md", "docs/python.md", "docs/pytorch.md"];

/// The page, and how a command or a block of code there begins that cannot run in a test.
pub const UNRUN: &[(&str, &str)] = &[
    // `.ci/packages` and `.ci/platforms` run these.
    ("README.md", "cargo test --workspace"),
    ("README.md", "cargo install"),
    ("README.md", "pip install ."),
    ("README.md", "pip install '.[cuda]'"),
    ("README.md", "tools/release"),
    ("docs/platforms.md", "tools/release"),
    // They are tests themselves.
    ("docs/caffe.md", "python crates/sextant/tests/product/check_files.py"),
    ("docs/checks.md", "SEXTANT_TEST_FULL=1 cargo test"),
    ("docs/commands.md", "python crates/sextant/tests/product/check_networks.py"),
    // `python/tests` runs it.
    ("README.md", "import numpy"),
    // They download, or use what was downloaded.
    ("docs/devices.md", "pip install"),
    ("docs/onnx.md", "pip download"),
    ("docs/onnx.md", "unzip"),
    ("docs/onnx.md", "cargo run --release --example read_text"),
    ("docs/platforms.md", "pip install"),
    ("docs/platforms.md", "rustup target add"),
    ("docs/speech.md", "git clone"),
    ("docs/training.md", "curl"),
    // They copy to another machine.
    ("docs/platforms.md", "scp"),
    ("docs/platforms.md", "ssh -t board"),
    ("docs/platforms.md", "adb push"),
    // They need Caffe, MXNet or Mocha, none of which is kept up.
    ("docs/compare.md", "import caffe"),
    ("docs/weights.md", "mx.onnx.export_model"),
    ("docs/weights.md", "import mxnet"),
    ("docs/weights.md", "using HDF5, JLD"),
    ("docs/weights.md", "import h5py"),
];

/// Words of a command, and what stands for them: this build, this machine and its CPU.
pub const REPLACED: [(&str, &str); 7] = [
    ("cargo run --release -- ", "sextant "),
    ("ssh board sextant", "sextant"),
    ("adb shell -T /data/local/tmp/sextant", "sextant"),
    ("--device cuda", "--device cpu"),
    ("--device opencl", "--device cpu"),
    (" -gpu 0", ""),
    (" -gpu all", ""),
];

/// The pattern of the words in an output that follow from the processor, the date, or real weights and data.
pub const VARYING: &str = r"avx2/\w+|I0314|Egyptian cat|tabby, tabby cat|seven";

pub fn is_unrun(page: &str, text: &str) -> bool {
    UNRUN.iter().any(|&(own, start)| own == page && text.trim_start().starts_with(start))
}
