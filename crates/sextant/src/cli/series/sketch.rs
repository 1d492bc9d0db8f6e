//! A picture in the terminal: the truth as a line of Braille dots, and the forecast as marks on it, which stand apart
//! with no colour too.

use console::{Color, Term};

use super::picture::{Picture, runs};
use crate::cli::terminal;

/// About so many lines are the plot's.
const LINES: usize = 14;
const MARGIN: usize = 10;

/// A Braille letter has two columns of four dots. These are their bits, from the top.
const DOTS: [[u8; 4]; 2] = [[0x01, 0x02, 0x04, 0x40], [0x08, 0x10, 0x20, 0x80]];
const BLANK: u32 = 0x2800;
const MARK: &str = "●";

const ACTUAL: Option<Color> = Some(Color::Cyan);
const FORECAST: Option<Color> = Some(Color::Yellow);

fn width() -> usize {
    Term::stdout().size_checked().map_or(80, |(_, columns)| usize::from(columns)).clamp(40, 120) - 1
}

/// As many as have a dot each.
pub fn positions() -> usize {
    2 * (width() - MARGIN)
}

#[derive(Clone, Copy, Default)]
struct Cell {
    dots: u8,
    is_marked: bool,
}

/// By line from the top, and by column.
fn draw(picture: &Picture<'_>, lines: usize, columns: usize) -> Vec<Vec<Cell>> {
    let mut cells = vec![vec![Cell::default(); columns]; lines];
    // The ends of the axis lie in the middles of the outer lines, where their labels are.
    let dot = |point| {
        let (across, up) = picture.place(point);
        (across * (2 * columns - 1) as f64, 1.5 + (1.0 - up.clamp(0.0, 1.0)) * (4 * (lines - 1)) as f64)
    };
    for run in runs(&picture.actual) {
        for (&from, &to) in
            run.iter().zip(run[1..].iter().chain(run.last())).filter(|(_, to)| to.0 < picture.positions.end)
        {
            let (from, to) = (dot(from), dot(to));
            let parts = (to.0 - from.0).max((to.1 - from.1).abs()).ceil().max(1.0);
            for share in (0..=parts as usize).map(|part| part as f64 / parts) {
                let [x, y] = [(from.0, to.0), (from.1, to.1)].map(|(a, b)| (a + share * (b - a)).round() as usize);
                cells[y / 4][x / 2].dots |= DOTS[x % 2][y % 4];
            }
        }
    }
    // Marks on a line leave gaps, so that it shows between them.
    let has_line = |position| picture.actual.last().is_some_and(|last| position <= last.0);
    let mut free = 0;
    for &point in &picture.forecast {
        let (x, y) = dot(point);
        let (line, column) = (y.round() as usize / 4, x.round() as usize / 2);
        if column >= free || !has_line(point.0) {
            (cells[line][column].is_marked, free) = (true, column + 2);
        }
    }
    cells
}

fn times(picture: &Picture<'_>, columns: usize) -> String {
    let longest = picture.times(2).iter().map(|(_, label)| label.chars().count()).max().unwrap_or(0);
    let mut line = String::new();
    for (across, label) in picture.times((columns / (2 * longest + 4)).min(5)) {
        let start = (across * columns.saturating_sub(label.chars().count()) as f64).round() as usize;
        line += &" ".repeat(start.saturating_sub(line.chars().count()).max(usize::from(!line.is_empty())));
        line += &label;
    }
    line
}

pub fn print(picture: &Picture<'_>) {
    let levels = picture.levels();
    let (margin, spacing) = (levels.iter().map(String::len).max().unwrap_or(0) + 1, LINES.div_ceil(levels.len()));
    let (lines, columns) = (spacing * (levels.len() - 1) + 1, width().saturating_sub(margin + 2).max(20));
    let plain = |text: String| (text, None);
    terminal::result("");
    terminal::painted_result(&[
        plain(format!("{:margin$}  {}    ", "", picture.title)),
        ("⠒⠒".into(), ACTUAL),
        plain(" actual  ".into()),
        (MARK.into(), FORECAST),
        plain(" forecast".into()),
    ]);
    for (line, cells) in draw(picture, lines, columns).iter().enumerate() {
        let (label, edge) =
            if line % spacing == 0 { (&*levels[levels.len() - 1 - line / spacing], '┤') } else { ("", '│') };
        let letter = |cell: &Cell| match cell {
            Cell { is_marked: true, .. } => (MARK.into(), FORECAST),
            Cell { dots: 0, .. } => plain(" ".into()),
            Cell { dots, .. } => (char::from_u32(BLANK + u32::from(*dots)).into_iter().collect(), ACTUAL),
        };
        let used = cells.iter().rposition(|cell| cell.is_marked || cell.dots != 0).map_or(0, |last| last + 1);
        let parts = [plain(format!("{label:>margin$} {edge}"))].into_iter().chain(cells[..used].iter().map(letter));
        terminal::painted_result(&parts.collect::<Vec<_>>());
    }
    terminal::result(format!("{:margin$} └{}", "", "─".repeat(columns)));
    terminal::result(format!("{:margin$}  {}", "", times(picture, columns)));
    terminal::result("");
}
