//! One spelling for JSON that means the same.

use llm_wire::json::{self, Escapes};

/// Writes valid JSON without spaces between its tokens and with each character spelled one way.
///
/// The order of members is kept, since it steers a model's output. Numbers stay as written: a float would merge
/// large ones.
pub(super) fn write(json: &[u8], out: &mut Vec<u8>) -> Option<()> {
    // What needs no change is written in long runs, from `start`.
    let mut start = 0;
    let mut at = 0;
    while let Some(byte) = json.get(at) {
        let token = at;
        at += 1;
        if *byte == b'"' {
            let escapes;
            (at, escapes) = json::scan_string(json, at).ok()?;
            if escapes == Escapes::Avoidable {
                out.extend_from_slice(&json[start..=token]);
                respell(&json[token + 1..at], out);
                start = at;
            }
        } else if byte.is_ascii_whitespace() {
            out.extend_from_slice(&json[start..token]);
            at = json.len() - json[at..].trim_ascii_start().len();
            start = at;
        }
    }
    out.extend_from_slice(&json[start..]);
    Some(())
}

/// Writes a string from after its opening quote. That never makes it longer.
fn respell(mut rest: &[u8], out: &mut Vec<u8>) {
    let mut end = out.len();
    out.resize(end + rest.len(), 0);
    let room = &mut out[..];
    while !rest.is_empty() {
        let is_respelt = matches!(rest, [b'\\', b'u' | b'/', ..]);
        if let Some((character, length)) = is_respelt.then(|| json::escape(rest)).flatten() {
            end += write_character(character, &mut room[end..]);
            rest = &rest[length..];
            continue;
        }
        let length = match rest {
            [b'\\', _, ..] => 2,
            _ => json::plain_run(rest, 1),
        };
        room[end..][..length].copy_from_slice(&rest[..length]);
        end += length;
        rest = &rest[length..];
    }
    out.truncate(end);
}

/// Returns how many bytes it took.
fn write_character(character: char, room: &mut [u8]) -> usize {
    if character >= ' ' && !matches!(character, '"' | '\\') {
        return character.encode_utf8(room).len();
    }
    let quoted = json::to_bytes(&character);
    let escape = &quoted[1..quoted.len() - 1];
    room[..escape.len()].copy_from_slice(escape);
    escape.len()
}

#[cfg(test)]
mod tests {
    fn canonical(json: &str) -> String {
        let mut out = Vec::new();
        super::write(json.as_bytes(), &mut out).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn spacing_and_escapes_have_one_spelling() {
        assert_eq!(
            canonical("[ {\"b\" : 1,\r\n\t\"a\": \" x \"} ]"),
            r#"[{"b":1,"a":" x "}]"#
        );
        assert_eq!(
            canonical(r#""\ud658\uBD88 \ud83d\ude00 \/""#),
            "\"환불 😀 /\""
        );
        assert_eq!(
            canonical(r#""\u000a\n\u0022\u005c\u001F""#),
            r#""\n\n\"\\\u001f""#
        );
    }

    #[test]
    fn what_only_looks_alike_stays_apart() {
        for json in [
            r#""\\u0041""#,
            r#"["\\"," a"]"#,
            r#""\" a""#,
            r#""\ud83d x""#,
            "18446744073709551617",
        ] {
            assert_eq!(canonical(json), json);
        }
    }
}
