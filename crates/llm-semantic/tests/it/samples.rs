//! The evaluation's reader of labelled questions, which needs no model.

#[path = "../../examples/eval/samples.rs"]
mod reader;

use reader::{Pair, Question, Samples, parse};

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let pair = |a: &str, b: &str, same| Pair {
        a: a.into(),
        b: b.into(),
        same,
    };
    let expected = Samples::Pairs(vec![
        pair("Is \"it\" on?", "켜져 있나요?", true),
        pair("One", "Two", false),
    ]);
    let clean = "a\tb\tsame\nIs \"it\" on?\t켜져 있나요?\t1\nOne\tTwo\t0";
    for file in [
        clean.into(),
        format!("\u{feff}{}\r\n\t\t\r\n\r\n", clean.replace('\n', "\r\n")).into_bytes(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        "My pairs\n\nSame\tid\t A \tB\nTRUE\t7\t\"Is \"\"it\"\" on?\"\t켜져 있나요?\nFALSE\t8\tOne \tTwo\n"
            .into(),
    ] {
        assert_eq!(parse(&file).unwrap(), expected);
    }
}

#[test]
fn a_stream_is_answered_with_its_categories_unless_it_has_answers() {
    for (file, answer) in [
        ("text,category\n\"Hi,\nyou\",greeting", "greeting"),
        (
            "Category;Text;Answer\r\ngreeting;\"Hi,\nyou\";Hello",
            "Hello",
        ),
    ] {
        let question = Question {
            text: "Hi,\nyou".into(),
            category: "greeting".into(),
            answer: answer.into(),
        };
        assert_eq!(parse(file.as_bytes()), Ok(Samples::Stream(vec![question])));
    }
}

#[test]
fn a_bad_file_is_refused_with_its_line_and_cause() {
    for (file, message) in [
        (&b"a b same\nx y 1"[..], "no header row"),
        (b"a\tb\tsame\n", "no rows"),
        (
            b"text,category\nHi, you,greeting",
            "line 2: it has more fields",
        ),
        (b"a\tb\tsame\nx\ty\t1\nx\ty\t2", "line 3: `same` is `2`"),
        (b"a\tb\tsame\nx\t\t1", "line 2: `b` is missing"),
        (
            b"a\tb\tsame\n\"x\ty\t1\nx\"\ty\t0",
            "line 2: a quotation mark",
        ),
        (b"a\tb\tsame\n\xe9\ty\t1", "save it as UTF-8"),
    ] {
        let error = parse(file).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}
