//! The ways in which the demo's providers misbehave.

use std::time::Duration;

use llm_core::{Kind, Usage};
use llm_http::Request;
use llm_mock::Reply;

use super::client::Form;

pub(super) const PROSE: &str = "Refunds take five working days.";
pub(super) const LABEL: &str = r#"{"label":"refund"}"#;

/// What a provider makes of the reply that it should give.
pub(super) type Behaviour = fn(Reply) -> Reply;

pub(super) struct Scene {
    pub(super) title: &'static str,
    pub(super) form: Form,
    pub(super) main: Behaviour,
    pub(super) spare: Behaviour,
}

pub(super) const CALM: Scene = Scene {
    title: "All is well",
    form: Form::Whole,
    main: |good| good,
    spare: |good| good,
};

pub(super) static SCENES: [Scene; 7] = [
    CALM,
    Scene {
        title: "Main dies",
        main: |_| Reply::disconnect(),
        ..CALM
    },
    Scene {
        title: "Main rate-limits half of its calls",
        main: |good| {
            if fastrand::bool() {
                Reply::rate_limited(Duration::from_millis(200))
            } else {
                good
            }
        },
        ..CALM
    },
    Scene {
        title: "Main returns JSON that breaks the request's schema",
        form: Form::Label,
        main: |_| Reply::text(r#"{"category":"refund"}"#),
        ..CALM
    },
    Scene {
        title: "Main cuts streams before the first word",
        form: Form::Stream,
        main: |good| good.cut_after(0),
        ..CALM
    },
    Scene {
        title: "Main ends streams in mid-sentence",
        form: Form::Stream,
        main: |good| good.end_after(2),
        ..CALM
    },
    Scene {
        title: "Both are overloaded",
        main: overloaded,
        spare: overloaded,
        ..CALM
    },
];

fn overloaded(_: Reply) -> Reply {
    Reply::error(Kind::Overloaded)
}

pub(super) fn reply(behave: Behaviour, request: &Request) -> Reply {
    let usage = Usage {
        input: fastrand::u64(300..900),
        output: fastrand::u64(40..200),
        ..Usage::default()
    };
    let good = Reply::text(if request.shape().json { LABEL } else { PROSE }).usage(usage);
    behave(good.every(Duration::from_millis(15)))
        .after(Duration::from_millis(fastrand::u64(30..120)))
}
