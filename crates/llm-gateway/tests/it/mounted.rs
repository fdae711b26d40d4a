//! The gateway as a service in someone else's server.

use axum::Router;
use http::{HeaderValue, Request};
use llm_gateway::{Config, GatewayService};
use llm_stack::Body;
use tower::{ServiceBuilder, ServiceExt};

use crate::rig::{ACME, CHAIN, CLIENTS, Got, Providers, chat, env};

async fn send(app: &Router, request: Request<Body>) -> Got {
    let Ok(response) = app.clone().oneshot(request).await;
    Got::read(response.map(Body::new)).await
}

#[tokio::test]
async fn it_is_mounted_under_a_prefix_wrapped_and_reloaded() {
    let providers = Providers::start();
    let config =
        |policy: &str| Config::parse(&providers.toml(&[policy, CLIENTS].concat())).unwrap();
    let gateway = GatewayService::new(config(CHAIN), env).await.unwrap();
    let signed_in = ServiceBuilder::new()
        .map_request(|mut request: Request<axum::body::Body>| {
            request
                .headers_mut()
                .insert(ACME.0, HeaderValue::from_static(ACME.1));
            request
        })
        .service(gateway.clone());
    let app = Router::new()
        .nest_service("/llm", signed_in)
        .nest_service("/ops", gateway.admin());
    let ask = async || {
        let request = Request::post("/llm/v1/chat/completions").body(chat("p", "Hi").into());
        send(&app, request.unwrap()).await
    };

    assert_eq!(ask().await.headers["x-llm-route"], "a/m");
    gateway
        .reload(config("policies.p.chain = ['b/m']\n"))
        .unwrap();
    assert_eq!(ask().await.headers["x-llm-route"], "b/m");
    let status = send(
        &app,
        Request::get("/ops/status").body(Body::default()).unwrap(),
    )
    .await;
    assert_eq!(status.json()["policies"][0]["name"], "p");
}

#[tokio::test]
async fn without_clients_a_foreign_host_in_the_uri_is_refused() {
    let providers = Providers::start();
    let config = Config::parse(&providers.toml(CHAIN)).unwrap();
    let app = Router::new().fallback_service(GatewayService::new(config, env).await.unwrap());
    for (host, status) in [("localhost", 200), ("rebound.test", 403)] {
        let request = Request::get(format!("https://{host}/v1/models")).body(Body::default());
        assert_eq!(send(&app, request.unwrap()).await.status, status);
    }
}
