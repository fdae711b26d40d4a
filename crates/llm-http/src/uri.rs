use http::{Uri, uri::PathAndQuery};
use llm_core::{Failure, Kind};

/// `uri` with another path and query.
#[doc(hidden)]
pub fn relocate(uri: &Uri, path_and_query: &str) -> Result<Uri, Failure> {
    let invalid = || {
        let cause = "the model and the route do not make a valid URL";
        Failure::new(Kind::InvalidRequest, cause)
    };
    let mut parts = uri.clone().into_parts();
    parts.path_and_query = Some(PathAndQuery::try_from(path_and_query).map_err(|_| invalid())?);
    Uri::from_parts(parts).map_err(|_| invalid())
}
