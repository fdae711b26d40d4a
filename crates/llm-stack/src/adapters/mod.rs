//! [`Client`](crate::Client) at the seams of other HTTP clients and SDKs.

#[cfg(feature = "async-openai")]
mod for_async_openai;
#[cfg(feature = "reqwest")]
mod for_reqwest;
#[cfg(feature = "rig")]
mod for_rig;

#[cfg(feature = "reqwest")]
pub use self::for_reqwest::SendThrough;
