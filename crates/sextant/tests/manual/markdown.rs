//! The parts of a page that can be checked.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub struct Block {
    pub line: usize,
    /// What follows the opening fence. An indented block has none.
    pub info: String,
    pub text: String,
}

#[derive(Default)]
pub struct Page {
    /// From the repository's root.
    pub path: String,
    pub text: String,
    pub blocks: Vec<Block>,
    /// The code within sentences and tables.
    pub spans: Vec<String>,
    pub links: Vec<String>,
    /// Those of the headings, as GitHub makes them.
    pub anchors: Vec<String>,
}

impl Page {
    pub fn read(path: &str) -> Self {
        let source = fs::read_to_string(root().join(path)).unwrap_or_else(|error| panic!("{path}: {error}"));
        let mut page = Self { path: path.to_owned(), text: source.clone(), ..Self::default() };
        let mut words = String::new();
        for (event, range) in Parser::new_ext(&source, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Start(Tag::CodeBlock(kind)) => {
                    let info = if let CodeBlockKind::Fenced(info) = kind { info.to_string() } else { String::new() };
                    let line = source[..range.start].matches('\n').count() + 1;
                    page.blocks.push(Block { line, info, text: String::new() });
                    words.clear();
                }
                Event::End(TagEnd::CodeBlock) => page.blocks.last_mut().unwrap().text = words.clone(),
                Event::Start(Tag::Heading { .. }) => words.clear(),
                Event::End(TagEnd::Heading(_)) => page.add_anchor(&words),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Text(text) => words += &text,
                Event::Code(code) => {
                    words += &code;
                    page.spans.push(code.to_string());
                }
                _ => {}
            }
        }
        page
    }

    /// The README, and every page under `docs`.
    pub fn all() -> Vec<Self> {
        let names = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().file_name());
        let paths = names.map(|name| format!("docs/{}", name.display())).filter(|path| path.ends_with(".md"));
        paths.chain(["README.md".to_owned()]).map(|path| Self::read(&path)).collect()
    }

    fn add_anchor(&mut self, heading: &str) {
        let mut plain = heading.to_lowercase().replace(' ', "-");
        plain.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
        let mut choices = [plain.clone()].into_iter().chain((1..).map(|repeat| format!("{plain}-{repeat}")));
        self.anchors.push(choices.find(|anchor| !self.anchors.contains(anchor)).unwrap());
    }
}

impl Block {
    pub fn language(&self) -> &str {
        self.info.split(' ').next().unwrap()
    }

    /// With each that ends in a backslash joined to the next.
    pub fn lines(&self) -> Vec<String> {
        self.text.replace("\\\n", "").lines().map(str::to_owned).collect()
    }
}
