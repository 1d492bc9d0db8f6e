//! `sextant completions`.

use clap::{Args, Command};
use clap_complete::Shell;
use serde_json::json;

use crate::cli::options::Globals;
use crate::cli::terminal;

#[derive(Args)]
pub struct Completions {
    /// The shell that reads the script
    shell: Shell,
}

impl Completions {
    pub fn execute(&self, globals: &Globals) {
        // The generators would offer hidden commands too.
        let whole = super::command();
        let shown = whole.get_subcommands().filter(|command| !command.is_hide_set());
        let shown = Command::new("sextant").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut shown.args(whole.get_arguments()), "sextant", &mut script);
        let script = String::from_utf8_lossy(&script);
        match globals.json {
            true => terminal::json(&json!({ "script": script })),
            false => script.lines().for_each(terminal::result),
        }
    }
}
