//! Streams: how the bytes are split changes nothing, and a caller on any wire reads the same text and ending.
#![no_main]

use bytes::Bytes;
use http::Response;
use llm_core::{Failure, Kind};
use llm_http::{Body, Part, Wire};
use llm_stack_fuzz::{WIRES, pick, plain_request, receive};

llm_stack_fuzz::target!(check);

async fn open(wire: Wire, bytes: Bytes, piece_bytes: usize) -> Response<Body> {
    let reply = Response::builder()
        .header("content-type", "text/event-stream")
        .body(bytes)
        .unwrap();
    receive(plain_request(wire, true).await, reply, piece_bytes).await
}

async fn text(mut response: Response<Body>) -> Result<String, Kind> {
    if let Some(failure) = response.extensions_mut().remove::<Failure>() {
        return Err(failure.kind());
    }
    let answer = response
        .into_body()
        .into_answer()
        .await
        .map_err(|failure| failure.kind())?;
    Ok(answer.text().into_owned())
}

async fn has_other_words(response: Response<Body>) -> bool {
    let Ok(answer) = response.into_body().into_answer().await else {
        return false;
    };
    let mut parts = answer.choices.iter().flat_map(|choice| &choice.parts);
    parts.any(|part| matches!(part, Part::Commentary(_) | Part::Refusal(_)))
}

async fn check(wire: u8, choice: u8, bytes: Bytes) {
    let (wire, caller) = (pick(&WIRES[..4], wire), pick(&WIRES[..4], choice));
    let direct = text(open(wire, bytes.clone(), usize::MAX).await).await;
    assert_eq!(
        text(open(wire, bytes.clone(), usize::from(choice / 4) + 1).await).await,
        direct,
        "split"
    );

    let has_other_words = has_other_words(open(wire, bytes.clone(), usize::MAX).await).await;
    let mut response = open(wire, bytes, usize::MAX).await;
    if response.extensions().get::<Failure>().is_some()
        || (caller != wire
            && plain_request(caller, true)
                .await
                .translate_response(&mut response, &Default::default())
                .is_err())
    {
        return;
    }
    let passed_on = response.into_body().bytes().await.unwrap();
    match (
        text(open(caller, passed_on.clone(), usize::MAX).await).await,
        direct,
    ) {
        // On another wire, commentary and the words of a refusal may become text.
        (Ok(_), Ok(_)) if caller != wire && has_other_words => {}
        (Ok(heard), direct) => assert_eq!(Ok(heard), direct, "{passed_on:?}"),
        // Another wire may have no way to say it, or to pass a malformed tool call on.
        (Err(Kind::Unsupported | Kind::InvalidOutput), Ok(_)) if caller != wire => {}
        // Nor can it take back a block that the provider withdrew.
        (Err(Kind::Interrupted), Ok(_)) if caller != wire && wire == Wire::AnthropicMessages => {}
        // Without that call, a refusal has no content and so is known before the stream begins.
        (Err(Kind::Refused), Ok(text)) if caller != wire && text.trim().is_empty() => {}
        // Only some wires can say that a stop sequence matched at once, or that a turn is paused.
        (Err(Kind::Empty), Ok(text)) if caller != wire && text.trim().is_empty() => {}
        (Err(kind), direct) => assert!(direct.is_err(), "{kind}: {passed_on:?}"),
    }
}
