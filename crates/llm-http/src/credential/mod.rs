//! Credentials: where requests carry them, and where routes get theirs.

mod places;
mod secret;
mod source;
mod token;

#[doc(hidden)]
pub use self::{places::HEADERS, token::Sign};
pub use self::{
    places::presented,
    secret::{secret_from_env, secret_from_file},
    source::TokenSource,
    token::Token,
};
pub(crate) use self::{
    places::{is_parameter, may_hold_secret, query_pairs},
    token::Placement,
};
