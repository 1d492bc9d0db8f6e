//! `sextant caffe device_query`.

use sextant_graph::Result;

use crate::cli::options::Globals;
use crate::cli::{devices, terminal};

/// Describes the GPUs of these names; with none, the device that `--device` names, else all.
pub fn execute(mut names: Vec<String>, globals: &Globals) -> Result<()> {
    if globals.device.is_some() {
        names.push(globals.open_device()?.id().to_owned());
    }
    let mut listed = globals.device_options().list()?;
    listed.retain(|device| names.is_empty() || names.contains(&device.id));
    for device in &listed {
        let problem = device.problem.as_ref().map(|problem| ("unusable", problem.message()));
        let details = device.details.iter().map(|(name, text)| (&**name, &**text));
        for (name, text) in
            [("device id", &*device.id), ("name", &device.name)].into_iter().chain(details).chain(problem)
        {
            let mut title = format!("{name}:");
            title.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
            terminal::note(format!("{title:30} {text}"));
        }
    }
    if globals.json {
        terminal::json(&listed.iter().map(devices::entry).collect());
    } else if !terminal::shows_log_beside_results() {
        devices::print(&listed);
    }
    Ok(())
}
