//! cuBLASLt's matrix product, in plain `f32` arithmetic.

use std::ffi::{c_int, c_void};
use std::ptr::null;
use std::sync::Arc;

use sextant_graph::Result;

use super::binding::{Address, Status};
use super::vendors::{self, Descriptor, Enqueue, Provider};
use crate::Convolution;
use crate::library::{Raw, call, functions};

const FLOAT: c_int = 0;
const COMPUTE_32F: c_int = 68;
/// In floats.
const WORKSPACE: usize = 1 << 20;

functions! {
    Functions {
        fn cublasLtCreate(handle: *mut Raw) -> Status;
        fn cublasLtMatmulDescCreate(product: *mut Raw, compute: c_int, scale: c_int) -> Status;
        fn cublasLtMatmulDescDestroy(product: Raw) -> Status;
        fn cublasLtMatrixLayoutCreate(layout: *mut Raw, kind: c_int, rows: u64, columns: u64, pitch: i64) -> Status;
        fn cublasLtMatrixLayoutDestroy(layout: Raw) -> Status;
        fn cublasLtMatmul(
            handle: Raw, product: Raw, alpha: *const f32, a: Address, a_layout: Raw, b: Address, b_layout: Raw,
            beta: *const f32, c: Address, c_layout: Raw, d: Address, d_layout: Raw, algorithm: *const c_void,
            workspace: Address, bytes: usize, stream: Raw,
        ) -> Status;
    }
}

/// Its handle is never destroyed, as the context is not.
pub struct CublasLt {
    functions: Functions,
    title: String,
    handle: Raw,
}

pub const VARIABLE: &str = "SEXTANT_CUBLASLT_LIBRARY";

pub fn find() -> Result<(crate::library::Library, String)> {
    let names: &[&str] = if cfg!(windows) {
        &["cublasLt64_13.dll", "cublasLt64_12.dll"]
    } else {
        &["libcublasLt.so.13", "libcublasLt.so.12"]
    };
    vendors::find(("cuBLASLt", VARIABLE, "cublasLtGetProperty"), names, 12..=13)
}

impl CublasLt {
    pub fn open() -> Result<Self> {
        let (library, title) = find()?;
        let (opened, mut handle) =
            (Self { functions: Functions::bind(&library)?, title, handle: Raw::NULL }, Raw::NULL);
        // SAFETY: it writes one handle.
        unsafe { call!(opened, cublasLtCreate(&mut handle)) }?;
        Ok(Self { handle, ..opened })
    }

    fn functions(&self) -> &Functions {
        &self.functions
    }

    fn check(&self, action: &str, status: Status) -> Result<()> {
        vendors::check(&self.title, action, status)
    }

    /// A column-major one without gaps.
    fn matrix(&self, rows: usize, columns: usize) -> Result<Descriptor> {
        // SAFETY: the two functions belong together.
        unsafe {
            let create =
                |raw| call!(self, cublasLtMatrixLayoutCreate(raw, FLOAT, rows as u64, columns as u64, rows as i64));
            Descriptor::new(create, self.functions.cublasLtMatrixLayoutDestroy)
        }
    }
}

impl Provider for CublasLt {
    fn title(&self) -> &str {
        &self.title
    }

    fn prepare(self: Arc<Self>, &Convolution { input, filter, .. }: &Convolution) -> Result<(Enqueue, usize)> {
        let (pixels, [outputs, channels, ..]) = (input[2] * input[3], filter);
        // SAFETY: the two functions belong together.
        let product = unsafe {
            Descriptor::new(
                |raw| call!(self, cublasLtMatmulDescCreate(raw, COMPUTE_32F, FLOAT)),
                self.functions.cublasLtMatmulDescDestroy,
            )
        }?;
        let all =
            [product, self.matrix(pixels, channels)?, self.matrix(channels, outputs)?, self.matrix(pixels, outputs)?];
        let enqueue = move |stream, [x, w, y, room]: [Address; 4]| {
            let ([how, a, b, d], bytes) = (all.each_ref().map(|one| one.raw), 4 * WORKSPACE);
            // SAFETY: the caller has held each address against the length that its descriptor states.
            unsafe {
                call!(
                    self,
                    cublasLtMatmul(self.handle, how, &1.0, x, a, w, b, &0.0, y, d, y, d, null(), room, bytes, stream)
                )
            }
        };
        Ok((Box::new(enqueue), WORKSPACE))
    }
}
