//! The OpenCL devices of all platforms, as far as they are known without a context.

use std::sync::{Arc, OnceLock};

use sextant_graph::{Error, ErrorKind, Result};

use super::binding::*;
use super::environment::keeping_lists;
use super::program::OPTIONS;
use super::status::PLATFORM_NOT_FOUND;
use crate::discovery::{check_index, memory_detail};
use crate::library::{Raw, text_from};
use crate::{Dialect, Found, Properties, TensorCores};

const NVIDIA: u64 = 0x10DE;

pub struct Device {
    pub binding: Arc<Binding>,
    pub platform: Raw,
    pub raw: Raw,
    pub properties: Properties,
    pub quirks: Quirks,
    /// The driver's version and the library's path, for errors.
    pub origin: String,
    details: Vec<(String, String)>,
    problem: Option<Error>,
}

/// Where a driver departs from the specification.
pub struct Quirks {
    /// Two threads must not be inside the driver at once.
    pub single_threaded: bool,
    /// A work-group limit that it reports for every kernel, whatever that kernel can do.
    pub nominal_group_size: Option<usize>,
}

pub fn list() -> Result<Vec<Found>> {
    let found = |(index, device): (usize, &Result<Device>)| match device {
        Ok(Device { properties, details, problem, .. }) => Found {
            id: properties.id.clone(),
            name: properties.name.clone(),
            is_gpu: properties.is_gpu,
            details: details.clone(),
            problem: problem.clone(),
        },
        Err(problem) => Found::unreadable(format!("opencl:{index}"), problem.clone()),
    };
    Ok(all()?.iter().enumerate().map(found).collect())
}

/// Found once for the process, because loaders and drivers start up in these calls, and not all do so thread-safely.
fn all() -> Result<&'static [Result<Device>]> {
    static DEVICES: OnceLock<Result<Vec<Result<Device>>>> = OnceLock::new();
    let find = || Binding::find(|binding| discover(&Arc::new(binding)));
    DEVICES.get_or_init(|| keeping_lists(find)).as_deref().map_err(Error::clone)
}

fn discover(binding: &Arc<Binding>) -> Result<Vec<Result<Device>>> {
    let functions = &binding.functions;
    // SAFETY: `enumerate` passes a buffer of the capacity that it states.
    let platforms =
        match enumerate(|capacity, list, count| unsafe { (functions.clGetPlatformIDs)(capacity, list, count) }) {
            Err(PLATFORM_NOT_FOUND) => Vec::new(),
            answer => binding.check("clGetPlatformIDs", answer)?,
        };
    let mut devices = Vec::new();
    for &platform in &platforms {
        // SAFETY: as above, and the platform is the library's own.
        let ask = |capacity, list, count| unsafe {
            (functions.clGetDeviceIDs)(platform, DEVICE_TYPE_ALL, capacity, list, count)
        };
        // A platform without its hardware fails here, and must not hide the others.
        for raw in enumerate(ask).unwrap_or_default() {
            devices.push(Device::describe(binding, platform, raw, devices.len()));
        }
    }
    if devices.is_empty() {
        let names: Vec<_> =
            platforms.iter().flat_map(|&platform| platform_text(binding, platform, PLATFORM_NAME)).collect();
        let what = if names.is_empty() { "driver".into() } else { format!("device (drivers: {})", names.join(", ")) };
        let message = format!("{} finds no OpenCL {what}", binding.library.path.display());
        let help = "install the GPU vendor's OpenCL driver; on Linux it must be named in /etc/OpenCL/vendors";
        return Err(Error::new(ErrorKind::Device, message).with_help(help));
    }
    Ok(devices)
}

fn platform_text(binding: &Binding, platform: Raw, name: u32) -> Result<String> {
    // SAFETY: the platform is the library's own, and `query` passes a buffer of the size that it states.
    let answer = query(|size, value, needed| unsafe {
        (binding.functions.clGetPlatformInfo)(platform, name, size, value, needed)
    });
    Ok(text_from(&binding.check("clGetPlatformInfo", answer)?))
}

impl Device {
    /// The device at `index`, if it can be used.
    pub fn get(index: usize) -> Result<&'static Self> {
        let devices = all()?;
        check_index("opencl", index, devices.len())?;
        let device =
            devices[index].as_ref().map_err(|error| error.clone().prefixed(format_args!("opencl:{index}: ")))?;
        device.problem.clone().map_or(Ok(device), |problem| Err(device.blame(problem)))
    }

    /// Puts the device's id and name before an error's message.
    pub fn blame(&self, error: Error) -> Error {
        error.prefixed(format_args!("{} ({}): ", self.properties.id, self.properties.name))
    }

    fn describe(binding: &Arc<Binding>, platform: Raw, raw: Raw, index: usize) -> Result<Self> {
        let info = |name| {
            // SAFETY: the device is the library's own, and `query` passes a buffer of the size that it states.
            let ask =
                |size, value, needed| unsafe { (binding.functions.clGetDeviceInfo)(raw, name, size, value, needed) };
            binding.check("clGetDeviceInfo", query(ask))
        };
        let text = |name| info(name).map(|answer| text_from(&answer));
        let number = |name| info(name).map(|answer| number_from(&answer));
        let size = |name| number(name).map(|number| usize::try_from(number).unwrap_or(usize::MAX));

        let (name, version, kind) = (text(DEVICE_NAME)?, text(DEVICE_VERSION)?, number(DEVICE_TYPE)?);
        let platform_name = platform_text(binding, platform, PLATFORM_NAME)?;
        let platform_title = format!("{platform_name}, {}", platform_text(binding, platform, PLATFORM_VERSION)?);
        let driver = format!("{platform_name} {}", text(DRIVER_VERSION)?);
        let library = binding.library.path.display().to_string();
        let origin = format!("{driver}, {library}");
        let first_dimension =
            info(DEVICE_MAX_WORK_ITEM_SIZES)?.first_chunk().map_or(1, |bytes| usize::from_ne_bytes(*bytes));
        let max_group_size = size(DEVICE_MAX_WORK_GROUP_SIZE)?.min(first_dimension);
        let local_bytes = size(DEVICE_LOCAL_MEM_SIZE)?;
        let limits = format!("{max_group_size} work-items, {local_bytes} bytes");
        let capability = || {
            Some(
                10 * number(DEVICE_COMPUTE_CAPABILITY_MAJOR_NV).ok()?
                    + number(DEVICE_COMPUTE_CAPABILITY_MINOR_NV).ok()?,
            )
        };
        let architecture = if number(DEVICE_VENDOR_ID)? == NVIDIA { capability().unwrap_or(0) as u32 } else { 0 };
        let properties = Properties {
            id: format!("opencl:{index}"),
            fingerprint: format!(
                "{name}, {version}, {limits}; {platform_title}; {driver}; {}",
                OPTIONS.to_string_lossy()
            ),
            // llvmpipe leaves its loops at this count, and reports nothing.
            max_iterations: if name.starts_with("llvmpipe") { 65_535 } else { usize::MAX },
            name,
            dialect: Dialect::OpenCl,
            // A simulator claims to be every kind of device.
            is_gpu: kind & (DEVICE_TYPE_GPU | DEVICE_TYPE_CPU) == DEVICE_TYPE_GPU,
            compute_units: size(DEVICE_MAX_COMPUTE_UNITS)?.max(1),
            max_group_size,
            local_bytes,
            fast_local_memory: kind & DEVICE_TYPE_GPU != 0 && number(DEVICE_LOCAL_MEM_TYPE)? == LOCAL_MEM_TYPE_LOCAL,
            tensor_cores: if architecture == 90 { TensorCores::WarpGroup } else { TensorCores::of_warps(architecture) },
            memory_bytes: number(DEVICE_GLOBAL_MEM_SIZE)?,
            max_buffer_bytes: number(DEVICE_MAX_MEM_ALLOC_SIZE)?,
        };
        let faults = [
            (version.starts_with("OpenCL 1.0"), "it has OpenCL 1.0, and 1.1 or later is needed"),
            (number(DEVICE_AVAILABLE)? == 0, "its driver says that it is not available"),
            (number(DEVICE_COMPILER_AVAILABLE)? == 0, "its driver has no compiler"),
        ];
        let problem = faults.into_iter().find(|(holds, _)| *holds).map(|(_, fault)| {
            Error::new(ErrorKind::Device, format!("{fault} [{origin}]")).with_help("update the device's OpenCL driver")
        });
        let quirks = Quirks {
            single_threaded: matches!(platform_name.as_str(), "Oclgrind" | "Clover"),
            nominal_group_size: (number(DEVICE_VENDOR_ID)? == NVIDIA).then_some(256),
        };
        let details = vec![
            ("version".into(), version),
            memory_detail(properties.memory_bytes),
            ("driver".into(), driver),
            ("library".into(), library),
        ];
        Ok(Self { binding: binding.clone(), platform, raw, properties, quirks, origin, details, problem })
    }
}
