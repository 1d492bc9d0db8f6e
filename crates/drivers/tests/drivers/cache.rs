//! The disk cache, over a driver whose "binary" is its fingerprint and the source.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use sextant_drivers::{Dialect, Driver, Geometry, Handle, KernelCache, Launch, Properties};
use sextant_graph::{Error, ErrorKind, Result};

use crate::assert_error;
use crate::contract::GEOMETRY;

struct Echo {
    properties: Properties,
    /// A binary holds this, and the driver refuses one that holds another.
    format: u8,
}

fn driver(fingerprint: &str) -> Echo {
    let properties = Properties {
        id: "echo:0".into(),
        name: "Echo".into(),
        fingerprint: fingerprint.into(),
        dialect: Dialect::OpenCl,
        is_gpu: false,
        compute_units: 1,
        max_group_size: 64,
        local_bytes: 0,
        fast_local_memory: false,
        tensor_cores: sextant_drivers::TensorCores::None,
        max_iterations: usize::MAX,
        memory_bytes: 0,
        max_buffer_bytes: 0,
    };
    Echo { properties, format: 1 }
}

impl Driver for Echo {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        assert!(self.properties.max_group_size > 0, "compiling again cannot lift a limit");
        Ok([&[self.format], self.properties.fingerprint.as_bytes(), b"/", source.as_bytes()].concat())
    }

    fn load(&self, binary: &[u8], _: &str, geometry: Geometry) -> Result<Handle> {
        if binary[0] != self.format {
            return Err(Error::new(ErrorKind::Device, "another format"));
        }
        if geometry.group_size > self.properties.max_group_size {
            return Err(Error::new(ErrorKind::Limit, "too many work-items"));
        }
        Ok(Arc::new(binary.to_vec()))
    }

    fn allocate(&self, _: usize) -> Result<Handle> {
        unreachable!()
    }

    fn write(&self, _: &Handle, _: usize, _: &[f32]) -> Result<()> {
        unreachable!()
    }

    fn read(&self, _: &Handle, _: usize, _: &mut [f32]) -> Result<()> {
        unreachable!()
    }

    fn record(&self, _: &[Launch]) -> Result<Handle> {
        unreachable!()
    }

    fn run(&self, _: &Handle, _: usize) -> Result<()> {
        unreachable!()
    }
}

/// Whether a new process would compile `source`. Either way it must get the right kernel.
fn compiles(folder: &Path, driver: &Echo, source: &str) -> bool {
    let (kernel, compiled) = KernelCache::new(Some(folder.into())).load(driver, source, "entry", GEOMETRY).unwrap();
    assert_eq!(kernel.downcast_ref(), Some(&driver.compile(source).unwrap()));
    compiled
}

fn files(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn only_the_same_source_on_the_same_driver_hits() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("made/on/demand");
    let keys = [("a", "bc"), ("ab", "c"), ("a", "bd"), ("upgraded", "bc")];
    for expected in [true, false] {
        for (fingerprint, source) in keys {
            assert_eq!(compiles(&folder, &driver(fingerprint), source), expected, "{fingerprint}, {source}");
        }
    }
    let none = KernelCache::new(None);
    assert!((0..2).all(|_| none.load(&driver("a"), "bc", "entry", GEOMETRY).unwrap().1));
}

#[test]
fn a_damaged_file_is_replaced() {
    let (folder, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (folder, driver) = (folder.path(), driver("a"));
    compiles(folder, &driver, "source");
    compiles(other.path(), &driver, "another source");
    let file = files(folder).remove(0);
    let whole = fs::read(&file).unwrap();
    let cut = (0..whole.len()).map(|len| whole[..len].to_vec());
    let flipped = (0..whole.len()).map(|at| [&whole[..at], &[whole[at] ^ 1], &whole[at + 1..]].concat());
    let misplaced = fs::read(&files(other.path())[0]).unwrap();
    for damaged in cut.chain(flipped).chain([misplaced]) {
        fs::write(&file, damaged).unwrap();
        assert!(compiles(folder, &driver, "source") && !compiles(folder, &driver, "source"));
    }
}

#[test]
fn a_refused_binary_is_compiled_again_but_a_limit_is_not() {
    let folder = tempfile::tempdir().unwrap();
    compiles(folder.path(), &driver("a"), "source");
    let mut changed = Echo { format: 2, ..driver("a") };
    assert!(compiles(folder.path(), &changed, "source") && !compiles(folder.path(), &changed, "source"));
    changed.properties.max_group_size = 0;
    let loaded = KernelCache::new(Some(folder.path().into())).load(&changed, "source", "entry", GEOMETRY);
    assert_error(loaded, ErrorKind::Limit, &["too many"]);
}

/// Permissions do not stop root, so the obstacles are a file where the folder should be, and the reverse.
#[test]
fn an_unwritable_cache_costs_time_only() {
    let (folder, driver) = (tempfile::tempdir().unwrap(), driver("a"));
    compiles(folder.path(), &driver, "source");
    let file = files(folder.path()).remove(0);
    assert!((0..2).all(|_| compiles(&file, &driver, "source")));
    fs::remove_file(&file).unwrap();
    fs::create_dir(&file).unwrap();
    assert!((0..2).all(|_| compiles(folder.path(), &driver, "source")));
    assert_eq!(files(folder.path()), [file]);
}

#[test]
fn writers_may_race() {
    let (folder, driver) = (tempfile::tempdir().unwrap(), driver("a"));
    let sources: Vec<_> = (0..40).map(|number| format!("{number} ").repeat(2000)).collect();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| sources.iter().filter(|source| compiles(folder.path(), &driver, source)).count());
        }
    });
    assert!(sources.iter().all(|source| !compiles(folder.path(), &driver, source)));
    assert_eq!(files(folder.path()).len(), sources.len());
}

#[test]
fn the_least_recently_used_files_go_first() {
    let (folder, driver) = (tempfile::tempdir().unwrap(), driver("a"));
    let age =
        |file: &File, days: u64| file.set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
    compiles(folder.path(), &driver, "old but used");
    age(&File::options().write(true).open(&files(folder.path())[0]).unwrap(), 9);
    // The name, the size in MiB, the age in days, and whether it stays.
    let cases = [
        (format!("{}.kernel", "a".repeat(64)), 300, 1, true),
        (format!("{}.kernel", "b".repeat(64)), 300, 2, false),
        (format!("{}.1-0.partial", "c".repeat(64)), 0, 1, false),
        (format!("{}.1-0.partial", "d".repeat(64)), 0, 0, true),
        ("notes.kernel".into(), 0, 5, true),
    ];
    for (name, size, days, _) in &cases {
        let file = File::create(folder.path().join(name)).unwrap();
        file.set_len(size << 20).unwrap();
        age(&file, *days);
    }
    assert!(!compiles(folder.path(), &driver, "old but used"));
    assert!(compiles(folder.path(), &driver, "new"));
    assert!(!compiles(folder.path(), &driver, "old but used"));
    for (name, _, _, stays) in cases {
        assert_eq!(folder.path().join(&name).exists(), stays, "{name}");
    }
}
