use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use llm_core::{Failure, Kind, Layer};
use llm_limit::{Budget, Estimate, Limit, LimitLayer, Per, Quota, QuotaLayer, Scope, Usage};
use tokio::time::Instant;
use tower::{ServiceExt, service_fn};

use crate::rig::*;

struct Ask {
    user: &'static str,
    tokens: u64,
}

fn estimate(ask: &Ask) -> Estimate {
    Estimate {
        input: ask.tokens,
        max_output: Some(ask.tokens),
    }
}

fn usage(tokens: &u64) -> Option<Usage> {
    Some(Usage {
        input: *tokens,
        ..Usage::default()
    })
}

fn classify(result: &Result<u64, Failure>) -> Option<Failure> {
    result.clone().err()
}

async fn model(ask: Ask) -> Result<u64, Failure> {
    Ok(ask.tokens)
}

#[tokio::test(start_paused = true)]
async fn a_route_limit_works_on_your_own_types() {
    let layer = LimitLayer::custom(estimate, usage)
        .limit(Limit::new().tpm(600))
        .unwrap();
    let (service, start) = (
        layer.classify(classify).layer(service_fn(model)),
        Instant::now(),
    );
    for elapsed in [0, 30] {
        service
            .clone()
            .oneshot(Ask {
                user: "ann",
                tokens: 300,
            })
            .await
            .unwrap();
        assert_eq!(start.elapsed().as_secs(), elapsed);
    }
}

#[tokio::test(start_paused = true)]
async fn tenants_budgets_work_on_your_own_types() {
    let layer = QuotaLayer::custom(estimate, usage).sharing(&counters(), "p");
    let layer = layer
        .each_tenant(Quota::new().budget(Budget::tokens(100, Per::Day)))
        .unwrap();
    let service = layer
        .classify(classify)
        .scope(|ask| Scope::new().tenant(ask.user))
        .layer(service_fn(model));
    for (user, expected) in [
        ("ann", None),
        ("ann", Some(Kind::OverBudget)),
        ("bob", None),
    ] {
        let result = service.clone().oneshot(Ask { user, tokens: 40 }).await;
        assert_eq!(result.err().map(|failure| failure.kind()), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_usage_of_your_own_types_reaches_the_report() {
    let service = LimitLayer::custom(estimate, usage)
        .classify(classify)
        .on_report(|result, report| *result = Ok(report.usage().input + 1))
        .layer(service_fn(model));
    let ask = Ask {
        user: "ann",
        tokens: 40,
    };
    assert_eq!(service.oneshot(ask).await.unwrap(), 41);
}

#[tokio::test(start_paused = true)]
async fn a_stream_of_your_own_keeps_its_permit_and_is_charged_at_its_end() {
    type Items = BoxStream<'static, Result<u64, Failure>>;
    let limit = Limit::new().max_in_flight(1).max_wait(secs(0));
    let quota = Quota::new()
        .limit(limit)
        .budget(Budget::tokens(1000, Per::Day));
    let layer = QuotaLayer::custom(estimate, |_: &Items| None).sharing(&counters(), "p");
    let layer = layer.each_tenant(quota).unwrap();
    let counting = service_fn(async |_: Ask| Ok(stream::iter([Ok(10), Ok(70)]).boxed()));
    let service = (layer.clone())
        .classify(|result| result.as_ref().err().cloned())
        .scope(|ask| Scope::new().tenant(ask.user))
        .stream(|items| Some(items), usage)
        .layer(counting);
    let ask = || Ask {
        user: "ann",
        tokens: 40,
    };

    let open = service.clone().oneshot(ask()).await.unwrap();
    let refusal = service.clone().oneshot(ask()).await.err().unwrap();
    assert_eq!(refusal.kind(), Kind::Throttled);
    assert_eq!(open.count().await, 2);
    assert_eq!(layer.tenant_balances("ann").await.unwrap()[0].used, 70.0);
    assert!(service.oneshot(ask()).await.is_ok());
}
