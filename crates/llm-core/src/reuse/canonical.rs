//! One spelling for JSON that means the same.

use std::io::{self, Write};

/// Writes valid JSON without spaces between its tokens and with each character spelled one way.
///
/// The order of members is kept, since it steers a model's output. Numbers stay as written: a float would merge
/// large ones.
pub(super) fn write(json: &[u8], out: &mut impl Write) -> io::Result<()> {
    // What needs no change is written in long runs, from `start`.
    let (mut start, mut at) = (0, 0);
    while let Some(byte) = json.get(at) {
        at += 1;
        if byte.is_ascii_whitespace() {
            out.write_all(&json[start..at - 1])?;
            start = at;
        } else if *byte == b'"' {
            while at < json.len() {
                at = crate::json::plain_run(json, at);
                if json.get(at) != Some(&b'\\') {
                    at += 1;
                    break;
                }
                let Some((character, length)) = needless_escape(&json[at..]) else {
                    at += 2;
                    continue;
                };
                out.write_all(&json[start..at])?;
                write_character(character, out)?;
                at += length;
                start = at;
            }
        }
    }
    out.write_all(&json[start..])
}

/// The character that `text` opens with and the length of its escape, if it may have a shorter spelling.
fn needless_escape(text: &[u8]) -> Option<(char, usize)> {
    matches!(text.get(1), Some(b'u' | b'/')).then(|| crate::json::escape(text))?
}

fn write_character(character: char, out: &mut impl Write) -> io::Result<()> {
    if character < ' ' || matches!(character, '"' | '\\') {
        let quoted = crate::json::to_bytes(&character);
        return out.write_all(&quoted[1..quoted.len() - 1]);
    }
    out.write_all(character.encode_utf8(&mut [0; 4]).as_bytes())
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
        assert_eq!(canonical("[ {\"b\" : 1,\r\n\t\"a\": \" x \"} ]"), r#"[{"b":1,"a":" x "}]"#);
        assert_eq!(canonical(r#""\ud658\uBD88 \ud83d\ude00 \/""#), "\"환불 😀 /\"");
        assert_eq!(canonical(r#""\u000a\n\u0022\u005c\u001F""#), r#""\n\n\"\\\u001f""#);
    }

    #[test]
    fn what_only_looks_alike_stays_apart() {
        for json in [r#""\\u0041""#, r#"["\\"," a"]"#, r#""\" a""#, r#""\ud83d x""#, "18446744073709551617"] {
            assert_eq!(canonical(json), json);
        }
    }
}
