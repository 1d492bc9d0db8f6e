//! A context for one device, and the objects that live in it.

use std::ffi::c_void;
use std::sync::{Arc, Mutex, PoisonError};

use sextant_graph::{Error, Result};

use super::binding::{CONTEXT_PLATFORM, Functions, query, succeeded};
use super::device::Device;
use super::status::{Status, failure};
use crate::library::Raw;

type Release = unsafe extern "system" fn(Raw) -> Status;

pub struct Context {
    pub device: &'static Device,
    pub raw: Raw,
}

impl Context {
    pub fn new(device: &'static Device) -> Result<Arc<Self>> {
        let properties = [CONTEXT_PLATFORM, device.platform.0 as isize, 0];
        let mut status = 0;
        // SAFETY: the properties end in 0, and there is one device.
        let raw = enter(device, |cl| unsafe {
            (cl.clCreateContext)(properties.as_ptr(), 1, &device.raw, Raw::NULL, Raw::NULL, &mut status)
        });
        succeeded(status).map_err(|status| device.blame(failure("clCreateContext", status, &device.origin, "")))?;
        Ok(Arc::new(Self { device, raw }))
    }

    /// Makes one call that returns a status.
    pub fn call(&self, action: &str, call: impl FnOnce(&Functions) -> Status) -> Result<()> {
        self.status(call).map_err(|status| self.failure(action, status, ""))
    }

    /// Like `call`, for a caller that makes the error itself.
    pub fn status(&self, call: impl FnOnce(&Functions) -> Status) -> Result<(), Status> {
        succeeded(enter(self.device, call))
    }

    /// The answer of a `clGet…Info` function. `ask` passes on its last three arguments.
    pub fn query(
        &self,
        action: &str,
        ask: impl Fn(&Functions, usize, *mut c_void, *mut usize) -> Status,
    ) -> Result<Vec<u8>> {
        enter(self.device, |cl| query(|size, value, needed| ask(cl, size, value, needed)))
            .map_err(|status| self.failure(action, status, ""))
    }

    /// Makes one call that returns a new object.
    ///
    /// # Safety
    ///
    /// `release` must pick the function that releases what `create` returns.
    pub unsafe fn create(
        self: &Arc<Self>,
        action: &str,
        release: fn(&Functions) -> Release,
        create: impl FnOnce(&Functions, *mut Status) -> Raw,
    ) -> Result<Owned> {
        let mut status = 0;
        let raw = enter(self.device, |cl| create(cl, &mut status));
        succeeded(status).map_err(|status| self.failure(action, status, ""))?;
        Ok(Owned { raw, context: self.clone(), release })
    }

    pub fn failure(&self, action: &str, status: Status, log: &str) -> Error {
        self.device.blame(failure(action, status, &self.device.origin, log))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and each of its objects held it until its own release.
        enter(self.device, |cl| unsafe { (cl.clReleaseContext)(self.raw) });
    }
}

/// The one way into the driver once a device is open.
fn enter<T>(device: &Device, call: impl FnOnce(&Functions) -> T) -> T {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = device.quirks.single_threaded.then(|| TURN.lock().unwrap_or_else(PoisonError::into_inner));
    call(&device.binding.functions)
}

/// An object of the driver's, released on drop.
pub struct Owned {
    pub raw: Raw,
    context: Arc<Context>,
    release: fn(&Functions) -> Release,
}

impl Owned {
    pub fn belongs_to(&self, context: &Arc<Context>) -> bool {
        Arc::ptr_eq(&self.context, context)
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: `create` was promised that this releases the object, of which we hold one reference.
        enter(self.context.device, |cl| unsafe { (self.release)(cl)(self.raw) });
    }
}
