//! cuDNN's convolution, in plain `f32` arithmetic.

use std::ffi::c_int;
use std::sync::Arc;

use sextant_graph::Result;

use super::binding::{Address, Status};
use super::vendors::{self, Descriptor, Enqueue, Provider};
use crate::Convolution;
use crate::library::{Raw, call, functions};

const FLOAT: c_int = 0;
const NCHW: c_int = 0;
const CROSS_CORRELATION: c_int = 1;
/// Keeps it from rounding to TF32.
const FMA_MATH: c_int = 3;
/// The fastest of the algorithms whose sums of whole numbers are exact.
const IMPLICIT_PRECOMP_GEMM: c_int = 1;

functions! {
    Functions {
        fn cudnnCreate(handle: *mut Raw) -> Status;
        fn cudnnSetStream(handle: Raw, stream: Raw) -> Status;
        fn cudnnCreateTensorDescriptor(tensor: *mut Raw) -> Status;
        fn cudnnDestroyTensorDescriptor(tensor: Raw) -> Status;
        fn cudnnSetTensor4dDescriptor(tensor: Raw, format: c_int, kind: c_int, n: c_int, c: c_int, h: c_int, w: c_int) -> Status;
        fn cudnnCreateFilterDescriptor(filter: *mut Raw) -> Status;
        fn cudnnDestroyFilterDescriptor(filter: Raw) -> Status;
        fn cudnnSetFilter4dDescriptor(filter: Raw, kind: c_int, format: c_int, k: c_int, c: c_int, h: c_int, w: c_int) -> Status;
        fn cudnnCreateConvolutionDescriptor(convolution: *mut Raw) -> Status;
        fn cudnnDestroyConvolutionDescriptor(convolution: Raw) -> Status;
        fn cudnnSetConvolution2dDescriptor(
            convolution: Raw, pad_top: c_int, pad_left: c_int, row_stride: c_int, column_stride: c_int,
            row_dilation: c_int, column_dilation: c_int, mode: c_int, kind: c_int,
        ) -> Status;
        fn cudnnSetConvolutionGroupCount(convolution: Raw, groups: c_int) -> Status;
        fn cudnnSetConvolutionMathType(convolution: Raw, math: c_int) -> Status;
        fn cudnnGetConvolutionForwardWorkspaceSize(
            handle: Raw, input: Raw, filter: Raw, convolution: Raw, output: Raw, algorithm: c_int, bytes: *mut usize,
        ) -> Status;
        fn cudnnConvolutionForward(
            handle: Raw, alpha: *const f32, input: Raw, x: Address, filter: Raw, w: Address, convolution: Raw,
            algorithm: c_int, workspace: Address, bytes: usize, beta: *const f32, output: Raw, y: Address,
        ) -> Status;
    }
}

/// Its handle is never destroyed, as the context is not.
pub struct Cudnn {
    functions: Functions,
    title: String,
    handle: Raw,
}

pub const VARIABLE: &str = "SEXTANT_CUDNN_LIBRARY";

pub fn find() -> Result<(crate::library::Library, String)> {
    let names: &[&str] = if cfg!(windows) { &["cudnn64_9.dll"] } else { &["libcudnn.so.9"] };
    vendors::find(("cuDNN", VARIABLE, "cudnnGetProperty"), names, 9..=9)
}

impl Cudnn {
    pub fn open() -> Result<Self> {
        let (library, title) = find()?;
        let (opened, mut handle) =
            (Self { functions: Functions::bind(&library)?, title, handle: Raw::NULL }, Raw::NULL);
        // SAFETY: it writes one handle.
        unsafe { call!(opened, cudnnCreate(&mut handle)) }?;
        Ok(Self { handle, ..opened })
    }

    fn functions(&self) -> &Functions {
        &self.functions
    }

    fn check(&self, action: &str, status: Status) -> Result<()> {
        vendors::check(&self.title, action, status)
    }

    fn tensor(&self, shape: [usize; 4]) -> Result<Descriptor> {
        let [n, c, h, w] = shape.map(|extent| extent as c_int);
        // SAFETY: the two functions belong together, and the descriptor is live.
        unsafe {
            let tensor = Descriptor::new(
                |raw| call!(self, cudnnCreateTensorDescriptor(raw)),
                self.functions.cudnnDestroyTensorDescriptor,
            )?;
            call!(self, cudnnSetTensor4dDescriptor(tensor.raw, NCHW, FLOAT, n, c, h, w)).map(|()| tensor)
        }
    }
}

impl Provider for Cudnn {
    fn title(&self) -> &str {
        &self.title
    }

    fn prepare(self: Arc<Self>, shapes: &Convolution) -> Result<(Enqueue, usize)> {
        let [k, c, h, w] = shapes.filter.map(|extent| extent as c_int);
        let [[top, down, rows], [left, across, columns]] =
            shapes.windows.map(|window| [window.pad_before, window.stride, window.dilation].map(|size| size as c_int));
        let (input, output, mut bytes) = (self.tensor(shapes.input)?, self.tensor(shapes.output)?, 0);
        // SAFETY: each descriptor has its own pair of functions and is live, and the last call writes one size.
        let all = unsafe {
            let filter = Descriptor::new(
                |raw| call!(self, cudnnCreateFilterDescriptor(raw)),
                self.functions.cudnnDestroyFilterDescriptor,
            )?;
            call!(self, cudnnSetFilter4dDescriptor(filter.raw, FLOAT, NCHW, k, c, h, w))?;
            let create = |raw| call!(self, cudnnCreateConvolutionDescriptor(raw));
            let sliding = Descriptor::new(create, self.functions.cudnnDestroyConvolutionDescriptor)?;
            let (x, w, how, y) = (input.raw, filter.raw, sliding.raw, output.raw);
            call!(
                self,
                cudnnSetConvolution2dDescriptor(how, top, left, down, across, rows, columns, CROSS_CORRELATION, FLOAT)
            )?;
            call!(self, cudnnSetConvolutionGroupCount(how, shapes.input[1] as c_int / c))?;
            call!(self, cudnnSetConvolutionMathType(how, FMA_MATH))?;
            call!(
                self,
                cudnnGetConvolutionForwardWorkspaceSize(self.handle, x, w, how, y, IMPLICIT_PRECOMP_GEMM, &mut bytes)
            )?;
            [input, filter, sliding, output]
        };
        let enqueue = move |stream, [x, w, y, room]: [Address; 4]| {
            let ([input, filter, how, output], handle) = (all.each_ref().map(|one| one.raw), self.handle);
            // SAFETY: the caller has held each address against the length that its descriptor states.
            unsafe {
                call!(self, cudnnSetStream(handle, stream))?;
                let algorithm = IMPLICIT_PRECOMP_GEMM;
                let enqueued = call!(
                    self,
                    cudnnConvolutionForward(
                        handle, &1.0, input, x, filter, w, how, algorithm, room, bytes, &0.0, output, y
                    )
                );
                // The stream is about to be destroyed.
                enqueued.and(call!(self, cudnnSetStream(handle, Raw::NULL)))
            }
        };
        Ok((Box::new(enqueue), bytes.div_ceil(4)))
    }
}
