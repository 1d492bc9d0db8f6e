//! Reads ARPA files: `\data\`, a count for each order, a section for each order, and `\end\`.

use std::collections::HashMap;
use std::path::Path;

use sextant_graph::{Error, ErrorKind, Location, Result, limits};

use crate::lines::{for_each_line, malformed};
use crate::ngrams::{NgramModel, Table};

/// Stands for the base-10 log of zero, as in KenLM, so that scores stay finite.
const IMPOSSIBLE: f32 = -100.0;

/// Some tools round a probability of one to slightly more.
const ROUNDING: f32 = 1e-3;

impl NgramModel {
    /// Reads an ARPA file, gzipped or not. Text before `\data\` is a comment. If there is no `<unk>`, an unknown word
    /// has a probability of 1e-100.
    pub fn read(file: &Path) -> Result<Self> {
        let mut reader = Reader {
            file,
            place: Place::Preamble,
            counts: Vec::new(),
            vocabulary: HashMap::new(),
            tables: Vec::new(),
            lines: Vec::new(),
        };
        let mut last = None;
        for_each_line(file, |text, line| {
            last = Some(line);
            reader.line(text, line)
        })?;
        match reader.place {
            Place::Preamble => Err(malformed("this is not an ARPA model: it has no `\\data\\` line").in_file(file)),
            Place::Body => Err(malformed("the model stops before its `\\end\\` line")
                .at(Location { file: file.to_owned(), line: last })
                .with_help("the file may be cut short; copy it again")),
            Place::End => Ok(reader.into_model()),
        }
    }
}

enum Place {
    Preamble,
    Body,
    End,
}

struct Reader<'a> {
    file: &'a Path,
    place: Place,
    /// What the header promises. Nothing is allocated on its word.
    counts: Vec<u32>,
    vocabulary: HashMap<Box<str>, u32>,
    tables: Vec<Table>,
    /// The line of each row of the open section.
    lines: Vec<usize>,
}

impl Reader<'_> {
    fn line(&mut self, text: &str, line: usize) -> Result<()> {
        match self.place {
            Place::Preamble if text.eq_ignore_ascii_case("\\data\\") => self.place = Place::Body,
            Place::Preamble | Place::End => {}
            Place::Body if text.starts_with('\\') => self.heading(text)?,
            Place::Body if self.tables.is_empty() => self.count(text)?,
            Place::Body => self.ngram(text, line)?,
        }
        Ok(())
    }

    fn count(&mut self, text: &str) -> Result<()> {
        let order = self.counts.len() + 1;
        let packed = text.split_ascii_whitespace().collect::<String>().to_ascii_lowercase();
        let count = packed.strip_prefix(&format!("ngram{order}=")).and_then(|count| count.parse::<u64>().ok());
        let count = count.ok_or_else(|| unexpected(&format!("`ngram {order}=COUNT`"), text))?;
        if count > limits::MAX_ELEMENTS as u64 {
            let message = format!("{count} {order}-grams are more than the limit of {}", limits::MAX_ELEMENTS);
            return Err(Error::new(ErrorKind::Limit, message).with_help("prune the model"));
        }
        self.counts.push(count as u32);
        Ok(())
    }

    fn heading(&mut self, text: &str) -> Result<()> {
        if self.counts.is_empty() {
            return Err(unexpected("`ngram 1=COUNT`", text));
        }
        self.close_section()?;
        let order = self.tables.len() + 1;
        if order > self.counts.len() || text.eq_ignore_ascii_case("\\end\\") {
            // The sections of orders that have no n-grams may be left out.
            if self.tables.is_empty() || self.counts[order - 1..].iter().any(|&count| count > 0) {
                return Err(unexpected(&format!("`\\{order}-grams:`"), text));
            }
            self.place = Place::End;
            return expect("\\end\\", text);
        }
        self.tables.push(Table::default());
        expect(&format!("\\{order}-grams:"), text)
    }

    fn ngram(&mut self, text: &str, line: usize) -> Result<()> {
        let order = self.tables.len();
        let table = &mut self.tables[order - 1];
        let wrong = || unexpected(&format!("a log probability, a {order}-gram and an optional back-off"), text);
        let mut fields = text.split_ascii_whitespace();
        let log_probability = logarithm(fields.next().ok_or_else(wrong)?)?;
        if log_probability > ROUNDING {
            return Err(malformed(format!("the log probability {log_probability} is above 0")));
        }
        for _ in 0..order {
            let word = marker(fields.next().ok_or_else(wrong)?);
            if order == 1 {
                let number = self.vocabulary.len() as u32;
                self.vocabulary.try_reserve(1).map_err(|_| too_large())?;
                if self.vocabulary.insert(word.into(), number).is_some() {
                    return Err(malformed(format!("the 1-gram `{word}` is given twice")));
                }
            } else {
                let missing = || malformed(format!("`{word}` is not among the 1-grams"));
                push(&mut table.words, *self.vocabulary.get(word).ok_or_else(missing)?)?;
            }
        }
        let backoff = fields.next().map_or(Ok(0.0), logarithm)?;
        if fields.next().is_some() {
            return Err(wrong());
        }
        if order < self.counts.len() {
            push(&mut table.backoffs, backoff)?;
        }
        push(&mut table.log_probabilities, log_probability.min(0.0))?;
        push(&mut self.lines, line)
    }

    fn close_section(&mut self) -> Result<()> {
        let (order, lines) = (self.tables.len(), std::mem::take(&mut self.lines));
        let Some(table) = self.tables.last_mut() else { return Ok(()) };
        let (count, found) = (self.counts[order - 1], lines.len());
        if count as usize != found {
            return Err(malformed(format!("the header counts {count} {order}-grams, but their section has {found}")));
        }
        if order == 1 {
            return Ok(());
        }
        let words = |row: u32| &table.words[row as usize * order..][..order];
        let mut rows = limits::collected(0..count)?;
        rows.sort_unstable_by_key(|&row| (words(row), row));
        if let Some(pair) = rows.windows(2).find(|pair| words(pair[0]) == words(pair[1])) {
            let error = malformed(format!("this {order}-gram is also on line {}", lines[pair[0] as usize]));
            return Err(error.at(Location { file: self.file.to_owned(), line: Some(lines[pair[1] as usize]) }));
        }
        drop(lines);
        table.words = reordered(&table.words, order, &rows)?;
        table.log_probabilities = reordered(&table.log_probabilities, 1, &rows)?;
        if !table.backoffs.is_empty() {
            table.backoffs = reordered(&table.backoffs, 1, &rows)?;
        }
        Ok(())
    }

    fn into_model(mut self) -> NgramModel {
        let next = self.vocabulary.len() as u32;
        let unknown = *self.vocabulary.entry("<unk>".into()).or_insert(next);
        if unknown == next {
            self.tables[0].log_probabilities.push(IMPOSSIBLE);
            self.tables[0].backoffs.push(0.0);
        }
        NgramModel { vocabulary: self.vocabulary, tables: self.tables, unknown }
    }
}

/// Some tools write the three markers in capitals.
fn marker(word: &str) -> &str {
    ["<s>", "</s>", "<unk>"].into_iter().find(|marker| marker.eq_ignore_ascii_case(word)).unwrap_or(word)
}

fn logarithm(field: &str) -> Result<f32> {
    match field.parse() {
        Ok(f32::NEG_INFINITY) => Ok(IMPOSSIBLE),
        Ok(value) if value.is_finite() => Ok(value),
        _ => Err(unexpected("a number", field)),
    }
}

fn expect(heading: &str, text: &str) -> Result<()> {
    if text.eq_ignore_ascii_case(heading) { Ok(()) } else { Err(unexpected(&format!("`{heading}`"), text)) }
}

fn unexpected(expected: &str, found: &str) -> Error {
    malformed(format!("expected {expected}, but found `{found:.80}`"))
}

fn too_large() -> Error {
    Error::new(ErrorKind::Memory, "out of memory for the language model").with_help("prune the model")
}

fn push<T>(values: &mut Vec<T>, value: T) -> Result<()> {
    values.try_reserve(1).map_err(|_| too_large())?;
    values.push(value);
    Ok(())
}

fn reordered<T: Copy>(values: &[T], width: usize, rows: &[u32]) -> Result<Vec<T>> {
    let mut sorted = limits::reserved(values.len()).map_err(|_| too_large())?;
    sorted.extend(rows.iter().flat_map(|&row| &values[row as usize * width..][..width]));
    Ok(sorted)
}
