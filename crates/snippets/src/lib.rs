//! Internal to Sextant: compiles the Rust in its manual into a test.
//!
//! Doctests would need hidden lines, which a web view shows, and could not run among the files that a page makes.

use proc_macro::TokenStream;

/// The Rust blocks of a page, whose path starts from the repository's root, as one `fn() -> sextant::Result<()>`. Each
/// block lies within the scope of the one before.
#[proc_macro]
pub fn rust_of(page: TokenStream) -> TokenStream {
    let path = format!("{}/../../{}", env!("CARGO_MANIFEST_DIR"), page.to_string().trim_matches('"'));
    let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
    let blocks = Vec::from_iter(text.split("\n```rust\n").skip(1).filter_map(|rest| rest.split("\n```").next()));
    let body = blocks.iter().rev().fold(String::new(), |later, block| format!("{{ {block}\n{later} }}"));
    // Including the page has cargo compile the test again when it changes.
    let function = format!(
        "{{
            const _: &str = include_str!({path:?});
            #[allow(unused_variables)]
            fn blocks() -> sextant::Result<()> {{ {body} Ok(()) }}
            blocks
        }}"
    );
    function.parse().unwrap_or_else(|error| panic!("{path}: {error}"))
}
