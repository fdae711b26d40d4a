//! The official Python SDKs take the gateway's keep-alives. `tests/sdk/main.rs` says how to install them.

use std::time::Duration;

use llm_mock::Reply;
use tokio::process::Command;

use crate::rig::Rig;

const PAUSE: Duration = Duration::from_millis(150);

#[tokio::test]
#[ignore = "needs LLM_STACK_PYTHON"]
async fn each_sdk_skips_keep_alives_and_raises_on_a_later_failure() {
    let python =
        std::env::var("LLM_STACK_PYTHON").expect("LLM_STACK_PYTHON names a Python with the SDKs");
    let rig = Rig::start(
        "keep_alive = '20ms'\npolicies.slow.chain = ['a/m']\npolicies.failing.chain = ['b/m']",
    )
    .await;
    let refusal = r#"{"error":{"message":"No such tool.","type":"invalid_request_error"}}"#;
    rig.providers
        .a
        .play([Reply::text("One two three").after(PAUSE).every(PAUSE)]);
    rig.providers
        .b
        .play([Reply::raw(400, "application/json", refusal).after(PAUSE)]);

    let output = Command::new(python)
        .args([
            "-B",
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/sdk_keep_alive.py"),
        ])
        .env("GATEWAY_URL", format!("http://{}", rig.data.0))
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
