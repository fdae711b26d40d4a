//! The three clouds. Every lookup goes to a mock in this process, with variables of the test's own.

use llm_core::{Failure, Kind};
use llm_fallback::FallbackLayer;
use llm_http::{Api, Body, Request, ResponseExt, Route};
use llm_mock::{Mock, Reply};
use llm_provider::{Cloud, TranslateLayer};
use ring::{digest, hmac};
use serde_json::{Value, json};
use tower::{ServiceBuilder, ServiceExt};

/// `cloud` with only these variables, and an issuer that gives `reply` to every lookup.
fn isolated(cloud: Cloud, variables: &[(&str, &str)], reply: Reply) -> (Cloud, Mock) {
    let to_loopback = [
        ("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://127.0.0.1"),
        ("AZURE_AUTHORITY_HOST", "http://127.0.0.1"),
        ("AZURE_IMDS_ENDPOINT", "http://127.0.0.1/identity"),
        ("GCE_METADATA_HOST", "127.0.0.1"),
    ];
    let issuer = Mock::new([reply]);
    let cloud = cloud.variables(to_loopback.iter().chain(variables).copied());
    (cloud.token_backend(issuer.clone()), issuer)
}

fn issued() -> Reply {
    let token =
        json!({ "access_token": "issued-token", "expires_in": 3599, "expires_on": "4102444800" });
    Reply::raw(200, "application/json", token.to_string())
}

/// The request as the cloud gets it.
async fn arrival(route: Route, request: http::Request<Body>) -> Result<Request, Failure> {
    let provider = Mock::new([Reply::text("Hello")]);
    let service = ServiceBuilder::new()
        .layer(FallbackLayer::new([route]).unwrap())
        .layer(TranslateLayer::new())
        .service(provider.clone());
    let answer = service
        .oneshot(request)
        .await
        .unwrap()
        .into_answer()
        .await?;
    assert_eq!(answer.text(), "Hello");
    Ok(provider.requests().remove(0))
}

fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    request.headers()[name].to_str().unwrap()
}

fn text(request: &Request) -> &str {
    str::from_utf8(request.bytes().unwrap()).unwrap()
}

#[tokio::test]
async fn azure_takes_an_entra_token_from_a_secret_or_a_managed_identity() {
    let service_principal = [
        ("AZURE_TENANT_ID", "tenant"),
        ("AZURE_CLIENT_ID", "client"),
        ("AZURE_CLIENT_SECRET", "hunter2"),
    ];
    for (variables, path) in [
        (&service_principal[..], "/tenant/oauth2/v2.0/token"),
        (&[], "/identity"),
    ] {
        let (azure, issuer) = isolated(Cloud::azure("acme"), variables, issued());
        for deployment in ["azure/large", "azure/small"] {
            let route = azure.route(deployment, Api::OpenAi);
            let request = arrival(route, llm_mock::chat("Hi")).await.unwrap();
            assert_eq!(
                request.uri(),
                "https://acme.openai.azure.com/openai/v1/chat/completions"
            );
            assert_eq!(header(&request, "authorization"), "Bearer issued-token");
        }
        let [lookup] = &issuer.requests()[..] else {
            panic!("{} lookups", issuer.calls());
        };
        assert_eq!(lookup.uri().path(), path);
        let asked = format!("{} {}", lookup.uri(), text(lookup));
        assert!(asked.contains("cognitiveservices.azure.com"), "{asked}");
    }
}

#[tokio::test]
async fn a_broken_setting_does_not_become_another_identity() {
    let variables = [("GOOGLE_APPLICATION_CREDENTIALS", "/no/such/file.json")];
    let (vertex, issuer) = isolated(Cloud::vertex("p", "global"), &variables, issued());
    let route = vertex.route("vertex/gemini-3-flash", Api::Gemini);
    let failure = arrival(route, llm_mock::chat("Hi")).await.unwrap_err();
    assert_eq!((failure.kind(), issuer.calls()), (Kind::Network, 0));
}

#[tokio::test]
async fn vertex_has_the_project_and_the_model_in_its_path() {
    const CLAUDE: &str = "vertex/claude-haiku-4-5@20251001";
    for (location, name, api, request, expected) in [
        (
            "global",
            "vertex/gemini-3-flash",
            Api::Gemini,
            llm_mock::chat_stream("Hi"),
            "https://aiplatform.googleapis.com/v1beta1/projects/p/locations/global\
             /publishers/google/models/gemini-3-flash:streamGenerateContent?alt=sse",
        ),
        (
            "us-east5",
            CLAUDE,
            Api::Anthropic,
            llm_mock::chat("Hi"),
            "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5\
             /publishers/anthropic/models/claude-haiku-4-5@20251001:rawPredict",
        ),
        (
            "eu",
            "vertex/*",
            Api::Anthropic,
            llm_mock::post(
                "/v1/messages?beta=true",
                json!({ "model": "../x", "stream": true, "max_tokens": 9, "messages": [] }),
            ),
            "https://aiplatform.eu.rep.googleapis.com/v1/projects/p/locations/eu\
             /publishers/anthropic/models/..%2Fx:streamRawPredict",
        ),
    ] {
        let (vertex, _) = isolated(Cloud::vertex("p", location), &[], issued());
        let request = arrival(vertex.route(name, api), request).await.unwrap();
        assert_eq!(request.uri(), expected);
        assert_eq!(header(&request, "authorization"), "Bearer issued-token");
        let body: Value = serde_json::from_str(text(&request)).unwrap();
        let version = (api == Api::Anthropic).then_some("vertex-2023-10-16");
        assert_eq!(
            (body.get("model"), body["anthropic_version"].as_str()),
            (None, version)
        );
    }
}

#[tokio::test]
async fn vertex_takes_a_service_account_or_a_persons_login() {
    let service_account = json!({
        "type": "service_account",
        "client_email": "robot@p.iam.gserviceaccount.test",
        "private_key": include_str!("throwaway-rsa-key.pem"),
        "token_uri": "http://127.0.0.1/token",
    });
    let login = json!({
        "type": "authorized_user",
        "client_id": "id",
        "client_secret": "secret",
        "refresh_token": "refresh",
        "token_uri": "http://127.0.0.1/token",
        "quota_project_id": "billed",
    });
    for (credentials, grant, quota_project) in [
        (service_account, "jwt-bearer", None),
        (login, "refresh_token", Some("billed")),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, credentials.to_string()).unwrap();
        let variables = [(
            "GOOGLE_APPLICATION_CREDENTIALS",
            file.path().to_str().unwrap(),
        )];
        let (vertex, issuer) = isolated(Cloud::vertex("p", "global"), &variables, issued());
        let route = vertex.route("vertex/gemini-3-flash", Api::Gemini);
        let request = arrival(route, llm_mock::chat("Hi")).await.unwrap();
        assert_eq!(header(&request, "authorization"), "Bearer issued-token");
        let project = request.headers().get("x-goog-user-project");
        assert_eq!(project.map(|it| it.to_str().unwrap()), quota_project);
        assert!(text(&issuer.requests()[0]).contains(grant));
    }
}

fn hex(bytes: impl AsRef<[u8]>) -> String {
    bytes
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// The header that AWS would expect, worked out from what arrived.
fn expected_signature(request: &Request) -> String {
    const SIGNED: &str = "host;x-amz-content-sha256;x-amz-date;x-amz-security-token";
    let sha256 = |text: &str| hex(digest::digest(&digest::SHA256, text.as_bytes()));
    let time = header(request, "x-amz-date");
    let scope = format!("{}/us-east-1/bedrock-mantle/aws4_request", &time[..8]);
    let body = sha256(text(request));
    let canonical = format!(
        "POST\n{}\n\nhost:{}\nx-amz-content-sha256:{body}\nx-amz-date:{time}\nx-amz-security-token:session\n\n{SIGNED}\n{body}",
        request.uri().path(),
        request.uri().host().unwrap(),
    );
    let to_sign = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", sha256(&canonical));
    let mut key = b"AWS4secret".to_vec();
    for part in scope.split('/').chain([&*to_sign]) {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes());
        key = tag.as_ref().to_vec();
    }
    format!(
        "AWS4-HMAC-SHA256 Credential=id/{scope}, SignedHeaders={SIGNED}, Signature={}",
        hex(key)
    )
}

#[tokio::test]
async fn bedrock_signs_the_body_that_is_sent() {
    let variables = [
        ("AWS_ACCESS_KEY_ID", "id"),
        ("AWS_SECRET_ACCESS_KEY", "secret"),
        ("AWS_SESSION_TOKEN", "session"),
    ];
    let (bedrock, _) = isolated(Cloud::bedrock("us-east-1"), &variables, Reply::status(404));
    for (api, path) in [
        (Api::OpenAi, "/openai/v1/chat/completions"),
        (Api::Anthropic, "/anthropic/v1/messages"),
    ] {
        let route = bedrock.route("bedrock/model", api);
        let request = arrival(route.clone(), llm_mock::chat("Hi")).await.unwrap();
        let url = format!("https://bedrock-mantle.us-east-1.api.aws{path}");
        assert_eq!(request.uri(), &*url);
        assert_eq!(
            header(&request, "authorization"),
            expected_signature(&request)
        );

        let request = arrival(route.api_key("own"), llm_mock::chat("Hi"))
            .await
            .unwrap();
        assert_eq!(header(&request, "authorization"), "Bearer own");
    }
}

#[test]
fn a_name_that_would_change_the_host_or_path_is_an_error() {
    for (cloud, api, key) in [
        (Cloud::azure("other.test/"), Api::OpenAi, "azure.resource"),
        (Cloud::bedrock(""), Api::OpenAi, "bedrock.region"),
        (Cloud::vertex("..", "global"), Api::Gemini, "vertex.project"),
        (
            Cloud::vertex("p", "a.test#"),
            Api::Gemini,
            "vertex.location",
        ),
        (Cloud::bedrock("us-east-1"), Api::Gemini, "wire"),
    ] {
        assert_eq!(cloud.route("cloud/m", api).check().unwrap_err().key(), key);
    }
}
