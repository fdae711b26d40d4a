//! `ObserveLayer` alone, on a paused clock, with this crate's exporter and log behind it.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use llm_core::{Context, Failure, Kind, Layer};
use llm_http::Route;
use llm_mock::{Mock, Reply, chat, chat_stream};
use llm_observe::ObserveLayer;
use metrics_exporter_prometheus::PrometheusBuilder;
use parking_lot::Mutex;
use tower::ServiceExt;
use tracing::{Event, Metadata, Subscriber, field::Field, span};

type Ended = Arc<Mutex<Vec<String>>>;

fn observed() -> (ObserveLayer, Ended) {
    let ended = Ended::default();
    let kept = ended.clone();
    let layer = ObserveLayer::new("p").on_finish(move |it| {
        kept.lock().push(format!(
            "{:?} {} {:?} {}",
            it.served,
            it.outcome.as_str(),
            it.duration,
            it.report.trail()
        ));
    });
    (layer, ended)
}

#[tokio::test(start_paused = true)]
async fn every_way_of_ending_is_reported_once() {
    let stream = || Reply::text("one two three").every(Duration::from_secs(1));
    for (reply, expected) in [
        (stream(), "Some(Primary) ok 3s backend=ok"),
        (
            stream().truncated(),
            "Some(Primary) truncated 3s backend=truncated",
        ),
        (
            stream().cut_after(2),
            "Some(Primary) interrupted 2s backend=interrupted",
        ),
        (
            stream().stall_after(2),
            "Some(Primary) cancelled 10s backend=cancelled",
        ),
        (
            Reply::refusal(),
            "Some(Primary) refused 0ns backend=refused",
        ),
        (
            Reply::error(Kind::Overloaded),
            "None overloaded 0ns backend=overloaded",
        ),
        (Reply::disconnect(), "None network 0ns backend=network"),
        (Reply::hang(), "None cancelled 10s backend=cancelled"),
    ] {
        let (layer, ended) = observed();
        let call = async {
            layer
                .layer(Mock::new([reply]))
                .oneshot(chat_stream("Hi"))
                .await
                .ok()?
                .into_body()
                .bytes()
                .await
                .ok()
        };
        drop(tokio::time::timeout(Duration::from_secs(10), call).await);
        assert_eq!(*ended.lock(), [expected]);
    }
}

#[tokio::test(start_paused = true)]
async fn it_works_on_a_users_own_types() {
    let (layer, ended) = observed();
    let layer = layer.classify(|result: &Result<u8, Failure>| result.as_ref().err().cloned());
    let service = layer.layer(tower::service_fn(async |n: u8| {
        n.checked_sub(1).ok_or(Kind::Timeout.into())
    }));
    assert_eq!(service.clone().oneshot(2).await.ok(), Some(1));
    assert!(service.oneshot(0).await.is_err());
    assert_eq!(
        *ended.lock(),
        [
            "Some(Primary) ok 0ns backend=ok",
            "None timeout 0ns backend=timeout"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn each_recorder_gets_the_requests_of_its_own_time() {
    let service = ObserveLayer::new("p").layer(Mock::new([Reply::text("Hi")]));
    service
        .clone()
        .oneshot(chat("Before any recorder"))
        .await
        .unwrap();
    let recorders = [(); 2].map(|()| PrometheusBuilder::new().build_recorder());
    for at in [0, 1, 1, 0, 1] {
        let _installed = metrics::set_default_local_recorder(&recorders[at]);
        service.clone().oneshot(chat("Hi")).await.unwrap();
    }
    for (recorder, count) in recorders.iter().zip([2, 3]) {
        let expected =
            format!(r#"llm_requests_total{{policy="p",served="primary",outcome="ok"}} {count}"#);
        assert!(
            recorder.handle().render().contains(&expected),
            "{}",
            recorder.handle().render()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn routes_made_on_the_fly_do_not_grow_the_labels() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let layer = ObserveLayer::new("p");
    for number in 0..100 {
        let route = Route::new(format!("a/{number}"));
        let provider =
            Mock::new([Reply::text("Hi")]).map_request(move |request: http::Request<_>| {
                let mut cx = request.extensions().get::<Context>().unwrap().clone();
                cx.enter(route.clone().into(), llm_core::Position::Only);
                cx.refuse(Kind::Throttled);
                request
            });
        layer.layer(provider).oneshot(chat("Hi")).await.unwrap();
    }
    let text = recorder.handle().render();
    assert_eq!(
        text.lines()
            .filter(|line| line.starts_with("llm_attempts_total"))
            .count(),
        65
    );
    assert!(
        text.contains(r#"route="other",outcome="throttled"} 36"#),
        "{text}"
    );
}

/// Keeps the fields of spans.
#[derive(Clone, Default)]
struct Fields(Arc<Mutex<BTreeMap<&'static str, String>>>);

impl Fields {
    fn keep(&self) -> impl FnMut(&Field, &dyn fmt::Debug) {
        |field, value| {
            drop(
                self.0
                    .lock()
                    .insert(field.name(), format!("{value:?}").replace('"', "")),
            )
        }
    }
}

impl Subscriber for Fields {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &span::Attributes<'_>) -> span::Id {
        span.record(&mut self.keep());
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, values: &span::Record<'_>) {
        values.record(&mut self.keep());
    }

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn event(&self, _: &Event<'_>) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}

#[tokio::test(start_paused = true)]
async fn the_span_follows_the_genai_conventions_to_the_end_of_a_stream() {
    // With one subscriber alone, `tracing` caches what other threads, which have none, make of a call site.
    let _second = tracing::Dispatch::new(Fields::default());
    let fields = Fields::default();
    let _installed = tracing::subscriber::set_default(fields.clone());
    let service = ObserveLayer::new("p").layer(Mock::new([
        Reply::text("one two").cut_after(1),
        Reply::text("Hi"),
    ]));
    service
        .clone()
        .oneshot(chat_stream("private"))
        .await
        .unwrap()
        .into_body()
        .bytes()
        .await
        .unwrap();
    assert_eq!(
        fields.0.lock().remove("error.type").as_deref(),
        Some("interrupted")
    );

    service.oneshot(chat("private")).await.unwrap();
    let fields = fields.0.lock();
    for (name, value) in [
        ("otel.name", "chat mock"),
        ("gen_ai.operation.name", "chat"),
        ("gen_ai.provider.name", "openai"),
        ("gen_ai.response.model", "mock"),
        ("gen_ai.response.id", "mock-1"),
        ("gen_ai.usage.input_tokens", "12"),
        ("gen_ai.usage.output_tokens", "8"),
    ] {
        assert_eq!(fields[name], value);
    }
    assert!(
        !fields.contains_key("error.type")
            && !fields.values().any(|value| value.contains("private"))
    );
}
