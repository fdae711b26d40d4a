//! A route whose key is a token that expires, and that its issuer can revoke early.

use std::{
    error::Error,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use llm_mock::{Mock, Reply};
use llm_stack::{Client, Route, Stack, Token, TokenSource};

/// Stands in for a company's identity provider, which honours only the latest serial number.
#[derive(Clone, Default)]
struct Issuer(Arc<AtomicU32>);

impl Issuer {
    async fn issue(&self) -> std::io::Result<(String, Duration)> {
        let serial = self.0.fetch_add(1, SeqCst) + 1;
        Ok((format!("token-{serial}"), Duration::from_secs(900)))
    }

    fn revoke(&self) {
        self.0.fetch_add(1, SeqCst);
    }

    fn honours(&self, header: &http::HeaderValue) -> bool {
        *header == format!("Bearer token-{}", self.0.load(SeqCst))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let issuer = Issuer::default();
    let tokens = TokenSource::new({
        let issuer = issuer.clone();
        move || {
            let issuer = issuer.clone();
            async move {
                let (token, lifetime) = issuer.issue().await?;
                Ok(Token::bearer(token).expires_in(lifetime))
            }
        }
    });
    let route = Route::openai("gpt-5.5").token_source(&tokens);

    // In production this is `Client::new(stack)`, which sends to the provider.
    let provider = Mock::from_fn({
        let issuer = issuer.clone();
        move |request| {
            if issuer.honours(&request.headers()["authorization"]) {
                Reply::text("Hello")
            } else {
                Reply::status(401)
            }
        }
    });
    let client = Client::with_backend(Stack::builder().route(route).build()?, provider.clone());

    // Both requests wait for the same fetch.
    tokio::try_join!(client.ask("Hi"), client.ask("Hi again"))?;
    assert_eq!(provider.calls(), 2);

    // The caller never sees the 401: the call goes out once more, with a new token.
    issuer.revoke();
    println!("{}", client.ask("Still there?").await?.text());
    assert_eq!(provider.calls(), 4);
    Ok(())
}
