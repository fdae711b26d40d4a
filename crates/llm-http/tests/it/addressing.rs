use llm_http::{Api, CREDENTIAL_HEADERS, Layered, Request, Route};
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
        CREDENTIAL_HEADERS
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
    let route = |api, base| Route::new("p/m").api(api).base_url(base).api_key("k");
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
async fn an_earlier_request_leaves_no_trace_on_the_next_ones_address() {
    let route = Route::new("p/m").base_url("https://b.test/v1");
    let copy = route.clone();
    for (uri, route, expected) in [
        (
            "/v1/responses",
            route.clone(),
            "https://b.test/v1/responses",
        ),
        (
            "/v1/responses?x=1",
            route.clone(),
            "https://b.test/v1/responses?x=1",
        ),
        (
            "/v1/embeddings",
            route.clone(),
            "https://b.test/v1/embeddings",
        ),
        (
            "/v1/responses",
            route.clone(),
            "https://b.test/v1/responses",
        ),
        (
            "/v1/responses",
            route.base_url("https://c.test"),
            "https://c.test/responses",
        ),
        ("/v1/responses", copy, "https://b.test/v1/responses"),
    ] {
        assert_eq!(sent(uri, route).await.uri(), expected);
    }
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
