use sextant_data::audio::read_list;
use sextant_graph::Result;

use crate::assert_refused;

/// Each path within the list's folder, an equals sign and the transcript.
fn read(contents: impl AsRef<[u8]>) -> Result<Vec<String>> {
    let folder = tempfile::tempdir().unwrap();
    let list = folder.path().join("list.txt");
    std::fs::write(&list, contents).unwrap();
    let utterances = read_list(&list)?.into_iter();
    Ok(utterances.map(|it| format!("{}={}", it.path.strip_prefix(&folder).unwrap().display(), it.transcript)).collect())
}

#[test]
fn every_way_of_saving_a_list_gives_the_same_utterances() {
    for list in [
        "a b.wav\tyes, café\nc.MP3\t七\n",
        "\u{feff}My recordings\r\n\r\nPath\tTranscript\r\n# noisy\r\na b.wav\t yes,  cafe\u{301}\r\n\t\r\nc.MP3\t七",
        "client\tpath\tsentence\tage\n\ta b.wav\t\"yes, café\"\t\n2\tc.MP3\t七\t30\n",
        "a b.wav,yes, café\nc.MP3,七\n",
        "\"a b.wav\",\"yes, café\"\n\"c.MP3\",\"七\"\n",
        "wav_filename,wav_filesize,transcript\na b.wav,10,yes, café\n,,\nc.MP3,20,七\n",
        "#\tpath\ttext\n1\ta b.wav\tyes, café\n2\tc.MP3\t七\n",
        "text;file\nyes, café;a b.wav\n七;c.MP3\n",
        "clip|said\na b.wav|yes, café\nc.MP3|七\n",
        "{\"audio_filepath\": \"a b.wav\", \"text\": \"yes, caf\\u00e9\"}\n\n{\"path\": \"c.MP3\", \"Text\": \"七\"}\n",
    ] {
        let wide: Vec<_> = list.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for contents in [list.as_bytes(), &wide] {
            assert_eq!(read(contents).unwrap(), ["a b.wav=yes, café", "c.MP3=七"], "{list}");
        }
    }
}

#[test]
fn quotation_marks_between_tabs_and_empty_transcripts_are_kept() {
    let list = "a.wav\t\"No, he said\nb.wav\t\"a\" or \"b\"\nc.wav\t\n";
    assert_eq!(read(list).unwrap(), ["a.wav=\"No, he said", "b.wav=\"a\" or \"b\"", "c.wav="]);
    assert_eq!(read("a.wav\t\n").unwrap(), ["a.wav="]);
    assert_eq!(read("text\tpath\n#1\ta.wav\n").unwrap(), ["a.wav=#1"]);
}

#[test]
fn a_fault_is_named_with_its_line() {
    for (list, place, words) in [
        ("", "list.txt", "names no recording"),
        ("path,text\n", "list.txt", "names no recording"),
        ("a.wav\tone\nb.wav\n", "list.txt:2", "found 1"),
        ("a.wav one\nb.wav\ttwo\n", "list.txt:1", "not a path, a delimiter"),
        ("one\ta.wav\ntwo\tb.wav\n", "list.txt:1", "not a path, a delimiter"),
        ("path\tspeaker\na.wav\ttheo\n", "list.txt:1", "no column is named"),
        ("path,offset,text\na.wav,0,one\na.wav,2.5,two\n", "list.txt:3", "`offset`"),
        ("a.wav,0.5,one\nb.wav,0.7,two\n", "list.txt:1", "found 3"),
        ("a.wav,one\nb.wav,\"two\nc.wav,three\n", "list.txt:2", "quote is not closed"),
        ("a.wav\tone\n\ttwo\n", "list.txt:2", "path is empty"),
        ("{\"path\": \"a.wav\"}", "list.txt:1", "transcript"),
        ("{\"path\": \"a.wav\", \"text\": \"one\"}\n{\"path\"", "list.txt:2", "not a JSON object"),
        ("{\"path\": \"a.wav\", \"text\": \"one\", \"offset\": 2.5}", "list.txt:1", "`offset`"),
    ] {
        assert_refused(read(list), place);
        assert_refused(read(list), words);
    }
}
