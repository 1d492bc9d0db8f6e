//! Steps, and the times that follow a file's last.

use sextant_data::series::Step::{Index, MonthEnds, Months, Seconds, Weekday};

use crate::{assert_refused, read};

fn table<'t>(times: impl Iterator<Item = &'t str>) -> String {
    times.zip(1..).fold("date;x\n".to_owned(), |text, (time, row)| text + &format!("{time};{row}\n"))
}

#[test]
fn times_go_on_in_their_own_style() {
    const DAY: f64 = 86_400.0;
    let cases = [
        ("2024-02-26|2024-02-27|2024-02-28", Seconds(DAY), 0, "2024-02-29"),
        ("2024-12-11|2024-12-18|2024-12-25", Seconds(7.0 * DAY), 0, "2025-01-01"),
        ("2024-01-04|2024-01-05|2024-01-08|2024-01-10|2024-01-11|2024-01-12", Weekday, 1, "2024-01-15"),
        ("2023-09|2023-11|2023-12", Months(1), 1, "2024-01"),
        ("2023-12-31|2024-01-31|2024-02-29", MonthEnds(1), 0, "2024-03-31"),
        ("2022-12-30|2023-01-30|2023-02-28", Months(1), 0, "2023-03-30"),
        ("2023-Q2|2023-Q3|2023-Q4", Months(3), 0, "2024-Q1"),
        ("1998|1999|2000", Months(12), 0, "2001"),
        ("45261|45292|45323", Months(1), 0, "2024-03-01"),
        ("45292,5|45292,75|45293", Seconds(DAY / 4.0), 0, "2024-01-02 06:00:00"),
        ("20240129|20240130|20240131", Seconds(DAY), 0, "20240201"),
        ("29/01/2024|30/01/2024|31/01/2024", Seconds(DAY), 0, "01/02/2024"),
        ("1/9/24|1/10/24|1/11/24|1/12/24|1/1/25", Months(1), 0, "1/2/25"),
        ("11/1/2023|12/1/2023|1/1/2024", Months(1), 0, "2/1/2024"),
        ("01.02.2024|01.03.2024|01.04.2024", Months(1), 0, "01.05.2024"),
        ("March 2024|April 2024|May 2024", Months(1), 0, "June 2024"),
        ("29-Jan-24|30-Jan-24|31-Jan-24", Seconds(DAY), 0, "01-Feb-24"),
        ("2024-01-31T23:59:57Z|2024-01-31T23:59:58Z|2024-01-31T23:59:59Z", Seconds(1.0), 0, "2024-02-01T00:00:00Z"),
        ("2024-03-31 01:00+01:00|2024-03-31 03:00+02:00", Seconds(3600.0), 0, "2024-03-31 04:00+02:00"),
        ("1/13/2024 9:00 AM|1/13/2024 10:00 AM|1/13/2024 11:00 AM", Seconds(3600.0), 0, "1/13/2024 12:00 PM"),
        ("10:00:00.25|10:00:00.50|10:00:00.75", Seconds(0.25), 0, "10:00:01.00"),
        ("0,5|1,0|2,0|2,5", Index(0.5), 1, "3,0"),
    ];
    for (times, step, gaps, next) in cases {
        for text in [table(times.split('|')), table(times.rsplit('|'))] {
            let series = read(&text, &["x"]).unwrap_or_else(|error| panic!("{text}: {error}"));
            let timeline = series.timeline.expect(&text);
            let found = (timeline.step(), series.columns[0].gaps(), timeline.label(1).unwrap());
            assert_eq!(found, (step, gaps, next.to_owned()), "{text}");
            assert!(matches!(step, Index(_)) || timeline.label(i64::MAX).is_err());
        }
    }
}

#[test]
fn a_time_may_take_several_columns() {
    let cases = [
        ("year,month,x\n2023,11,5\n2023,12,3\n2024,1,4\n", "2024-02"),
        ("Date,Time,x\n2024-01-01,22:00,5\n2024-01-01,23:00,3\n2024-01-02,00:00,4\n", "2024-01-02 01:00"),
        ("date,hour,x\n2024-01-01,22,5\n2024-01-01,23,3\n2024-01-02,0,4\n", "2024-01-02 01:00"),
        ("year,quarter,x\n2024,1,5\n2023,4,3\n2023,3,4\n", "2024-Q2"),
    ];
    for (text, next) in cases {
        assert_eq!(read(text, &["x"]).unwrap().timeline.unwrap().label(1).unwrap(), next);
    }
}

#[test]
fn uneven_times_are_one_step_a_row() {
    let series = read(table("10:00|10:10|10:17|10:30".split('|')), &["x"]).unwrap();
    let timeline = series.timeline.unwrap();
    assert_eq!((timeline.is_even(), timeline.step(), series.columns[0].values.len()), (false, Seconds(600.0), 4));
}

#[test]
fn bad_times_name_their_line() {
    let cases = [
        ("2024-01-01|2024-01-02|2024-01-02|2024-01-03", "repeats the time of line 3", 4),
        ("2024-01-01|2024-01-03|2024-01-02|2024-01-04", "out of order after `2024-01-03`", 4),
        ("2024-01-01|2024-01-02|2024-01-03|2042-01-04", "nearly all gaps", 5),
        ("2023-02-27|2023-02-28|2023-02-29|2023-03-01", "not a date", 4),
        ("2024-01-01||2024-01-03|2024-01-04", "is empty", 3),
        ("01/01/2024|01/02/2024|01/03/2024", "day or its month first", 3),
        ("1|2|2|3", "repeats", 4),
    ];
    for (times, cause, line) in cases {
        assert_refused(&table(times.split('|')), "x", cause, Some(line));
    }
}

#[test]
fn the_newest_row_is_never_taken_for_the_oldest() {
    let table = |name: &str, [a, b, c]: [&str; 3]| format!("{name},x\n{a},3\n{b},2\n{c},1\n");
    for (name, times) in [
        ("order_date", ["20200201", "20200131", "20200130"]),
        ("yyyymm", ["202401", "202312", "202311"]),
        ("Monat", ["01.2024", "12.2023", "11.2023"]),
        ("unix", ["1700007200", "1700003600", "1700000000"]),
    ] {
        assert_eq!(read(table(name, times), &["x"]).unwrap().columns[0].values, [1.0, 2.0, 3.0].map(Some), "{name}");
    }
    assert_refused(&table("week", ["2022-W01", "2021-W52", "2021-W51"]), "x", "its years fall", Some(2));
}

#[test]
fn twice_a_month_is_uneven() {
    let text = table("2024-01-01|2024-01-15|2024-02-01|2024-02-15|2024-03-01".split('|'));
    assert!(!read(text, &["x"]).unwrap().timeline.unwrap().is_even());
}

#[test]
fn unclear_numbers_beside_dates_name_their_line() {
    for (text, cause) in [
        ("Datum;x\n01.01.2020;1.003\n02.01.2020;987\n03.01.2020;1.056\n", "thousands or decimals"),
        ("date,x\n2020-01-01,\"2,003\"\n2020-01-02,\"2,056\"\n2020-01-03,\"2,001\"\n", "decimal mark is unclear"),
        ("date\tx\n2020-01-01\t2,003\n2020-01-02\t2,056\n2020-01-03\t2,001\n", "decimal mark is unclear"),
        ("date,x\n2020-01-01,$5\n2020-01-02,$6\n2020-01-03,$7\n", "it starts with `$5`"),
    ] {
        assert_refused(text, "x", cause, Some(2));
    }
}
