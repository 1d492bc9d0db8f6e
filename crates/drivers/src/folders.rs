//! Where each platform keeps libraries that its loader may not know of.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

static HOST_PACKAGES: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Names the folders of the Python that this library is loaded in. They are searched before any other Python's.
pub fn set_package_folders(folders: Vec<PathBuf>) {
    HOST_PACKAGES.get_or_init(|| folders.into_iter().filter(|folder| folder.is_absolute()).collect());
}

/// The entries of a folder whose names start with `prefix`, with the highest version first.
fn versions_in(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let names =
        folder.read_dir().into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let mut names = Vec::from_iter(names.filter(|name| name.starts_with(prefix)));
    let numbers = |name: &str| Vec::from_iter(name.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse::<u32>));
    // One with no version is the one that the administrator chose.
    names.sort_by_key(|name| (name != prefix, std::cmp::Reverse(numbers(name))));
    names.into_iter().map(|name| folder.join(name)).collect()
}

fn named_by(variables: &[&str]) -> Vec<PathBuf> {
    variables.iter().filter_map(env::var_os).filter(|value| !value.is_empty()).map(PathBuf::from).collect()
}

/// Those of a list such as `PATH`, but for the working folder and what lies under it.
fn listed_in(variable: &str) -> Vec<PathBuf> {
    env::split_paths(&env::var_os(variable).unwrap_or_default()).filter(|folder| folder.is_absolute()).collect()
}

/// Each of `inner` in each of `roots`, once, where it exists.
fn inside(roots: impl IntoIterator<Item = PathBuf>, inner: &[&str]) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for folder in roots.into_iter().flat_map(|root| inner.iter().map(move |inner| root.join(inner))) {
        folders.extend((folder.is_dir() && !folders.contains(&folder)).then_some(folder));
    }
    folders
}

/// The first folder of `PATH` that has one of these programs.
fn folder_of(programs: &[&str]) -> Option<PathBuf> {
    let has = |folder: &Path, program: &str| folder.join(format!("{program}{}", env::consts::EXE_SUFFIX)).is_file();
    listed_in("PATH").into_iter().find(|folder| programs.iter().any(|program| has(folder, program)))
}

/// Where NVIDIA's driver lies on a Jetson, under WSL and in a container.
pub fn nvidia_driver() -> Vec<PathBuf> {
    let jetson = ["aarch64-linux-gnu/tegra", "aarch64-linux-gnu/nvidia", "arm-linux-gnueabihf/tegra", "wsl/lib"];
    let roots = || cfg!(target_os = "linux").then(|| PathBuf::from("/usr/lib"));
    [inside(roots(), &jetson), inside(roots(), &["../local/nvidia/lib64"])].concat()
}

/// Where phones keep their vendor's OpenCL.
pub fn android_vendor() -> Vec<PathBuf> {
    let roots = ["/vendor", "/system/vendor", "/system"].into_iter().filter(|_| cfg!(target_os = "android"));
    inside(
        roots.map(PathBuf::from),
        if cfg!(target_pointer_width = "64") { &["lib64", "lib64/egl"] } else { &["lib", "lib/egl"] },
    )
}

/// The folders that pip installs in, for the Pythons that the user is likely to mean.
fn python_packages() -> Vec<PathBuf> {
    let own = env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
    let programs = own.into_iter().chain(folder_of(&["python3", "python"]));
    let mut prefixes = named_by(&["VIRTUAL_ENV", "CONDA_PREFIX"]);
    prefixes.extend(programs.flat_map(|folder| Vec::from_iter(folder.ancestors().take(2).map(Path::to_owned))));
    let libraries = if cfg!(windows) {
        let of_user = named_by(&["APPDATA"]).into_iter().flat_map(|data| versions_in(&data.join("Python"), "Python"));
        Vec::from_iter(prefixes.iter().map(|prefix| prefix.join("Lib")).chain(of_user))
    } else {
        prefixes.extend(named_by(&["HOME"]).into_iter().map(|home| home.join(".local")).chain(["/usr/local".into()]));
        prefixes.iter().flat_map(|prefix| versions_in(&prefix.join("lib"), "python3")).collect()
    };
    let own = HOST_PACKAGES.get().cloned().unwrap_or_default();
    [own, listed_in("PYTHONPATH"), inside(libraries, &["site-packages", "dist-packages"])].concat()
}

/// Where one of CUDA's libraries may lie: in a toolkit, or else in NVIDIA's `wheel`.
pub fn cuda_library(wheel: &str) -> Vec<PathBuf> {
    let mut roots = named_by(&["CUDA_PATH", "CUDA_HOME", "CONDA_PREFIX"]);
    if cfg!(windows) {
        let toolkits = |programs: PathBuf| versions_in(&programs.join(r"NVIDIA GPU Computing Toolkit\CUDA"), "v");
        roots.extend(named_by(&["ProgramFiles"]).into_iter().flat_map(toolkits));
    } else {
        roots.extend(versions_in(Path::new("/usr/local"), "cuda").into_iter().chain(["/opt/cuda".into()]));
    }
    // From CUDA 13 on, most wheels share a folder.
    roots.extend(inside(inside(python_packages(), &["nvidia"]), &["cu13", wheel]));
    let of_unix = ["lib64", "lib", "targets/aarch64-linux/lib"];
    inside(roots, if cfg!(windows) { &["bin/x64", "bin/x86_64", "bin", "Library/bin"] } else { &of_unix })
}

/// Beside the launcher, as modules and conda install MPI.
pub fn mpi_library() -> Vec<PathBuf> {
    let beside = folder_of(&["mpiexec", "mpirun"]).and_then(|programs| Some(programs.parent()?.to_owned()));
    inside(named_by(&["MPI_HOME", "I_MPI_ROOT"]).into_iter().chain(beside), &["lib", "lib64", "lib/release"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chosen_toolkit_comes_first_and_then_the_newest() {
        let root = tempfile::tempdir().unwrap();
        let names = ["cuda", "cuda-13.0", "cuda-12.10", "cuda-12.9", "cuda-9.2"];
        names.iter().chain(&["other"]).for_each(|name| std::fs::create_dir(root.path().join(name)).unwrap());
        assert_eq!(versions_in(root.path(), "cuda"), names.map(|name| root.path().join(name)));
    }
}
