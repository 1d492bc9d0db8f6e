//! The real NVRTC, which needs no GPU.

use sextant_drivers::Nvrtc;
use sextant_graph::ErrorKind;

use crate::assert_error;
use crate::contract::{CUDA_PRELUDE, KERNELS};

fn open() -> Option<Nvrtc> {
    Nvrtc::open().inspect_err(|error| sextant_testing::skip(&format!("NVRTC ({error})"))).ok()
}

#[test]
fn threads_compile_cubins_for_each_architecture() {
    let Some(nvrtc) = &open() else { return };
    std::thread::scope(|scope| {
        for architecture in [53, 75, 90] {
            scope.spawn(move || {
                let guard = format!("static_assert(__CUDA_ARCH__ == {architecture}0, \"the wrong architecture\");");
                match nvrtc.compile(&format!("{guard}{CUDA_PRELUDE}{KERNELS}"), architecture) {
                    Ok(cubin) => assert!(cubin.starts_with(b"\x7fELF")),
                    Err(error) if error.message().contains("too new for an sm_53") => sextant_testing::skip("NVRTC 12"),
                    Err(error) => panic!("{error}"),
                }
            });
        }
    });
}

#[test]
fn a_newer_device_gets_ptx() {
    let Some(nvrtc) = open() else { return };
    let ptx = String::from_utf8(nvrtc.compile(&format!("{CUDA_PRELUDE}{KERNELS}"), 990).unwrap()).unwrap();
    assert!(ptx.contains(".entry reverse_groups") && ptx.ends_with('\0'));
}

#[test]
fn errors_hold_the_log() {
    let Some(nvrtc) = open() else { return };
    let broken = nvrtc.compile("__global__ void broken(float* x) { x[0] = undeclared_name; }", 75);
    assert_error(broken, ErrorKind::Device, &["NVRTC_ERROR_COMPILATION", "sm_75", "undeclared_name"]);
    assert_error(nvrtc.compile("a\0b", 75), ErrorKind::Invalid, &["NUL"]);
}
