//! CUDA without a GPU: finding libraries, choosing among them, and the order of calls.

use std::path::Path;
use std::process::Command;

use sextant_drivers::{Api, Dialect, Geometry, list, open};
use sextant_graph::ErrorKind;

use crate::contract::{self, GEOMETRY, launch};
use crate::{assert_error, child, stubs};

/// With this folder as the library path, and none of the user's toolkits and wheels. A real NVRTC would call the stub
/// driver, and crash.
fn confined<'c>(command: &'c mut Command, folder: &Path) -> &'c mut Command {
    let ours = ["SEXTANT_CUDA_LIBRARY", "SEXTANT_NVRTC_LIBRARY"];
    let theirs = ["CUDA_PATH", "CUDA_HOME", "CONDA_PREFIX", "VIRTUAL_ENV", "PYTHONPATH", "PATH", "HOME"];
    ours.iter().chain(&theirs).fold(command, Command::env_remove).env("LD_LIBRARY_PATH", folder)
}

/// Runs a case in a child that has a driver with these settings, and these versions of NVRTC.
fn run_with(case: usize, driver: &[&str], compilers: &[(u32, u32)]) {
    let folder = tempfile::tempdir().unwrap();
    stubs::build("cuda", &folder.path().join("libcuda.so.1"), driver);
    // Files that do not load hide whatever this machine has on its library path.
    let name = |major| format!("libnvrtc.so.{major}{}", if major < 12 { ".2" } else { "" });
    for name in (10..=13).map(name).chain(["libnvrtc.so".into()]) {
        std::fs::write(folder.path().join(name), "").unwrap();
    }
    for &(major, minor) in compilers {
        stubs::build(
            "nvrtc",
            &folder.path().join(name(major)),
            &[&format!("MAJOR={major}"), &format!("MINOR={minor}")],
        );
    }
    child::run(case, |command| {
        let command = confined(command, folder.path());
        // A single compiler is named, so that a toolkit on this machine cannot stand in for it.
        match compilers {
            [] => command.env("SEXTANT_NVRTC_LIBRARY", folder.path().join("absent.so")),
            [(major, _)] => command.env("SEXTANT_NVRTC_LIBRARY", folder.path().join(name(*major))),
            _ => command,
        }
    });
}

fn with_driver(settings: &[&str], test: impl FnOnce()) {
    if child::case().is_some() { test() } else { run_with(0, settings, &[(13, 0)]) }
}

/// What the stub compiler makes for the first device.
fn compiled() -> String {
    String::from_utf8(open(Api::Cuda, 0).unwrap().compile("").unwrap()).unwrap().trim_end_matches('\0').into()
}

#[test]
fn the_calls_keep_the_contract() {
    with_driver(&[], || contract::check(Api::Cuda, 0));
}

#[test]
fn listing_makes_no_context() {
    with_driver(&["FORBID_CONTEXT"], || {
        let [found] = &list(Api::Cuda).unwrap()[..] else { panic!("the stub has one device") };
        assert_eq!((&*found.id, &*found.name, found.problem.is_none()), ("cuda:0", "Stub GPU", true));
        for part in ["sm_90", "1024 MiB", "CUDA 13.0", "/libcuda.so.1", "NVRTC 13.0", "/libnvrtc.so.13"] {
            assert!(found.details.iter().any(|(_, value)| value.contains(part)), "{part}: {:?}", found.details);
        }
        assert_error(open(Api::Cuda, 1), ErrorKind::Device, &["no device cuda:1"]);
    });
}

#[test]
fn limits_are_raised_or_reported() {
    with_driver(&[], || {
        let driver = open(Api::Cuda, 0).unwrap();
        assert_eq!((driver.properties().dialect, driver.properties().local_bytes), (Dialect::Cuda(90), 232_448));
        let binary = driver.compile("").unwrap();
        let load = |geometry| driver.load(&binary, "double_and_add", geometry);
        let memory = driver.allocate(1).unwrap();
        for local_bytes in [49_152 - 64, 49_152, 232_448 - 64] {
            let kernel = load(Geometry { local_bytes, ..GEOMETRY }).unwrap();
            driver.record(&[launch(&kernel, &[&memory], &[0, 0])]).unwrap();
        }
        assert_error(load(Geometry { local_bytes: 232_448, ..GEOMETRY }), ErrorKind::Limit, &["may have 232384"]);
        assert_error(load(Geometry { group_size: 512, ..GEOMETRY }), ErrorKind::Limit, &["may have 384"]);
    });
}

#[test]
fn failures_name_the_device_the_library_and_the_code() {
    with_driver(&["LAUNCH_STATUS=700"], || {
        let driver = open(Api::Cuda, 0).unwrap();
        let parts =
            ["cuda:0 (Stub GPU)", "4194304 bytes", "CUDA_ERROR_OUT_OF_MEMORY (2)", "CUDA 13.0", "/libcuda.so.1"];
        assert_error(driver.allocate(1 << 20), ErrorKind::Memory, &parts);
        assert_error(driver.load(b"damaged", "any", GEOMETRY), ErrorKind::Device, &["(200)", "the loader's log"]);
        assert_error(driver.run(&driver.record(&[]).unwrap(), 1), ErrorKind::Device, &["(700)", "a kernel failed"]);
    });
}

#[test]
fn an_unusable_driver_is_explained() {
    let cases: [(&str, &[&str]); 3] = [
        ("NO_GRAPH_LAUNCH", &["/libcuda.so.1 lacks the function cuGraphLaunch", "SEXTANT_CUDA_LIBRARY"]),
        ("VERSION=9020", &["/libcuda.so.1 supports CUDA 9.2", "10.0 or later", "install a current driver"]),
        ("INIT_STATUS=100", &["CUDA_ERROR_NO_DEVICE (100)", "CUDA_VISIBLE_DEVICES"]),
    ];
    if let Some(case) = child::case() {
        assert_error(list(Api::Cuda), ErrorKind::Device, cases[case].1);
        return assert_error(open(Api::Cuda, 0), ErrorKind::Device, cases[case].1);
    }
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("libcuda.so.1");
    for (case, (setting, _)) in cases.into_iter().enumerate() {
        stubs::build("cuda", &library, &[setting]);
        child::run(case, |command| command.env("SEXTANT_CUDA_LIBRARY", &library));
    }
}

#[test]
fn a_missing_library_is_named() {
    let cases = [(Api::Cuda, "SEXTANT_CUDA_LIBRARY"), (Api::OpenCl, "SEXTANT_OPENCL_LIBRARY")];
    if let Some(case) = child::case() {
        return assert_error(list(cases[case].0), ErrorKind::Device, &["cannot open", "/absent.so", cases[case].1]);
    }
    let folder = tempfile::tempdir().unwrap();
    for (case, (_, variable)) in cases.into_iter().enumerate() {
        child::run(case, |command| command.env(variable, folder.path().join("absent.so")));
    }
}

/// The driver's version, the device's architecture, and the versions of NVRTC that are installed.
type Machine = (u32, u32, &'static [(u32, u32)]);

fn run_on(case: usize, (version, architecture, compilers): Machine) {
    run_with(case, &[&format!("VERSION={version}"), &format!("ARCHITECTURE={architecture}")], compilers);
}

#[test]
fn the_right_nvrtc_is_chosen() {
    let cases: [(Machine, &str); 7] = [
        ((13000, 90, &[(13, 0), (12, 9)]), "cubin 13.0 --gpu-architecture=sm_90"),
        ((13000, 53, &[(13, 0), (12, 9)]), "cubin 12.9 --gpu-architecture=sm_53"),
        ((12020, 90, &[(13, 0), (12, 9)]), "cubin 12.9 --gpu-architecture=sm_90"),
        ((11040, 86, &[(13, 0), (12, 9), (11, 8)]), "cubin 11.8 --gpu-architecture=sm_86"),
        ((13000, 110, &[(12, 9)]), "ptx 12.9 --gpu-architecture=compute_90"),
        ((10020, 53, &[(10, 2)]), "ptx 10.2 --gpu-architecture=compute_53"),
        ((12020, 86, &[(10, 2)]), "ptx 10.2 --gpu-architecture=compute_75"),
    ];
    match child::case() {
        Some(case) => assert_eq!(compiled(), cases[case].1),
        None => cases.into_iter().enumerate().for_each(|(case, (machine, _))| run_on(case, machine)),
    }
}

#[test]
fn an_unsuitable_nvrtc_is_explained() {
    let cases: [(Machine, &[&str]); 5] = [
        ((12020, 90, &[]), &["cannot open NVRTC", "/absent.so", "nvidia-cuda-nvrtc-cu12"]),
        ((13000, 53, &[(13, 0)]), &["NVRTC 13.0", "/libnvrtc.so.13", "sm_53", "needs NVRTC 12", "nvrtc-cu12"]),
        ((12020, 90, &[(13, 0)]), &["NVRTC 13.0", "/libnvrtc.so.13", "for the driver", "12.2 or older", "nvrtc-cu12"]),
        ((12020, 110, &[(12, 9)]), &["NVRTC 12.9", "for the driver", "12.2 or older"]),
        ((12020, 53, &[(9, 2)]), &["NVRTC 9.2", "too old", "10.0 or later", "CUDA 12 toolkit"]),
    ];
    let Some(case) = child::case() else {
        return cases.into_iter().enumerate().for_each(|(case, (machine, _))| run_on(case, machine));
    };
    let problem = list(Api::Cuda).unwrap().remove(0).problem;
    assert_error(problem.map_or(Ok(()), Err), ErrorKind::Device, cases[case].1);
    assert_error(open(Api::Cuda, 0), ErrorKind::Device, cases[case].1);
}

#[test]
fn nvrtc_is_found_in_the_toolkit_folder_and_in_pips() {
    if child::case().is_some() {
        return assert_eq!(compiled(), "cubin 13.7 --gpu-architecture=sm_110");
    }
    let folder = tempfile::tempdir().unwrap();
    let inside = |name: &str| folder.path().join(name);
    let places = [
        ("CUDA_PATH", "toolkit", "lib64"),
        ("CUDA_HOME", "jetson", "targets/aarch64-linux/lib"),
        ("VIRTUAL_ENV", "venv", "lib/python3.12/site-packages/nvidia/cu13/lib"),
        ("PYTHONPATH", "target", "nvidia/cuda_nvrtc/lib"),
    ];
    stubs::build("cuda", &inside("libcuda.so.1"), &["ARCHITECTURE=110"]);
    // These come first, and must lose: one does not load, and the others make only PTX for this device.
    std::fs::write(inside("libnvrtc.so.13"), "").unwrap();
    for name in ["libnvrtc.so.12", "libnvrtc.so"] {
        stubs::build("nvrtc", &inside(name), &["MAJOR=12", "MINOR=9"]);
    }
    for (variable, root, within) in places {
        std::fs::create_dir_all(inside(root).join(within)).unwrap();
        stubs::build("nvrtc", &inside(root).join(within).join("libnvrtc.so.13"), &["MAJOR=13", "MINOR=7"]);
        child::run(0, |command| confined(command, folder.path()).env(variable, inside(root)));
    }
}
