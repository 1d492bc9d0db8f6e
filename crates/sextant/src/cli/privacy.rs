//! Taking the user's name, the host's and the home folder out of a report.

use serde_json::Value;

/// Where users' folders lie.
const HOMES: [&str; 4] = ["/home/", "/Users/", "\\Users\\", "/media/"];

/// The keys whose texts are Sextant's own, and are needed whole even by a user who is called `pool`.
const OWN_TEXTS: [&str; 9] = ["id", "device", "version", "system", "case", "step", "variant", "source", "only"];

struct Private {
    homes: Vec<String>,
    /// Each with what stands for it.
    names: Vec<(String, &'static str)>,
}

/// The report with every text cleaned.
pub fn scrubbed(mut report: Value) -> Value {
    let variable = |name: &str| std::env::var(name).ok();
    let mut homes: Vec<_> = ["HOME", "USERPROFILE"].into_iter().filter_map(variable).map(Into::into).collect();
    homes.extend(dirs::home_dir());
    homes.extend(homes.clone().iter().filter_map(|home: &std::path::PathBuf| home.canonicalize().ok()));
    let trimmed = |home: &std::path::PathBuf| home.to_string_lossy().trim_end_matches(['/', '\\']).to_owned();

    let users = ["USER", "USERNAME", "LOGNAME", "SUDO_USER"].into_iter().filter_map(variable);
    let hosts = ["HOSTNAME", "COMPUTERNAME"].into_iter().filter_map(variable).chain(whoami::fallible::hostname());
    let hosts = hosts.flat_map(|host| [host.clone(), host.split('.').next().unwrap_or_default().to_owned()]);
    let users = users.chain(whoami::fallible::username()).map(|user| (user, "<user>"));
    let names = hosts.map(|host| (host, "<host>")).chain(users).collect();
    Private { homes: homes.iter().map(trimmed).collect(), names }.scrub(&mut report);
    report
}

impl Private {
    fn scrub(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.cleaned(text),
            Value::Array(values) => values.iter_mut().for_each(|value| self.scrub(value)),
            Value::Object(fields) => {
                let foreign = fields.iter_mut().filter(|(key, _)| !OWN_TEXTS.contains(&key.as_str()));
                foreign.for_each(|(_, value)| self.scrub(value));
            }
            _ => {}
        }
    }

    fn cleaned(&self, text: &str) -> String {
        let mut text = self.homes.iter().fold(text.to_owned(), |text, home| replace_word(&text, home, "~"));
        for parent in HOMES {
            let mut parts = text.split(parent);
            let first = parts.next().unwrap_or_default().to_owned();
            text = parts.fold(first, |text, part| {
                text + "~" + &part[part.find(['/', '\\', ',', '\n']).unwrap_or(part.len())..]
            });
        }
        self.names.iter().fold(text, |text, (name, mask)| replace_word(&text, name, mask))
    }
}

/// Replaces `word` wherever no letter or digit touches it.
fn replace_word(text: &str, word: &str, mask: &str) -> String {
    let (mut result, mut done) = (String::new(), 0);
    let is_joined = |outer: Option<char>, inner: Option<char>| {
        [outer, inner].iter().all(|it| it.is_some_and(char::is_alphanumeric))
    };
    for (at, _) in text.match_indices(word).filter(|_| !word.is_empty()) {
        let (before, after) = (text[..at].chars().next_back(), text[at + word.len()..].chars().next());
        if !is_joined(before, word.chars().next()) && !is_joined(after, word.chars().next_back()) {
            result = result + &text[done..at] + mask;
            done = at + word.len();
        }
    }
    result + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_go_and_the_rest_stays() {
        let names = vec![("lab-7".to_owned(), "<host>"), ("ann".to_owned(), "<user>"), (String::new(), "<user>")];
        let private = Private { homes: vec!["/srv/people/ann".to_owned(), String::new()], names };
        let cases = [
            ("/srv/people/ann/lib/libnvrtc.so.12", "~/lib/libnvrtc.so.12"),
            ("cannot open /home/other/cuda/x.so: gone", "cannot open ~/cuda/x.so: gone"),
            (r"C:\Users\Ann Other\nvrtc.dll", r"C:~\nvrtc.dll"),
            ("/scratch/ann/x on lab-7.", "/scratch/<user>/x on <host>."),
            ("channel 3 of lab-72", "channel 3 of lab-72"),
        ];
        for (text, expected) in cases {
            assert_eq!(private.cleaned(text), expected);
        }
    }
}
