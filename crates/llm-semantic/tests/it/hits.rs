use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use llm_core::{Contract, Failure, Kind, Served};
use llm_http::{Body, Finish, Http, Part, Request, ResponseExt, Wire};
use llm_mock::{Reply, chat, chat_stream, chat_with, post};
use serde_json::json;
use tokio::time::advance;

use crate::fakes::{Behaviour, QUESTION, REWORDED, Rig, TTL, with_header};

#[tokio::test]
async fn a_reworded_question_gets_the_stored_answer_whole_or_streamed() {
    for first in [chat, chat_stream] {
        let rig = Rig::new();
        rig.ask(first(QUESTION)).await;
        for (again, content_type) in [
            (chat(REWORDED), "application/json"),
            (chat_stream(REWORDED), "text/event-stream"),
        ] {
            let response = rig.send(again).await;
            assert_eq!(response.headers()["content-type"], content_type);
            assert_eq!(response.report().unwrap().served(), Some(Served::Semantic));
            assert!(
                str::from_utf8(&response.into_body().bytes().await.unwrap())
                    .unwrap()
                    .contains("answer 1")
            );
        }
        assert_eq!(rig.provider.calls(), 1);
    }
}

#[tokio::test]
async fn every_wire_is_served_in_its_own_format() {
    let requests = |text: &str| {
        let turns = json!([{ "role": "user", "content": text }]);
        [
            post("/v1/responses", json!({ "model": "m", "input": text })),
            post(
                "/v1/messages",
                json!({ "model": "m", "max_tokens": 9, "messages": turns }),
            ),
            post(
                "/v1beta/models/m:generateContent",
                json!({ "contents": [{ "parts": [{ "text": text }] }] }),
            ),
        ]
    };
    let rig = Rig::new();
    for (first, again) in requests(QUESTION).into_iter().zip(requests(REWORDED)) {
        let (wire, answer) = (
            Wire::of_path(first.uri().path()).unwrap(),
            rig.ask(first).await,
        );
        let bytes = rig.send(again).await.into_body().bytes().await.unwrap();
        assert_eq!(wire.read(&bytes).unwrap().text(), answer);
    }
    assert_eq!(rig.provider.calls(), 3);
}

#[tokio::test]
async fn similarity_the_vetoes_and_the_verifier_must_all_agree() {
    let rig = Rig::new();
    rig.ask(chat(QUESTION)).await;
    rig.embedder.set(Behaviour::Disagrees);
    assert_eq!(rig.ask(chat(REWORDED)).await, "answer 2");

    rig.embedder.set(Behaviour::Agrees);
    assert_eq!(
        rig.ask(chat("How do I reset my 2 passwords?")).await,
        "answer 3"
    );
    assert_eq!(rig.ask(chat("비밀번호 재설정 방법")).await, "answer 4");
    assert_eq!(rig.verifier.calls(), 0);

    rig.verifier.set(Behaviour::Disagrees);
    assert_eq!(
        rig.ask(chat("How can I reset my password?")).await,
        "answer 5"
    );
    assert_eq!(rig.verifier.calls(), 1);
}

#[tokio::test]
async fn some_requests_never_reach_a_model() {
    let user = |content| json!({ "role": "user", "content": content });
    let image = json!([{ "type": "text", "text": QUESTION }, { "type": "image_url", "image_url": { "url": "a.png" } }]);
    let result = json!({ "role": "tool", "tool_call_id": "1", "content": QUESTION });
    let requests = [
        chat("Wie kann ich mein Passwort ändern?"),
        chat(&QUESTION.repeat(10)),
        chat(" "),
        chat("Is this request private?"),
        chat_with("", json!({ "messages": [user(image)] })),
        chat_with("", json!({ "messages": [user(json!(QUESTION)), result] })),
        chat_with(QUESTION, json!({ "web_search_options": {} })),
        with_header(chat(QUESTION), "cache-control", "no-store"),
        post("/v1/chat/completions", "{"),
    ];
    let is_private = |request: &Request| {
        request
            .last_question()
            .is_some_and(|(text, _)| text.contains("private"))
    };
    let (rig, count) = (
        Rig::with(|cache| cache.bypass_if(is_private)),
        requests.len(),
    );
    for request in requests {
        rig.send(request).await;
    }
    let stats = rig.cache.stats();
    assert_eq!(
        (rig.provider.calls(), stats.bypassed as usize),
        (count, count)
    );
    assert_eq!((rig.embedder.calls(), stats.entries), (0, 0));
}

#[tokio::test]
async fn only_a_finished_first_hand_text_is_kept() {
    let replies = [
        Reply::status(503),
        Reply::refusal(),
        Reply::text(""),
        Reply::text("cut short").truncated(),
        Reply::text("one two three").cut_after(1),
        Reply::text("one two three").end_after(1),
        Reply::tool_call("search", "{}"),
        Reply::text("a stand-in").header("x-llm-served", "degraded"),
    ];
    for reply in replies {
        for request in [chat, chat_stream] {
            let rig = Rig::new();
            rig.provider.play([reply.clone()]);
            let _ = rig.send(request(QUESTION)).await.into_body().bytes().await;
            assert_eq!(rig.cache.stats().entries, 0, "{reply:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_its_reader_left_is_not_kept() {
    let rig = Rig::new();
    rig.provider
        .play([Reply::text("one two three").every(Duration::from_secs(1))]);
    drop(rig.send(chat_stream(QUESTION)).await);
    assert_eq!(
        (rig.cache.stats().entries, rig.provider.in_flight()),
        (0, 0)
    );
}

#[tokio::test]
async fn reasoning_about_another_wording_is_left_out() {
    let rig = Rig::new();
    let parts = [
        Part::Reasoning("They wrote this.".into()),
        Part::Text("Done.".into()),
    ];
    rig.provider.play([Reply::parts(parts, Finish::Stop)]);
    rig.ask(chat(QUESTION)).await;
    let answer = rig
        .send(chat(REWORDED))
        .await
        .into_body()
        .into_answer()
        .await
        .unwrap();
    assert_eq!(answer.choices[0].parts, [Part::Text("Done.".into())]);
}

#[tokio::test(start_paused = true)]
async fn an_answer_lives_for_the_ttl_which_a_caller_can_only_shorten() {
    for (directive, life) in [
        ("", TTL),
        ("ttl=10", Duration::from_secs(10)),
        ("ttl=99999", TTL),
    ] {
        let rig = Rig::new();
        rig.ask(with_header(chat(QUESTION), "cache-control", directive))
            .await;
        advance(life - Duration::from_millis(1)).await;
        assert_eq!(rig.ask(chat(REWORDED)).await, "answer 1");
        advance(Duration::from_millis(1)).await;
        assert_eq!(rig.cache.stats().bytes, 0);
        assert_eq!(rig.ask(chat(REWORDED)).await, "answer 2");
    }
}

#[tokio::test(start_paused = true)]
async fn the_application_can_set_a_ttl_for_each_request_and_turn_answers_away() {
    let rig = Rig::with(|cache| {
        cache
            .ttl_for(|_| Some(2 * TTL))
            .store_if(|answer| answer.text() != "answer 1")
    });
    rig.ask(chat(QUESTION)).await;
    assert_eq!(rig.ask(chat(REWORDED)).await, "answer 2");
    advance(TTL).await;
    assert_eq!(rig.ask(chat(QUESTION)).await, "answer 2");
}

#[tokio::test(start_paused = true)]
async fn a_caller_can_ask_for_a_younger_answer() {
    let rig = Rig::new();
    let ask = |directive| rig.ask(with_header(chat(QUESTION), "cache-control", directive));
    assert_eq!(ask("").await, "answer 1");
    advance(Duration::from_secs(30)).await;
    assert_eq!(ask("max-age=60").await, "answer 1");
    assert_eq!(ask("max-age=20").await, "answer 2");
    assert_eq!(ask("no-cache").await, "answer 3");
    assert_eq!(rig.ask(chat(REWORDED)).await, "answer 3");
    assert_eq!(rig.cache.stats().entries, 1);
}

#[tokio::test]
async fn a_hit_must_pass_the_check_that_the_request_brings() {
    let rig = Rig::new();
    rig.ask(chat(QUESTION)).await;
    let mut request = chat(REWORDED);
    let check = llm_http::AnswerCheck::new(|_| Err("never".to_owned()));
    request.extensions_mut().insert(check);
    rig.send(request).await;
    assert_eq!(rig.provider.calls(), 2);
}

#[test]
fn the_first_bad_setting_is_reported() {
    let cache = Rig::new().cache;
    for (bad, key) in [
        (cache.clone().audit(1.5).max_bytes(0), "audit"),
        (cache.clone().min_similarity(f32::NAN), "min_similarity"),
        (cache.clone().timeout(Duration::ZERO), "timeout"),
        (cache.clone().max_bytes(0), "max_bytes"),
    ] {
        assert_eq!(llm_core::Step::check(&bad).unwrap_err().key(), key);
    }
}

#[tokio::test]
async fn a_hit_must_meet_the_contract() {
    struct Forbids(&'static str);

    impl Contract<Http> for Forbids {
        fn check(
            &self,
            _: &Request,
            response: &http::Response<Body>,
        ) -> BoxFuture<'static, Result<(), Failure>> {
            let is_fine = response.body().answer().unwrap().text() != self.0;
            Box::pin(async move {
                if is_fine {
                    Ok(())
                } else {
                    Err(Kind::InvalidOutput.into())
                }
            })
        }
    }

    for (forbidden, served) in [("answer 1", "answer 2"), ("another", "answer 1")] {
        let rig = Rig::with(|cache| cache.contract(Arc::new(Forbids(forbidden))));
        rig.ask(chat(QUESTION)).await;
        assert_eq!(rig.ask(chat_stream(REWORDED)).await, served);
    }
}

#[tokio::test(start_paused = true)]
async fn memory_is_bounded_and_the_oldest_answers_go_first() {
    let rig = Rig::with(|cache| cache.max_bytes(8000));
    let ask = |user: u32| rig.ask(chat_with(QUESTION, json!({ "user": user.to_string() })));
    for user in 1..=50 {
        ask(user).await;
        assert!(rig.cache.stats().bytes <= 8000);
    }
    assert_eq!(
        (ask(50).await.as_str(), ask(1).await.as_str()),
        ("answer 50", "answer 51")
    );

    let held = rig.cache.stats().entries;
    rig.provider.play([Reply::text(&"x".repeat(9000))]);
    ask(2).await;
    assert_eq!(
        rig.cache.stats().entries,
        held,
        "an answer that cannot fit evicts nothing"
    );
}
