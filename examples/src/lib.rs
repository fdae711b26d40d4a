//! The pages of the manual, whose Rust snippets are this crate's doctests.
//!
//! Run an example with `cargo run -p examples --example stack`; `cargo test -p examples` runs them all.

include!(concat!(env!("OUT_DIR"), "/pages.rs"));
