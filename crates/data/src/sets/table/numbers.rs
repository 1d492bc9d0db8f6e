//! Numbers as spreadsheets write them in different countries.

use std::str::FromStr;

/// Marks that only ever part thousands.
const SPACES: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];

const MISSING: [&str; 10] = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "\\n"];

pub(crate) fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Which mark starts the decimals, where a file shows it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Decimal {
    Point,
    Comma,
    /// `1.234` is then a fraction, and `1,234` is not a number.
    Unknown,
}

impl Decimal {
    /// The mark with which more of the cells are numbers.
    pub(crate) fn of<'c>(cells: impl Iterator<Item = &'c str> + Clone, delimiter: u8) -> Self {
        let count = |decimal: Self| cells.clone().filter(|cell| decimal.parse(cell).is_some()).count();
        match count(Self::Point).cmp(&count(Self::Comma)) {
            std::cmp::Ordering::Greater => Self::Point,
            std::cmp::Ordering::Less => Self::Comma,
            // Semicolons are used because the comma is taken.
            _ if delimiter == b';' && !cells.clone().any(|cell| cell.contains('.')) => Self::Comma,
            _ => Self::Unknown,
        }
    }

    pub(super) fn parse(self, cell: &str) -> Option<f32> {
        self.number(cell)
    }

    pub(crate) fn number<T: FromStr + Into<f64> + Copy>(self, cell: &str) -> Option<T> {
        let plain = |text: &str| text.parse::<T>().ok().filter(|&value| value.into().is_finite());
        let (decimal, thousands) = match self {
            Self::Comma => (',', '.'),
            Self::Point => ('.', ','),
            Self::Unknown => ('.', ' '),
        };
        if let Some(value) = plain(cell).filter(|_| decimal == '.' || !cell.contains('.')) {
            return Some(value);
        }
        let (sign, digits) = cell.strip_prefix(['-', '\u{2212}']).map_or(("", cell), |digits| ("-", digits));
        let (whole, fraction) = digits.split_once(decimal).unwrap_or((digits, ""));
        let groups: Vec<&str> = whole.split(|mark| mark == thousands || SPACES.contains(&mark)).collect();
        let is_grouped = (1..=3).contains(&groups[0].len())
            && !groups[0].starts_with('0')
            && groups[1..].iter().all(|group| group.len() == 3);
        (groups.len() == 1 || is_grouped).then(|| plain(&format!("{sign}{}.{fraction}", groups.concat())))?
    }

    /// A number, or a truth value as 0 or 1.
    pub(crate) fn value(self, cell: &str) -> Option<f32> {
        let truth = || ["false", "true"].iter().position(|word| cell.eq_ignore_ascii_case(word));
        self.parse(cell).or_else(|| truth().map(|truth| truth as f32))
    }
}
