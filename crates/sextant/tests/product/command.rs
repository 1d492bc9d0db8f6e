//! Runs the binary in a folder of its own, on files that the tests write.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use sextant::{Image, Tensor};
use sextant_formats::npy;
use tempfile::TempDir;

/// Scores an image by the mean of each channel, and so needs no weights.
pub const CHANNEL_MEANS: &str = r#"
name: "means"
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: [1, 3, 4, 6] } } }
layer { name: "means" type: "Pooling" bottom: "data" top: "means" pooling_param { pool: AVE global_pooling: true } }
"#;

/// A network whose weights fit only one size of image.
pub const FULLY_CONNECTED: &str = r#"
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: [1, 3, 4, 4] } } }
layer { name: "fc" type: "InnerProduct" bottom: "data" top: "fc" inner_product_param { num_output: 5 } }
"#;

/// A working folder and a cache that no other test shares. It holds `means.prototxt` and `fc.prototxt`.
pub struct Sandbox(TempDir);

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        sandbox.write("means.prototxt", CHANNEL_MEANS);
        sandbox.write("fc.prototxt", FULLY_CONNECTED);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn place(&self, name: &str) -> PathBuf {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        self.path(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.place(name), content).unwrap();
    }

    /// Writes an image of one colour.
    pub fn image(&self, name: &str, [width, height]: [usize; 2], colour: [u8; 3]) {
        Image::from_rgb(width, height, colour.repeat(width * height)).unwrap().save(self.place(name)).unwrap();
    }

    /// Writes a `.npy` file of `f32`.
    pub fn array(&self, name: &str, shape: &[usize], values: &[f32]) {
        let extents: String = shape.iter().map(|extent| format!("{extent},")).collect();
        let header = format!("{:117}\n", format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({extents})}}"));
        let data: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.write(name, [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &data].concat());
    }

    /// One array of a `.npz` file.
    pub fn saved(&self, file: &str, name: &str) -> Tensor {
        npy::read_archive(&self.path(file)).unwrap().into_iter().find(|(key, _)| key == name).unwrap().1
    }

    /// The binary with these arguments, split at spaces. It runs on the CPU, and may not download.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sextant"));
        command.args(arguments.split(' ').filter(|word| !word.is_empty())).current_dir(self.0.path());
        command.env("SEXTANT_CACHE_DIR", self.path("cache")).env("SEXTANT_OFFLINE", "1").env("SEXTANT_DEVICE", "cpu");
        command.env_remove("SEXTANT_THREADS").stdin(Stdio::null());
        command
    }

    /// As [`Self::command`], under a limit of the shell's `ulimit`, such as `-f 8`.
    #[cfg(unix)]
    pub fn limited(&self, limit: &str, arguments: &str) -> Command {
        let (binary, mut shell) = (self.command(arguments), Command::new("sh"));
        shell.args(["-c", &format!(r#"ulimit {limit} && exec "$0" "$@""#)]);
        shell.arg(binary.get_program()).args(binary.get_args()).current_dir(self.0.path());
        shell.envs(binary.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    /// As [`Self::run`], followed by paths, which may hold spaces.
    pub fn run_with(&self, arguments: &str, paths: &[&dyn AsRef<OsStr>]) -> Outcome {
        Outcome::of(self.command(arguments).args(paths))
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self
    }

    /// Checks the exit status, and that standard error says `text`.
    #[track_caller]
    pub fn failed(self, status: i32, text: &str) -> Self {
        assert!(self.status == Some(status) && self.stderr.contains(text), "expected {status} and {text:?}: {self:#?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

/// The number under `key` in each object of a list.
pub fn numbers(list: &Value, key: &str) -> Vec<f32> {
    list.as_array().unwrap().iter().map(|entry| entry[key].as_f64().unwrap() as f32).collect()
}

/// Whether `sextant devices` lists a usable device of this API.
pub fn is_usable(api: &str) -> bool {
    let devices = Sandbox::new().run("devices --json").succeeded().json();
    let mut devices = devices.as_array().unwrap().iter();
    devices.any(|device| device["id"].as_str().unwrap().starts_with(api) && device["usable"] == true)
}
