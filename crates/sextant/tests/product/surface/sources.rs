//! The workspace's modules with their macros expanded, and what a path in one of them stands for.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Attribute, Item, UseTree};

/// The library, and the crates that it depends on.
const CRATES: [&str; 9] = ["sextant", "data", "decoding", "drivers", "formats", "graph", "plan", "runtime", "train"];

#[derive(Default)]
pub struct Module {
    pub items: Vec<Item>,
    /// Its own `cfg` attributes and those of the modules around it.
    pub conditions: BTreeSet<String>,
}

/// By full path, such as `sextant_graph::tensor`.
pub struct Sources(pub BTreeMap<String, Module>);

impl Sources {
    pub fn read() -> Self {
        let mut sources = Self(BTreeMap::new());
        for name in CRATES {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../{name}/src"));
            let root = if name == "sextant" { name.to_owned() } else { format!("sextant_{name}") };
            sources.add(&root, &folder, parse(&folder.join("lib.rs")), BTreeSet::new(), HashMap::new());
        }
        sources
    }

    fn add(
        &mut self,
        path: &str,
        folder: &Path,
        written: Vec<Item>,
        conditions: BTreeSet<String>,
        mut macros: HashMap<String, TokenStream>,
    ) {
        for item in &written {
            if let Item::Macro(syn::ItemMacro { ident: Some(name), mac, .. }) = item {
                macros.insert(name.to_string(), mac.tokens.clone());
            }
        }
        let mut items = Vec::new();
        for item in written {
            match &item {
                Item::Macro(syn::ItemMacro { ident: None, mac, .. }) => {
                    let name = mac.path.segments.last().unwrap().ident.to_string();
                    match macros.get(&name).map(|rules| super::macros::expand(rules.clone(), mac.tokens.clone())) {
                        Some(Ok(made)) => items.extend(made),
                        // Most macros of internal crates make nothing public, and a public name that is lost is noticed.
                        _ => assert!(path.starts_with("sextant_"), "cannot expand `{name}!` in {path}"),
                    }
                }
                Item::Mod(inner) if path == "sextant" && inner.ident == "cli" => {}
                Item::Mod(inner) => {
                    let folder = folder.join(inner.ident.to_string());
                    let file = [folder.with_extension("rs"), folder.join("mod.rs")].into_iter().find(|at| at.exists());
                    let content = inner.content.clone().map(|content| content.1).or_else(|| Some(parse(&file?)));
                    let (path, within) =
                        (format!("{path}::{}", inner.ident), &conditions | &conditions_of(&inner.attrs));
                    self.add(&path, &folder, content.unwrap_or_default(), within, macros.clone());
                }
                _ => {}
            }
            items.push(item);
        }
        self.0.insert(path.to_owned(), Module { items, conditions });
    }

    /// The full path of the definition that `path` names in `module`, if that is in these crates.
    pub fn resolve(&self, module: &str, path: &[String]) -> Option<String> {
        let (last, parents) = path.split_last()?;
        let parent = parents.iter().try_fold(module.to_owned(), |at, name| self.look_up(&at, name, true))?;
        self.look_up(&parent, last, false)
    }

    fn look_up(&self, module: &str, name: &str, prefers_module: bool) -> Option<String> {
        let (items, own) = (&self.0.get(module)?.items, format!("{module}::{name}"));
        match name {
            "crate" => return module.split("::").next().map(str::to_owned),
            "self" => return Some(module.to_owned()),
            "super" => return module.rsplit_once("::").map(|(parent, _)| parent.to_owned()),
            _ if prefers_module && self.0.contains_key(&own) || self.definition(&own).is_some() => return Some(own),
            _ => {}
        }
        let mut imported = items.iter().flat_map(|item| match item {
            Item::Use(item) => imports(&item.tree, &[]),
            _ => Vec::new(),
        });
        let found =
            imported.find(|(alias, path)| alias == name && path.len() > 1 && !(prefers_module && path[0] == name));
        match found {
            Some((_, path)) => self.resolve(module, &path),
            None => [own, name.to_owned()].into_iter().find(|path| self.0.contains_key(path)),
        }
    }

    /// The item at a full path, with its module's.
    pub fn definition<'a>(&'a self, path: &'a str) -> Option<(&'a str, &'a Item)> {
        let (module, name) = path.rsplit_once("::")?;
        let is_it = |item: &&Item| head(item).is_some_and(|(ident, ..)| ident == name);
        Some((module, self.0.get(module)?.items.iter().find(is_it)?))
    }
}

fn parse(file: &Path) -> Vec<Item> {
    syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap().items
}

/// The name, visibility and attributes of an item that defines something other than a module.
pub fn head(item: &Item) -> Option<(&syn::Ident, &syn::Visibility, &[Attribute])> {
    Some(match item {
        Item::Const(item) => (&item.ident, &item.vis, &item.attrs),
        Item::Enum(item) => (&item.ident, &item.vis, &item.attrs),
        Item::Fn(item) => (&item.sig.ident, &item.vis, &item.attrs),
        Item::Static(item) => (&item.ident, &item.vis, &item.attrs),
        Item::Struct(item) => (&item.ident, &item.vis, &item.attrs),
        Item::Trait(item) => (&item.ident, &item.vis, &item.attrs),
        Item::Type(item) => (&item.ident, &item.vis, &item.attrs),
        _ => return None,
    })
}

/// Each name that a `use` brings in, with its path. That of a glob is `*`.
pub fn imports(tree: &UseTree, before: &[String]) -> Vec<(String, Vec<String>)> {
    let then = |name: &syn::Ident| [before, &[name.to_string()]].concat();
    match tree {
        UseTree::Path(step) => imports(&step.tree, &then(&step.ident)),
        UseTree::Group(group) => group.items.iter().flat_map(|tree| imports(tree, before)).collect(),
        UseTree::Name(leaf) if leaf.ident == "self" => vec![(before.last().unwrap().clone(), before.to_vec())],
        UseTree::Name(leaf) => vec![(leaf.ident.to_string(), then(&leaf.ident))],
        UseTree::Rename(leaf) => vec![(leaf.rename.to_string(), then(&leaf.ident))],
        UseTree::Glob(_) => vec![("*".to_owned(), before.to_vec())],
    }
}

/// What the attributes of this name hold in their brackets, without spaces.
pub fn arguments(attributes: &[Attribute], name: &str) -> impl Iterator<Item = String> {
    let lists = attributes.iter().filter(move |one| one.path().is_ident(name));
    lists.filter_map(|one| Some(one.meta.require_list().ok()?.tokens.to_token_stream().to_string().replace(' ', "")))
}

pub fn conditions_of(attributes: &[Attribute]) -> BTreeSet<String> {
    arguments(attributes, "cfg").map(|condition| condition.replace("feature=", "").replace('"', "")).collect()
}
