//! The text format of protocol buffers, parsed with no knowledge of Caffe.

use std::path::Path;

use sextant_graph::{Error, ErrorKind, Result};

use super::message::{Content, Field, Message, Place, excerpt};

const MAX_DEPTH: usize = 32;
const MAX_FIELDS: usize = 1 << 21;

/// The fields of a whole file.
pub fn parse<'t>(file: &'t Path, text: &'t str) -> Result<Message<'t>> {
    let rest = text.strip_prefix('\u{feff}').unwrap_or(text);
    Parser { rest, place: Place { file, line: 1 }, fields: 0 }.message(None, 0)
}

struct Parser<'t> {
    rest: &'t str,
    place: Place<'t>,
    fields: usize,
}

impl<'t> Parser<'t> {
    /// Fields up to `closer`, or to the end of the file if there is none.
    fn message(&mut self, closer: Option<char>, depth: usize) -> Result<Message<'t>> {
        let mut message = Message { place: self.place, fields: Vec::new() };
        if depth > MAX_DEPTH {
            return Err(self.beyond_limit(format!("braces are nested more than {MAX_DEPTH} deep")));
        }
        loop {
            match (self.peek(), closer) {
                (None, None) => break,
                (None, Some(closer)) => {
                    let unclosed = message.place.error(format!("the file ends before the `{closer}` of this block"));
                    return Err(unclosed.with_help("a brace is missing, or the file is cut short"));
                }
                (_, Some(closer)) if self.eat(closer) => break,
                _ => self.field(&mut message.fields, depth)?,
            }
        }
        message.fields.shrink_to_fit();
        Ok(message)
    }

    /// One field, or one for each item of a list.
    fn field(&mut self, fields: &mut Vec<Field<'t>>, depth: usize) -> Result<()> {
        if !self.peek().is_some_and(|first| first.is_ascii_alphabetic() || first == '_') {
            return Err(self.unexpected("the name of a field"));
        }
        let (place, name) = (self.place, self.word());
        if !self.eat(':') && !matches!(self.peek(), Some('{' | '<' | '[')) {
            return Err(place.error(format!("`{}` must be followed by `:` or `{{`", excerpt(name))));
        }
        if self.eat('[') {
            while !self.eat(']') {
                fields.push(Field { name, place: self.place, content: self.content(depth)? });
                if !self.eat(',') && self.peek() != Some(']') {
                    return Err(self.unexpected("`,` or `]`"));
                }
            }
        } else {
            fields.push(Field { name, place, content: self.content(depth)? });
        }
        let _separated = self.eat(',') || self.eat(';');
        Ok(())
    }

    fn content(&mut self, depth: usize) -> Result<Content<'t>> {
        self.fields += 1;
        if self.fields > MAX_FIELDS {
            return Err(self.beyond_limit(format!("the file has more than {MAX_FIELDS} fields")));
        }
        if let Some((_, closer)) = [('{', '}'), ('<', '>')].into_iter().find(|&(opener, _)| self.eat(opener)) {
            return self.message(Some(closer), depth + 1).map(Content::Message);
        }
        match self.peek() {
            Some('"' | '\'') => self.text().map(Content::Text),
            Some(first) if is_in_word(first) => Ok(Content::Word(self.word())),
            _ => Err(self.unexpected("a value")),
        }
    }

    /// Strings that follow each other are one.
    fn text(&mut self) -> Result<String> {
        let mut bytes = Vec::new();
        while let Some(quote @ ('"' | '\'')) = self.peek() {
            let mut rest = &self.rest.as_bytes()[1..];
            self.rest = loop {
                let (byte, after) = match rest {
                    [] | [b'\n', ..] => return Err(self.place.error("this line ends before its closing quote")),
                    [last, after @ ..] if *last == quote as u8 => break &self.rest[self.rest.len() - after.len()..],
                    [b'\\', escape @ ..] => unescape(escape),
                    [byte, after @ ..] => (*byte, after),
                };
                bytes.push(byte);
                rest = after;
            };
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn word(&mut self) -> &'t str {
        let (word, rest) = self.rest.split_at(self.rest.find(|next| !is_in_word(next)).unwrap_or(self.rest.len()));
        self.rest = rest;
        word
    }

    /// The next character that is neither space nor comment.
    fn peek(&mut self) -> Option<char> {
        loop {
            let next = self.rest.chars().next()?;
            let skipped = match next {
                '#' => self.rest.find('\n').unwrap_or(self.rest.len()),
                _ if next.is_whitespace() => next.len_utf8(),
                _ => return Some(next),
            };
            self.place.line += usize::from(next == '\n');
            self.rest = &self.rest[skipped..];
        }
    }

    fn eat(&mut self, expected: char) -> bool {
        let found = self.peek() == Some(expected);
        if found {
            self.rest = &self.rest[expected.len_utf8()..];
        }
        found
    }

    fn unexpected(&mut self, wanted: &str) -> Error {
        let found = self.peek().map_or("the end of the file".to_owned(), |next| format!("`{}`", next.escape_debug()));
        self.place.error(format!("expected {wanted}, but found {found}"))
    }

    fn beyond_limit(&self, message: String) -> Error {
        Error::new(ErrorKind::Limit, message).at(self.place.location())
    }
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_.+-".contains(character)
}

/// The byte that the text after a backslash stands for, and the text that remains. An unknown escape, as in a
/// Windows path, keeps its backslash.
fn unescape(text: &[u8]) -> (u8, &[u8]) {
    let number = |skip: usize, radix: u32, most: usize| {
        let digits = text[skip..].iter().take(most).map_while(|&digit| char::from(digit).to_digit(radix));
        let (value, count) = digits.fold((0, 0), |(value, count), digit| (value * radix + digit, count + 1));
        (value as u8, &text[skip + count..])
    };
    match text {
        [b'0'..=b'7', ..] => number(0, 8, 3),
        [b'x', digit, ..] if digit.is_ascii_hexdigit() => number(1, 16, 2),
        [b'n', rest @ ..] => (b'\n', rest),
        [b'r', rest @ ..] => (b'\r', rest),
        [b't', rest @ ..] => (b'\t', rest),
        [same @ (b'\\' | b'"' | b'\'' | b'?'), rest @ ..] => (*same, rest),
        _ => (b'\\', text),
    }
}
