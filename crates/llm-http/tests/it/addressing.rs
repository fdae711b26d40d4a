use llm_http::{Api, Layered, Request, Route, Wire, credential};
use llm_mock::{Mock, Reply, post};
use tower::ServiceExt;

use crate::rig::{Via, buffered, text};

/// What `route` gets of a request to `uri` that bears every credential.
async fn sent(uri: &str, route: Route) -> Request {
    let (mock, mut request) = (
        Mock::new([Reply::text("Hi")]),
        post(uri, r#"{"model":"asked"}"#),
    );
    request.headers_mut().extend(
        credential::HEADERS
            .iter()
            .map(|name| (name.clone(), "callers".parse().unwrap())),
    );
    Layered::new(mock.clone(), Via(Some(route)))
        .oneshot(request)
        .await
        .unwrap();
    mock.requests().remove(0)
}

fn has_callers_credentials(request: &Request) -> bool {
    request.headers().values().any(|value| value == "callers")
        || request.uri().to_string().contains("callers")
}

#[tokio::test]
async fn credentials_never_cross_origins() {
    let uri = "https://a.test/v1beta/models/m:generateContent?key=callers&x=1";
    for base in ["https://b.test", "http://a.test", "https://a.test:8443"] {
        let request = sent(uri, Route::new("p/m").base_url(base)).await;
        assert_eq!(
            (has_callers_credentials(&request), request.uri().query()),
            (false, Some("x=1")),
            "{base}"
        );
    }
    assert!(has_callers_credentials(
        &sent(uri, Route::new("p/m").base_url("https://a.test")).await
    ));
    assert!(!has_callers_credentials(
        &sent(uri, Route::new("p/m").api_key("routes")).await
    ));
    let disguised = sent(
        &uri.replace("key=", "%6Bey="),
        Route::new("p/m").base_url("https://b.test"),
    )
    .await;
    assert!(!has_callers_credentials(&disguised));
}

#[tokio::test]
async fn each_api_gets_its_path_key_header_and_model() {
    let route = |api, base| {
        Route::new("p/m")
            .alias("asked")
            .api(api)
            .base_url(base)
            .api_key("k")
    };
    let azure =
        route(Api::OpenAi, "https://b.test/deployments/d?api-version=1").api_key_header("api-key");
    let cases = [
        (
            "/v1/responses",
            route(Api::OpenAi, "https://b.test/api/v1/"),
            "/api/v1/responses",
            "authorization",
            "Bearer k",
        ),
        (
            "/v1/embeddings",
            azure,
            "/deployments/d/embeddings?api-version=1",
            "api-key",
            "k",
        ),
        (
            "/v1/messages",
            route(Api::Anthropic, "https://b.test"),
            "/v1/messages",
            "x-api-key",
            "k",
        ),
        (
            "/v1/messages",
            route(Api::Anthropic, "https://b.test/v1"),
            "/v1/messages",
            "anthropic-version",
            "2023-06-01",
        ),
        (
            "/v1alpha/models/x:streamGenerateContent?alt=sse",
            route(Api::Gemini, "https://b.test"),
            "/v1alpha/models/m:streamGenerateContent?alt=sse",
            "x-goog-api-key",
            "k",
        ),
        (
            "/v1beta/models/x:generateContent",
            route(Api::Gemini, "https://b.test/v1/publishers/google"),
            "/v1/publishers/google/models/m:generateContent",
            "x-goog-api-key",
            "k",
        ),
    ];
    for (uri, route, target, header, value) in cases {
        let request = sent(uri, route).await;
        assert_eq!(request.uri().to_string(), format!("https://b.test{target}"));
        assert_eq!(
            (
                text(request.headers()[header].as_bytes()),
                request.model().as_deref()
            ),
            (value, Some("m"))
        );
    }
}

#[tokio::test]
async fn a_gemini_model_stays_one_segment_of_the_path() {
    let request = sent(
        "/v1beta/models/x:generateContent",
        Route::new("p/../a b?key=1#"),
    )
    .await;
    assert_eq!(
        request.uri(),
        "/v1beta/models/..%2Fa%20b%3Fkey%3D1%23:generateContent"
    );
    assert_eq!(request.model().as_deref(), Some("../a b?key=1#"));
    let request = sent(
        "/v1beta/models/../files/x:generateContent",
        Route::new("p").base_url("https://b.test"),
    )
    .await;
    assert_eq!(
        request.uri().path(),
        "/v1beta/models/..%2Ffiles%2Fx:generateContent"
    );
    let tuned = buffered(post("/v1beta/tunedModels/t:generateContent", "{}")).await;
    assert_eq!(tuned.model().as_deref(), Some("tunedModels/t"));
}

#[tokio::test]
async fn a_wildcard_keeps_the_callers_model_and_so_does_a_chat_route_for_embeddings() {
    for (uri, route, model) in [
        ("/v1/chat/completions", Route::new("p/*"), "asked"),
        ("/v1beta/models/x:generateContent", Route::new("p/*"), "x"),
        ("/v1/embeddings", Route::new("p/chat"), "asked"),
        ("/v1/embeddings", Route::new("p/bge").alias("asked"), "bge"),
        ("/v1/embeddings", Route::new("p/embed-2"), "embed-2"),
    ] {
        let request = sent(uri, route.base_url("https://b.test")).await;
        assert_eq!(request.model().as_deref(), Some(model), "{uri}");
    }
}

#[tokio::test]
async fn overrides_stay_out_of_requests_of_another_kind() {
    for (uri, is_set) in [
        ("/v1/messages", true),
        ("/v1/messages/count_tokens", false),
        ("/v1/responses/compact", false),
        ("/v1/embeddings", false),
    ] {
        let request = sent(uri, Route::new("p/chat").set("max_tokens", 9)).await;
        assert_eq!(
            text(request.bytes().unwrap()).contains("max_tokens"),
            is_set,
            "{uri}"
        );
    }
}

#[tokio::test]
async fn two_layers_address_an_unknown_path_once() {
    let mock = Mock::new([Reply::raw(200, "text/plain", "")]);
    let route = Route::new("p/m").base_url("https://b.test/api/v1");
    let inner = Layered::new(mock.clone(), Via(None));
    let outer = Layered::new(inner, Via(Some(route)));
    outer
        .oneshot(post("https://a.test/v1/files", "{}"))
        .await
        .unwrap();
    assert_eq!(mock.requests()[0].uri(), "https://b.test/api/v1/files");
}

#[test]
fn a_route_of_one_format_still_takes_embeddings() {
    let route = Route::new("p/m").wire(Wire::OpenAiChat);
    let wires = [
        Wire::OpenAiChat,
        Wire::OpenAiEmbeddings,
        Wire::OpenAiResponses,
        Wire::Gemini,
    ];
    assert_eq!(
        wires.map(|wire| route.speaks(wire)),
        [true, true, false, false]
    );
}

#[test]
fn each_of_several_keys_is_a_route_with_a_name_of_its_own() {
    let routes = Route::openai("org/m").api_keys(["first", "second"]);
    let second = &routes[1];
    assert_eq!(
        (second.name(), second.provider(), second.model()),
        ("openai#2/org/m", "openai", Some("org/m"))
    );
    assert_eq!(Route::openai("m").api_keys(["only"])[0].name(), "openai/m");
    assert!(Route::openai("m").api_keys([""; 0])[0].check().is_err());
}

#[test]
fn a_request_presents_a_key_in_each_place_where_an_sdk_puts_one() {
    let request = http::Request::get("/v1/models?alt=sse&key=in%2Bquery&key=guess")
        .header("authorization", "bearer first")
        .header("x-api-key", "second")
        .header("cookie", "not-a-key");
    let (parts, ()) = request.body(()).unwrap().into_parts();
    let keys: Vec<_> = credential::presented(&parts).collect();
    assert_eq!(keys, [&b"first"[..], b"second", b"in+query"]);
}

#[tokio::test]
async fn a_body_that_names_the_model_already_goes_as_it_came_but_for_a_byte_order_mark() {
    for (body, expected) in [
        (r#"{ "model": "m" }"#, r#"{ "model": "m" }"#),
        ("\u{feff}{\"model\":\"m\"}", r#"{"model":"m"}"#),
    ] {
        let mock = Mock::new([Reply::text("Hi")]);
        Layered::new(mock.clone(), Via(Some(Route::new("p/m"))))
            .oneshot(post("/v1/responses", body))
            .await
            .unwrap();
        assert_eq!(mock.requests()[0].bytes().unwrap(), expected);
    }
}
