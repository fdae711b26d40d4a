use llm_core::Kind;
use llm_mock::Reply;
use serde_json::json;

use crate::rig::{ACME, CHAIN, CHAT, CLIENTS, Rig, ZENITH, chat, chat_stream, eventually};

const WIRES: &str = "policies.o.chain = ['a/m']\npolicies.c.chain = ['claude/m']\npolicies.g.chain = ['gemini/m']\n";

#[tokio::test]
async fn a_failed_route_is_replaced_and_the_answer_says_so() {
    let rig = Rig::start(CHAIN).await;
    rig.providers.a.play([Reply::error(Kind::Overloaded)]);
    let got = rig.data.ask("p", &[]).await;
    assert_eq!(got.json()["choices"][0]["message"]["content"], "from b");
    assert_eq!(got.headers["x-llm-trail"], "a/m=overloaded, b/m=ok");
    assert_eq!(rig.providers.b.requests()[0].model().unwrap(), "m");
}

#[tokio::test]
async fn each_wire_is_served_at_its_path() {
    let rig = Rig::start(WIRES).await;
    let contents = json!({ "contents": [{ "parts": [{ "text": "Hi" }] }] });
    for (path, body, text_at) in [
        (
            "/v1/responses",
            json!({ "model": "o", "input": "Hi" }),
            "/output/0/content/0/text",
        ),
        ("/v1/messages?beta=true", chat("c", "Hi"), "/content/0/text"),
        (
            "/v1beta/models/g:generateContent",
            contents.clone(),
            "/candidates/0/content/parts/0/text",
        ),
    ] {
        let got = rig.data.post(path, &[], body).await;
        assert_eq!(
            got.json().pointer(text_at),
            Some(&json!("from a")),
            "{got:?}"
        );
    }
    let got = rig
        .data
        .post(
            "/v1beta/models/g:streamGenerateContent?alt=sse",
            &[],
            contents,
        )
        .await;
    assert!(got.text.starts_with("data:"), "{got:?}");
    assert_eq!(
        rig.providers.a.requests()[3].uri(),
        "/v1beta/models/m:streamGenerateContent?alt=sse"
    );

    let vectors =
        r#"{"object":"list","data":[{"index":0,"embedding":[0.5]}],"usage":{"prompt_tokens":1}}"#;
    rig.providers
        .a
        .play([Reply::raw(200, "application/json", vectors)]);
    assert_eq!(
        rig.data
            .post(
                "/v1/embeddings",
                &[],
                json!({ "model": "o", "input": "Hi" })
            )
            .await
            .text,
        vectors
    );
}

#[tokio::test]
async fn policies_are_listed_in_each_sdks_format() {
    let rig = Rig::start(&format!("{CHAIN}policies.'team/q'.chain = ['a/m']")).await;
    let openai = rig.data.get("/v1/models", &[]).await.json();
    assert_eq!(
        (&openai["object"], &openai["data"][0]["id"]),
        (&json!("list"), &json!("p"))
    );
    let anthropic = rig
        .data
        .get("/v1/models", &[("anthropic-version", "2023-06-01")])
        .await
        .json();
    assert_eq!(
        (&anthropic["has_more"], &anthropic["data"][0]["type"]),
        (&json!(false), &json!("model"))
    );
    assert_eq!(
        rig.data.get("/v1beta/models", &[]).await.json()["models"][0]["name"],
        "models/p"
    );
    assert_eq!(
        rig.data.get("/v1/models/team%2Fq", &[]).await.json()["id"],
        "team/q"
    );
    assert_eq!(rig.data.get("/v1/models/nothing", &[]).await.status, 404);
}

#[tokio::test]
async fn an_exact_name_wins_and_then_the_longest_pattern() {
    let rig = Rig::start(
        "policies.'gpt-*'.chain = ['a/any']
        policies.'gpt-*-mini'.chain = ['a/mini']
        policies.gpt-7-mini.chain = ['a/exact']
        clients.acme = { key_env = 'ACME', policies = ['gpt-*', 'gpt-7-mini'] }
        clients.zenith.key_env = 'ZENITH'",
    )
    .await;
    for (model, route) in [
        ("gpt-8", "a/any"),
        ("gpt-8-mini", "a/mini"),
        ("gpt-7-mini", "a/exact"),
    ] {
        assert_eq!(
            rig.data.ask(model, &[ZENITH]).await.headers["x-llm-route"],
            route
        );
    }
    for (model, status) in [("gpt-8", 200), ("gpt-8-mini", 403), ("claude", 404)] {
        assert_eq!(rig.data.ask(model, &[ACME]).await.status, status, "{model}");
    }
    let listed = rig.data.get("/v1/models", &[ACME]).await.json();
    assert_eq!(listed["data"].as_array().unwrap().len(), 1);
    assert_eq!(
        rig.data.get("/v1/models/gpt-8", &[ACME]).await.json()["id"],
        "gpt-8"
    );
}

#[tokio::test]
async fn a_websocket_is_declined_with_the_status_that_makes_codex_use_http() {
    let rig = Rig::start(&[CHAIN, CLIENTS].concat()).await;
    let upgrade = [
        ACME,
        ("upgrade", "websocket"),
        ("sec-websocket-key", "a2V5"),
    ];
    assert_eq!(rig.data.get("/v1/responses", &upgrade).await.status, 426);
}

#[tokio::test]
async fn other_paths_reach_no_provider() {
    let rig = Rig::start(CHAIN).await;
    for path in [
        "/v1/files",
        "/v1/conversations/c/responses",
        "/v1/responses/r/cancel",
        "/x/m:generateContent",
    ] {
        assert_eq!(
            rig.data.post(path, &[], chat("p", "Hi")).await.status,
            404,
            "{path}"
        );
    }
    for path in ["/", "/metrics", "/v1/responses/resp_1", CHAT] {
        assert_eq!(rig.data.get(path, &[]).await.status, 404, "{path}");
    }
    assert_eq!(rig.providers.a.calls(), 0);
}

#[tokio::test]
async fn bad_requests_are_refused_in_the_callers_format() {
    let rig = Rig::start(WIRES).await;
    let long = "x".repeat(50_000);
    let broken_at_length = format!(r#"{{"model":"o","messages":[{{"content":"{long}"}}"#);
    let named_twice = format!(r#"{{"model":"o","user":"{long}","model":"c"}}"#);
    for body in [
        "",
        "[]",
        "{",
        r#"{"messages":[]}"#,
        r#"{"model":7}"#,
        &broken_at_length,
        &named_twice,
    ] {
        let got = rig.data.post(CHAT, &[], body.to_owned()).await;
        assert!(
            got.status == 400 && got.json()["error"]["message"].is_string(),
            "{got:?}"
        );
    }
    let unknown = rig.data.post("/v1/messages", &[], chat("gpt", "Hi")).await;
    assert_eq!(
        (unknown.status, &unknown.json()["type"]),
        (404, &json!("error"))
    );
    assert!(
        unknown
            .text
            .contains("`gpt` is not one of this gateway's policies: c, g, o"),
        "{unknown:?}"
    );
    let gemini = rig
        .data
        .post("/v1beta/models/g:generateContent", &[], broken_at_length)
        .await;
    assert_eq!(gemini.json()["error"]["status"], "INVALID_ARGUMENT");
    assert_eq!(rig.providers.a.calls(), 0);
}

#[tokio::test]
async fn a_long_request_finds_its_policy_wherever_the_model_stands() {
    let rig = Rig::start(CHAIN).await;
    let long = format!(r#"[{{"role":"user","content":"{}"}}]"#, "x".repeat(200_000));
    for body in [
        format!(r#"{{"model":"p","messages":{long}}}"#),
        format!(r#"{{"messages":{long},"model":"p"}}"#),
        format!(r#"{{"messages":{long},"model":"p","extra":{long}}}"#),
    ] {
        assert_eq!(rig.data.post(CHAT, &[], body).await.served(), "primary");
    }
}

#[tokio::test]
async fn only_listed_headers_cross_in_either_direction() {
    let rig = Rig::start(&[CHAIN, CLIENTS].concat()).await;
    let account = [
        ("set-cookie", "s=1"),
        ("openai-organization", "org"),
        ("x-ratelimit-limit-tokens", "9"),
    ];
    let reply = account
        .iter()
        .fold(Reply::text("Hi"), |reply, (name, value)| {
            reply.header(name, value)
        });
    rig.providers
        .a
        .play([reply.header("x-request-id", "req_1")]);
    let sent = [
        ACME,
        ("cookie", "c=1"),
        ("openai-project", "x"),
        ("x-forwarded-for", "x"),
        ("openai-beta", "b"),
        ("session-id", "s"),
        ("x-stainless-retry-count", "1"),
    ];
    let got = rig
        .data
        .post(
            &format!("{CHAT}?key=key-of-ACME&x=1"),
            &sent,
            chat("p", "Hi"),
        )
        .await;

    let upstream = &rig.providers.a.requests()[0];
    assert_eq!(upstream.uri(), CHAT);
    assert_eq!(upstream.headers()["authorization"], "Bearer key-of-A");
    assert_eq!(upstream.headers()["openai-beta"], "b");
    assert_eq!(upstream.headers()["session-id"], "s");
    assert_eq!(upstream.headers()["x-stainless-retry-count"], "1");
    assert!(
        sent[1..4]
            .iter()
            .all(|(name, _)| !upstream.headers().contains_key(*name))
    );
    assert_eq!(got.headers["x-request-id"], "req_1");
    assert!(
        account
            .iter()
            .all(|(name, _)| !got.headers.contains_key(*name))
    );
}

#[tokio::test]
async fn a_key_that_the_provider_quotes_is_hidden() {
    let rig = Rig::start(CHAIN).await;
    rig.providers.a.play([Reply::raw(
        401,
        "application/json",
        r#"{"error":{"message":"Bad: key-of-A."}}"#,
    )]);
    assert_eq!(
        rig.data.ask("p", &[]).await.json()["error"]["message"],
        "Bad: [redacted]."
    );
}

#[tokio::test]
async fn a_caller_who_leaves_a_stream_stops_the_provider() {
    let rig = Rig::start(CHAIN).await;
    rig.providers
        .a
        .play([Reply::text("one two three").stall_after(2)]);
    let response = rig
        .data
        .open("POST", CHAT, &[], chat_stream("p", "Hi"))
        .await;
    assert_eq!(response.headers()["x-accel-buffering"], "no");
    assert_eq!(rig.providers.a.in_flight(), 1);
    drop(response);
    eventually(async || rig.providers.a.in_flight() == 0).await;
}
