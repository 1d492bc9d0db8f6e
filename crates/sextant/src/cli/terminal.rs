//! All that the command prints: results on standard output, and everything else on standard error.
//!
//! Names come from users' files, so every line is cleaned of what a terminal would obey.

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use console::{Color, style};
use serde_json::{Value, json};
use sextant_graph::Error;

use crate::cli::progress;

static QUIET: AtomicBool = AtomicBool::new(false);
static FAILED: AtomicBool = AtomicBool::new(false);
static DIFFERS: AtomicBool = AtomicBool::new(false);
static RANK: AtomicUsize = AtomicUsize::new(0);
static HAS_OWN_SHARE: AtomicBool = AtomicBool::new(false);
static STAMP: OnceLock<fn(char) -> String> = OnceLock::new();

/// Makes standard error a log, in which `stamp` starts each line of a note (`I`) or a warning (`W`).
pub fn set_stamp(stamp: fn(char) -> String) {
    STAMP.get_or_init(|| stamp);
}

/// Whether results that the log holds too would be seen twice.
pub fn shows_log_beside_results() -> bool {
    !is_quiet() && io::stdout().is_terminal() && io::stderr().is_terminal()
}

pub fn set_quiet(quiet: bool) {
    QUIET.store(quiet, Ordering::Relaxed);
}

pub fn is_quiet() -> bool {
    QUIET.load(Ordering::Relaxed) || !is_speaker()
}

/// Any rank but 0 prints only errors, and the warnings that follow [`set_own_share`].
pub fn set_rank(rank: usize) {
    RANK.store(rank, Ordering::Relaxed);
}

pub fn is_speaker() -> bool {
    RANK.load(Ordering::Relaxed) == 0
}

/// Notes that the ranks no longer read the same files, and so no longer have the same warnings.
pub fn set_own_share(has_own: bool) {
    HAS_OWN_SHARE.store(has_own, Ordering::Relaxed);
}

/// Makes the exit status 1.
pub fn set_failed() {
    FAILED.store(true, Ordering::Relaxed);
}

/// Notes that a check found a difference.
pub fn set_differs() {
    DIFFERS.store(true, Ordering::Relaxed);
}

/// The exit status: 1 once any error has been reported, else 3 once a check has found a difference.
pub fn status() -> u8 {
    if FAILED.load(Ordering::Relaxed) { 1 } else { 3 * u8::from(DIFFERS.load(Ordering::Relaxed)) }
}

/// A control character, or one that reverses the text around it.
fn is_obeyed(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text as one harmless line.
pub fn clean(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for letter in text.chars() {
        if is_obeyed(letter) { line.extend(letter.escape_default()) } else { line.push(letter) }
    }
    line
}

/// Prints one line of results.
pub fn result(line: impl AsRef<str>) {
    write_result(&clean(line.as_ref()));
}

/// As [`result`], for a line in parts, of which some have a colour.
pub fn painted_result(parts: &[(String, Option<Color>)]) {
    let is_coloured = wants_colour() && io::stdout().is_terminal() && console::colors_enabled();
    let paint = |(text, colour): &(String, Option<Color>)| {
        colour.iter().fold(style(clean(text)), |text, &colour| text.fg(colour)).force_styling(is_coloured).to_string()
    };
    write_result(&parts.iter().map(paint).collect::<String>());
}

/// Prints the one value that `--json` promises.
pub fn json(value: &Value) {
    let mut text = String::new();
    for letter in format!("{value:#}").chars() {
        // JSON's own escapes leave out DEL and all that follows it.
        if letter != '\n' && is_obeyed(letter) {
            let _ = write!(text, "\\u{:04x}", u32::from(letter));
        } else {
            text.push(letter);
        }
    }
    write_result(&text);
}

/// The shortest decimal that reads back as the same `f32`, or null if it is not finite.
pub fn number(value: f32) -> Value {
    json!(value.to_string().parse::<f64>().ok())
}

fn write_result(text: &str) {
    if !is_speaker() {
        return;
    }
    let Err(cause) = progress::hidden(|| writeln!(io::stdout(), "{text}")) else { return };
    // A reader that has gone, such as `head`, has all that it wanted.
    if cause.kind() != io::ErrorKind::BrokenPipe {
        error(&Error::invalid(format!("cannot write to standard output: {cause}")));
    }
    std::process::exit(status().into());
}

fn write_aside(text: &str) {
    // There is nowhere left to report a failure of standard error.
    let _ = progress::hidden(|| writeln!(io::stderr(), "{text}"));
}

fn wants_colour() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

fn painted(text: &str, colour: Color) -> String {
    let able = io::stderr().is_terminal() && console::colors_enabled_stderr();
    style(text).fg(colour).bold().force_styling(wants_colour() && able).to_string()
}

/// A message may hold a compiler's log. Its lines are kept, and indented so that none can pass for another message.
fn paragraph(text: &str) -> String {
    text.lines().map(clean).collect::<Vec<_>>().join("\n    ")
}

fn remark(title: &str, colour: Color, level: char, text: &str) {
    match STAMP.get() {
        Some(stamp) => text.lines().for_each(|line| write_aside(&format!("{} {}", stamp(level), clean(line)))),
        None => write_aside(&format!("{} {}", painted(title, colour), paragraph(text))),
    }
}

pub fn note(text: impl AsRef<str>) {
    if !is_quiet() {
        remark("note:", Color::Cyan, 'I', text.as_ref());
    }
}

/// A line of the log whose two parts a tab separates.
pub fn tabbed_note(left: &str, right: &str) {
    if let Some(stamp) = STAMP.get().filter(|_| !is_quiet()) {
        write_aside(&format!("{} {}\t{}", stamp('I'), clean(left), clean(right)));
    }
}

pub fn debug(text: &str) {
    remark("debug:", Color::Blue, 'I', text);
}

pub fn warning(text: &str) {
    match RANK.load(Ordering::Relaxed) {
        _ if QUIET.load(Ordering::Relaxed) => {}
        0 => remark("warning:", Color::Yellow, 'W', text),
        rank if HAS_OWN_SHARE.load(Ordering::Relaxed) => {
            remark("warning:", Color::Yellow, 'W', &format!("rank {rank}: {text}"))
        }
        _ => {}
    }
}

/// Reports an error, and makes the exit status 1.
pub fn error(error: &Error) {
    set_failed();
    let mut lines = vec![format!("{} {}", painted("error:", Color::Red), paragraph(error.message()))];
    lines.extend(error.location().map(|at| format!("  {} {}", painted("┌─", Color::Blue), clean(&at.to_string()))));
    lines.extend(error.help().map(|help| format!("  {} {}", painted("help:", Color::Green), paragraph(help))));
    write_aside(&lines.join("\n"));
}

/// An error for `--json`. Its `file` is the input that failed, else the file at fault, else null.
pub fn error_json(error: &Error, input: Option<&Path>) -> Value {
    let file = input.or(error.location().map(|location| location.file.as_path()));
    let place = error.location().filter(|at| at.line.is_some() || Some(at.file.as_path()) != file);
    let place = place.map_or(String::new(), |location| format!("{location}: "));
    let help = error.help().map_or(String::new(), |help| format!(" ({help})"));
    json!({ "file": file.map(Path::to_string_lossy), "error": format!("{place}{}{help}", error.message()) })
}

/// Prints help, the version, or what is wrong with the arguments.
pub fn usage(usage: &clap::Error) {
    if usage.use_stderr() {
        let text = usage.render().to_string().lines().map(clean).collect::<Vec<_>>().join("\n");
        write_aside(&text.replacen("error:", &painted("error:", Color::Red), 1));
    } else {
        // Help that nobody reads is no failure.
        let _ = usage.print();
    }
}
