//! A device's primary context, and the objects that live in it.

use std::marker::PhantomData;
use std::sync::Arc;

use sextant_graph::Result;

use super::binding::{Functions, Status};
use super::device::Device;
use crate::library::{Raw, call};

/// The primary context, which other CUDA libraries in the process share. It is never released: making it again takes
/// a large part of a second, and the driver reclaims it at exit.
pub struct Context {
    pub device: Device,
    raw: Raw,
}

impl Context {
    pub fn new(device: Device) -> Result<Arc<Self>> {
        let mut context = Self { device, raw: Raw::NULL };
        let mut raw = Raw::NULL;
        // SAFETY: it writes one handle.
        unsafe { call!(context, cuDevicePrimaryCtxRetain(&mut raw, context.device.raw)) }?;
        context.raw = raw;
        Ok(Arc::new(context))
    }

    /// Makes the context current on this thread until the guard is dropped, when the thread gets back the one it had.
    pub fn enter(&self) -> Result<Current<'_>> {
        // SAFETY: the context is retained for ever.
        unsafe { call!(self, cuCtxPushCurrent_v2(self.raw)) }?;
        Ok(Current { context: self, stays_on_its_thread: PhantomData })
    }

    pub fn functions(&self) -> &Functions {
        self.device.binding.functions()
    }

    pub fn check(&self, action: &str, status: Status) -> Result<()> {
        self.device.binding.check(action, status).map_err(|error| self.device.blame(error))
    }
}

pub struct Current<'a> {
    context: &'a Context,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl Drop for Current<'_> {
    fn drop(&mut self) {
        let mut popped = Raw::NULL;
        // SAFETY: this undoes the push in `enter`, on the same thread.
        unsafe { (self.context.functions().cuCtxPopCurrent_v2)(&mut popped) };
    }
}

/// An object of the driver's, destroyed on drop.
pub struct Owned<T: Copy> {
    pub raw: T,
    context: Arc<Context>,
    destroy: unsafe extern "system" fn(T) -> Status,
}

impl<T: Copy> Owned<T> {
    /// # Safety
    ///
    /// `raw` must be a live object of `context` that has no other owner, and `destroy` the function that frees it.
    pub unsafe fn new(context: &Arc<Context>, raw: T, destroy: unsafe extern "system" fn(T) -> Status) -> Self {
        Self { raw, context: context.clone(), destroy }
    }

    pub fn belongs_to(&self, context: &Arc<Context>) -> bool {
        Arc::ptr_eq(&self.context, context)
    }
}

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        // Entering fails once the driver has shut down at exit, and then there is nothing left to free.
        if let Ok(_current) = self.context.enter() {
            // SAFETY: `new` was promised this, and every use of the object waited for its work.
            unsafe { (self.destroy)(self.raw) };
        }
    }
}
