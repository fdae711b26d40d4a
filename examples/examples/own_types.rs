//! The whole stack inside a library that has request, response and error types of its own.

use std::time::Duration;

use llm_stack::{
    CacheLayer, DegradeLayer, Failure, Kind, Layer, Link, Scope, Served, Stack, ValidateLayer,
};
use tower::{ServiceExt, service_fn};

#[derive(Clone)]
struct Ask {
    user: &'static str,
    model: &'static str,
    text: &'static str,
}

#[derive(Clone, Debug, Default)]
struct Translation {
    text: String,
    served: Option<Served>,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("the model is busy")]
    Busy,
    #[error(transparent)]
    Stack(#[from] Failure),
}

/// The library's own way to reach a model.
async fn translate(ask: Ask) -> Result<Translation, Error> {
    match (ask.model, ask.text) {
        ("small", "Hello") => Ok(Translation {
            text: "Bonjour".into(),
            served: None,
        }),
        _ => Err(Error::Busy),
    }
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let route = |model| Link::new(model).map_request(move |ask| Ask { model, ..ask });
    let service = Stack::custom()
        .route(route("large"))
        .route(route("small"))
        .cache(CacheLayer::custom(Duration::from_mins(10), |ask: &Ask| {
            ask.text
        }))
        .validate(ValidateLayer::custom(|_, it: &Translation| {
            match it.text.is_empty() {
                true => Err("the translation is empty".into()),
                false => Ok(()),
            }
        }))
        .degrade(DegradeLayer::custom(async |ask: Ask, _| {
            Some(Translation {
                text: ask.text.into(),
                served: None,
            })
        }))
        .build()?
        .classify(|result| matches!(result, Err(Error::Busy)).then_some(Kind::Overloaded))
        .scope(|ask| Scope::new().tenant(ask.user))
        .on_report(|result, report| result.iter_mut().for_each(|it| it.served = report.served()))
        .layer(service_fn(translate));

    for (user, text, expected) in [
        ("ann", "Hello", ("Bonjour", Served::Fallback)),
        ("ann", "Hello", ("Bonjour", Served::Cache)),
        ("bob", "Hello", ("Bonjour", Served::Fallback)),
        ("bob", "Goodbye", ("Goodbye", Served::Degraded)),
    ] {
        let translation = service
            .clone()
            .oneshot(Ask {
                user,
                model: "",
                text,
            })
            .await?;
        println!("{user}: {translation:?}");
        assert_eq!(
            (&*translation.text, translation.served),
            (expected.0, Some(expected.1))
        );
    }
    Ok(())
}
