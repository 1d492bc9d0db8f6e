//! The crate's public items, read from the sources.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Attribute, ImplItem, Item, Visibility};

use super::sources::{self, Sources, arguments, conditions_of};

struct Surface<'a> {
    sources: &'a Sources,
    /// The name that users write, by the path of the definition.
    names: BTreeMap<String, String>,
    lines: BTreeSet<String>,
}

/// Stands before a path that users cannot write.
const UNNAMEABLE: &str = "internal ";

fn is_hidden(attributes: &[Attribute]) -> bool {
    arguments(attributes, "doc").any(|argument| argument == "hidden")
}

fn is_shown(visibility: &Visibility, attributes: &[Attribute]) -> bool {
    matches!(visibility, Visibility::Public(_)) && !is_hidden(attributes)
}

/// ` [a, b]`, for what only builds with those features have.
fn features(conditions: &BTreeSet<String>) -> String {
    let list = Vec::from_iter(conditions.iter().cloned()).join(", ");
    if list.is_empty() { list } else { format!(" [{list}]") }
}

impl Surface<'_> {
    /// Names all that `module` shows.
    fn export(&mut self, module: &str) {
        for item in &self.sources.0[module].items {
            let (exports, attributes): (_, &[_]) = match (item, sources::head(item)) {
                (Item::Use(item), _) if is_shown(&item.vis, &item.attrs) => {
                    (sources::imports(&item.tree, &[]), &item.attrs)
                }
                (Item::Mod(item), _) if is_shown(&item.vis, &item.attrs) => {
                    self.export(&format!("{module}::{}", item.ident));
                    continue;
                }
                (_, Some((name, visibility, attributes))) if is_shown(visibility, attributes) => {
                    (vec![(name.to_string(), vec![name.to_string()])], attributes)
                }
                _ => continue,
            };
            for (alias, path) in exports {
                let name = format!("{module}::{alias}").replacen("sextant::", "", 1);
                let found = self.sources.resolve(module, &path).filter(|path| self.sources.definition(path).is_some());
                self.names.insert(found.unwrap_or_else(|| panic!("cannot find `{name}`")), name.clone());
                let conditions = &self.sources.0[module].conditions | &conditions_of(attributes);
                self.lines.insert(format!("{name}{}", features(&conditions)));
            }
        }
    }

    /// Tokens of `module`, with each path as users write it.
    fn text(&self, module: &str, tokens: impl ToTokens) -> String {
        let (mut text, mut tokens) = (String::new(), tokens.into_token_stream().into_iter().peekable());
        while let Some(token) = tokens.next() {
            match token {
                TokenTree::Group(group) => {
                    let (open, close) = if group.delimiter() == Delimiter::Bracket { ('[', ']') } else { ('(', ')') };
                    text += &format!("{open}{}{close}", self.text(module, group.stream()));
                }
                TokenTree::Punct(sign) => match sign.as_char() {
                    '-' => text += " -",
                    '>' if text.ends_with('-') => text += "> ",
                    sign @ (',' | ';' | ':') => text += &format!("{sign} "),
                    sign @ ('+' | '=') => text += &format!(" {sign} "),
                    sign => text.push(sign),
                },
                word => {
                    let mut path = vec![word.to_string()];
                    let is_joint = |next: &TokenTree| matches!(next, TokenTree::Punct(sign) if sign.as_char() == ':' && sign.spacing() == proc_macro2::Spacing::Joint);
                    while tokens.next_if(is_joint).is_some() {
                        path.extend(tokens.nth(1).map(|name| name.to_string()));
                    }
                    if text.ends_with(|last: char| last.is_alphanumeric() || "_>".contains(last)) {
                        text.push(' ');
                    }
                    text += &self.name(module, &path);
                }
            }
        }
        text
    }

    fn name(&self, module: &str, path: &[String]) -> String {
        let found = self.sources.resolve(module, path).filter(|path| self.sources.definition(path).is_some());
        match found {
            None => path.join("::"),
            Some(found) => match (self.names.get(&found), found.split_once("::sealed::")) {
                (Some(name), _) => name.clone(),
                (_, Some((_, name))) => format!("sealed::{name}"),
                _ => format!("{UNNAMEABLE}{found}"),
            },
        }
    }

    /// Without the names of the parameters, which no caller writes.
    fn signature(&self, module: &str, signature: &syn::Signature) -> String {
        let syn::Signature { constness, unsafety, generics, output, .. } = signature;
        let inputs = signature.inputs.iter().map(|input| match input {
            syn::FnArg::Receiver(receiver) => receiver.ty.to_token_stream(),
            syn::FnArg::Typed(typed) => typed.ty.to_token_stream(),
        });
        let bounds = &generics.where_clause;
        self.text(module, quote!(#constness #unsafety fn #generics(#(#inputs),*) #output #bounds))
    }

    fn definition(&self, module: &str, item: &Item) -> Vec<String> {
        let text = |tokens: TokenStream| self.text(module, tokens);
        let attributes = sources::head(item).unwrap().2;
        let may_grow = attributes.iter().any(|one| one.path().is_ident("non_exhaustive"));
        let kind = if may_grow { "non_exhaustive" } else { "exhaustive" };
        let mut lines = match item {
            Item::Fn(item) => vec![format!(": {}", self.signature(module, &item.sig))],
            Item::Type(syn::ItemType { generics, ty, .. }) => vec![format!(": {}", text(quote!(type #generics = #ty)))],
            Item::Struct(syn::ItemStruct { generics, fields, .. }) => {
                let shown = fields.iter().zip(fields.members()).filter(|(field, _)| is_shown(&field.vis, &field.attrs));
                let line = |(syn::Field { ty, .. }, name): (&_, syn::Member)| {
                    format!(".{}: {}", quote!(#name), text(quote!(#ty)))
                };
                let mut lines = Vec::from_iter(shown.map(line));
                let kind = if lines.len() < fields.len() { "opaque" } else { kind };
                lines.push(format!(": {kind} {}", text(quote!(struct #generics))));
                lines
            }
            Item::Enum(syn::ItemEnum { generics, variants, .. }) => {
                let line = |syn::Variant { ident, fields, .. }: &_| format!("::{ident}{}", text(quote!(#fields)));
                variants.iter().map(line).chain([format!(": {kind} {}", text(quote!(enum #generics)))]).collect()
            }
            Item::Trait(syn::ItemTrait { generics, supertraits, items, .. }) if items.is_empty() => {
                vec![format!(": {}", text(quote!(trait #generics: #supertraits)))]
            }
            _ => panic!("this test must learn to list `{}`", item.to_token_stream()),
        };
        let derived = Vec::from_iter(arguments(attributes, "derive")).join(",");
        lines.extend(derived.split_terminator(',').map(|name| format!(": impl {name}")));
        lines
    }

    fn implementation(&self, module: &str, block: &syn::ItemImpl) -> Vec<String> {
        let syn::ItemImpl { generics, self_ty, .. } = block;
        let (owner, bounds) = (self.text(module, self_ty), self.text(module, generics));
        let is_public = |text: &str| self.names.values().any(|name| text.split('<').next() == Some(name));
        let Some((_, path, _)) = &block.trait_ else {
            let member = |item: &ImplItem| {
                let (name, attributes, what) = match item {
                    ImplItem::Fn(one) if is_shown(&one.vis, &one.attrs) => {
                        (&one.sig.ident, &one.attrs, self.signature(module, &one.sig))
                    }
                    ImplItem::Const(one) if is_shown(&one.vis, &one.attrs) => {
                        (&one.ident, &one.attrs, self.text(module, &one.ty))
                    }
                    _ => return None,
                };
                let own = &conditions_of(&block.attrs) | &conditions_of(attributes);
                let conditions =
                    if module.starts_with("sextant::") { &own | &self.sources.0[module].conditions } else { own };
                Some(format!("{}::{name}: {what}{}", owner.split('<').next()?, features(&conditions)))
            };
            return block.items.iter().filter(|_| is_public(&owner)).filter_map(member).collect();
        };
        let name = self.text(module, path);
        // A sealed trait matters where it lists the types that have its public twin.
        let is_wanted = match name.strip_prefix("sealed::") {
            Some(sealed) => self.names.values().any(|name| name.rsplit("::").next() == sealed.split('<').next()),
            None => is_public(&owner) || is_public(&name),
        };
        // Rust's own traits are written with and without their modules.
        let line = format!("{owner}: impl{bounds} {}", name.trim_start_matches("fmt::").trim_start_matches("ops::"));
        Vec::from_iter((is_wanted && !is_hidden(&block.attrs) && !line.contains(UNNAMEABLE)).then_some(line))
    }
}

fn items(sources: &Sources) -> BTreeSet<String> {
    let mut surface = Surface { sources, names: BTreeMap::new(), lines: BTreeSet::new() };
    surface.export("sextant");
    let mut lines = surface.lines.clone();
    for (path, name) in &surface.names {
        let (module, item) = sources.definition(path).unwrap();
        lines.extend(surface.definition(module, item).iter().map(|line| format!("{name}{line}")));
    }
    for (path, module) in &sources.0 {
        for item in &module.items {
            if let Item::Impl(block) = item {
                lines.extend(surface.implementation(path, block));
            }
        }
    }
    let features = include_str!("../../../Cargo.toml").split("[features]").nth(1).unwrap().lines();
    let features =
        features.filter(|line| line.starts_with(char::is_alphabetic)).filter_map(|line| line.split_once(" ="));
    lines.extend(features.map(|(name, _)| format!("feature {name}")));
    lines
}

#[test]
fn the_public_items_are_kept_and_show_nothing_internal() {
    let lines = items(&Sources::read());
    let with = |text: &str| Vec::from_iter(lines.iter().filter(|line| line.contains(text)));
    assert!(with(UNNAMEABLE).is_empty(), "users cannot name these types: {:#?}", with(UNNAMEABLE));
    assert!(with(": exhaustive").is_empty(), "these could never grow: {:#?}", with(": exhaustive"));
    super::assert_kept("rust.txt", &lines);
}

#[test]
fn what_is_added_is_seen_unless_it_is_hidden() {
    let mut sources = Sources::read();
    let before = items(&sources);
    let added: syn::File = syn::parse_quote! {
        pub enum Side { Left }
        impl Model {
            pub fn place(&self, strict: bool) -> sextant_graph::Location {}
            pub(crate) fn own(&self) {}
            #[doc(hidden)]
            pub fn hidden(&self) {}
        }
    };
    sources.0.get_mut("sextant").unwrap().items.extend(added.items);
    let place = "Model::place: fn(&Self, bool) -> internal sextant_graph::error::Location";
    assert_eq!(Vec::from_iter(&items(&sources) - &before), [place, "Side", "Side: exhaustive enum", "Side::Left"]);
}

/// The sources do not show this, and a private field can take it away.
const _: () = {
    use sextant::*;
    const fn is_shared_by_threads<T: Send + Sync>() {}
    is_shared_by_threads::<(Error, Tensor, Model, Device, DeviceOptions, Instance, Image, Preprocessing)>();
    is_shared_by_threads::<(Builder, CompareOptions, Comparison, Diagnosis, Tuning, Dataset, Trainer, Evaluator)>();
    is_shared_by_threads::<(Solver, Outcome, ctc::Loss, ctc::Beam, ctc::Alphabet, layers::Formula)>();
    is_shared_by_threads::<(series::Series, series::Trainer, series::Forecaster)>();
    is_shared_by_threads::<(speech::Audio, speech::Trainer, speech::Recognizer)>();
    const fn moves_between_threads<T: Send>() {}
    moves_between_threads::<(TrainingRun, Doctor, Tuner)>();
};
