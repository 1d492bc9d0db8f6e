//! The manual's table of operators is the code's. `SEXTANT_TEST_UPDATE=1` writes it.

use std::path::Path;

use sextant_graph::operators::definitions;

const HEADING: &str = "## Operators\n";

#[test]
fn the_table_of_operators_is_current() {
    let mut all = Vec::from_iter(definitions().filter(|one| !matches!(one.name, "Weight" | "Argument")));
    all.sort_by_key(|one| one.name);
    let mut table = format!("{HEADING}\n| | {} operators; those marked * run on the host |\n|---|---|\n", all.len());
    for row in all.chunk_by(|a, b| a.name[..1] == b.name[..1]) {
        let names =
            Vec::from_iter(row.iter().map(|one| format!("{}{}", one.name, if one.is_on_host() { "\\*" } else { "" })));
        table += &format!("| {} | {} |\n", &row[0].name[..1], names.join(", "));
    }
    table += "\n| Operator | Is refused with |\n|---|---|\n";
    table.extend(
        all.iter().filter(|one| !one.limits.is_empty()).map(|one| format!("| {} | {} |\n", one.name, one.limits)),
    );

    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/onnx.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let (prose, written) = page.split_at(page.find(HEADING).unwrap());
    if std::env::var_os("SEXTANT_TEST_UPDATE").is_some() {
        std::fs::write(&path, prose.to_owned() + &table).unwrap();
    }
    assert_eq!(written, table);
}
