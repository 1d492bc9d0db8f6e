//! The step between times, the place of each row among the steps, and the times after the last.

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, date};
use sextant_graph::{Error, Result};

use super::stamp::Style;

const MICROS_PER_DAY: f64 = 86_400e6;

/// A Monday.
const EPOCH: Date = date(2001, 1, 1);

/// The share of a step by which a time may be off, as those of loggers are.
const JITTER: f64 = 0.25;

/// With more steps than this for each row, a date is mistyped or there is little to learn from.
const MAX_STEPS_PER_ROW: f64 = 10.0;

/// The distance from one value of a series to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// In the units of a plain numeric index.
    Index(f64),
    /// A fixed time, which may be days or weeks.
    Seconds(f64),
    /// One day, from Monday to Friday only.
    Weekday,
    /// Calendar months: 3 for quarters and 12 for years.
    Months(u32),
    /// Calendar months, on the last day of each.
    MonthEnds(u32),
}

/// The times of a series, which go on past its end.
#[derive(Clone, Debug, PartialEq)]
pub struct Timeline {
    step: Step,
    steps: usize,
    is_even: bool,
    last: Last,
}

#[derive(Clone, Debug, PartialEq)]
enum Last {
    Number {
        value: f64,
        decimals: usize,
        mark: char,
    },
    /// `day` is that of the month, before a short month cuts it.
    Date {
        time: DateTime,
        day: i8,
        style: Style,
    },
}

pub(super) struct Grid {
    pub(super) timeline: Timeline,
    /// The step of each row.
    pub(super) places: Vec<usize>,
}

/// What is wrong between the row of this index and the one before it.
#[derive(Clone, Copy)]
pub(super) enum Fault {
    Repeated(usize),
    Unordered(usize),
    Jump(usize),
}

/// Whether the newest row is the first. There are at least two.
fn is_reversed<T: PartialOrd>(times: &[T]) -> Result<bool, Fault> {
    let reversed = times.windows(2).filter(|pair| pair[1] < pair[0]).count() * 2 >= times.len();
    match times.windows(2).position(|pair| if reversed { pair[1] >= pair[0] } else { pair[1] <= pair[0] }) {
        Some(at) if times[at] == times[at + 1] => Err(Fault::Repeated(at + 1)),
        Some(at) => Err(Fault::Unordered(at + 1)),
        None => Ok(reversed),
    }
}

fn distances(ticks: &[f64]) -> Vec<f64> {
    ticks.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect()
}

/// A low quantile, because gaps only ever lengthen a distance.
fn usual(distances: &[f64]) -> f64 {
    let mut sorted = distances.to_vec();
    sorted.sort_by(f64::total_cmp);
    let low = sorted[sorted.len() / 5];
    let near = &sorted[..sorted.partition_point(|&distance| distance < 1.5 * low).max(1)];
    near[near.len() / 2]
}

fn month_number(time: DateTime) -> i64 {
    i64::from(time.year()) * 12 + i64::from(time.month()) - 1
}

fn day_number(time: DateTime) -> i64 {
    time.date().duration_since(EPOCH).as_secs() / 86_400
}

fn weekday_number(time: DateTime) -> i64 {
    day_number(time).div_euclid(7) * 5 + day_number(time).rem_euclid(7)
}

impl Grid {
    /// `step` is given the usual distance of the ticks, and their mean distance for one step.
    fn new(ticks: &[f64], reversed: bool, last: Last, step: impl Fn(f64, f64) -> Step) -> Result<Self, Fault> {
        let distances = distances(ticks);
        let unit = usual(&distances);
        let is_near = |steps: f64| steps > 0.5 && ((steps - steps.round()).abs() <= JITTER || steps > 4.0);
        // A logger's times may jitter, but not dates that are weeks apart, such as the 1st and the 15th.
        let is_strict = matches!(step(unit, unit), Step::Seconds(seconds) if seconds >= 14.0 * 86_400.0);
        let strays = distances.iter().filter(|&&distance| is_strict && distance % unit != 0.0).count();
        let is_even = distances.iter().all(|distance| is_near(distance / unit)) && strays * 4 <= distances.len();
        let (mut places, mut end) = (vec![0], 0.0);
        for distance in &distances {
            end += if is_even { (distance / unit).round() } else { 1.0 };
            places.push(end as usize);
        }
        if end > MAX_STEPS_PER_ROW * ticks.len() as f64 {
            let longest = (0..distances.len()).max_by(|&a, &b| distances[a].total_cmp(&distances[b]));
            return Err(Fault::Jump(longest.unwrap_or(0) + 1));
        }
        if reversed {
            places.iter_mut().for_each(|place| *place = end as usize - *place);
        }
        let mean = (ticks[ticks.len() - 1] - ticks[0]).abs() / end;
        let step = step(if is_even { unit } else { mean.round().max(1.0) }, mean);
        Ok(Self { timeline: Timeline { step, steps: end as usize + 1, is_even, last }, places })
    }

    pub(super) fn of_numbers(values: &[f64], decimals: usize, mark: char) -> Result<Self, Fault> {
        let reversed = is_reversed(values)?;
        let last = Last::Number { value: values[if reversed { 0 } else { values.len() - 1 }], decimals, mark };
        Self::new(values, reversed, last, |_, mean| Step::Index(mean))
    }

    pub(super) fn of_dates(times: &[DateTime], style: Style) -> Result<Self, Fault> {
        let reversed = is_reversed(times)?;
        let time = times[if reversed { 0 } else { times.len() - 1 }];
        let ticks = |tick: fn(DateTime) -> i64| times.iter().map(|&time| tick(time) as f64).collect::<Vec<_>>();
        let (months, days) = (ticks(month_number), distances(&ticks(day_number)));
        let latest_day = times.iter().map(|time| time.day()).max().unwrap_or(1);
        let is_on = |day: i8| times.iter().all(|time| time.day() == day.min(time.days_in_month()));
        let day = if is_on(latest_day) { latest_day } else { time.day() };
        let last = Last::Date { time, day, style: style.blanked() };
        let usual_days = usual(&days);
        let is_fixed = days.iter().all(|distance| distance % usual_days == 0.0);
        if !distances(&months).contains(&0.0) && (is_on(day) || !is_fixed && usual_days >= 28.0) {
            let step = if is_on(31) { Step::MonthEnds } else { Step::Months };
            return Self::new(&months, reversed, last, |unit, _| step(unit as u32));
        }
        let is_daily = !days.contains(&0.0) && usual_days == 1.0;
        if is_daily && days.iter().sum::<f64>() >= 7.0 && times.iter().all(|&time| day_number(time).rem_euclid(7) < 5) {
            return Self::new(&ticks(weekday_number), reversed, last, |_, _| Step::Weekday);
        }
        if times.iter().all(|other| other.time() == time.time()) {
            return Self::new(&ticks(day_number), reversed, last, |unit, _| Step::Seconds(unit * MICROS_PER_DAY / 1e6));
        }
        let micros: Vec<f64> = times.iter().map(|other| other.duration_since(time).as_micros() as f64).collect();
        Self::new(&micros, reversed, last, |unit, _| Step::Seconds(unit / 1e6))
    }
}

impl Timeline {
    /// The distance between neighbouring values.
    pub fn step(&self) -> Step {
        self.step
    }

    /// If not, each row is taken as one step, and [`Self::step`] is their mean distance.
    pub fn is_even(&self) -> bool {
        self.is_even
    }

    pub(super) fn steps(&self) -> usize {
        self.steps
    }

    /// The time `ahead` steps after the last row, written as the file writes it. 0 is the last row, and less goes back.
    pub fn label(&self, ahead: i64) -> Result<String> {
        let label = match (&self.last, self.step) {
            (&Last::Number { value, decimals, mark }, Step::Index(step)) => {
                Some(format!("{:.decimals$}", value + step * ahead as f64).replace('.', &mark.to_string()))
            }
            (Last::Date { time, day, style }, step) => advance(*time, *day, step, ahead).map(|time| style.write(time)),
            _ => None,
        };
        label.ok_or_else(|| Error::invalid(format!("the date {ahead} steps from the last row is beyond the calendar")))
    }
}

fn advance(time: DateTime, day: i8, step: Step, ahead: i64) -> Option<DateTime> {
    let micros = match step {
        Step::Index(_) => return None,
        Step::Seconds(seconds) => ((seconds * 1e6).round() as i64).checked_mul(ahead)?,
        Step::Weekday => {
            let weekday = weekday_number(time).checked_add(ahead)?;
            let day = weekday.div_euclid(5).checked_mul(7)?.checked_add(weekday.rem_euclid(5))?;
            day.checked_sub(day_number(time))?.checked_mul(MICROS_PER_DAY as i64)?
        }
        Step::Months(months) | Step::MonthEnds(months) => {
            let month = month_number(time).checked_add(ahead.checked_mul(months.into())?)?;
            let first = Date::new(month.div_euclid(12).try_into().ok()?, month.rem_euclid(12) as i8 + 1, 1).ok()?;
            let day = if step == Step::MonthEnds(months) { 31 } else { day };
            let date = Date::new(first.year(), first.month(), day.min(first.days_in_month())).ok()?;
            return Some(date.to_datetime(time.time()));
        }
    };
    time.checked_add(SignedDuration::from_micros(micros)).ok()
}
