//! Which device a Caffe solver, or the `caffe` tool's `-gpu`, stands for.

use sextant::{Device, internal};
use sextant_graph::{Error, ErrorKind, Result};
use sextant_runtime::Lab;

use crate::cli::options::Globals;
use crate::cli::terminal;

/// The names of the GPUs in the order that Caffe's numbers count them: CUDA's, or if none of those works, OpenCL's.
pub fn numbered(globals: &Globals) -> Result<Vec<String>> {
    let listed = Lab::devices(&internal::settings(&globals.device_options())?)?;
    let gpus = |api: &str| Vec::from_iter(listed.iter().filter(|one| one.is_gpu && one.id.starts_with(api)));
    let (cuda, opencl) = (gpus("cuda"), gpus("opencl"));
    // One that is unusable is kept if there is no other, so that opening it says why.
    let chosen = if opencl.is_empty() || cuda.iter().any(|one| one.problem.is_none()) { cuda } else { opencl };
    Ok(chosen.into_iter().map(|one| one.id.clone()).collect())
}

/// One of [`numbered`].
pub fn name(gpus: &[String], number: usize) -> Result<String> {
    gpus.get(number).cloned().ok_or_else(|| {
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
/// so its GPU is only a wish, and ranks each take their own.
pub fn open_for_solver(globals: &Globals, asked: Option<&str>) -> Result<Device> {
    let Some(asked) = asked.filter(|_| !globals.names_device()) else { return globals.open_device() };
    if asked == "cpu" {
        return globals.open_named("cpu");
    }
    if let Some(number) =
        asked.rsplit_once(':').and_then(|(_, number)| number.parse().ok()).filter(|_| sextant::ranks() == 1)
    {
        match name(&numbered(globals)?, number).and_then(|name| globals.open_named(&name)) {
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
