//! What a model runs on.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;
use sextant::{DeviceOptions, internal};
use sextant_drivers::Api;

use crate::errors::{OrRaise, invalid};
use crate::records::record;
use crate::waiting::interruptibly;

/// An open CPU or GPU, which any number of models may share.
///
/// `name` is "auto", "cpu", "cuda", "cuda:N", "opencl", "opencl:N" or "reference"; by default it is SEXTANT_DEVICE, else
/// "auto". Only "auto" ever falls back. `threads` limits the CPU. `precision` is "f32", "tf32", "f16" or "bf16". With
/// `verify`, each step of each run is held against the reference. `remote` is a shell command that runs
/// `sextant worker` on the machine that has the device.
#[pyclass(module = "sextant", frozen)]
pub struct Device(pub sextant::Device);

#[pymethods]
impl Device {
    #[new]
    #[pyo3(signature = (name=None, *, threads=None, precision="f32", verify=false, remote=None))]
    pub fn new(
        py: Python<'_>,
        name: Option<String>,
        threads: Option<i64>,
        precision: &str,
        verify: bool,
        remote: Option<String>,
    ) -> PyResult<Self> {
        let options = DeviceOptions::new().precision(precision.parse().or_raise()?).verify(verify);
        let options =
            threads.map(|count| count.try_into().unwrap_or(0)).into_iter().fold(options, DeviceOptions::threads);
        open(py, name, remote.into_iter().fold(options, DeviceOptions::remote)).map(Self)
    }

    /// The name that opens this device again, such as "cuda:0".
    #[getter]
    fn id(&self) -> &str {
        self.0.id()
    }

    /// The product's name.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// What was asked for, or "f32" on a device that has no use for less.
    #[getter]
    fn precision(&self) -> String {
        self.0.precision().to_string()
    }

    /// Why "auto" took none of the devices that it would have preferred, one reason for each.
    #[getter]
    fn passed_over(&self) -> &[String] {
        self.0.passed_over()
    }

    fn __repr__(&self) -> String {
        format!("<sextant.Device {}: {}>", self.0.id(), self.0.name())
    }
}

pub fn open(py: Python<'_>, name: Option<String>, options: DeviceOptions) -> PyResult<sextant::Device> {
    let opening = move || {
        let options = internal::with_own_worker(options);
        let device = name.map_or_else(|| options.open_default(), |name| options.open(&name))?;
        tracing::info!("using {} ({})", device.id(), device.name());
        device.passed_over().iter().for_each(|reason| tracing::info!("passed over {reason}"));
        Ok::<_, sextant::Error>(device)
    };
    interruptibly(py, None, opening)?.or_raise()
}

/// What a `device=` argument is, unless it is None.
pub enum Given {
    Open(sextant::Device),
    Name(String),
}

impl<'py> FromPyObject<'_, 'py> for Given {
    type Error = PyErr;

    fn extract(device: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let open = device.cast::<Device>().map(|open| Self::Open(open.get().0.clone()));
        open.or_else(|_| device.extract().map(Self::Name)).or_else(|_| {
            let given = device.get_type().name()?;
            Err(PyTypeError::new_err(format!("expected a sextant.Device or a name such as \"cpu\", but got {given}")))
        })
    }
}

/// The device of a `device=` argument: a `Device`, a name, or None for the default.
pub fn chosen(py: Python<'_>, device: Option<&Bound<'_, PyAny>>) -> PyResult<sextant::Device> {
    match device.map_or(Ok(None), |device| device.extract())? {
        Some(Given::Open(device)) => Ok(device),
        Some(Given::Name(name)) => open(py, Some(name), DeviceOptions::new()),
        None => open(py, None, DeviceOptions::new()),
    }
}

/// The device of `load`'s arguments. With none of them, there is none yet.
pub fn configured(
    py: Python<'_>,
    device: Option<Given>,
    threads: Option<i64>,
    precision: Option<&str>,
) -> PyResult<Option<sextant::Device>> {
    let name = match (device, threads.is_some() || precision.is_some()) {
        (None, false) => return Ok(None),
        (Some(Given::Open(device)), false) => return Ok(Some(device)),
        (Some(Given::Open(_)), true) => {
            return Err(invalid("an open device has its threads and its precision; give them to `sextant.Device`"));
        }
        (Some(Given::Name(name)), _) => Some(name),
        (None, true) => None,
    };
    Ok(Some(Device::new(py, name, threads, precision.unwrap_or("f32"), false, None)?.0))
}

/// Every device of this machine, or of the one that the shell command `remote` reaches, and why any is unusable.
#[pyfunction]
#[pyo3(signature = (*, remote=None))]
pub fn devices(py: Python<'_>, remote: Option<String>) -> PyResult<Vec<Bound<'_, PyAny>>> {
    let options = remote.into_iter().fold(DeviceOptions::new(), DeviceOptions::remote);
    let listed = |one: sextant::DeviceInfo| {
        let problem = one.problem.as_ref().map(ToString::to_string);
        record(py, "DeviceInfo", (one.id, one.name, problem.is_none(), problem, one.details.into_py_dict(py)?))
    };
    interruptibly(py, None, move || options.list())?.or_raise()?.into_iter().map(listed).collect()
}

/// The ids of the real GPUs that are usable, in the order that "auto" prefers.
#[pyfunction]
pub fn gpus(py: Python<'_>) -> PyResult<Vec<String>> {
    interruptibly(py, None, || {
        let found = [Api::Cuda, Api::OpenCl].into_iter().flat_map(|api| sextant_drivers::list(api).unwrap_or_default());
        found.filter(|one| one.is_gpu && one.problem.is_none()).map(|one| one.id).collect()
    })
}
