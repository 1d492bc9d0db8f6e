//! Real OpenCL implementations that need no GPU.

use std::path::Path;
use std::sync::Arc;

use sextant_drivers::{Api, Driver, Geometry};
use sextant_graph::ErrorKind;

use crate::contract::{self, GEOMETRY, launch};
use crate::{assert_error, child};

const POCL: &str = "/etc/OpenCL/vendors/pocl.icd";
const OCLGRIND: &str = "/usr/lib/oclgrind/liboclgrind-rt-icd.so";

/// Runs `test` in a child that sees only the driver in `vendor`, and returns its standard error.
fn with_driver(vendor: &str, settings: &[(&str, &str)], test: impl FnOnce(Arc<dyn Driver>)) -> String {
    if child::case().is_some() {
        test(sextant_drivers::open(Api::OpenCl, 0).unwrap());
    } else if Path::new(vendor).exists() {
        return child::run(0, |command| command.env("OCL_ICD_VENDORS", vendor).envs(settings.iter().copied()));
    } else {
        sextant_testing::skip(vendor);
    }
    String::new()
}

#[test]
fn pocl_keeps_the_contract_and_prints_nothing() {
    assert_eq!(with_driver(POCL, &[], |_| contract::check(Api::OpenCl, 0)), "");
}

#[test]
fn oclgrind_keeps_the_contract_and_finds_no_fault() {
    let checks = [("OCLGRIND_DATA_RACES", "1")];
    let test = |driver: Arc<dyn Driver>| {
        assert!(!driver.properties().is_gpu);
        contract::check(Api::OpenCl, 0);
    };
    assert_eq!(with_driver(OCLGRIND, &checks, test), "");
}

/// Apart from the contract, because this check of Oclgrind's crashes on a write from any thread but the one that opened
/// the device.
#[test]
fn oclgrind_finds_nothing_uninitialised() {
    let test = |driver: Arc<dyn Driver>| {
        contract::launches_run_in_order(&*driver, &driver.compile(&contract::source(&*driver)).unwrap(), 3);
    };
    assert_eq!(with_driver(OCLGRIND, &[("OCLGRIND_UNINITIALIZED", "1")], test), "");
}

#[test]
fn a_device_is_described() {
    with_driver(POCL, &[("POCL_MAX_WORK_GROUP_SIZE", "64")], |driver| {
        let (device, found) = (driver.properties(), sextant_drivers::list(Api::OpenCl).unwrap());
        assert_eq!((device.max_group_size, device.is_gpu, device.fast_local_memory), (64, false, false));
        assert_eq!((found[0].id.as_str(), &found[0].name), ("opencl:0", &device.name));
        let (_, library) = found[0].details.iter().find(|(name, _)| name == "library").unwrap();
        assert!(Path::new(library).is_file(), "{library}");
        assert_error(sextant_drivers::open(Api::OpenCl, 9), ErrorKind::Device, &["no device opencl:9", "opencl:0"]);
    });
}

#[test]
fn errors_hold_the_code_and_the_log() {
    with_driver(POCL, &[], |driver| {
        let broken = driver.compile("__kernel void broken(__global float* x) { x[0] = undeclared_name; }");
        let parts = ["opencl:0", "CL_BUILD_PROGRAM_FAILURE (-11)", "libOpenCL", "undeclared_name"];
        assert_error(broken, ErrorKind::Device, &parts);
        let kernel =
            driver.load(&driver.compile(&contract::source(&*driver)).unwrap(), "double_and_add", GEOMETRY).unwrap();
        assert_error(driver.record(&[launch(&kernel, &[], &[1])]), ErrorKind::Invalid, &["takes 3 arguments"]);
    });
}

#[test]
fn declared_local_memory_counts() {
    with_driver(OCLGRIND, &[("OCLGRIND_LOCAL_MEM_SIZE", "40")], |driver| {
        let binary = driver.compile(&contract::source(&*driver)).unwrap();
        let loaded = driver.load(&binary, "reverse_groups", Geometry { local_bytes: 0, ..GEOMETRY });
        assert_error(loaded, ErrorKind::Limit, &["needs 48 bytes of local memory", "40"]);
    });
}

#[test]
fn a_loader_without_drivers_says_so() {
    if child::case().is_some() {
        assert_error(sextant_drivers::list(Api::OpenCl), ErrorKind::Device, &["libOpenCL", "finds no OpenCL driver"]);
    } else if Path::new(POCL).exists() {
        let empty = tempfile::tempdir().unwrap();
        child::run(0, |command| command.env("OCL_ICD_VENDORS", empty.path()).env_remove("OCL_ICD_FILENAMES"));
    } else {
        sextant_testing::skip("an OpenCL loader");
    }
}
