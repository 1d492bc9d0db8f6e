//! NVRTC, the compiler that comes with the CUDA toolkit and not with the driver.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::null;

use sextant_graph::{Error, ErrorKind, Result};

use super::target::{self, Abilities, Target, Version};
use crate::TensorCores;
use crate::checks::c_string;
use crate::folders;
use crate::library::{Library, Raw, Search, call, functions, text_from};

type Status = c_int;
type GetSize = unsafe extern "system" fn(Raw, *mut usize) -> Status;
type GetBytes = unsafe extern "system" fn(Raw, *mut c_char) -> Status;

const ERROR_OUT_OF_MEMORY: Status = 1;
const ERROR_BUILTIN_OPERATION_FAILURE: Status = 7;
const OLDEST: Version = Version { major: 10, minor: 0 };
const LANGUAGE: &CStr = c"--std=c++11";

const NAMES: &[&str] = if cfg!(windows) {
    &[
        "nvrtc64_130_0.dll",
        "nvrtc64_120_0.dll",
        "nvrtc64_112_0.dll",
        "nvrtc64_111_0.dll",
        "nvrtc64_110_0.dll",
        "nvrtc64_102_0.dll",
    ]
} else {
    &[
        "libnvrtc.so.13",
        "libnvrtc.so.12",
        "libnvrtc.so.11.2",
        "libnvrtc.so.11.1",
        "libnvrtc.so.11.0",
        "libnvrtc.so.10.2",
        "libnvrtc.so",
    ]
};

functions! {
    /// What every version has.
    Functions {
        fn nvrtcVersion(major: *mut c_int, minor: *mut c_int) -> Status;
        fn nvrtcGetErrorString(status: Status) -> *const c_char;
        fn nvrtcCreateProgram(
            program: *mut Raw, source: *const c_char, name: *const c_char,
            header_count: c_int, headers: *const *const c_char, header_names: *const *const c_char,
        ) -> Status;
        fn nvrtcCompileProgram(program: Raw, option_count: c_int, options: *const *const c_char) -> Status;
        fn nvrtcGetProgramLogSize(program: Raw, size: *mut usize) -> Status;
        fn nvrtcGetProgramLog(program: Raw, log: *mut c_char) -> Status;
        fn nvrtcGetPTXSize(program: Raw, size: *mut usize) -> Status;
        fn nvrtcGetPTX(program: Raw, ptx: *mut c_char) -> Status;
        fn nvrtcDestroyProgram(program: *mut Raw) -> Status;
    }
}

functions! {
    /// From 11.1 on.
    Cubins {
        fn nvrtcGetCUBINSize(program: Raw, size: *mut usize) -> Status;
        fn nvrtcGetCUBIN(program: Raw, cubin: *mut c_char) -> Status;
    }
}

functions! {
    /// From 11.2 on.
    Architectures {
        fn nvrtcGetNumSupportedArchs(count: *mut c_int) -> Status;
        fn nvrtcGetSupportedArchs(architectures: *mut c_int) -> Status;
    }
}

/// The CUDA compiler. It needs no driver, and many threads may compile at once.
pub struct Nvrtc {
    functions: Functions,
    cubins: Option<Cubins>,
    abilities: Abilities,
    library: Library,
}

impl Nvrtc {
    /// The first NVRTC that is found.
    pub fn open() -> Result<Self> {
        search("install the CUDA toolkit").find(Self::new)
    }

    /// A cubin for a compute capability times ten, or PTX where this NVRTC cannot make one.
    pub fn compile(&self, source: &str, architecture: u32) -> Result<Vec<u8>> {
        self.compile_to(source, self.abilities.target(architecture, None)?)
    }

    /// The first NVRTC that makes cubins for this device and driver, else the first that makes PTX for them.
    pub(super) fn choose(architecture: u32, driver: Version) -> Result<(Self, Target)> {
        let mut fallback = None;
        let cure = target::cure(architecture, driver);
        let found = search(&cure).find(|library| {
            let nvrtc = Self::new(library)?;
            match nvrtc.abilities.target(architecture, Some(driver))? {
                target @ Target::Cubin(_) => Ok((nvrtc, target)),
                target @ Target::Ptx(_) => {
                    fallback.get_or_insert((nvrtc, target));
                    Err(Error::new(ErrorKind::Device, "it makes only PTX"))
                }
            }
        });
        found.or_else(|error| fallback.ok_or(error))
    }

    fn new(library: Library) -> Result<Self> {
        let functions = Functions::bind(&library)?;
        let mut version = Version { major: 0, minor: 0 };
        // SAFETY: it writes two ints. If it fails they stay 0, which is refused below.
        unsafe { (functions.nvrtcVersion)(&mut version.major, &mut version.minor) };
        let title = format!("NVRTC {version} ({})", library.path.display());
        if version < OLDEST {
            return Err(Error::new(ErrorKind::Device, format!("{title} is too old: {OLDEST} or later is needed")));
        }
        // NVRTC opens its builtins by bare name, which fails in a folder that the loader does not search, unless they
        // are open already. Where they are elsewhere, it finds them or says so itself.
        let _ = Library::open(&library.path.with_file_name(builtins_name(version)));
        let cubins = Cubins::bind(&library).ok();
        let architectures = reported_architectures(&library).unwrap_or_else(|| early_architectures(version));
        let abilities = Abilities { title, version, architectures, makes_cubins: cubins.is_some() };
        Ok(Self { functions, cubins, abilities, library })
    }

    /// The version and the path.
    pub(super) fn title(&self) -> &str {
        &self.abilities.title
    }

    /// All that the output depends on, but for the source and the target.
    pub(super) fn fingerprint(&self) -> String {
        format!("NVRTC {}, {}, {}", self.abilities.version, self.library.build(), LANGUAGE.to_string_lossy())
    }

    pub(super) fn tensor_cores(&self, architecture: u32, target: Target) -> TensorCores {
        match target {
            Target::Cubin(90) if self.abilities.version.major >= 12 => TensorCores::WarpGroup,
            _ if target.architecture() >= 80 => TensorCores::of_warps(architecture),
            _ => TensorCores::None,
        }
    }

    pub(super) fn compile_to(&self, source: &str, target: Target) -> Result<Vec<u8>> {
        // These instructions need a target of their own, which no later GPU runs.
        let suffix = if source.contains("wgmma.") { "a" } else { "" };
        let source = c_string(source)?;
        let mut program = Raw::NULL;
        // SAFETY: both strings end in NUL, and there are no headers.
        unsafe {
            call!(self, nvrtcCreateProgram(&mut program, source.as_ptr(), c"kernel.cu".as_ptr(), 0, null(), null()))
        }?;
        let binary = self.build(program, target, suffix);
        // SAFETY: the program is live, and is not used again.
        unsafe { (self.functions.nvrtcDestroyProgram)(&mut program) };
        binary
    }

    fn build(&self, program: Raw, target: Target, suffix: &str) -> Result<Vec<u8>> {
        let functions = &self.functions;
        let architecture = c_string(&format!("--gpu-architecture={target}{suffix}"))?;
        let options = [architecture.as_ptr(), LANGUAGE.as_ptr()];
        // SAFETY: the program is live, and the options are that many C strings.
        let status = unsafe { (functions.nvrtcCompileProgram)(program, options.len() as c_int, options.as_ptr()) };
        if status != 0 {
            let log = self.fetch(program, functions.nvrtcGetProgramLogSize, functions.nvrtcGetProgramLog);
            let log = format!("\n{}", text_from(&log.unwrap_or_default()));
            return Err(self.failure(&format!("compiling for {target}"), status, log.trim_end()));
        }
        match (target, &self.cubins) {
            (Target::Cubin(_), Some(cubins)) => self.fetch(program, cubins.nvrtcGetCUBINSize, cubins.nvrtcGetCUBIN),
            _ => self.fetch(program, functions.nvrtcGetPTXSize, functions.nvrtcGetPTX),
        }
    }

    fn fetch(&self, program: Raw, get_size: GetSize, get_bytes: GetBytes) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the program is live.
        self.check("sizing the compiler's output", unsafe { get_size(program, &mut size) })?;
        let mut bytes = vec![0u8; size.max(1)];
        // SAFETY: the buffer has the size that was just asked for.
        self.check("reading the compiler's output", unsafe { get_bytes(program, bytes.as_mut_ptr().cast()) })?;
        Ok(bytes)
    }

    fn functions(&self) -> &Functions {
        &self.functions
    }

    fn check(&self, action: &str, status: Status) -> Result<()> {
        if status == 0 { Ok(()) } else { Err(self.failure(action, status, "")) }
    }

    fn failure(&self, action: &str, status: Status, log: &str) -> Error {
        // SAFETY: it returns a static C string for any status.
        let name = unsafe { CStr::from_ptr((self.functions.nvrtcGetErrorString)(status)) }.to_string_lossy();
        let (kind, help) = match status {
            ERROR_OUT_OF_MEMORY => (ErrorKind::Memory, "the compiler ran out of host memory; free some".into()),
            // Version 10 asks the loader for its builtins by a name that no open library has.
            ERROR_BUILTIN_OPERATION_FAILURE if self.abilities.version.major == 10 && !cfg!(windows) => {
                let folder = self.library.path.parent().unwrap_or(&self.library.path).display();
                (
                    ErrorKind::Device,
                    format!("add the folder of libnvrtc-builtins.so to LD_LIBRARY_PATH: usually {folder}"),
                )
            }
            ERROR_BUILTIN_OPERATION_FAILURE => {
                (ErrorKind::Device, format!("put {} beside the NVRTC library", builtins_name(self.abilities.version)))
            }
            _ => (ErrorKind::Device, "set SEXTANT_NVRTC_LIBRARY to another version, or use another device".into()),
        };
        Error::new(kind, format!("{}: {action} failed with {name} ({status}){log}", self.title())).with_help(help)
    }
}

fn search(cure: &str) -> Search<'_> {
    Search {
        title: "NVRTC",
        variable: "SEXTANT_NVRTC_LIBRARY",
        names: NAMES,
        folders: folders::cuda_library("cuda_nvrtc"),
        symbol: "nvrtcVersion",
        cure,
    }
}

fn builtins_name(Version { major, minor }: Version) -> String {
    if cfg!(windows) {
        format!("nvrtc-builtins64_{major}{minor}.dll")
    } else {
        format!("libnvrtc-builtins.so.{major}.{minor}")
    }
}

fn reported_architectures(library: &Library) -> Option<Vec<u32>> {
    let functions = Architectures::bind(library).ok()?;
    let mut count = 0;
    // SAFETY: it writes one int.
    (unsafe { (functions.nvrtcGetNumSupportedArchs)(&mut count) } == 0).then_some(())?;
    let mut architectures = vec![0u32; usize::try_from(count).ok()?];
    // SAFETY: it writes `count` ints.
    (unsafe { (functions.nvrtcGetSupportedArchs)(architectures.as_mut_ptr().cast()) } == 0).then_some(architectures)
}

/// The architectures of the releases that cannot list theirs.
fn early_architectures(version: Version) -> Vec<u32> {
    let range = match (version.major, version.minor) {
        (10, _) => 30..=75,
        (11, 0) => 35..=80,
        _ => 35..=86,
    };
    let all = [30, 32, 35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86];
    all.into_iter().filter(|architecture| range.contains(architecture)).collect()
}
