use llm_breaker::{BreakerLayer, State};
use llm_core::{Call, Kind, Layer, Next, Outcome, Position, Step};
use llm_http::{Http, Layered};
use llm_mock::{Mock, Reply};

use crate::{rig::*, server::RedisServer};

const ROUTE: &str = "a/model";

/// Puts calls on a route that has others behind it.
#[derive(Clone)]
struct OnRoute;

impl Step<Http> for OnRoute {
    async fn run(&self, mut call: Call<Http>, next: &impl Next<Http>) -> Outcome<Http> {
        call.cx.enter(ROUTE.into(), Position::Ahead);
        next.run(call).await
    }
}

async fn call(instance: &Instance, provider: &Mock) -> Option<Kind> {
    let breaker = BreakerLayer::new().failures(1).sharing(&instance.circuits);
    failure(Layered::new(breaker.layer(provider.clone()), OnRoute)).await
}

async fn becomes(instance: &Instance, state: State) {
    eventually(async || instance.circuits.status(ROUTE).state == state).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_open_circuit_and_a_pause_reach_the_others_and_those_who_join_later() {
    for (reply, state) in [
        (Reply::status(503), State::Open),
        (Reply::rate_limited(secs(50)), State::Paused),
    ] {
        let (server, provider) = (RedisServer::start(), Mock::new([reply]));
        let (first, second) = (Instance::on(&server).await, Instance::on(&server).await);
        call(&first, &provider).await;
        becomes(&second, state).await;
        let late = Instance::on(&server).await;
        becomes(&late, state).await;
        assert!(call(&second, &provider).await.is_some() && call(&late, &provider).await.is_some());
        assert_eq!(provider.calls(), 1);

        late.circuits.reset(ROUTE);
        becomes(&first, State::Closed).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_closed_circuit_costs_no_round_trip() {
    let (server, provider) = (RedisServer::start(), provider());
    let instance = Instance::on(&server).await;
    eventually(async || {
        server
            .ask(&["INFO", "commandstats"])
            .contains("cmdstat_hgetall")
    })
    .await;
    server.ask(&["CONFIG", "RESETSTAT"]);
    for _ in 0..100 {
        assert_eq!(call(&instance, &provider).await, None);
        tokio::task::yield_now().await;
    }
    let commands = server.ask(&["INFO", "commandstats"]);
    assert!(
        !commands.contains("eval") && !commands.contains("publish"),
        "{commands}"
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn what_an_operator_does_during_an_outage_arrives_after_it() {
    let mut server = RedisServer::start();
    let (first, second) = (Instance::on(&server).await, Instance::on(&server).await);
    for state in [State::ForcedOpen, State::Closed] {
        server.kill();
        match state {
            State::ForcedOpen => first.circuits.force_open(ROUTE),
            _ => first.circuits.reset(ROUTE),
        }
        eventually(async || !first.redis.is_up()).await;
        server.revive();
        becomes(&second, state).await;
    }
}
