//! `sextant devices`.

use serde_json::{Map, Value, json};
use sextant::DeviceInfo;
use sextant_graph::Result;

use crate::cli::options::Globals;
use crate::cli::terminal;

pub fn execute(globals: &Globals) -> Result<()> {
    let devices = globals.device_options().list()?;
    if globals.json {
        terminal::json(&devices.iter().map(entry).collect());
    } else {
        print(&devices);
    }
    Ok(())
}

pub fn print(devices: &[DeviceInfo]) {
    let width = devices.iter().map(|device| device.id.len()).max().unwrap_or(0);
    let detail = |name: &str, text: &str| {
        format!("{name}: {text}").lines().for_each(|line| terminal::result(format!("{:width$}    {line}", "")));
    };
    for device in devices {
        terminal::result(format!("{:width$}  {}", device.id, device.name));
        device.details.iter().for_each(|(name, text)| detail(name, text));
        if let Some(problem) = &device.problem {
            detail("unusable", problem.message());
            problem.file().into_iter().for_each(|file| detail("file", &file.to_string_lossy()));
            problem.help().into_iter().for_each(|help| detail("help", help));
        }
    }
}

pub fn entry(device: &DeviceInfo) -> Value {
    let details: Map<_, _> = device.details.iter().map(|(name, text)| (name.clone(), json!(text))).collect();
    json!({
        "id": device.id,
        "name": device.name,
        "usable": device.usable(),
        "problem": device.problem.as_ref().map(ToString::to_string),
        "details": details,
    })
}
