//! OpenCL drivers with faults and habits that the installed ones lack.

use sextant_drivers::{Api, Geometry, Handle, list, open};
use sextant_graph::{ErrorKind, Result};

use crate::contract::{GEOMETRY, launch};
use crate::{assert_error, child, stubs};

/// The stub's settings, and what to try on it.
type Case = (&'static [&'static str], fn());

/// Loads a kernel as a first start does, and then as a later one does.
fn load_twice() {
    let [first, later] = [(); 2].map(|()| open(Api::OpenCl, 0).unwrap());
    let binary = first.compile("source").unwrap();
    first.load(&binary, "entry", GEOMETRY).unwrap();
    later.load(&binary, "entry", GEOMETRY).unwrap();
}

fn load_512_items() -> Result<Handle> {
    let driver = open(Api::OpenCl, 0)?;
    driver.load(&driver.compile("source")?, "entry", Geometry { group_size: 512, ..GEOMETRY })
}

fn run() -> Result<()> {
    let driver = open(Api::OpenCl, 0)?;
    let kernel = driver.load(&driver.compile("source")?, "entry", GEOMETRY)?;
    driver.run(&driver.record(&[launch(&kernel, &[], &[])])?, 1)
}

#[test]
fn odd_drivers_are_coped_with() {
    let cases: [Case; 9] = [
        (&["BUILDS=0", "SPLITS_LIST"], || {
            list(Api::OpenCl).unwrap();
            assert_eq!(std::env::var("OCL_ICD_FILENAMES").unwrap(), "a.so:b.so:c.so");
        }),
        (&["BUILDS=1"], load_twice),
        (&["BUILDS=2", "BINARY_STATUS=-42"], load_twice),
        (&["BUILDS=2", "BINARY_BYTES=0"], load_twice),
        (&["BUILDS=1"], || assert_error(load_512_items(), ErrorKind::Limit, &["needs 512", "may have 256"])),
        (&["BUILDS=1", "VENDOR=0x10DE"], || drop(load_512_items().unwrap())),
        (&["BUILDS=1", "LAUNCH_STATUS=-5"], || {
            assert_error(run(), ErrorKind::Device, &["opencl:0", "`entry`", "CL_OUT_OF_RESOURCES (-5)", "/stub.so"]);
        }),
        (&["BUILDS=1", "LAUNCH_STATUS=-4"], || assert_error(run(), ErrorKind::Memory, &["ALLOCATION_FAILURE"])),
        (&["BUILDS=0", "NO_FINISH"], || {
            assert_error(list(Api::OpenCl), ErrorKind::Device, &["/stub.so lacks the function clFinish"]);
        }),
    ];
    if let Some(case) = child::case() {
        return cases[case].1();
    }
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("stub.so");
    for (case, (settings, _)) in cases.into_iter().enumerate() {
        stubs::build("opencl", &library, settings);
        child::run(case, |command| {
            command.env("SEXTANT_OPENCL_LIBRARY", &library).env("OCL_ICD_FILENAMES", "a.so:b.so:c.so")
        });
    }
}
