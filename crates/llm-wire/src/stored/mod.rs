//! The things that a provider keeps, as requests and answers mention them.
//!
//! There are two questions, which must err in opposite directions. Whether a request is *certain* to
//! use stored state decides if it may fall back, so that goes by the members that we know. Whether it
//! *might* reach something stored decides if one tenant can read another's data, so
//! [`in_request`] also suspects members that we have never seen.

mod certain;
mod mentions;
mod names;
mod role;
#[cfg(test)]
mod tests;

pub(crate) use self::certain::{is_an_item, is_pointed_at};
pub use self::{
    mentions::{Mention, in_answer, in_request, replace},
    role::Role,
};
