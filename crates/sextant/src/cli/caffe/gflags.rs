//! The command line of Caffe's tool, put in the form that clap reads.

use std::ffi::OsString;

/// glog's flags that stand alone, take `=VALUE` or have `no` before them.
const SWITCHES: [&str; 8] = [
    "alsologtostderr",
    "colorlogtostderr",
    "drop_log_memory",
    "log_prefix",
    "logtostderr",
    "logtostdout",
    "stop_logging_if_full_disk",
    "timestamp_in_logfile_name",
];

/// glog's flags that have a value.
const SETTINGS: [&str; 13] = [
    "alsologtoemail",
    "log_backtrace_at",
    "log_dir",
    "log_link",
    "logbuflevel",
    "logbufsecs",
    "logemaillevel",
    "logfile_mode",
    "logmailer",
    "max_log_size",
    "minloglevel",
    "stderrthreshold",
    "vmodule",
];

/// If the command is `caffe`, gives each long flag after it two dashes, and leaves out glog's.
pub fn translate(arguments: impl Iterator<Item = OsString>, commands: &clap::Command) -> Vec<OsString> {
    let mut arguments = arguments.peekable();
    let mut translated: Vec<OsString> = arguments.next().into_iter().collect();
    // No global flag has a value that is the name of a command.
    translated.extend(std::iter::from_fn(|| arguments.next_if(|word| commands.find_subcommand(word).is_none())));
    let is_caffe = arguments.peek().is_some_and(|command| command == "caffe");
    while let Some(word) = arguments.next_if(|word| is_caffe && word != "--") {
        let text = word.to_string_lossy();
        let flag = text.strip_prefix("--").or(text.strip_prefix('-')).unwrap_or_default();
        let (name, has_value) = flag.split_once('=').map_or((flag, false), |(name, _)| (name, true));
        let name = name.replace('-', "_");
        if SETTINGS.contains(&&*name) {
            arguments.next_if(|_| !has_value);
            continue;
        }
        // glog's `-v` has a level, and ours has none.
        let is_level = |next: &OsString| next.to_string_lossy().parse::<i32>().is_ok();
        let is_verbosity = name == "v" && (has_value || arguments.next_if(is_level).is_some());
        if !is_verbosity && !SWITCHES.contains(&name.strip_prefix("no").unwrap_or(&name)) {
            let lacks_dash = name.len() > 1 && name.starts_with(char::is_alphabetic) && !text.starts_with("--");
            translated.push([if lacks_dash { "-" } else { "" }.into(), word].into_iter().collect());
        }
    }
    translated.extend(arguments);
    translated
}
