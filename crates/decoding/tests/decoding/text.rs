use std::io::Write;

use sextant_decoding::{Alphabet, ErrorRates, read_words};

use crate::{ARPA, read_model};

fn pairs(table: &str) -> impl Iterator<Item = (&str, &str)> {
    table.lines().map(|line| line.split_once('\t').unwrap())
}

#[test]
fn scores_are_kenlms_however_the_file_was_saved() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(ARPA.as_bytes()).unwrap();
    let edited = format!("A comment\n{ARPA}").replace('\t', "  ").replace('\n', " \r\n").replace("<unk>", "<UNK>");
    let marked = format!("\u{feff}{ARPA}");
    let wide = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [ARPA.into(), gzip.finish().unwrap(), edited.into_bytes(), marked.into_bytes(), wide] {
        let model = read_model(bytes).unwrap();
        for (text, expected) in pairs(include_str!("scores.tsv")) {
            let score = model.sentence_score(text.split_whitespace()) / std::f64::consts::LN_10;
            assert!((score - expected.parse::<f64>().unwrap()).abs() < 1e-5, "{text}: {score}");
        }
    }
}

#[test]
fn a_damaged_model_names_the_line() {
    let good = "\\data\\\nngram 1=2\nngram 2=2\n\\1-grams:\n-1 a\n-1 b\n\\2-grams:\n-1 a b\n-2 b a\n\\end\\";
    for (from, to, line, message) in [
        ("1=2", "1=3", 7, "counts 3 1-grams"),
        ("1=2", "1=99999999999", 2, "limit"),
        ("-1 b", "NaN b", 6, "a number"),
        ("-1 b", "-1 a", 6, "twice"),
        ("b a", "b c", 9, "`c` is not among"),
        ("b a", "b", 9, "a 2-gram"),
        ("b a", "a b", 9, "also on line 8"),
        ("\\end\\", "", 9, "stops before"),
    ] {
        let error = read_model(good.replace(from, to)).unwrap_err();
        assert!(error.message().contains(message) && error.location().unwrap().line == Some(line), "{error}");
    }
    assert!((0..good.len()).all(|length| read_model(&good[..length]).is_err()));
}

#[test]
fn error_rates_are_jiwers() {
    let (mut rates, mut rows) = (ErrorRates::default(), pairs(include_str!("rates.tsv")));
    assert_eq!(rates.words.rate(), None);
    let (characters, words) = rows.next().unwrap();
    rows.for_each(|(reference, hypothesis)| rates.add(reference, hypothesis));
    assert_eq!((rates.characters.rate(), rates.words.rate()), (characters.parse().ok(), words.parse().ok()));
}

#[test]
fn an_alphabet_composes_and_survives_saving() {
    let alphabet = Alphabet::from_transcripts(["e\u{301}\u{3000}日", " a\n"]).unwrap();
    let saved = serde_json::to_string(&alphabet).unwrap();
    assert_eq!(saved, r#"{"characters":" aé日","blank":0}"#);
    assert_eq!(serde_json::from_str::<Alphabet>(&saved).unwrap(), alphabet);
    assert_eq!(alphabet.encode(" é \t日").unwrap(), [3, 1, 4]);
    assert!(alphabet.encode("aж").unwrap_err().message().contains("`ж` (U+0436)"));
    assert!(Alphabet::new("aa", 0).is_err() && Alphabet::from_transcripts([" "]).is_err());
}

#[test]
fn a_word_list_may_have_counts() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert!(read_words(file.path()).is_err());
    std::fs::write(&file, "\u{feff}one\t12\r\n\r\ntwo three").unwrap();
    assert_eq!(read_words(file.path()).unwrap(), ["one", "two", "three"]);
}
