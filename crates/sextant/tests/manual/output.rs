//! Whether the output that a page shows fits what was printed.

use regex_lite::{Regex, escape};

use crate::exemptions::VARYING;

const NUMBER: &str = r"-?\b\d+(?:\.\d+)?(?:e-?\d+)?\b";

/// The first line of `shown` that is not among the printed ones, in order. Numbers and spacing may differ, but shapes
/// and names may not, and `…` stands for any text.
pub fn first_misfit<'a>(shown: &'a str, printed: &str) -> Option<&'a str> {
    let ([number, varying], mut printed) = ([NUMBER, VARYING].map(|one| Regex::new(one).unwrap()), printed.lines());
    let word = |word: &str| Vec::from_iter(number.split(word).map(escape)).join(NUMBER).replace('…', ".*");
    shown.lines().filter(|line| !matches!(line.trim(), "" | "…")).find(|&line| {
        let line = varying.replace_all(line, "…");
        let pattern =
            Regex::new(&format!("^{}$", Vec::from_iter(line.split_whitespace().map(word)).join(" +"))).unwrap();
        !printed.any(|found| pattern.is_match(found.trim()))
    })
}

#[test]
fn only_numbers_spacing_and_marked_words_may_differ() {
    let printed = "note: using cpu (Xeon)\nconv1  8x20  neon/direct  0\nloss 2.5e-3, accuracy 10%\n";
    for fitting in ["note: using cpu (…)\n…\nloss 0.1, accuracy 98.81%", "conv1 8x20     avx2/direct -1.5e-7"] {
        assert_eq!(first_misfit(fitting, printed), None);
    }
    for wrong in ["conv2 8x20 avx2/direct 0", "conv1 8x21 avx2/direct 0", "loss 0.1", "loss none, accuracy 9%"] {
        assert_eq!(first_misfit(wrong, printed), Some(wrong));
    }
    assert_eq!(first_misfit("loss …\nconv1 …", printed), Some("conv1 …"));
}
