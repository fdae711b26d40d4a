//! Signed reasoning goes back to its signer and to no other.

use llm_http::{Api, Finish, Part, Route, Signature, ToolCall};
use llm_mock::{Mock, Reply};
use serde_json::{Value, json};

use crate::rig::*;

/// The caller's next request, after `signer` has reasoned and called a tool.
async fn next_request(signer: &Route, path: &str) -> Value {
    let signer_api = signer.spoken_api().unwrap();
    let signature = Part::Signature(Signature {
        signer: signer_api,
        value: "U0VBTA".into(),
        redacted: false,
    });
    let (thought, call) = (
        Part::Reasoning("Hmm.".into()),
        Part::ToolCall(ToolCall::new("a", "weather", "{}")),
    );
    let parts = if signer_api == Api::Gemini {
        [thought, call, signature]
    } else {
        [thought, signature, call]
    };
    let mock = Mock::new([Reply::parts(parts, Finish::ToolCalls)]);
    let answer = json_of(send(signer.clone(), &mock, ask(path, json!({}))).await).await;
    let (turn, result) = match path {
        CHAT => (
            answer["choices"][0]["message"].clone(),
            json!({ "role": "tool", "tool_call_id": "a", "content": "18" }),
        ),
        _ => (
            json!({ "role": "assistant", "content": answer["content"] }),
            json!({ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "a", "content": "18" }] }),
        ),
    };
    json!({ "messages": [{ "role": "user", "content": "Hi" }, turn, result] })
}

#[tokio::test]
async fn only_the_signer_gets_it_back() {
    for (signer, path) in [
        (claude(), CHAT),
        (claude(), MESSAGES),
        (gemini(), CHAT),
        (gemini(), MESSAGES),
    ] {
        let request = next_request(&signer, path).await;
        for route in [openai(), claude(), gemini()] {
            let body = sent(route.clone(), path, request.clone()).await;
            let (text, case) = (
                body.to_string(),
                format!("{signer:?} through {path} to {route:?}: {body}"),
            );
            assert!(
                text.contains("weather") && !text.contains("llm-stack"),
                "{case}"
            );
            match route.spoken_api().filter(|_| route.name() == signer.name()) {
                Some(Api::Anthropic) => {
                    let block =
                        json!({ "type": "thinking", "thinking": "Hmm.", "signature": "U0VBTA" });
                    assert_eq!(body["messages"][1]["content"][0], block, "{case}");
                }
                Some(_) => {
                    assert_eq!(
                        body["contents"][1]["parts"][0]["thoughtSignature"], "U0VBTA",
                        "{case}"
                    )
                }
                None => assert!(!text.contains("U0VBTA") && !text.contains("Hmm."), "{case}"),
            }
        }
    }
}

#[tokio::test]
async fn services_that_relay_to_the_signer_get_it_too() {
    for path in [CHAT, MESSAGES] {
        for (signer, relay) in [
            (claude(), "openrouter/auto"),
            (gemini(), "openrouter/auto"),
            (gemini(), "google/gemini-3-pro"),
        ] {
            let body = sent(compatible(relay), path, next_request(&signer, path).await).await;
            assert!(
                body["messages"][1].to_string().contains("U0VBTA"),
                "{path} to {relay}: {body}"
            );
        }
    }
}

#[tokio::test]
async fn unsigned_reasoning_returns_to_chat_routes_alone() {
    let mut request = next_request(&claude(), MESSAGES).await;
    request["messages"][1]["content"][0]["signature"] = "llm-stack:none:".into();
    let body = sent(
        compatible("deepseek/deepseek-reasoner"),
        MESSAGES,
        request.clone(),
    )
    .await;
    assert_eq!(body["messages"][1]["reasoning_content"], "Hmm.");
    for route in [claude(), gemini(), compatible("groq/llama")] {
        assert!(
            !sent(route, MESSAGES, request.clone())
                .await
                .to_string()
                .contains("Hmm.")
        );
    }
}
