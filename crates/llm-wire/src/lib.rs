//! Reads and writes the providers' formats: requests, answers, streams, errors and usage. It does no I/O.
//!
//! ```
//! use llm_core::Kind;
//! use llm_wire::Wire;
//!
//! let whole = br#"{"choices":[{"message":{"content":"Hello"},"finish_reason":"stop"}]}"#;
//! assert_eq!(Wire::OpenAiChat.read(whole)?.text(), "Hello");
//!
//! // An error inside a 200 is still an error.
//! let spent = br#"{"error":{"message":"No credit is left.","code":"insufficient_quota"}}"#;
//! assert_eq!(Wire::OpenAiChat.read(spent).unwrap_err().kind(), Kind::QuotaExhausted);
//! # Ok::<(), llm_core::Failure>(())
//! ```

// Most types here hold a prompt or an answer, which must never reach `Debug` output.
#![allow(missing_debug_implementations)]

mod answer;
mod anthropic;
mod auxiliary;
mod bill;
mod blocks;
mod chat;
#[doc(hidden)]
pub mod classify;

mod conversation;
mod draft;
mod embeddings;
mod estimate;
mod facts;
mod format;
mod gemini;
#[doc(hidden)]
pub mod json;
mod lenient;
mod models;
mod openai;
mod output_cap;
mod overflow;
mod read;
mod read_error;
mod registry;
mod responses;
mod restore;
mod shape;
#[doc(hidden)]
pub mod signed;
#[doc(hidden)]
pub mod stored;
mod translate;
mod view;
mod wire;
mod write;

pub use crate::{
    answer::{Answer, Choice, Finish, Part, Signature, ToolCall},
    classify::Signals,
    models::{
        Models,
        profile::{Effort, Profile},
    },
    wire::{Api, Wire},
};
#[doc(hidden)]
pub use crate::{
    answer::{Cursor, Piece, untranslatable},
    anthropic::request::cache_marks::with_cache_marks,
    conversation::edit::CONTINUE,
    draft::Draft,
    estimate::PromptSize,
    format::{Format, Origin},
    gemini::whole_answer_target,
    models::facts::Facts,
    read::{EventSummary, StreamReader},
    restore::{CallerTool, Restore, ToolInput},
    shape::Shape,
    translate::{Destination, Lesson, Optional, Translation},
    view::{RequestView, join_path},
    wire::{EVENT_STREAM, JSON},
    write::StreamWriter,
};
