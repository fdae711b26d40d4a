//! The kind of failure that an error reply is.

use llm_core::{Kind::*, Kinds};
use llm_http::{Signals, Wire};
use llm_mock::{Mock, Reply, post};
use serde_json::json;

use crate::rig::{Seen, TALKING_WIRES, ask, error, events, failure, saying, see, send, whole};

#[tokio::test]
async fn codes_beat_the_status() {
    let cases = [
        (429, json!({ "code": "slow_down" }), RateLimited),
        (503, json!({ "code": "slow_down" }), Overloaded),
        (500, json!({ "code": "server_is_overloaded" }), Overloaded),
        (
            503,
            json!({ "type": "server_error", "code": "server_error" }),
            Overloaded,
        ),
        (
            429,
            json!({ "code": "organization_usage_limit_exceeded" }),
            QuotaExhausted,
        ),
        (400, json!({ "code": "cyber_policy" }), Refused),
        (400, json!({ "code": "model_not_found" }), ModelUnavailable),
        (
            429,
            json!({ "type": "rate_limit_error", "details": { "error_code": "ramp_limit_exceeded" } }),
            RateLimited,
        ),
        (
            429,
            json!({ "type": "rate_limit_error", "details": { "error_code": "org_spend_limit_reached" } }),
            QuotaExhausted,
        ),
        (402, json!({ "type": "billing_error" }), QuotaExhausted),
        (
            413,
            json!({ "type": "request_too_large", "message": "Request too large" }),
            InvalidRequest,
        ),
        (
            400,
            json!({ "innererror": { "code": "ResponsibleAIPolicyViolation" } }),
            Refused,
        ),
        (400, json!({ "code": "blocked_api_access" }), QuotaExhausted),
        (400, json!({ "code": "tool_use_failed" }), InvalidOutput),
        (429, json!({ "code": "3505" }), Overloaded),
        (
            403,
            json!({ "code": 403, "metadata": { "reasons": ["violence"] } }),
            Refused,
        ),
        (
            403,
            json!({ "availability": { "code": "region_restricted" } }),
            Auth,
        ),
        (
            400,
            json!({ "error_type": "invalid_request", "availability": { "code": "model_not_found" } }),
            ModelUnavailable,
        ),
        (
            400,
            json!({ "metadata": { "raw": r#"{"error":{"message":"prompt is too long"}}"# } }),
            ContextTooLong,
        ),
        (
            200,
            json!({ "code": 503, "metadata": { "error_type": "provider_unavailable" } }),
            ServerError,
        ),
        (200, json!({ "code": 402 }), QuotaExhausted),
        (
            200,
            json!({ "type": "invalid_request_error" }),
            InvalidRequest,
        ),
        (
            200,
            json!({ "type": "NotFoundError", "code": 404 }),
            ModelUnavailable,
        ),
        (200, json!({ "status": "RESOURCE_EXHAUSTED" }), RateLimited),
        (200, json!({ "code": "rate_limit_exceeded" }), RateLimited),
        (200, json!({ "code": "invalid_image" }), InvalidRequest),
        (200, json!("something broke"), ServerError),
        (404, json!("model 'x' not found"), ModelUnavailable),
        (
            400,
            json!("the input is longer than the context length"),
            ContextTooLong,
        ),
    ];
    for (status, body, kind) in cases {
        assert_eq!(
            failure(error(status, body.clone())).await.kind(),
            kind,
            "{status} {body}"
        );
    }
}

#[tokio::test]
async fn phrases_beat_general_codes() {
    let cases = [
        (
            429,
            "Quota exceeded for metric: requests, limit: 0",
            QuotaExhausted,
        ),
        (429, "Your prepayment credits are depleted.", QuotaExhausted),
        (
            429,
            "Rate limit reached for model `a` in organization `b` on tokens per day (TPD)",
            QuotaExhausted,
        ),
        (429, "You exceeded your current quota.", RateLimited),
        (
            400,
            "The input token count (9) exceeds the maximum number of tokens allowed (8).",
            ContextTooLong,
        ),
        (
            400,
            "'max_tokens' is too large. This model's maximum context length is 8 tokens.",
            ContextTooLong,
        ),
        (400, "vendor/x is not a valid model ID", ModelUnavailable),
        (403, "Your input was flagged for \"violence\"", Refused),
        (
            403,
            "Request blocked: prompt injection patterns detected",
            Refused,
        ),
        (
            404,
            "Previous response with id 'resp_1' not found.",
            InvalidRequest,
        ),
        (500, "The server is overloaded.", Overloaded),
    ];
    for (status, message, kind) in cases {
        assert_eq!(
            failure(saying(status, message)).await.kind(),
            kind,
            "{message}"
        );
    }
}

#[tokio::test]
async fn bedrock_names_its_errors_in_a_header() {
    let cases = [
        (429, "ModelNotReadyException", Overloaded),
        (
            400,
            "ServiceQuotaExceededException:http://internal.example/",
            QuotaExhausted,
        ),
        (400, "ValidationException", InvalidRequest),
        (403, "AccessDeniedException", Auth),
        (408, "ModelTimeoutException", Timeout),
        (424, "ModelErrorException", ServerError),
        (503, "ServiceUnavailableException", Overloaded),
    ];
    for (status, name, kind) in cases {
        let reply = whole(status, json!({ "message": "No." })).header("x-amzn-errortype", name);
        assert_eq!(failure(reply).await.kind(), kind, "{name}");
    }
}

#[tokio::test]
async fn an_echoed_prompt_decides_nothing() {
    let echoes = [
        "Bad role 'PROMPT'.",
        "Bad role 'it's a 'PROMPT' here'.",
        "Bad role \"PROMPT",
        "Bad role `PROMPT`",
        "Unrecognized request argument supplied: PROMPT",
        "Invalid value at contents[0].role: PROMPT",
        "messages.3.role: PROMPT",
        "Expected a list, got PROMPT",
    ];
    let prompts = [
        "credit balance is too low",
        "prompt is too long",
        "a valid API key",
        "flagged",
        "try again in 9s",
    ];
    for message in echoes
        .iter()
        .flat_map(|echo| prompts.map(|prompt| echo.replace("PROMPT", prompt)))
    {
        let failure = failure(saying(400, &message)).await;
        assert_eq!(
            (failure.kind(), failure.wait()),
            (InvalidRequest, None),
            "{message}"
        );
    }
    let mistral =
        json!({ "detail": [{ "msg": "Field required", "input": "maximum context length" }] });
    assert_eq!(failure(whole(422, mistral)).await.kind(), InvalidRequest);
}

#[tokio::test]
async fn what_an_sdk_retries_is_a_retried_kind() {
    let retried = Kinds::TRANSIENT.with(&[RateLimited]);
    for status in [408, 409, 429].into_iter().chain(500..600) {
        for reply in [
            Reply::status(status),
            error(
                status,
                json!({ "type": "invalid_request_error", "code": "invalid_request" }),
            ),
        ] {
            assert!(retried.contains(failure(reply).await.kind()), "{status}");
        }
    }
}

#[tokio::test]
async fn only_an_account_or_a_region_blocks_the_provider() {
    let on_hold = error(
        400,
        json!({ "details": { "error_code": "organization_on_hold" } }),
    );
    let region = saying(400, "User location is not supported for the API use.");
    for (reply, blocks) in [
        (Reply::status(403), true),
        (on_hold, true),
        (region, true),
        (Reply::status(401), false),
    ] {
        let failure = failure(reply).await;
        assert_eq!((failure.kind(), failure.blocks_provider()), (Auth, blocks));
    }
}

#[tokio::test]
async fn on_an_unknown_path_a_404_is_the_callers_error() {
    let response = send(
        Mock::new([Reply::status(404)]),
        post("http://provider.test/v1/files/none", "{}"),
    )
    .await;
    assert_eq!(Seen::of(response).await.kind(), Some(InvalidRequest));
}

#[tokio::test]
async fn our_own_errors_classify_back_on_every_wire() {
    let kinds = [
        Overloaded,
        ServerError,
        Timeout,
        Network,
        Interrupted,
        RateLimited,
        QuotaExhausted,
        ModelUnavailable,
        ContextTooLong,
        Refused,
        Empty,
        InvalidOutput,
        Auth,
        InvalidRequest,
        CircuitOpen,
        Throttled,
        OverBudget,
        Unsupported,
        Cancelled,
    ];
    for kind in kinds {
        assert_eq!(
            see(Wire::OpenAiEmbeddings, false, Reply::error(kind))
                .await
                .kind(),
            Some(kind)
        );
        for wire in TALKING_WIRES {
            assert_eq!(
                see(wire, false, Reply::error(kind)).await.kind(),
                Some(kind),
                "{wire:?}"
            );

            let mut response = send(Mock::new([Reply::text("a b")]), ask(wire, true)).await;
            response
                .body_mut()
                .check_stream(move |_| Box::pin(async move { Err(kind.into()) }));
            let with_event = response.into_body().bytes().await.unwrap();
            assert_eq!(
                see(wire, true, Reply::chunks([with_event])).await.kind(),
                Some(kind),
                "{wire:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_users_signals_go_first_but_their_statuses_last() {
    let signals = Signals::new()
        .code("GPU_*", Overloaded)
        .phrase("Trial has ended", Auth)
        .status(429, Timeout);
    let cases = [
        (error(400, json!({ "code": "gpu_busy" })), Overloaded),
        (
            error(
                429,
                json!({ "code": "insufficient_quota", "message": "Your trial has ended" }),
            ),
            Auth,
        ),
        (
            error(429, json!({ "code": "insufficient_quota" })),
            QuotaExhausted,
        ),
        (Reply::status(429), Timeout),
        (
            events([json!({ "error": { "type": "gpu_lost" } })]),
            Overloaded,
        ),
    ];
    for (reply, kind) in cases {
        let mut request = ask(Wire::OpenAiChat, true);
        request.extensions_mut().insert(signals.clone());
        assert_eq!(
            Seen::of(send(Mock::new([reply]), request).await)
                .await
                .kind(),
            Some(kind)
        );
    }
}

#[tokio::test]
async fn the_providers_message_is_for_the_caller_alone() {
    let failure = failure(saying(400, "Bad role 'my secret'")).await;
    assert_eq!(
        (failure.kind(), failure.message()),
        (InvalidRequest, "Bad role 'my secret'")
    );
    assert!(!format!("{failure} {failure:?}").contains("secret"));
}

#[tokio::test]
async fn what_another_model_could_accept_is_known_under_any_status() {
    let cases = [
        (
            ContextTooLong,
            "prompt too long; exceeded max context length by 9 tokens",
        ),
        (
            ContextTooLong,
            "The total length of all messages is too long.",
        ),
        (
            ContextTooLong,
            "This model's maximum prompt length is 8 but the request contains 9 tokens.",
        ),
        (
            ContextTooLong,
            "prompt token count of 9 exceeds the limit of 8",
        ),
        (ContextTooLong, "Input exceeds the model's context size"),
        (ContextTooLong, "Range of input length should be [1, 8]"),
        (ModelUnavailable, "Model a/b does not exist"),
        (ModelUnavailable, "The model `a` does not exist."),
        (ModelUnavailable, "Model not found: a"),
        (ModelUnavailable, "Invalid model name passed in model=a"),
        (QuotaExhausted, "Insufficient account balance"),
        (QuotaExhausted, "Your team has run out of credits."),
        (
            Unsupported,
            "max_tokens is too large: 9. This model supports at most 8 completion tokens.",
        ),
        (
            Unsupported,
            "max_tokens: 9 > 8, which is the maximum allowed number of output tokens",
        ),
        (
            Unsupported,
            "Invalid max_tokens value, the valid range of max_tokens is [1, 8]",
        ),
        (
            Unsupported,
            "`max_completion_tokens` must be less than or equal to `8`",
        ),
    ];
    for (kind, message) in cases {
        for status in [200, 400, 401, 403, 422, 500] {
            let failure = failure(saying(status, message)).await;
            assert_eq!(failure.kind(), kind, "{status} {message}");
        }
    }
}

#[tokio::test]
async fn what_no_model_would_accept_stays_the_callers_mistake() {
    let messages = [
        "Invalid 'max_tokens': integer below minimum value. Expected a value >= 1.",
        "Unsupported parameter: 'max_tokens' is not supported with this model.",
        "The tool that was given to the model as a choice does not exist.",
        "temperature must be less than 2",
    ];
    for message in messages {
        assert_eq!(
            failure(saying(400, message)).await.kind(),
            InvalidRequest,
            "{message}"
        );
    }
}
