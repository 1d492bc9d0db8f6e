//! The `sextant` command. Its code is in the library, where the Python package finds it too.

use std::process::ExitCode;

fn main() -> ExitCode {
    sextant::internal::main(std::env::args_os()).into()
}
