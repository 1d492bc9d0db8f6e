//! Files from the Hugging Face Hub, fetched once and kept in the cache.
//!
//! Beside each cached file lies its checksum, written last and only once the file has been read successfully. A file
//! that lacks its checksum, or does not match it, is fetched again.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sextant_formats::{safetensors, write_whole};
use sextant_graph::{Error, ErrorKind, Result, Term, Weight, limits};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::{Download, environment};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";

/// Ten times the largest file that is fetched.
const MAX_BYTES: usize = 1_000_000_000;

/// How long the server may say nothing.
const PATIENCE: Duration = Duration::from_secs(60);

type Progress<'a> = &'a mut dyn FnMut(Download<'_>);

pub(crate) fn weights(repository: &str, progress: Progress<'_>) -> Result<BTreeMap<String, Weight>> {
    let file = HubFile { repository, name: "model.safetensors" };
    file.fetch(progress, safetensors::read).map_err(|error| {
        error.with_help(format!("download {} yourself, and give it with {}", file.url(), Term::Weights))
    })
}

/// The names of ImageNet's 1,000 classes.
pub(crate) fn imagenet_labels(progress: Progress<'_>) -> Result<Vec<String>> {
    let read = |path: &Path| {
        let bytes = fs::read(path).map_err(|cause| Error::io("read", path, cause))?;
        let config: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let names = (0..1000).map(|class| Some(config["id2label"][class.to_string()].as_str()?.to_owned()));
        names.collect::<Option<_>>().ok_or_else(|| Error::new(ErrorKind::Format, "it does not name 1000 classes"))
    };
    HubFile { repository: "microsoft/resnet-50", name: "config.json" }.fetch(progress, read)
}

struct HubFile<'a> {
    repository: &'a str,
    name: &'a str,
}

impl HubFile<'_> {
    fn url(&self) -> String {
        let endpoint = environment::text("HF_ENDPOINT").unwrap_or_else(|| DEFAULT_ENDPOINT.to_owned());
        format!("{}/{}/resolve/main/{}", endpoint.trim_end_matches('/'), self.repository, self.name)
    }

    /// What `read` makes of the file: in the cache, or in the temporary folder where the cache cannot hold it.
    fn fetch<T>(&self, progress: Progress<'_>, read: impl Fn(&Path) -> Result<T>) -> Result<T> {
        let place = environment::cache_dir().map(|cache| cache.join("hub").join(self.repository).join(self.name));
        if let Some(content) = place.as_deref().filter(|path| is_intact(path)).and_then(|path| read(path).ok()) {
            return Ok(content);
        }
        if is_offline() {
            let message = format!("`{self}` is not in the cache, and SEXTANT_OFFLINE forbids downloading it");
            return Err(Error::new(ErrorKind::Io, message));
        }
        let bytes = self.download(progress)?;
        let nowhere = || Error::new(ErrorKind::Io, "there is no cache folder; set SEXTANT_CACHE_DIR");
        let content = match place.ok_or_else(nowhere).and_then(|path| store(&path, &bytes, &read)) {
            Err(error) if error.kind() == ErrorKind::Io => {
                tracing::warn!("`{self}` is not kept, and will be downloaded again: {error}");
                read_unkept(&bytes, &read)
            }
            content => content,
        };
        content.map_err(|error| match error.kind() {
            ErrorKind::Io => error,
            kind => Error::new(kind, format!("what {} sent is not usable: {}", self.url(), error.message())),
        })
    }

    fn download(&self, progress: Progress<'_>) -> Result<Vec<u8>> {
        let (url, name) = (self.url(), self.to_string());
        let failed =
            |cause: ureq::Error| Error::new(ErrorKind::Io, format!("cannot download {url}: {cause}")).caused_by(cause);
        let mut body = agent().get(&url).call().map_err(failed)?.into_body();
        let total = body.content_length();
        let (mut reader, mut bytes, mut chunk) = (body.as_reader(), Vec::new(), vec![0; 1 << 16]);
        loop {
            let received = bytes.len() as u64;
            if total.unwrap_or(received) > MAX_BYTES as u64 {
                return Err(Error::new(ErrorKind::Limit, format!("{url} is over the limit of {MAX_BYTES} bytes")));
            }
            progress(Download { name: &name, received, total });
            // A body that ends before its stated length is an error here.
            let len = match reader.read(&mut chunk) {
                Ok(0) => return Ok(bytes),
                Ok(len) => len,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                Err(cause) => return Err(failed(cause.into())),
            };
            bytes.try_reserve(len).map_err(|_| limits::out_of_memory(received))?;
            bytes.extend_from_slice(&chunk[..len]);
        }
    }
}

impl std::fmt::Display for HubFile<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.repository, self.name)
    }
}

fn is_offline() -> bool {
    let value = environment::text("SEXTANT_OFFLINE");
    value.is_some_and(|value| !matches!(value.to_lowercase().as_str(), "0" | "false" | "no" | "off"))
}

/// Android's own verifier needs a Java machine, and a static binary on a phone has none to ask.
fn roots() -> RootCerts {
    let folders = ["/apex/com.android.conscrypt/cacerts", "/system/etc/security/cacerts"];
    match folders.iter().find_map(|folder| fs::read_dir(folder).ok()) {
        None if !cfg!(target_os = "android") => RootCerts::PlatformVerifier,
        files => {
            let texts = files.into_iter().flatten().flatten().filter_map(|file| fs::read(file.path()).ok());
            texts.filter_map(|text| Certificate::from_pem(&text).ok()).into()
        }
    }
}

/// A client that trusts the system's certificates, and takes its proxy from the usual variables.
fn agent() -> ureq::Agent {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, which a download of public files can spare")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().root_certs(roots()).unversioned_rustls_crypto_provider(provider);
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("sextant/", env!("CARGO_PKG_VERSION")))
        .timeout_resolve(Some(PATIENCE))
        .timeout_connect(Some(PATIENCE))
        .timeout_per_read(Some(PATIENCE));
    config.build().new_agent()
}

fn checksum_path(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(".crc32");
    name.into()
}

/// A CRC finds damage as well as a cryptographic hash does, and is fast enough to check on every start.
fn checksum(mut source: impl BufRead) -> io::Result<String> {
    let (mut hasher, mut total) = (crc32fast::Hasher::new(), 0u64);
    loop {
        let chunk = source.fill_buf()?;
        let len = chunk.len();
        if len == 0 {
            return Ok(format!("{:08x} {total}\n", hasher.finalize()));
        }
        hasher.update(chunk);
        total += len as u64;
        source.consume(len);
    }
}

fn is_intact(path: &Path) -> bool {
    let compare = || -> io::Result<bool> {
        let mut recorded = String::new();
        File::open(checksum_path(path))?.take(100).read_to_string(&mut recorded)?;
        Ok(recorded == checksum(BufReader::with_capacity(1 << 18, File::open(path)?))?)
    };
    compare().unwrap_or(false)
}

/// Puts the bytes in the cache and reads them back, leaving nothing there if either fails.
fn store<T>(path: &Path, bytes: &[u8], read: impl Fn(&Path) -> Result<T>) -> Result<T> {
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(|cause| Error::io("write", path, cause))?;
    write_whole(path, |file| file.write_all(bytes))?;
    let record = |file: &mut File| file.write_all(checksum(bytes)?.as_bytes());
    let content = read(path).and_then(|content| write_whole(&checksum_path(path), record).map(|()| content));
    if content.is_err() {
        // Should this fail too, the missing checksum still keeps the file from being used.
        let _ = fs::remove_file(path);
    }
    content
}

/// The file loses its name on return, but a reader that holds it open can go on reading it.
fn read_unkept<T>(bytes: &[u8], read: impl Fn(&Path) -> Result<T>) -> Result<T> {
    let failed = |cause| Error::io("write", &std::env::temp_dir(), cause);
    let mut file = tempfile::NamedTempFile::new().map_err(failed)?;
    file.write_all(bytes).map_err(failed)?;
    read(file.path())
}
