//! Which device a Caffe solver, or the `caffe` tool's `-gpu`, stands for.

use sextant::Device;
use sextant_drivers::{Api, Found};
use sextant_graph::{Error, ErrorKind, Result};

use crate::options::Globals;
use crate::terminal;

/// The GPUs in the order that Caffe's numbers count them: CUDA's, or if none of those works, OpenCL's.
pub fn numbered() -> Vec<Found> {
    let gpus = |api| sextant_drivers::list(api).into_iter().flatten().filter(|found| found.is_gpu).collect::<Vec<_>>();
    let cuda = gpus(Api::Cuda);
    if cuda.iter().any(|found| found.problem.is_none()) {
        return cuda;
    }
    // One that is unusable is kept if there is no other, so that opening it says why.
    Some(gpus(Api::OpenCl)).filter(|opencl| !opencl.is_empty()).unwrap_or(cuda)
}

/// The name that opens one of [`numbered`].
pub fn name(gpus: &[Found], number: usize) -> Result<String> {
    gpus.get(number).map(|found| found.id.clone()).ok_or_else(|| {
        let present = match gpus.len() {
            0 => "neither CUDA nor OpenCL has one here".to_owned(),
            count => format!("they count from 0, and this machine has {count}"),
        };
        Error::new(ErrorKind::Device, format!("there is no GPU {number}: {present}")).with_help(
            "`sextant devices` lists the devices, and says why any is unusable; `--device cpu` takes the CPU",
        )
    })
}

/// Opens the device that the user named, or else the one that a solver asks for. A solver goes from machine to machine,
/// so its GPU is only a wish.
pub fn open_for_solver(globals: &Globals, asked: Option<&str>) -> Result<Device> {
    let Some(asked) = asked.filter(|_| !globals.names_device()) else { return globals.open_device() };
    if asked == "cpu" {
        return globals.open_named("cpu");
    }
    if let Some(number) = asked.rsplit_once(':').and_then(|(_, number)| number.parse().ok()) {
        match name(&numbered(), number).and_then(|name| globals.open_named(&name)) {
            Ok(device) => return Ok(device),
            Err(error) => terminal::note(format!("passed over the solver's `device_id`: {}", error.message())),
        }
    }
    let device = globals.open_device()?;
    if device.id() == "cpu" {
        terminal::warning("the solver asks for a GPU, but none works here, so training runs on the CPU");
    }
    Ok(device)
}
