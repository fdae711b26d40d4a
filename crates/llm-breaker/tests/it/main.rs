//! The breaker, on tokio's paused clock.

mod isolation;
mod opening;
mod pauses;
mod probing;
mod steering;

use std::time::Duration;

use llm_breaker::{Body, BreakerLayer, BreakerService, State};
use llm_core::{Context, Position};
use llm_mock::{Mock, Reply, Seen, ask, chat};
use tokio::task::JoinHandle;
use tower::Layer;

const ROUTE: &str = "a/model";

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn at(position: Position, mut request: http::Request<Body>) -> http::Request<Body> {
    let mut cx = Context::default();
    cx.enter(ROUTE.into(), position);
    request.extensions_mut().insert(cx);
    request
}

struct Rig {
    provider: Mock,
    layer: BreakerLayer,
    service: BreakerService<Mock>,
}

impl Rig {
    fn new(provider: Mock) -> Self {
        let layer = BreakerLayer::new();
        Self {
            service: layer.layer(provider.clone()),
            provider,
            layer,
        }
    }

    async fn opened() -> Self {
        let rig = Self::new(Mock::new([Reply::status(503)]));
        rig.ask_times(5).await;
        assert_eq!(rig.state(), State::Open);
        rig
    }

    fn start(&self, position: Position) -> JoinHandle<Seen> {
        tokio::spawn(ask(&self.service, at(position, chat("Hi"))))
    }

    async fn ask(&self) -> Seen {
        self.start(Position::Ahead).await.unwrap()
    }

    async fn ask_times(&self, times: usize) {
        for _ in 0..times {
            self.ask().await;
        }
    }

    fn state(&self) -> State {
        self.layer.circuits().status(ROUTE).state
    }
}
