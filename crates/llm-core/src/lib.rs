//! The words that every llm-stack layer shares, and the reading of each wire format.
//!
//! ```
//! use llm_core::{Kind, Wire};
//!
//! let whole = br#"{"choices":[{"message":{"content":"Hello"},"finish_reason":"stop"}]}"#;
//! assert_eq!(Wire::OpenAiChat.read(whole)?.text(), "Hello");
//!
//! // An error inside a 200 is still an error.
//! let spent = br#"{"error":{"message":"No credit is left.","code":"insufficient_quota"}}"#;
//! assert_eq!(Wire::OpenAiChat.read(spent).unwrap_err().kind(), Kind::QuotaExhausted);
//! # Ok::<(), llm_core::Failure>(())
//! ```
//!
//! A caller puts a [`Scope`] or a [`Deadline`] on a request, and finds a [`Report`], and a [`Failure`] if there
//! was one, on the response, whose [`Body`] is whole or streams.
//!
//! A layer's author writes a [`Step`] and makes it a tower `Layer` with [`layer!`].

mod address;
mod alarm;
mod allowance;
mod answer;
mod body;
mod call;
mod classify;
mod config_error;
mod context;
mod contract;
mod deadline;
mod edge;
mod estimate;
mod failure;
pub mod json;
mod kind;
#[cfg(feature = "observe")]
mod observe;
mod protocol;
mod redact;
mod report;
mod request;
pub mod reuse;
mod room;
mod route;
mod scope;
mod shape;
pub mod signed;
mod step;
mod usage;
mod wire;

pub use tower_layer::Layer;

#[cfg(feature = "observe")]
pub use crate::observe::{Finished, Observe, ObserveLayer};
pub use crate::{
    address::CREDENTIAL_HEADERS,
    allowance::Allowance,
    answer::{Answer, Choice, Finish, Part, Signature, ToolCall},
    body::Body,
    call::{Backend, Call, Failed, Outcome, Reply},
    classify::{Headroom, Remaining, Signals},
    config_error::{ConfigError, secret_from_env},
    context::{Context, Position},
    contract::Contract,
    deadline::{Deadline, later, until},
    edge::{
        Classified, Classify, ClassifyErrors, ClassifyErrorsLayer, HttpService, Layered,
        RefuseWith, ResponseExt, ResponseFuture, Typed,
    },
    estimate::Estimate,
    failure::Failure,
    kind::{Kind, Kinds},
    protocol::{Custom, End, Ending, Http, InnerError, Protocol},
    report::{Attempt, Note, Report, Served, Verdict},
    request::{Request, SizeLimits},
    room::{Room, Share},
    route::Route,
    scope::Scope,
    shape::Shape,
    step::{Detached, Next, Step, pin_in_place},
    usage::{Price, Usage},
    wire::{Api, Chat, Wire},
};

/// What callers of any layer need. Each layer's crate re-exports these, so that its users need no other.
pub mod common {
    pub use crate::{
        Answer, Api, Attempt, Body, Chat, Choice, Classified, ClassifyErrorsLayer, ConfigError,
        Context, Contract, Custom, Deadline, Failure, Finish, Http, HttpService, Kind, Layer, Note,
        Part, Price, Report, Request, ResponseExt, Room, Route, Scope, Served, Signals, SizeLimits,
        ToolCall, Typed, Usage, Verdict, Wire,
    };
}
