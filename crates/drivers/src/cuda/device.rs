//! What a CUDA device is, as far as that is known without a context.

use std::ffi::c_int;

use sextant_graph::{Error, ErrorKind, Result};

use super::binding::*;
use super::nvrtc::Nvrtc;
use super::target::Target;
use crate::discovery::{check_index, memory_detail};
use crate::library::{call, text_from};
use crate::{Dialect, Found, Properties};

pub struct Device {
    pub binding: &'static Binding,
    pub raw: c_int,
    id: String,
    name: String,
    architecture: u32,
    memory_bytes: u64,
}

pub fn list() -> Result<Vec<Found>> {
    let binding = Binding::get()?;
    let found = |index| match Device::get(index) {
        Ok(device) => device.found(),
        Err(problem) => Found::unreadable(format!("cuda:{index}"), problem),
    };
    Ok((0..count(binding)?).map(found).collect())
}

fn count(binding: &Binding) -> Result<usize> {
    let mut count = 0;
    // SAFETY: it writes one int.
    unsafe { call!(binding, cuDeviceGetCount(&mut count)) }?;
    usize::try_from(count).ok().filter(|&count| count > 0).ok_or_else(|| {
        Error::new(ErrorKind::Device, format!("the driver reports no GPU [{}]", binding.title()))
            .with_help(NO_DEVICE_HELP)
    })
}

impl Device {
    pub fn get(index: usize) -> Result<Self> {
        let binding = Binding::get()?;
        check_index("cuda", index, count(binding)?)?;
        let (mut raw, mut name, mut bytes) = (0, [0u8; 256], 0);
        // SAFETY: each call writes one value, or at most the given length.
        unsafe {
            call!(binding, cuDeviceGet(&mut raw, index as c_int))?;
            call!(binding, cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int, raw))?;
            call!(binding, cuDeviceTotalMem_v2(&mut bytes, raw))?;
        }
        let (id, name) = (format!("cuda:{index}"), text_from(&name));
        let device = Self { binding, raw, id, name, architecture: 0, memory_bytes: bytes as u64 };
        let major = device.attribute(DEVICE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = device.attribute(DEVICE_COMPUTE_CAPABILITY_MINOR)?;
        Ok(Self { architecture: (10 * major + minor) as u32, ..device })
    }

    pub fn attribute(&self, attribute: c_int) -> Result<usize> {
        let mut value = 0;
        // SAFETY: it writes one int.
        unsafe { call!(self.binding, cuDeviceGetAttribute(&mut value, attribute, self.raw)) }?;
        Ok(value.max(0) as usize)
    }

    /// Puts the device's id and name before an error's message.
    pub fn blame(&self, error: Error) -> Error {
        error.prefixed(format_args!("{} ({}): ", self.id, self.name))
    }

    pub fn compiler(&self) -> Result<(Nvrtc, Target)> {
        Nvrtc::choose(self.architecture, self.binding.version)
    }

    pub fn properties(&self, nvrtc: &Nvrtc, target: Target) -> Result<Properties> {
        let Self { binding, name, architecture, .. } = self;
        let driver = format!("CUDA {}, {}", binding.version, binding.library.build());
        // Devices before sm_70 have nothing to opt in to, and some drivers say so with 0 or with an error.
        let opt_in = self.attribute(DEVICE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN).unwrap_or(0);
        Ok(Properties {
            id: self.id.clone(),
            name: name.clone(),
            fingerprint: format!("{name}, sm_{architecture}; {driver}; {}, {target}", nvrtc.fingerprint()),
            dialect: Dialect::Cuda(target.architecture()),
            is_gpu: true,
            compute_units: self.attribute(DEVICE_MULTIPROCESSOR_COUNT)?,
            max_group_size: self.attribute(DEVICE_MAX_THREADS_PER_BLOCK)?,
            local_bytes: self.attribute(DEVICE_MAX_SHARED_MEMORY_PER_BLOCK)?.max(opt_in),
            fast_local_memory: true,
            tensor_cores: nvrtc.tensor_cores(*architecture, target),
            max_iterations: usize::MAX,
            memory_bytes: self.memory_bytes,
            max_buffer_bytes: self.memory_bytes,
        })
    }

    fn found(self) -> Found {
        let mut details = vec![
            ("architecture".into(), format!("sm_{}", self.architecture)),
            memory_detail(self.memory_bytes),
            ("driver".into(), self.binding.title()),
        ];
        let compiler = self.compiler();
        if let Ok((nvrtc, target)) = &compiler {
            details.push(("compiler".into(), format!("{}, for {target}", nvrtc.title())));
        }
        Found { id: self.id, name: self.name, is_gpu: true, details, problem: compiler.err() }
    }
}
