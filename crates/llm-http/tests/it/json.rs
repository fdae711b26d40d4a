//! The JSON scan, against serde_json.

use std::collections::BTreeMap;

use bytes::Bytes;
use llm_wire::json::{self, Object, Raw};
use serde_json::value::RawValue;

fn parse(text: impl Into<Bytes>) -> Result<Object, String> {
    Object::parse(&text.into())
        .map_err(|failure| format!("{} {}", failure.status().as_u16(), failure.message()))
}

#[test]
fn the_scan_agrees_with_serde_json_on_damaged_text() {
    let alphabet = b"\"\"\\\\{}[],: \n\t\x00\x0c\x1f !#\x7f0019aFu.eE+-/ntb";
    let mut rng = fastrand::Rng::with_seed(1);
    let mut valid = 0;
    for _ in 0..30_000 {
        let mut pad = || "word ".repeat(rng.usize(..20)) + &"x".repeat(rng.usize(..16));
        let [first, second, third] = [pad(), pad(), pad()];
        let mut text = format!(
            r#" {{"m\u006ftto" : "{first}\n\\\"\ud83d\uDE00{second}환불", "list":[0,-1.5e+3,10E2,true,false,null,[ ],{{ }},{{"a":[{{"b":""}}]}}],"last":"{third}"}}"#
        )
        .into_bytes();
        for _ in 0..rng.usize(..3) {
            let (at, byte) = (
                rng.usize(..text.len()),
                alphabet[rng.usize(..alphabet.len())],
            );
            match rng.usize(..10) {
                0 => text.truncate(at + 1),
                1..4 if text.len() > 1 => drop(text.remove(at)),
                4..7 => text.insert(at, byte),
                _ => text[at] = byte,
            }
        }
        let expected = serde_json::from_slice::<BTreeMap<String, &RawValue>>(&text).ok();
        let expected: Option<BTreeMap<_, _>> = expected.as_ref().map(|all| {
            all.iter()
                .map(|(name, value)| (name.as_bytes(), value.get().as_bytes()))
                .collect()
        });
        let found = parse(text.clone()).ok();
        let found = found.as_ref().map(|object| object.members().collect());
        assert_eq!(found, expected, "{}", String::from_utf8_lossy(&text));
        valid += usize::from(found.is_some());
    }
    assert!((10_000..25_000).contains(&valid), "{valid}");
}

#[test]
fn strings_dense_with_escapes_are_checked_read_and_written_as_by_serde_json() {
    let good = [
        r"\\",
        r"\\",
        r#"\""#,
        r"\n",
        r"\t",
        r"\/",
        r"\b",
        r"\f",
        r"\r",
        r"\u001f",
        r"\uD55c",
        r"\ud83d\ude00",
    ];
    let plain = [
        "a",
        "u",
        "n",
        "0",
        "환",
        " ",
        "some words of prose that go on for long enough to fill a block, and more",
    ];
    let bad = [
        "\\", "\"", "\n", r"\u12", r"\x", r"\ud83d", r"\udc00", r"\u00g0",
    ];
    let mut rng = fastrand::Rng::with_seed(2);
    let mut valid = 0;
    for _ in 0..20_000 {
        let pieces = (0..rng.usize(..70)).map(|_| match rng.usize(..100) {
            0 => bad[rng.usize(..bad.len())],
            1..50 => good[rng.usize(..good.len())],
            _ => plain[rng.usize(..plain.len())],
        });
        let quoted = format!("\"{}\"", pieces.collect::<String>());
        let found = Raw::parse(&quoted);
        assert_eq!(
            found.is_some(),
            serde_json::from_str::<&RawValue>(&quoted).is_ok(),
            "{quoted}"
        );
        let text = serde_json::from_str::<String>(&quoted).ok();
        assert_eq!(
            found.and_then(Raw::exact_text).as_deref(),
            text.as_deref(),
            "{quoted}"
        );
        if let Some(text) = text {
            let mut written = Vec::new();
            json::write_string(&mut written, &text);
            assert_eq!(serde_json::from_slice::<String>(&written).unwrap(), text);
            valid += 1;
        }
    }
    assert!((10_000..18_000).contains(&valid), "{valid}");
}

#[test]
fn half_a_surrogate_pair_costs_one_character() {
    assert_eq!(
        Raw::parse(r#""a\ud83d\u0062\udc00""#).unwrap().text(),
        "a\u{fffd}b\u{fffd}"
    );
}

#[test]
fn a_nested_name_is_noted_however_it_is_spelt_or_added() {
    let holds = |text: &'static str| parse(text).unwrap().may_nest("file_id");
    assert!(holds(r#"{"a":[{"b":{"file_id":1}}]}"#) && holds(r#"{"a":{"\u0066ile_id":1}}"#));
    assert!(!holds(
        r#"{"a":[{"file_path":"file_id","text":"{\"file_id\":1}"}]}"#
    ));

    let mut object = parse("{}").unwrap();
    assert!(!object.may_nest("file_id") && object.may_nest("a name that is not watched"));
    object.set("a", &serde_json::json!([{ "file_id": 1 }]));
    assert!(object.may_nest("file_id"));
}

#[test]
fn nesting_past_128_levels_is_refused() {
    let too_deep = "400 the request body is nested more than 128 levels deep";
    for (open, close) in [("[", "]"), (r#"{"a":"#, "}")] {
        let nested = |levels: usize| {
            format!(
                r#"{{"a":{}0{}}}"#,
                open.repeat(levels - 1),
                close.repeat(levels - 1)
            )
        };
        assert!(parse(nested(128)).is_ok());
        assert_eq!(parse(nested(129)).unwrap_err(), too_deep);
        assert_eq!(parse(nested(1_000_000)).unwrap_err(), too_deep);
    }
    assert!(
        parse(format!(
            r#"{{"a":"{}","b":[{}0]}}"#,
            "[".repeat(200),
            "[],".repeat(200)
        ))
        .is_ok()
    );
}

#[test]
fn an_error_names_its_cause_and_quotes_nothing() {
    let many = format!(
        "{{{}}}",
        (0..257)
            .map(|at| format!(r#""{at}":0"#))
            .collect::<Vec<_>>()
            .join(",")
    );
    for (text, cause) in [
        (r#"{"secret":01}"#, "it has a syntax error at byte 12"),
        (r#"{"a":"secret"#, "it ends too soon"),
        (
            r#"{"a":1,"\u0061":2}"#,
            "a member is repeated, or differs from another only in case",
        ),
        (&many, "it has more than 256 members"),
    ] {
        let expected = format!("400 the request body is not a valid JSON object: {cause}");
        assert_eq!(parse(text.to_owned()).unwrap_err(), expected);
    }
}

#[test]
fn an_object_is_compact_only_while_it_has_no_spacing_and_no_avoidable_escape() {
    let compact = r#"{"a":[{"b c":" \n\"\\u0041 \\/ 환"}]}"#;
    let is_compact = |json: String| Object::parse(&json.into()).unwrap().is_compact();
    assert!(is_compact(compact.into()));
    let late = format!(r#""{}\u0041""#, r"\n".repeat(100));
    for value in ["[1, 2]", "{\"b\":\n1}", r#"{"\u0062":1}"#, r#""\/""#, &late] {
        assert!(!is_compact(format!(r#"{{"a":{value}}}"#)), "{value}");
        let mut object = Object::parse(&compact.into()).unwrap();
        object.set_raw("z", value.to_owned().into());
        assert!(!object.into_written().1.is_compact(), "{value}");
    }
}
