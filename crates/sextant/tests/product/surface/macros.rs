//! Expands a `macro_rules!` of one rule, which stable Rust will not do for us.

use std::collections::HashMap;

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::parse::discouraged::Speculative;
use syn::parse::{ParseStream, Parser};

enum Piece {
    Token(TokenTree),
    Variable { name: String, kind: String },
    Group(Delimiter, Vec<Piece>),
    Repeated { pieces: Vec<Piece>, separator: Option<TokenTree> },
}

/// By a variable's name and its place in each repetition around it. A repetition with no rounds leaves no entry.
type Fragments = HashMap<(String, Vec<usize>), TokenStream>;

pub fn expand(definition: TokenStream, arguments: TokenStream) -> syn::Result<Vec<syn::Item>> {
    let groups = definition.into_iter().filter_map(|token| match token {
        TokenTree::Group(group) => Some(group.stream()),
        _ => None,
    });
    let Ok([pattern, body]) = <[_; 2]>::try_from(Vec::from_iter(groups)) else {
        return Err(syn::Error::new(Span::call_site(), "the macro has several rules"));
    };
    let fragments = (|input: ParseStream<'_>| capture(&pieces(pattern, true), input, &[])).parse2(arguments)?;
    Ok(syn::parse2::<syn::File>(write(&pieces(body, false), &fragments, &[]))?.items)
}

fn pieces(tokens: TokenStream, is_pattern: bool) -> Vec<Piece> {
    let (mut tokens, mut found) = (tokens.into_iter(), Vec::new());
    while let Some(token) = tokens.next() {
        found.push(match token {
            TokenTree::Group(group) => Piece::Group(group.delimiter(), pieces(group.stream(), is_pattern)),
            TokenTree::Punct(sign) if sign.as_char() == '$' => match tokens.next().unwrap() {
                TokenTree::Group(group) => {
                    let separator = tokens.next().filter(|next| !["*", "+", "?"].contains(&&*next.to_string()));
                    if separator.is_some() {
                        tokens.next();
                    }
                    Piece::Repeated { pieces: pieces(group.stream(), is_pattern), separator }
                }
                name if name.to_string() == "crate" => Piece::Token(Ident::new("crate", name.span()).into()),
                name => {
                    let kind = if is_pattern { tokens.nth(1).unwrap().to_string() } else { String::new() };
                    Piece::Variable { name: name.to_string(), kind }
                }
            },
            token => Piece::Token(token),
        });
    }
    found
}

fn capture(pattern: &[Piece], input: ParseStream<'_>, place: &[usize]) -> syn::Result<Fragments> {
    let mut fragments = Fragments::new();
    for piece in pattern {
        match piece {
            Piece::Token(token) => expect(token, input)?,
            Piece::Variable { name, kind } => {
                let fragment = match &**kind {
                    "expr" => input.parse::<syn::Expr>()?.into_token_stream(),
                    "meta" => input.parse::<syn::Meta>()?.into_token_stream(),
                    "ty" => input.parse::<syn::Type>()?.into_token_stream(),
                    _ => input.parse::<TokenTree>()?.into(),
                };
                fragments.insert((name.clone(), place.to_vec()), fragment);
            }
            Piece::Group(_, inner) => {
                let tokens = input.parse::<Group>()?.stream();
                fragments.extend((|input: ParseStream<'_>| capture(inner, input, place)).parse2(tokens)?);
            }
            Piece::Repeated { pieces, separator } => {
                for round in 0.. {
                    let ahead = input.fork();
                    let parted = separator.iter().filter(|_| round > 0).try_for_each(|token| expect(token, &ahead));
                    let Ok(more) = parted.and_then(|()| capture(pieces, &ahead, &[place, &[round]].concat())) else {
                        break;
                    };
                    fragments.extend(more);
                    input.advance_to(&ahead);
                }
            }
        }
    }
    Ok(fragments)
}

fn expect(token: &TokenTree, input: ParseStream<'_>) -> syn::Result<()> {
    let is_there = input.parse::<TokenTree>()?.to_string() == token.to_string();
    if is_there { Ok(()) } else { Err(input.error(format!("expected `{token}`"))) }
}

fn has_round(pieces: &[Piece], fragments: &Fragments, place: &[usize]) -> bool {
    pieces.iter().any(|piece| match piece {
        Piece::Token(_) => false,
        Piece::Variable { name, .. } => fragments.keys().any(|key| key.0 == *name && key.1.starts_with(place)),
        Piece::Group(_, pieces) | Piece::Repeated { pieces, .. } => has_round(pieces, fragments, place),
    })
}

fn write(body: &[Piece], fragments: &Fragments, place: &[usize]) -> TokenStream {
    let mut tokens = TokenStream::new();
    for piece in body {
        match piece {
            Piece::Token(token) => token.to_tokens(&mut tokens),
            Piece::Variable { name, .. } => {
                let at = |depth| fragments.get(&(name.clone(), place[..depth].to_vec()));
                (0..=place.len()).find_map(at).to_tokens(&mut tokens);
            }
            Piece::Group(delimiter, inner) => {
                Group::new(*delimiter, write(inner, fragments, place)).to_tokens(&mut tokens)
            }
            Piece::Repeated { pieces, separator } => {
                let places = (0..).map(|round| [place, &[round]].concat());
                for (round, place) in places.take_while(|place| has_round(pieces, fragments, place)).enumerate() {
                    separator.as_ref().filter(|_| round > 0).to_tokens(&mut tokens);
                    tokens.extend(write(pieces, fragments, &place));
                }
            }
        }
    }
    tokens
}
