//! The official Python SDKs, through the gateway, against scripted providers.
//!
//! ```sh
//! python3 -m venv target/sdk && target/sdk/bin/pip install -r crates/llm-gateway/tests/sdk/requirements.txt
//! LLM_STACK_PYTHON=$PWD/target/sdk/bin/python cargo test -p llm-gateway --test sdk -- --ignored
//! ```

use llm_core::Kind;
use llm_gateway::{Config, Gateway};
use llm_http::{Api, Finish, Part, Request, Signature, ToolCall, Wire};
use llm_mock::{Mock, Reply};
use tokio::process::Command;

const SIGNATURES: [(Api, &str); 2] = [(Api::Anthropic, "Y2xhdWRl"), (Api::Gemini, "Z2VtaW5p")];

const CITY: &str = r#"{"name": "서울", "people": 9}"#;
const MODELS: [&str; 9] = [
    "up", "down", "cut", "full", "talk", "capped", "refuse", "record", "recall",
];

/// Answers in any format, by the model and by the prompts of `common.py`.
///
/// The model `record` keeps its request in `recorded`, and `recall` answers with it.
fn provider(request: &Request, recorded: &mut String) -> Reply {
    let body = String::from_utf8_lossy(request.bytes().unwrap());
    let wire = request.wire().unwrap();
    match &*request.model().unwrap() {
        "down" => Reply::error(Kind::Overloaded),
        "cut" => Reply::text("One two three four").cut_after(2),
        "full" => Reply::error(Kind::ContextTooLong),
        "talk" => Reply::parts(
            [Part::Reasoning("Hm.".into()), Part::Text("Hi.".into())],
            Finish::Stop,
        ),
        "capped" => Reply::text("One two").truncated(),
        "refuse" => Reply::parts([Part::Refusal("No.".into())], Finish::Stop),
        "record" => {
            *recorded = body.into_owned();
            Reply::text(CITY)
        }
        "recall" => Reply::text(recorded),
        _ if wire == Wire::OpenAiEmbeddings => {
            let data = r#""data":[{"object":"embedding","index":0,"embedding":[0.5,-1.0]}]"#;
            let usage = r#""usage":{"prompt_tokens":1,"total_tokens":1}"#;
            Reply::raw(
                200,
                "application/json",
                format!(r#"{{"object":"list","model":"up",{data},{usage}}}"#),
            )
        }
        // Like the real ones, it wants its own signature back and rejects any other.
        _ if body.matches("mild in ").count() == 2 => {
            let is_right =
                |(signer, token): (Api, &str)| body.contains(token) == (signer == wire.api());
            match SIGNATURES.into_iter().all(is_right) {
                true => Reply::text("Both are mild."),
                false => Reply::error(Kind::InvalidRequest),
            }
        }
        _ if body.contains("Weather?") && body.contains("weather") => tool_calls(wire.api()),
        _ if request.shape().schema.is_some() => Reply::text(CITY),
        _ => Reply::text("Hello from 서울."),
    }
}

fn tool_calls(api: Api) -> Reply {
    let signed = SIGNATURES
        .into_iter()
        .filter(|(signer, _)| *signer == api)
        .flat_map(|(signer, token)| {
            let signature = Signature {
                signer,
                value: token.into(),
                redacted: false,
            };
            [
                Part::Reasoning("Two cities.".into()),
                Part::Signature(signature),
            ]
        });
    let call = |id, city| {
        Part::ToolCall(ToolCall::new(
            id,
            "weather",
            format!(r#"{{"city":"{city}"}}"#),
        ))
    };
    Reply::parts(
        signed.chain([call("call_1", "서울"), call("call_2", "Busan")]),
        Finish::ToolCalls,
    )
}

/// Runs a module's tests. A policy `WIRE-MODEL` leads to a provider on that wire.
async fn run(module: &str) {
    let python =
        std::env::var("LLM_STACK_PYTHON").expect("LLM_STACK_PYTHON names a Python with the SDKs");
    let mut recorded = String::new();
    let mock = Mock::from_fn(move |request| provider(request, &mut recorded));
    let server = mock.serve().unwrap();
    let mut toml = String::from("listen = '127.0.0.1:0'\nclients.sdk.key_env = 'CLIENT'\n");
    let providers = [
        ("chat", "openai-chat", "/v1"),
        ("responses", "openai-responses", "/v1"),
        ("anthropic", "anthropic", ""),
        ("gemini", "gemini", ""),
    ];
    for (name, wire, path) in providers {
        toml += &format!(
            "providers.{name} = {{ wire = '{wire}', base_url = '{}{path}' }}\n",
            server.url()
        );
        for model in MODELS {
            toml += &format!(
                "policies.{name}-{model} = {{ chain = ['{name}/{model}'], retry.base = '1ms' }}\n"
            );
        }
    }
    let gateway = Gateway::start(Config::parse(&toml).unwrap(), |_| Some("client-key".into()))
        .await
        .unwrap();

    let output = Command::new(python)
        .args(["-B", "-m", "unittest", module])
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sdk"))
        .env("GATEWAY_URL", format!("http://{}", gateway.address()))
        .env("NO_PROXY", "127.0.0.1")
        .kill_on_drop(true)
        .output();
    let output = output.await.expect("LLM_STACK_PYTHON can be run");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[tokio::test]
#[ignore = "needs LLM_STACK_PYTHON"]
async fn openai() {
    run("test_openai").await;
}

#[tokio::test]
#[ignore = "needs LLM_STACK_PYTHON"]
async fn anthropic() {
    run("test_anthropic").await;
}

#[tokio::test]
#[ignore = "needs LLM_STACK_PYTHON"]
async fn google_genai() {
    run("test_google_genai").await;
}

#[tokio::test]
#[ignore = "needs LLM_STACK_PYTHON"]
async fn types() {
    run("test_types").await;
}
