//! CSV as people and spreadsheets save it.

use sextant_data::{Dataset, Options, Transform};
use sextant_graph::Result;
use tempfile::tempdir;

use crate::{assert_says, expected, gzip, label_error, read, read_with, write};

fn table_with(text: impl AsRef<[u8]>, options: &Options) -> Result<Dataset> {
    Dataset::open(&write(tempdir().unwrap().path(), "table.csv", text), options)
}

fn table(text: impl AsRef<[u8]>) -> Result<Dataset> {
    table_with(text, &Options::default())
}

#[test]
fn each_way_of_writing_a_table_gives_the_same_samples() {
    let plain = "a,b,label\n1.5,-2,1\n3,4000,0\n0.25,6,2\n";
    let texts = [
        plain,
        "1.5,-2,1\n3,4000,0\n.25,6e0,2.0",
        "\u{feff}Class,a,b\r\n1,1.5,-2\r\n\r\n0,3,4000\r\n2,0.25,6\r\n,,\r\n",
        "a,b,label\r1.5,-2,1\r3,4000,0\r0.25,6,2\r",
        "sep=;\na;b;label\n1,5;-2;1\n3;4.000;0\n0,25;6;2\n",
        "a\tb\tlabel\t\n1.5\t\u{2212}2\t1\t\n3\t4,000\t0\t\n0.25\t6\t2\t\n",
        "# a b label\n1.5  -2 1\n  3 4000 0\n0.25   6 2\n",
        "Survey of 2024,,\n\n\"a\",\"b\nin mm\",\"label\"\n\"1.5\", -2, 1\n3, \"4000\", 0\n0.25, 6, 2\n",
        ",0,1,label\n0,1.5,-2,1\n1,3,4000,0\n2,0.25,6,2\n",
        "\"a\" \"b\" \"kind\"\n\"1\" 1.5 -2 1\n\"2\" 3 4000 0\n\"3\" 0.25 6 2\n",
        "Id|a|b|species\n1|1.5|-2|red fox\n2|3|4000|cat\nId|a|b|species\n3|0.25|6|zebra\n",
    ];
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let encoded = [utf16(plain), utf16(&format!("\u{feff}{plain}")), gzip(plain.as_bytes())];
    for bytes in texts.map(Vec::from).into_iter().chain(encoded) {
        let (data, shown) = (table(&bytes).unwrap(), bytes.escape_ascii());
        assert_eq!(read(&data), [vec![1.5, -2.0, 3.0, 4000.0, 0.25, 6.0], vec![1.0, 0.0, 2.0]], "{shown}");
        assert_eq!(data.skipped(), 0, "{shown}");
    }
}

#[test]
fn the_label_column_can_be_named_or_numbered() {
    let with = |name: &str| {
        table_with("a,b,c\n1,2,3\n4,5,6\n", &Options { label_column: Some(name.into()), ..Options::default() })
    };
    assert_eq!(read(&with("B").unwrap()), [vec![1.0, 3.0, 4.0, 6.0], vec![2.0, 5.0]]);
    assert_eq!(read(&with("1").unwrap()), [vec![2.0, 3.0, 5.0, 6.0], vec![1.0, 4.0]]);
    assert_eq!(read(&with("0").unwrap()), [[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]]);
    assert_says(with("d"), &["no column `d`", "`a`, `b`, `c`"]);
}

#[test]
fn rows_of_pixels_may_start_with_the_label() {
    let mut fields = expected(900, 100);
    fields[0].chunks_mut(100).for_each(|picture| picture[99] = 0.0);
    let row = |(pixels, label): (&[f32], &f32)| format!("{label},{}\n", format!("{pixels:?}").trim_matches(['[', ']']));
    let data = table(fields[0].chunks(100).zip(&fields[1]).map(row).collect::<String>()).unwrap();
    let pictures = data.reshape(0, &[1, 10, 10]).unwrap();
    assert_eq!(Transform::default().shapes(&pictures).unwrap(), [vec![1, 10, 10], vec![]]);
    assert_eq!(read(&pictures), fields);
    assert_says(data.reshape(0, &[1, 9, 9]), &["100", "1x9x9"]);
}

#[test]
fn a_test_table_takes_the_classes_of_training() {
    let train = table(b"1,dog\n2,cat\n3,\xe9meu\n").unwrap();
    assert_eq!(train.classes().unwrap(), ["cat", "dog", "émeu"]);
    let options = Options { classes: train.classes().map(<[_]>::to_vec), ..Options::default() };
    assert_eq!(read(&table_with("1,e\u{301}meu\n2,dog\n", &options).unwrap())[1], [2.0, 1.0]);
    assert_says(table_with("1,dog\n\n2,fox\n", &options), &["table.csv:3", "`fox`", "cat, dog"]);
}

#[test]
fn a_test_table_must_keep_the_order_of_columns() {
    let check = |text: &str| table(text)?.check_columns(&table("a,b,label\n1,2,0\n")?);
    assert!(check("label,a,b\n0,1,2\n").is_ok() && check("1,2,0\n").is_ok());
    assert_says(check("b,a,label\n2,1,0\n"), &["table.csv", "`b` stands where the training data has `a`"]);
}

#[test]
fn bad_rows_are_skipped_and_keep_their_lines() {
    let data = table("a,b,y\r\n1,2,0\r\n\r\n1,,0\r\n1,x,0\r\n1,2\r\n3,4,1\r\n1,2,oops\r\n1,2,3,4\r\n5,6,9").unwrap();
    assert_eq!((read(&data), data.skipped()), (vec![vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0], vec![0.0, 1.0, 9.0]], 5));
    assert_says(label_error(&data, 2.0), &["table.csv:10: the label is 9"]);
}

#[test]
fn what_cannot_be_understood_is_refused_with_its_line() {
    assert_says(table("size,colour,label\n1,red,0\n2,blue,1\n"), &["table.csv:2", "`colour`", "`red`"]);
    assert_says(table("1,2,0\n1,2,0\n3,\"4,1\n5,6,0\n"), &["table.csv:3", "quote"]);
    let unsure = table("a\tb\ty\n1\t1,234\t0\n2\t2,500\t1\n").and_then(|data| read_with(&data, &Transform::default()));
    assert_says(unsure, &["table.csv:2", "`1,234`"]);
}
