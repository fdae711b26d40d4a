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
