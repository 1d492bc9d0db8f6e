//! One table in many forms, and tables that must be refused.

use crate::{assert_refused, read};

const CLEAN: &str = "date,Sales,note\n2024-01-01,1.5,a\n2024-01-02,-2.25,b\n2024-01-03,1234.5,c\n2024-01-04,4,d\n";

#[test]
fn every_form_gives_the_clean_result() {
    let clean = read(CLEAN, &["Sales"]).unwrap();
    assert_eq!(clean.columns[0].values, [1.5, -2.25, 1234.5, 4.0].map(Some));
    let mut lines: Vec<&str> = CLEAN.lines().collect();
    lines[1..].reverse();
    let european = CLEAN.replace(',', ";").replace('.', ",");
    let forms = [
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', ";"),
        european.replace("1234", "1.234"),
        european,
        format!("\u{feff}{CLEAN}"),
        format!("Sales,,\nExported,2024-02-01\n\n{CLEAN}"),
        format!("{CLEAN}Total,1237.75,\nSource: the shop\n"),
        CLEAN.replace("note\n", "note\n,EUR,\n"),
        CLEAN.replace("note\n", "note\n,-,-\n"),
        CLEAN.replace('\n', "\r\n\r\n,,\r\n"),
        CLEAN.replace(",b", ",\"two\nlines\""),
        CLEAN.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\"").replace("1234", "1,234"))).collect(),
        lines.join("\n"),
    ];
    let utf16 = |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{CLEAN}").encode_utf16().flat_map(bytes).collect();
    for form in forms.map(String::into_bytes).into_iter().chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]) {
        assert_eq!(read(&form, &["SALES"]).unwrap(), clean, "{}", String::from_utf8_lossy(&form));
    }
    assert_eq!(read(CLEAN, &[]).unwrap(), clean);
    assert_eq!(read(CLEAN, &["2"]).unwrap(), clean);
}

#[test]
fn tables_without_times_keep_their_order() {
    for text in ["x\n3.5\n1\n2.5\n", "x\n3,5\n1\n2,5\n", "price,x\n9,3.5\n7,1\n2,2.5\n", "3.5\n1\n2.5\n"] {
        let series = read(text, &[if text.contains('x') { "x" } else { "1" }]).unwrap();
        assert_eq!(series.columns[0].values, [3.5, 1.0, 2.5].map(Some), "{text}");
        assert_eq!(series.timeline, None);
    }
}

#[test]
fn further_columns_come_in_the_order_asked() {
    let series = read("t,a,b\n2,1,5\n1,,6\n0,3,7\n", &["b", "a"]).unwrap();
    assert_eq!(series.columns[0].values, [7.0, 6.0, 5.0].map(Some));
    assert_eq!(series.columns[1].values, [Some(3.0), None, Some(1.0)]);
}

#[test]
fn faults_name_their_cause_and_line() {
    assert_refused(CLEAN, "sale", "its columns are `date`, `Sales`, `note`", None);
    assert_refused(CLEAN, "note", "has no numbers", Some(2));
    assert_refused(&CLEAN.replace("1.5", "lots"), "sales", "`lots`, which is not a number", Some(2));
    assert_refused(&CLEAN.replace("-2.25", "\"2,25\""), "sales", "decimal mark", Some(3));
    assert_refused(&CLEAN.replace("-2.25", "2,25"), "sales", "has 4 cells", Some(3));
    assert_refused(&CLEAN.replace(",c", ",\"c"), "sales", "quote", Some(4));
    assert_refused("t,x\n0,\n1,\n2,\n", "x", "it is empty", None);
    assert_refused("date,x\n2024-01-01,\n2024-01-02,\n2024-01-03,\n", "x", "it is empty", None);
    assert_refused("t,x\n0,\n1,NA\n", "x", "no numbers", None);
    assert_refused("t,x,x\n0,1,2\n1,2,3\n", "x", "both named", None);
    assert_refused("t,x\n", "x", "no rows of numbers", None);
    assert_refused("", "x", "no rows of numbers", None);
}
