//! Listing and opening devices.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr::null;

use sextant::{Device, DeviceOptions, Precision};

use crate::arguments::{required, text};
use crate::error::{Failure, guard, sextant_status};
use crate::ownership::give;

/// An open CPU or GPU. Any number of models may share it.
pub struct sextant_device(pub(crate) Device);

/// How a device is opened. What is not set is taken from the environment.
pub struct sextant_device_options(DeviceOptions);

/// A SEXTANT_PRECISION_ constant: what a GPU may round the factors of products, and images between layers, to.
pub type sextant_precision = i32;

/// They keep every bit. This is the default.
pub const SEXTANT_PRECISION_F32: sextant_precision = 1;
/// 11 bits, with the range of a float.
pub const SEXTANT_PRECISION_TF32: sextant_precision = 2;
/// 11 bits. A value beyond 65,504 becomes infinite.
pub const SEXTANT_PRECISION_F16: sextant_precision = 3;
/// 8 bits, with the range of a float.
pub const SEXTANT_PRECISION_BF16: sextant_precision = 4;

/// A device, or a driver that gave none.
#[repr(C)]
pub struct sextant_device_info {
    /// As sextant_device_open() takes it.
    pub id: *const c_char,
    /// The product's name.
    pub name: *const c_char,
    /// Why it cannot be used, or NULL if it can.
    pub problem: *const c_char,
}

/// What sextant_device_list() gives.
#[repr(C)]
pub struct sextant_devices {
    /// The length of `items`.
    pub count: usize,
    /// The devices.
    pub items: *const *const sextant_device_info,
}

/// Lists every device of this machine, usable or not.
#[unsafe(no_mangle)]
pub extern "C" fn sextant_device_list(devices: Option<&mut MaybeUninit<*mut sextant_devices>>) -> sextant_status {
    give(devices, "devices", |arena| {
        let all = Device::list()?;
        let items = arena.list(&all, |arena, device| sextant_device_info {
            id: arena.text(&device.id),
            name: arena.text(&device.name),
            problem: device.problem.as_ref().map_or(null(), |problem| arena.text(&problem.to_string())),
        });
        Ok(sextant_devices { count: all.len(), items })
    })
}

/// Opens "auto", "cpu", "cuda", "cuda:N", "opencl", "opencl:N" or "reference". "auto" takes a GPU that works, else the
/// CPU; no other name ever falls back. A NULL `name` is the one in the environment's SEXTANT_DEVICE, else "auto".
/// `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sextant_device_open(
    name: *const c_char,
    options: Option<&sextant_device_options>,
    device: Option<&mut MaybeUninit<*mut sextant_device>>,
) -> sextant_status {
    give(device, "device", |_| {
        let options = options.map(|options| options.0.clone()).unwrap_or_default();
        // SAFETY: it is null or text.
        let name = unsafe { text(name, "name") }?;
        Ok(sextant_device(name.map_or_else(|| options.open_default(), |name| options.open(name))?))
    })
}

/// Makes options with nothing set.
#[unsafe(no_mangle)]
pub extern "C" fn sextant_device_options_new(
    options: Option<&mut MaybeUninit<*mut sextant_device_options>>,
) -> sextant_status {
    give(options, "options", |_| Ok(sextant_device_options(DeviceOptions::new())))
}

/// Sets the CPU's threads, from 1, instead of the environment's SEXTANT_THREADS or as many as the process may use.
#[unsafe(no_mangle)]
pub extern "C" fn sextant_device_options_set_threads(
    options: Option<&mut sextant_device_options>,
    threads: usize,
) -> sextant_status {
    guard(|| {
        let options = &mut required(options, "options")?.0;
        *options = options.clone().threads(threads);
        Ok(())
    })
}

/// Lets convolutions and matrix products round their factors, where the device gains by that.
#[unsafe(no_mangle)]
pub extern "C" fn sextant_device_options_set_precision(
    options: Option<&mut sextant_device_options>,
    precision: sextant_precision,
) -> sextant_status {
    guard(|| {
        let options = &mut required(options, "options")?.0;
        *options = options.clone().precision(match precision {
            SEXTANT_PRECISION_F32 => Precision::F32,
            SEXTANT_PRECISION_TF32 => Precision::Tf32,
            SEXTANT_PRECISION_F16 => Precision::F16,
            SEXTANT_PRECISION_BF16 => Precision::Bf16,
            _ => return Err(Failure::invalid(format!("{precision} is not a SEXTANT_PRECISION_ constant"))),
        });
        Ok(())
    })
}
