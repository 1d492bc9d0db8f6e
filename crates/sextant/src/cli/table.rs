//! Results in columns.

use crate::cli::terminal;

/// A longer cell pushes the rest of its own row along, and not the whole column.
const MAX_WIDTH: usize = 60;

#[derive(Clone, Copy)]
pub enum Align {
    Left,
    Right,
}

pub fn print<const N: usize>(columns: [(&str, Align); N], rows: impl IntoIterator<Item = [String; N]>) {
    let header = columns.map(|(title, _)| title.to_owned());
    let rows: Vec<_> = [header].into_iter().chain(rows).map(|row| row.map(|cell| terminal::clean(&cell))).collect();
    let widest = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(|column| widest(column).min(MAX_WIDTH));
    for row in &rows {
        let cells = row.iter().zip(columns).zip(widths).map(|((cell, (_, align)), width)| match align {
            Align::Left => format!("{cell:<width$}"),
            Align::Right => format!("{cell:>width$}"),
        });
        terminal::result(cells.collect::<Vec<_>>().join("  ").trim_end());
    }
}

/// A count to three figures, ready for a unit: `1.24 M`, `87 `.
pub fn scaled(count: u64) -> String {
    let prefixes = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let Some((size, prefix)) = prefixes.into_iter().find(|(size, _)| count as f64 >= *size) else {
        return format!("{count} ");
    };
    let value = count as f64 / size;
    format!("{value:.*} {prefix}", usize::from(value < 100.0) + usize::from(value < 10.0))
}
