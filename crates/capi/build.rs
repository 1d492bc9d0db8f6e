//! Gives the shared library the name under which `tools/install-c` installs it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let soname = match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("linux") => "libsextant.so.0",
        // An app's package holds no library with a version in its name.
        Ok("android") => "libsextant.so",
        _ => return,
    };
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname}");
    // The CPU's threads end a moment after their device is freed, so `dlclose` must leave their code in place.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
