use bytes::Bytes;
use fastrand::Rng;
use llm_core::Usage;
use llm_http::{Answer, Api, Finish, Part, ToolCall, Wire};
use llm_mock::{Mock, Reply};

use crate::{
    corpus::cases,
    rig::{Seen, TALKING_WIRES, ask, buffered, parts, see, send},
    writers::{signed, translated},
};

fn words(rng: &mut Rng) -> String {
    let words = [
        "a",
        "서울 ",
        "\"q\"",
        "\n\n",
        "data: [DONE]",
        "🦀",
        "\\",
        "\r",
        "{\"error\":1}",
    ];
    (0..rng.usize(1..4))
        .map(|_| *rng.choice(&words).unwrap())
        .collect::<String>()
        + "."
}

/// An answer as a provider on `wire` might give it.
fn any_answer(rng: &mut Rng, wire: Wire) -> Answer {
    let mut parts = Vec::new();
    if rng.bool() {
        parts.extend((0..rng.usize(1..3)).map(|_| Part::Reasoning(words(rng))));
    }
    if rng.bool() {
        let token = if wire.api() == Api::OpenAi {
            "rs_1:c2ln"
        } else {
            "c2ln"
        };
        parts.push(signed(wire.api(), token, false));
    }
    if wire.api() == Api::Anthropic && rng.bool() {
        parts.push(signed(Api::Anthropic, "cmVk", true));
    }
    let finish = *rng
        .choice(&[Finish::Stop, Finish::Truncated, Finish::Refused])
        .unwrap();
    let calls = rng.usize(..3);
    parts.extend((0..rng.usize(usize::from(calls == 0)..4)).map(|_| Part::Text(words(rng))));
    for position in 0..calls {
        let arguments = format!(
            r#"{{"z":{},"a":123456789012345678901234567890}}"#,
            serde_json::json!(words(rng))
        );
        // Where an answer is cut short, a last call with no arguments counts as incomplete.
        let arguments = if finish != Finish::Stop || rng.bool() {
            arguments
        } else {
            String::new()
        };
        parts.push(Part::ToolCall(ToolCall::new(
            format!("id{position}"),
            "f",
            arguments,
        )));
    }
    let mut answer = Answer::of_parts(parts, finish);
    let (input, output) = (rng.u64(10..99), rng.u64(10..99));
    answer.usage = Some(Usage {
        input,
        cached_input: rng.u64(..9),
        cache_write: 0,
        output,
        reasoning: rng.u64(..9),
        ..Usage::default()
    });
    (answer.id, answer.model) = ("id".into(), "model".into());
    answer
}

async fn on_the_wire(wire: Wire, streams: bool, answer: &Answer) -> Bytes {
    buffered(ask(wire, streams))
        .await
        .respond(answer.clone())
        .unwrap()
        .into_body()
        .bytes()
        .await
        .unwrap()
}

fn reply(streams: bool, bytes: Bytes) -> Reply {
    if streams {
        Reply::chunks([bytes])
    } else {
        Reply::raw(200, "application/json", bytes)
    }
}

fn summary(seen: &Seen) -> impl PartialEq + std::fmt::Debug + use<> {
    let Answer {
        id,
        model,
        usage,
        choices,
        ..
    } = seen.answer.clone();
    let calls = choices
        .iter()
        .flat_map(|choice| choice.tool_calls().map(|call| call.id.clone()));
    let ending = (seen.verdict(), choices.first().map(|choice| choice.finish));
    (
        parts(&seen.answer),
        calls.collect::<Vec<_>>(),
        id,
        model,
        usage,
        ending,
    )
}

#[tokio::test]
async fn a_stream_split_at_any_byte_gives_the_same_result() {
    let mut rng = Rng::with_seed(1);
    let mut streams: Vec<_> = cases()
        .into_iter()
        .filter(|case| case.stream)
        .map(|case| (case.wire, case.body.into()))
        .collect();
    for wire in TALKING_WIRES {
        streams.push((
            wire,
            on_the_wire(wire, true, &any_answer(&mut rng, wire)).await,
        ));
    }
    for (wire, bytes) in streams {
        let bytes: Bytes = bytes;
        let expected = see(wire, true, Reply::chunks([bytes.clone()])).await;
        let bytewise = (0..bytes.len()).map(|at| bytes.slice(at..=at)).collect();
        let in_two = (0..40)
            .map(|_| rng.usize(..bytes.len()))
            .map(|at| vec![bytes.slice(..at), bytes.slice(at..)]);
        for chunks in in_two.chain([bytewise]) {
            let seen = see(wire, true, Reply::chunks(chunks)).await;
            assert_eq!(
                (summary(&seen), seen.status, &seen.bytes),
                (summary(&expected), expected.status, &expected.bytes)
            );
        }
    }
}

#[tokio::test]
async fn a_translated_stream_assembles_to_the_translated_whole_answer() {
    let mut rng = Rng::with_seed(2);
    for (from, to) in TALKING_WIRES
        .into_iter()
        .flat_map(|from| TALKING_WIRES.map(|to| (from, to)))
    {
        for _ in 0..20 {
            let answer = any_answer(&mut rng, from);
            let whole = translated(
                from,
                to,
                false,
                reply(false, on_the_wire(from, false, &answer).await),
            )
            .await;
            let stream = translated(
                from,
                to,
                true,
                reply(true, on_the_wire(from, true, &answer).await),
            )
            .await;
            assert_eq!(summary(&stream), summary(&whole), "{from:?} to {to:?}");
            assert_eq!(
                (whole.answer.text(), whole.answer.usage),
                (answer.text(), answer.usage)
            );

            let is_kept = |part: &String| {
                ["call", "signed", "redacted"]
                    .iter()
                    .any(|it| part.starts_with(it))
            };
            let kept = |answer| {
                parts(answer)
                    .into_iter()
                    .filter(is_kept)
                    .collect::<Vec<_>>()
            };
            assert_eq!(kept(&whole.answer), kept(&answer), "{from:?} to {to:?}");
        }
    }
}

#[tokio::test]
async fn a_stream_cut_before_its_finish_reason_is_never_an_answer() {
    let mut rng = Rng::with_seed(3);
    for wire in TALKING_WIRES {
        let answer = any_answer(&mut rng, wire);
        let runs = buffered(ask(wire, true))
            .await
            .write_events(&answer)
            .unwrap();
        let content = Bytes::from(runs[..runs.len() - 1].concat());
        for _ in 0..100 {
            let cut = content.slice(..rng.usize(..=content.len()));
            assert_eq!(
                see(wire, true, Reply::chunks([cut])).await.verdict(),
                "interrupted",
                "{wire:?}"
            );
        }
    }
}

fn mangle(rng: &mut Rng, bytes: &[u8]) -> Vec<u8> {
    let splinters: [&[u8]; 14] = [
        b"null",
        b"[]",
        b"{}",
        b"-1",
        b"18446744073709551615",
        b"1e999",
        b"\"",
        b"'",
        b"\\ud83d",
        b"\xff",
        b"\n\n",
        "İ".as_bytes(),
        b"[[[[",
        b" try again in 99999999999999999999d ",
    ];
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.usize(1..4) {
        let mut at = rng.usize(..=bytes.len());
        let mut end = (at + rng.usize(..8)).min(bytes.len());
        // Swapping a whole value gets further into a reader than broken syntax does.
        if let Some(colon) = bytes[at..]
            .iter()
            .position(|byte| *byte == b':')
            .filter(|_| rng.u8(..4) > 0)
        {
            at += colon + 1;
            end = at
                + bytes[at..]
                    .iter()
                    .position(|byte| b",}".contains(byte))
                    .unwrap_or(0);
        }
        bytes.splice(at..end, rng.choice(&splinters).unwrap().iter().copied());
    }
    bytes
}

#[tokio::test]
async fn no_bytes_from_a_provider_panic_or_go_unjudged() {
    let mut rng = Rng::with_seed(4);
    let mut replies = Vec::new();
    for case in cases() {
        replies.extend((0..15).map(|_| {
            (
                case.wire,
                case.stream,
                case.reply(mangle(&mut rng, case.body.as_bytes())),
            )
        }));
    }
    for (wire, streams) in TALKING_WIRES
        .into_iter()
        .flat_map(|wire| [(wire, false), (wire, true)])
    {
        for _ in 0..150 {
            let bytes = on_the_wire(wire, streams, &any_answer(&mut rng, wire)).await;
            replies.push((
                wire,
                rng.bool(),
                reply(streams, mangle(&mut rng, &bytes).into()),
            ));
        }
    }
    for (wire, streams, reply) in replies {
        let mut response = send(Mock::new([reply]), ask(wire, streams)).await;
        let caller = buffered(ask(*rng.choice(&TALKING_WIRES).unwrap(), rng.bool())).await;
        if !response.body().is_stream() || caller.streams() {
            drop(caller.translate_response(&mut response, &Default::default()));
        }
        let seen = Seen::of(response).await;
        assert!(
            seen.failure.is_some()
                || seen
                    .answer
                    .choices
                    .iter()
                    .all(|choice| choice.finish.is_some())
        );
    }
}
