//! The token estimate of an inline PDF: how the file is encoded changes nothing. The text is the file, after its mark.
#![no_main]

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
use bytes::Bytes;
use llm_http::Wire;
use llm_stack_fuzz::request;

llm_stack_fuzz::target!(check);

async fn estimate(base64: String) -> u64 {
    let body = format!(r#"{{"contents":[{{"parts":[{{"inlineData":{{"data":"{base64}"}}}}]}}]}}"#);
    request(Wire::Gemini, false, body).await.estimate().input
}

async fn check(_: u8, _: u8, text: Bytes) {
    let file = [b"%PDF-", &*text].concat();
    assert_eq!(
        estimate(BASE64_STANDARD.encode(&file)).await,
        estimate(BASE64_URL_SAFE.encode(&file)).await
    );
}
