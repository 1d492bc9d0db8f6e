//! One date or time as text: what it means, and how to write another like it.

use jiff::civil::DateTime;

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

/// How to read a date such as `01/02/03`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    Day,
    Month,
    Year,
}

pub(super) const ORDERS: [Order; 3] = [Order::Day, Order::Month, Order::Year];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Field {
    Year,
    Quarter,
    Month,
    MonthName,
    Day,
    Hour,
    Minute,
    Second,
    Fraction,
    Meridiem,
    Literal,
}

/// The parts of a date's text, each with what it stands for.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Style(Vec<(Field, String)>);

pub(super) struct Stamp {
    pub(super) local: DateTime,
    /// Minutes ahead of UTC.
    pub(super) offset: i64,
    pub(super) style: Style,
}

pub(super) fn is_stamp(cell: &str) -> bool {
    ORDERS.iter().any(|&order| Stamp::parse(cell, order, false).is_some())
}

fn is_digits(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

fn month_named(word: &str) -> Option<usize> {
    MONTHS
        .iter()
        .position(|name| word.len() >= 3 && name.get(..word.len()).is_some_and(|name| name.eq_ignore_ascii_case(word)))
}

/// Runs of digits, runs of letters, and single other characters.
fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let is_alike =
            |c: char| c.is_ascii_digit() && first.is_ascii_digit() || c.is_alphabetic() && first.is_alphabetic();
        let (token, rest) = text.split_at(text.find(|c| !is_alike(c)).unwrap_or(text.len()).max(first.len_utf8()));
        tokens.push(token);
        text = rest;
    }
    tokens
}

fn date_parts<'t>(tokens: &[&'t str], order: Order, bare_digits: bool) -> Option<Vec<(Field, &'t str)>> {
    use Field::*;
    if let [digits, rest @ ..] = tokens
        && bare_digits
        && is_digits(digits)
        && matches!(digits.len(), 4 | 6 | 8)
        && matches!(rest, [] | [" " | "T"])
    {
        let fields = [(Year, 0..4), (Month, 4..6), (Day, 6..8)].into_iter();
        let fields = fields.filter_map(|(field, range)| Some((field, digits.get(range)?)));
        return Some(fields.chain(rest.iter().map(|&token| (Literal, token))).collect());
    }
    let letter = |token: &str| match token {
        _ if is_digits(token) => Some(['n', 'n', '?', 'Y'].get(token.len() - 1).copied().unwrap_or('?')),
        "Q" | "q" => Some('q'),
        "-" | "/" | "." | "," | " " | "\u{a0}" | "T" | "M" | "年" | "月" | "日" => None,
        _ => Some(month_named(token).map_or('?', |_| 'm')),
    };
    let has = |mark| tokens.contains(&mark);
    let fields: &[Field] = match (&*tokens.iter().copied().filter_map(letter).collect::<String>(), order) {
        ("", _) if tokens.is_empty() => &[],
        ("Ynn", _) => &[Year, Month, Day],
        ("nnn", Order::Year) if has("-") => &[Year, Month, Day],
        ("nnY" | "nnn", Order::Day) => &[Day, Month, Year],
        ("nnY" | "nnn", Order::Month) => &[Month, Day, Year],
        ("Yn", _) if has("-") || has("/") || has("M") || has("年") => &[Year, Month],
        ("nY", _) if tokens.len() == 3 && (matches!(tokens[1], "-" | "/") || bare_digits && has(".")) => &[Month, Year],
        ("nmY" | "nmn", _) => &[Day, MonthName, Year],
        ("mnY" | "mnn", _) => &[MonthName, Day, Year],
        ("mY" | "mn", _) => &[MonthName, Year],
        ("Ym", _) => &[Year, MonthName],
        ("Ymn", _) => &[Year, MonthName, Day],
        ("Yqn", _) => &[Year, Literal, Quarter],
        ("qnY", _) => &[Literal, Quarter, Year],
        _ => return None,
    };
    let mut fields = fields.iter().copied();
    Some(tokens.iter().map(|&token| (letter(token).and_then(|_| fields.next()).unwrap_or(Literal), token)).collect())
}

/// Adds the time of day to `parts`, and gives its offset from UTC.
fn time_parts<'t>(mut rest: &[&'t str], parts: &mut Vec<(Field, &'t str)>) -> Option<i64> {
    use Field::*;
    if let [hour, ":", minute, tail @ ..] = rest {
        parts.extend([(Hour, *hour), (Literal, ":"), (Minute, *minute)]);
        rest = tail;
    }
    for (field, marks) in [(Second, &[":"][..]), (Fraction, &[".", ","])] {
        let [mark, digits, tail @ ..] = rest else { break };
        if !marks.contains(mark) {
            break;
        }
        parts.extend([(Literal, *mark), (field, *digits)]);
        rest = tail;
    }
    let is_meridiem = |token: &str| matches!(token, "AM" | "PM" | "am" | "pm");
    parts.extend(rest.iter().map(|&token| (if is_meridiem(token) { Meridiem } else { Literal }, token)));
    let zone = rest.iter().filter(|token| !is_meridiem(token) && !token.trim().is_empty());
    let zone: String = zone.filter(|token| !matches!(**token, ":" | "Z" | "UTC" | "GMT")).copied().collect();
    match (zone.len(), zone.parse::<i64>()) {
        (0, _) => Some(0),
        (3, Ok(hours)) => Some(hours * 60),
        (5, Ok(both)) => Some(both / 100 * 60 + both % 100),
        _ => None,
    }
}

impl Stamp {
    /// With `bare_digits`, `2024`, `202401` and `20240131` are dates too.
    pub(super) fn parse(cell: &str, order: Order, bare_digits: bool) -> Option<Self> {
        if cell.is_empty() || cell.len() > 64 {
            return None;
        }
        let tokens = tokens(cell);
        let time = tokens.iter().position(|&token| token == ":").map_or(Some(tokens.len()), |at| at.checked_sub(1))?;
        let mut parts = date_parts(&tokens[..time], order, bare_digits || time < tokens.len())?;
        let offset = time_parts(&tokens[time..], &mut parts)?;
        let (mut year, mut month, mut day, mut hour, mut minute, mut second, mut nanos) = (2000, 1, 1, 0i8, 0, 0, 0);
        for &(field, text) in &parts {
            match field {
                // The century of a short year is that of POSIX.
                Field::Year if text.len() <= 2 => year = (text.parse::<i16>().ok()? + 31) % 100 + 1969,
                Field::Year => year = text.parse().ok()?,
                Field::Quarter => month = text.parse::<i8>().ok()?.checked_mul(3)? - 2,
                Field::Month => month = text.parse().ok()?,
                Field::MonthName => month = month_named(text)? as i8 + 1,
                Field::Day => day = text.parse().ok()?,
                Field::Hour => hour = text.parse().ok()?,
                Field::Minute => minute = text.parse().ok()?,
                Field::Second => second = text.parse().ok()?,
                Field::Fraction => nanos = format!("{text:0<9.9}").parse().ok()?,
                Field::Meridiem => hour = hour % 12 + if text.starts_with(['p', 'P']) { 12 } else { 0 },
                Field::Literal => {}
            }
        }
        let local = DateTime::new(year, month, day, hour, minute, second, nanos).ok()?;
        Some(Self {
            local,
            offset,
            style: Style(parts.into_iter().map(|(field, text)| (field, text.into())).collect()),
        })
    }
}

impl Style {
    /// Learns from a later date. `12` does not show whether numbers are padded, nor `May` whether names are cut.
    pub(super) fn update(&mut self, mut later: Self) {
        if self.0.iter().map(|part| part.0).eq(later.0.iter().map(|part| part.0)) {
            for ((field, old), (_, new)) in self.0.iter_mut().zip(&mut later.0) {
                let is_number = matches!(field, Field::Month | Field::Day | Field::Hour);
                if is_number && new.len() == 2 && !new.starts_with('0') || new.eq_ignore_ascii_case("may") {
                    std::mem::swap(old, new);
                }
            }
        } else if later.0.len() < self.0.len()
            && later.0.iter().all(|part| part.0 != Field::Hour)
            && self.has(Field::Hour)
        {
            // Spreadsheets leave out the time at midnight.
            return;
        }
        *self = later;
    }

    /// Keeps only the widths of the numbers, so that it does not matter which row they came from.
    pub(super) fn blanked(mut self) -> Self {
        for (_, text) in self.0.iter_mut().filter(|(field, text)| *field != Field::Literal && is_digits(text)) {
            *text = "0".repeat(text.len());
        }
        self
    }

    fn has(&self, field: Field) -> bool {
        self.0.iter().any(|part| part.0 == field)
    }

    pub(super) fn write(&self, time: DateTime) -> String {
        let part = |(field, like): &(Field, String)| {
            let number = |value: i16| format!("{value:00$}", like.len());
            match field {
                Field::Year if like.len() <= 2 => format!("{:02}", time.year() % 100),
                Field::Year => number(time.year()),
                Field::Quarter => number((i16::from(time.month()) + 2) / 3),
                Field::Month => number(time.month().into()),
                Field::MonthName => {
                    let name = MONTHS[time.month() as usize - 1];
                    let is_whole = like.len() > 3 && MONTHS.iter().any(|name| name.eq_ignore_ascii_case(like));
                    let name = if is_whole { name } else { &name[..3] };
                    match like {
                        _ if *like == like.to_uppercase() => name.to_uppercase(),
                        _ if *like == like.to_lowercase() => name.to_lowercase(),
                        _ => name.to_owned(),
                    }
                }
                Field::Day => number(time.day().into()),
                Field::Hour if self.has(Field::Meridiem) => number((i16::from(time.hour()) + 11) % 12 + 1),
                Field::Hour => number(time.hour().into()),
                Field::Minute => number(time.minute().into()),
                Field::Second => number(time.second().into()),
                Field::Fraction => format!("{:.1$}", format!("{:09}", time.subsec_nanosecond()), like.len()),
                Field::Meridiem => {
                    let halves = if like.ends_with('M') { ["AM", "PM"] } else { ["am", "pm"] };
                    halves[usize::from(time.hour() >= 12)].to_owned()
                }
                Field::Literal => like.clone(),
            }
        };
        self.0.iter().map(part).collect()
    }
}
