use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use llm_stack::{
    BreakerLayer, CacheLayer, Deadline, DegradeLayer, Failure, FallbackLayer, Health, Kind, Layer,
    Link, RetryLayer, Scope, Served, Stack, ValidateLayer,
};
use tokio::time::{Instant, sleep};
use tower::{ServiceBuilder, ServiceExt, service_fn, util::BoxCloneService};

const TTL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Default)]
struct Ask {
    user: &'static str,
    model: &'static str,
    patience: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
struct Said(&'static str, Option<Served>);

#[derive(Clone, Debug, PartialEq)]
enum Error {
    Down,
    Refused(Kind),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Refused(failure.kind())
    }
}

/// It knows nothing of what layers refuse.
fn classify(result: &Result<Said, Error>) -> Option<Kind> {
    (*result == Err(Error::Down)).then_some(Kind::Overloaded)
}

fn mark(result: &mut Result<Said, Error>, report: &llm_stack::Report) {
    result.iter_mut().for_each(|said| said.1 = report.served());
}

/// Says which model it is, unless that is among the `down`.
#[derive(Clone, Default)]
struct Models {
    down: Arc<Mutex<Vec<&'static str>>>,
    calls: Arc<Mutex<Vec<&'static str>>>,
}

impl Models {
    fn set_down(&self, models: &[&'static str]) {
        *self.down.lock().unwrap() = models.to_vec();
    }

    fn calls_to(&self, model: &str) -> usize {
        self.calls
            .lock()
            .unwrap()
            .iter()
            .filter(|called| **called == model)
            .count()
    }

    fn service(&self) -> BoxCloneService<Ask, Said, Error> {
        let models = self.clone();
        BoxCloneService::new(service_fn(move |ask: Ask| {
            models.calls.lock().unwrap().push(ask.model);
            let is_down = models.down.lock().unwrap().contains(&ask.model);
            async move {
                sleep(Duration::from_secs(1)).await;
                if is_down {
                    Err(Error::Down)
                } else {
                    Ok(Said(ask.model, None))
                }
            }
        }))
    }
}

fn route(model: &'static str) -> Link<llm_stack::Custom<Ask, Said, Error>> {
    Link::new(model).map_request(move |ask| Ask { model, ..ask })
}

#[tokio::test(start_paused = true)]
async fn stacked_layers_share_the_route_and_the_report() {
    let (models, breaker) = (Models::default(), BreakerLayer::new());
    models.set_down(&["large"]);
    let chain = FallbackLayer::custom([route("large"), route("small")]).unwrap();
    let service = ServiceBuilder::new()
        .layer(chain.classify(classify).on_report(mark))
        .layer(RetryLayer::new().classify(classify))
        .layer(breaker.clone().classify(classify))
        .service(models.service());
    for _ in 0..10 {
        assert_eq!(
            service.clone().oneshot(Ask::default()).await,
            Ok(Said("small", Some(Served::Fallback)))
        );
    }
    assert_eq!(models.calls_to("large"), 5);
    assert_eq!(
        ["large", "small"].map(|route| breaker.circuits().health(route)),
        [Health::Unhealthy, Health::Healthy]
    );
}

#[tokio::test(start_paused = true)]
async fn an_inner_layers_refusal_keeps_its_kind() {
    let is_small = |_: &Ask, said: &Said| {
        if said.0 == "small" {
            Ok(())
        } else {
            Err("too large".into())
        }
    };
    let service = ServiceBuilder::new()
        .layer(
            FallbackLayer::custom([route("large"), route("small")])
                .unwrap()
                .classify(classify),
        )
        .layer(ValidateLayer::custom(is_small).classify(classify))
        .service(Models::default().service());
    assert_eq!(
        service.oneshot(Ask::default()).await,
        Ok(Said("small", None))
    );
}

#[tokio::test(start_paused = true)]
async fn a_cache_outside_keeps_no_stand_in() {
    let models = Models::default();
    let service = ServiceBuilder::new()
        .layer(
            CacheLayer::custom(TTL, |_| ())
                .classify(classify)
                .unscoped(),
        )
        .layer(DegradeLayer::custom(async |_, _| Some(Said("sorry", None))).classify(classify))
        .service(models.service());
    for (down, expected) in [(&["large"][..], "sorry"), (&[], "large")] {
        models.set_down(down);
        assert_eq!(
            service
                .clone()
                .oneshot(Ask {
                    model: "large",
                    ..Ask::default()
                })
                .await
                .unwrap()
                .0,
            expected
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_backends_own_calls_inherit_nothing() {
    let (models, breaker) = (Models::default(), BreakerLayer::new().failures(1));
    models.set_down(&["large"]);
    let other = breaker.clone().classify(classify).layer(models.service());
    let backend = service_fn(move |ask| other.clone().oneshot(ask));
    let service = FallbackLayer::custom([route("large")])
        .unwrap()
        .classify(classify)
        .layer(backend);
    assert_eq!(service.oneshot(Ask::default()).await, Err(Error::Down));
    assert_eq!(breaker.circuits().health("backend"), Health::Unhealthy);
}

#[tokio::test(start_paused = true)]
async fn a_caller_gives_a_scope_and_a_deadline_and_learns_how_it_was_served() {
    let models = Models::default();
    let service = Stack::custom()
        .route(route("large"))
        .cache(CacheLayer::custom(TTL, |_| ()).stale_if_error(TTL))
        .degrade(DegradeLayer::custom(async |_, _| Some(Said("sorry", None))))
        .build()
        .unwrap()
        .classify(classify)
        .scope(|ask| Scope::new().tenant(ask.user))
        .deadline(|ask| ask.patience.map(Deadline::after))
        .on_report(mark)
        .layer(models.service());
    let ask = async |user, patience| {
        service
            .clone()
            .oneshot(Ask {
                user,
                patience,
                model: "",
            })
            .await
            .unwrap()
    };

    assert_eq!(ask("ann", None).await, Said("large", Some(Served::Primary)));
    assert_eq!(ask("ann", None).await, Said("large", Some(Served::Cache)));
    let (started, patience) = (Instant::now(), Duration::from_millis(300));
    assert_eq!(
        ask("bob", Some(patience)).await,
        Said("sorry", Some(Served::Degraded))
    );
    assert_eq!(started.elapsed(), patience);

    models.set_down(&["large"]);
    sleep(TTL).await;
    assert_eq!(ask("ann", None).await, Said("large", Some(Served::Stale)));
}

#[tokio::test(start_paused = true)]
async fn a_failed_request_has_a_report_too() {
    let (models, seen) = (Models::default(), Arc::new(Mutex::new(None)));
    models.set_down(&[""]);
    let keep = seen.clone();
    let retry = RetryLayer::new().max_retries(1).classify(classify);
    let retry = retry.on_report(move |_, report| {
        *keep.lock().unwrap() = Some((report.served(), report.trail()))
    });
    assert_eq!(
        retry.layer(models.service()).oneshot(Ask::default()).await,
        Err(Error::Down)
    );
    assert_eq!(
        *seen.lock().unwrap(),
        Some((None, "backend=overloaded, backend=overloaded".into()))
    );
}
