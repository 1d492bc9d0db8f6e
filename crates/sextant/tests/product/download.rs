//! Fetching resnet18's weights, from a server on this machine that stands in for the Hugging Face Hub.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use serde_json::json;
use sextant::Model;

use crate::command::{Outcome, Sandbox};
use crate::networks::formula_weights;

const WEIGHTS_PATH: &str = "/timm/resnet18.a1_in1k/resolve/main/model.safetensors";
const LABELS_PATH: &str = "/microsoft/resnet-50/resolve/main/config.json";
const CACHED_FOLDER: &str = "cache/hub/timm/resnet18.a1_in1k";

static WEIGHTS: LazyLock<Vec<u8>> =
    LazyLock::new(|| formula_weights(&Model::load_without_weights("resnet18").unwrap()));

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    Missing,
    CutShort,
    LoginPage,
    Enormous,
    NoLabels,
}

struct Hub {
    address: String,
    requests: Arc<Mutex<Vec<String>>>,
    sandbox: Sandbox,
}

impl Hub {
    fn start(fault: Fault) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let hub = Self { address, requests: Arc::default(), sandbox: Sandbox::new() };
        hub.sandbox.image("a.png", [30, 20], [200, 90, 10]);
        let requests = hub.requests.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|client| serve(&client, fault, &requests)));
        hub
    }

    fn command(&self) -> Command {
        let mut command = self.sandbox.command("classify resnet18 a.png --json");
        for name in ["SEXTANT_OFFLINE", "ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"] {
            command.env_remove(name).env_remove(name.to_lowercase());
        }
        command.env("HF_ENDPOINT", format!("{}/", self.address));
        command
    }

    fn classify(&self) -> Outcome {
        Outcome::of(&mut self.command())
    }

    fn count(&self, request: &str) -> usize {
        self.requests.lock().unwrap().iter().filter(|line| line.contains(request)).count()
    }
}

fn serve(mut client: &TcpStream, fault: Fault, requests: &Mutex<Vec<String>>) {
    let head: Vec<String> =
        BufReader::new(client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some(request) = head.first() else { return };
    requests.lock().unwrap().push(request.clone());
    if request.starts_with("CONNECT") {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        return serve(client, fault, requests);
    }
    let names: serde_json::Map<_, _> =
        (0..1000).map(|class| (class.to_string(), json!(format!("name {class}")))).collect();
    let labels = json!({ "id2label": names }).to_string();
    let (status, body, stated): (&str, &[u8], _) = match (request.split(' ').nth(1).unwrap(), fault) {
        (_, Fault::Missing) | (LABELS_PATH, Fault::NoLabels) => ("404 Not Found", b"", None),
        (LABELS_PATH, _) => ("200 OK", labels.as_bytes(), None),
        // The real Hub sends large files from another place too.
        (WEIGHTS_PATH, _) => ("302 Found\r\nLocation: /storage", b"", None),
        ("/storage", Fault::CutShort) => ("200 OK", &WEIGHTS[..100_000], Some(WEIGHTS.len() as u64)),
        ("/storage", Fault::LoginPage) => ("200 OK", b"<html>Please log in</html>", None),
        ("/storage", Fault::Enormous) => ("200 OK", b"", Some(1 << 40)),
        ("/storage", _) => ("200 OK", &WEIGHTS, None),
        _ => ("404 Not Found", b"", None),
    };
    let len = stated.unwrap_or(body.len() as u64);
    // The client may rightly hang up early.
    let _ = write!(client, "HTTP/1.1 {status}\r\nContent-Length: {len}\r\nConnection: close\r\n\r\n")
        .and_then(|()| client.write_all(body));
}

#[test]
fn weights_and_labels_are_fetched_once_and_again_only_if_damaged() {
    let hub = Hub::start(Fault::None);
    let first = hub.classify().succeeded();
    assert!(first.stderr.contains("downloading timm/resnet18.a1_in1k") && !first.stderr.contains("assuming"));
    let best = &first.json()[0]["top"][0];
    assert_eq!(best["label"], format!("name {}", best["class"]));
    assert_eq!(hub.classify().succeeded().stdout, first.stdout);
    assert_eq!(Outcome::of(hub.command().env("SEXTANT_OFFLINE", "1")).succeeded().stdout, first.stdout);
    assert_eq!((hub.count(WEIGHTS_PATH), hub.count(LABELS_PATH)), (1, 1));

    let mut flipped = WEIGHTS.clone();
    flipped[WEIGHTS.len() / 2] ^= 1;
    for (downloads, damaged) in [(2, &flipped[..]), (3, &WEIGHTS[..1000])] {
        hub.sandbox.write(&format!("{CACHED_FOLDER}/model.safetensors"), damaged);
        assert_eq!(hub.classify().succeeded().stdout, first.stdout);
        assert_eq!((hub.count(WEIGHTS_PATH), hub.count(LABELS_PATH)), (downloads, 1));
    }
}

#[test]
fn a_cache_that_cannot_be_written_costs_only_time() {
    let hub = Hub::start(Fault::None);
    hub.sandbox.write("cache", "a file where the folder should be");
    let outcome = hub.classify().succeeded();
    assert!(outcome.stderr.contains("warning: ") && outcome.json()[0]["top"][0]["label"].is_string(), "{outcome:?}");
}

#[test]
fn a_failed_download_says_why_and_keeps_nothing() {
    for (fault, expected) in [
        (Fault::Missing, "404"),
        (Fault::CutShort, "cannot download"),
        (Fault::LoginPage, "HTML"),
        (Fault::Enormous, "over the limit"),
    ] {
        let hub = Hub::start(fault);
        hub.classify().failed(1, expected).failed(1, "--weights");
        assert_eq!(fs::read_dir(hub.sandbox.path(CACHED_FOLDER)).map_or(0, Iterator::count), 0);
    }
}

#[test]
fn without_labels_the_classes_have_numbers() {
    let outcome = Hub::start(Fault::NoLabels).classify().succeeded();
    assert!(outcome.stderr.contains("by number") && outcome.json()[0]["top"][0]["label"].is_null(), "{outcome:?}");
}

#[test]
fn offline_nothing_is_asked_for() {
    let hub = Hub::start(Fault::None);
    Outcome::of(hub.command().env("SEXTANT_OFFLINE", "1")).failed(1, "SEXTANT_OFFLINE");
    assert_eq!(hub.count(""), 0);
}

#[test]
fn a_proxy_is_used() {
    let (hub, proxy) = (Hub::start(Fault::Missing), Hub::start(Fault::Missing));
    Outcome::of(hub.command().env("HTTP_PROXY", &proxy.address)).failed(1, "404");
    assert_eq!((hub.count(""), proxy.count(WEIGHTS_PATH)), (0, 1));
}
