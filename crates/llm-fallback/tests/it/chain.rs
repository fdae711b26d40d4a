use llm_fallback::{Context, FallbackLayer, Kind, Link, Route};
use llm_mock::{Mock, Reply, ask, chat, chat_stream, post};
use tower::{BoxError, Layer, ServiceExt, service_fn};

use crate::{chain, unused};

#[tokio::test]
async fn all_but_the_callers_own_mistakes_move_on() {
    use Kind::*;
    let moving = [
        Overloaded,
        RateLimited,
        QuotaExhausted,
        ModelUnavailable,
        ContextTooLong,
    ]
    .map(Reply::error);
    let poor = [
        Reply::refusal(),
        Reply::text(""),
        Reply::tool_call("f", "{\"a\":"),
        Reply::disconnect(),
    ];
    for reply in moving.into_iter().chain(poor) {
        for request in [chat("Hi"), chat_stream("Hi")] {
            let is_late = request.body().as_bytes().unwrap().ends_with(b"true}")
                && format!("{reply:?}").contains("ToolCalls");
            let seen = ask(
                &chain([reply.clone(), Reply::text("B")]).0.layer(unused()),
                request,
            )
            .await;
            // A streamed tool call is content, so its broken arguments show only after it has been passed on.
            let expected = if is_late {
                ("primary", "a/m")
            } else {
                ("fallback", "b/m")
            };
            assert_eq!(
                (seen.header("x-llm-served"), seen.header("x-llm-route")),
                expected,
                "{reply:?}"
            );
        }
    }
    for kind in [Auth, InvalidRequest] {
        let (layer, [_, b]) = chain([Reply::error(kind), Reply::text("B")]);
        assert_eq!(
            (
                ask(&layer.layer(unused()), chat("Hi")).await.outcome(),
                b.calls()
            ),
            (Err(kind), 0)
        );
    }
}

#[tokio::test]
async fn a_policy_chooses_which_kinds_move_on() {
    let (layer, [a, _]) = chain([Reply::refusal(), Reply::text("B")]);
    let service = layer.on([Kind::Auth]).layer(unused());
    assert_eq!(
        ask(&service, chat("Hi")).await.outcome(),
        Err(Kind::Refused)
    );
    a.play([Reply::error(Kind::Auth)]);
    assert_eq!(ask(&service, chat("Hi")).await.outcome(), Ok("B"));
}

#[tokio::test]
async fn a_spare_routes_bad_key_is_skipped_and_does_not_hide_the_outage() {
    let (layer, [_, _, c]) = chain([
        Reply::status(503),
        Reply::error(Kind::Auth),
        Reply::text("C"),
    ]);
    let service = layer.layer(unused());
    assert_eq!(ask(&service, chat("Hi")).await.outcome(), Ok("C"));
    c.play([Reply::error(Kind::InvalidRequest)]);
    let seen = ask(&service, chat("Hi")).await;
    assert_eq!(
        (seen.outcome(), seen.header("x-should-retry")),
        (Err(Kind::Overloaded), "")
    );
    assert_eq!(
        seen.header("x-llm-trail"),
        "a/m=overloaded, b/m=auth, c/m=invalid_request"
    );
}

#[tokio::test]
async fn a_403_moves_on_to_another_provider() {
    let provider = Mock::new([Reply::status(403), Reply::text("B")]);
    let service = FallbackLayer::new(["a/large", "a/small", "b/large"])
        .unwrap()
        .layer(provider);
    assert_eq!(
        ask(&service, chat("Hi")).await.header("x-llm-trail"),
        "a/large=auth, b/large=ok"
    );
}

#[tokio::test]
async fn a_poor_answer_comes_back_as_it_came_if_no_route_does_better() {
    let seen = ask(
        &chain([Reply::refusal(), Reply::status(503)])
            .0
            .layer(unused()),
        chat("Hi"),
    )
    .await;
    assert_eq!(
        (
            seen.status,
            seen.header("x-llm-served"),
            seen.header("x-llm-route")
        ),
        (200, "primary", "a/m")
    );
    assert_eq!(seen.header("x-should-retry"), "");
}

#[tokio::test]
async fn each_route_gets_the_original_with_only_its_own_changes() {
    let provider = Mock::new([Reply::status(503), Reply::text("B")]);
    let first = Route::new("a/one")
        .base_url("http://a.test/v1")
        .api_key("key-a")
        .set("top_p", 0.5)
        .remove("seed");
    let second = Route::new("b/org/two").base_url("http://b.test/api/v1/");
    let body = r#"{"model":"x","seed":9007199254740993,"knob":{"z":1,"a":2}}"#;
    let mut request = post("http://caller.test/v1/chat/completions", body);
    request
        .headers_mut()
        .insert("authorization", "Bearer callers".parse().unwrap());
    ask(
        &FallbackLayer::new([first, second])
            .unwrap()
            .layer(provider.clone()),
        request,
    )
    .await;

    let [a, b] = &provider.requests()[..] else {
        panic!("two calls")
    };
    assert_eq!(
        a.bytes().unwrap(),
        r#"{"model":"one","knob":{"z":1,"a":2},"top_p":0.5}"#
    );
    assert_eq!(b.bytes().unwrap(), &body.replace("\"x\"", "\"org/two\""));
    assert_eq!(
        (a.uri().to_string(), &a.headers()["authorization"]),
        (
            "http://a.test/v1/chat/completions".into(),
            &"Bearer key-a".parse().unwrap()
        )
    );
    assert_eq!(
        (b.uri().to_string(), b.headers().get("authorization")),
        ("http://b.test/api/v1/chat/completions".into(), None)
    );
}

#[tokio::test]
async fn stored_state_does_not_travel_and_embeddings_keep_their_model() {
    let provider = Mock::new([]);
    let layer = FallbackLayer::new(["a/one", "b/two", "c/one"]).unwrap();
    let service = layer.layer(provider.clone());
    let embedding = post("/v1/embeddings", r#"{"model":"one","input":"Hi"}"#);
    ask(&service, embedding).await;
    assert!(provider.calls() >= 2);
    for request in provider.requests() {
        assert_eq!(request.model().unwrap(), "one");
    }

    let stored = r#"{"model":"x","input":"Hi","previous_response_id":"resp_1"}"#;
    let seen = ask(&service, post("/v1/responses", stored)).await;
    assert_eq!(seen.header("x-llm-trail"), "a/one=overloaded");
}

#[test]
fn a_bad_chain_names_its_cause() {
    let error = |routes: Vec<Route>| FallbackLayer::new(routes).unwrap_err().to_string();
    assert_eq!(
        error(vec![]),
        "chain: needs 1 to 32 routes, and no empty group"
    );
    assert_eq!(
        error(vec!["a/m".into(), "a/m".into()]),
        "chain: names \"a/m\" twice"
    );
    let expected = "routes.\"a/m\".base_url: must be a URL that starts with http:// or https://";
    assert_eq!(
        error(vec![Route::new("a/m").base_url("example.com")]),
        expected
    );
}

#[tokio::test]
async fn own_types_fall_back_by_rewriting_or_by_another_service() {
    let backend = service_fn(|model: &'static str| async move {
        if model == "small" {
            Ok(model)
        } else {
            Err(BoxError::from("down"))
        }
    });
    let classify = |result: &Result<&str, BoxError>| result.is_err().then_some(Kind::Overloaded);
    let spare = service_fn(|_| async { Ok("spare") });
    for (link, expected) in [
        (Link::new("b").map_request(|_| "small"), "small"),
        (Link::with_custom_service("b", spare), "spare"),
    ] {
        let layer = FallbackLayer::custom([Link::new("a"), link])
            .unwrap()
            .classify(classify);
        assert_eq!(
            layer.layer(backend).oneshot("large").await.unwrap(),
            expected
        );
    }
}

#[tokio::test]
async fn a_key_that_has_worked_or_is_one_of_a_group_moves_on() {
    let (layer, [a, _]) = chain([Reply::text("A"), Reply::text("B")]);
    let service = layer.layer(unused());
    ask(&service, chat("Hi")).await;
    a.play([Reply::error(Kind::Auth)]);
    assert_eq!(ask(&service, chat("Hi")).await.outcome(), Ok("B"));

    // A caller's own dead key must not be made up for by another route's.
    let mut with_own_key = chat("Hi");
    let headers = with_own_key.headers_mut();
    headers.insert("authorization", "Bearer revoked".parse().unwrap());
    assert_eq!(ask(&service, with_own_key).await.outcome(), Err(Kind::Auth));

    for status in [401, 403] {
        let keys = Route::new("a/m").api_keys(["one", "two"]);
        let provider = Mock::new([Reply::status(status), Reply::text("A")]);
        let service = FallbackLayer::new([keys]).unwrap().layer(provider);
        assert_eq!(ask(&service, chat("Hi")).await.outcome(), Ok("A"));
    }
}

#[tokio::test]
async fn the_caller_is_told_the_failure_that_they_can_act_on() {
    use Kind::*;
    for (first, second, told) in [
        (ContextTooLong, Overloaded, ContextTooLong),
        (ContextTooLong, InvalidRequest, ContextTooLong),
        (Overloaded, ContextTooLong, Overloaded),
        (QuotaExhausted, Overloaded, Overloaded),
    ] {
        let (layer, _) = chain([first, second].map(Reply::error));
        let seen = ask(&layer.layer(unused()), chat("Hi")).await;
        assert_eq!(
            (seen.outcome(), seen.header("x-should-retry")),
            (Err(told), "")
        );
    }
}

#[tokio::test]
async fn a_follow_up_goes_to_the_route_that_holds_its_state() {
    let service = FallbackLayer::new(["a/m", "b/m", "c/m"]).unwrap();
    let service = service.layer(Mock::new([]));
    let send = async |steer: fn(&mut Context)| {
        let mut cx = Context::default();
        steer(&mut cx);
        let mut request = chat("Hi");
        request.extensions_mut().insert(cx.reporting());
        let cx = request.extensions().get::<Context>().unwrap().clone();
        let seen = ask(&service, request).await;
        (seen.outcome().unwrap_err(), cx.report().unwrap().trail())
    };
    assert_eq!(send(|cx| cx.pin_routes(["b/m"])).await.1, "b/m=overloaded");
    assert_eq!(
        send(|cx| cx.prefer_route("c/m")).await.1,
        "c/m=overloaded, a/m=overloaded, b/m=overloaded"
    );
    assert_eq!(
        send(|cx| cx.pin_routes(["gone/m"])).await.0,
        Kind::Unsupported
    );
}

#[tokio::test]
async fn a_hook_hears_of_each_move() {
    let (sender, events) = std::sync::mpsc::channel();
    let (layer, _) = chain([Reply::status(503), Reply::text("B")]);
    let layer = layer.on_fallback(move |event| {
        let kind = event.failure.unwrap().kind();
        sender
            .send(format!("{} {kind} {}", event.from, event.to))
            .unwrap();
    });
    ask(&layer.layer(unused()), chat("Hi")).await;
    assert_eq!(Vec::from_iter(events.try_iter()), ["a/m overloaded b/m"]);
}
