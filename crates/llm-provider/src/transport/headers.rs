use http::{HeaderMap, HeaderName, header};

fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "expect"
            | "keep-alive"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "proxy-connection"
            | "te"
            | "trailer"
            | "transfer-encoding"
            | "upgrade"
    )
}

/// Removes the headers that describe one connection and so mean nothing on the next.
pub(super) fn remove_hop_by_hop(headers: &mut HeaderMap) {
    // `connection` lists further headers that are for this hop alone.
    let lists = headers.get_all(header::CONNECTION).into_iter();
    let listed = lists
        .filter_map(|list| list.to_str().ok())
        .flat_map(|list| list.split(','))
        .filter_map(|name| name.trim().parse().ok());
    let standard = headers.keys().filter(|name| is_hop_by_hop(name)).cloned();
    let names: Vec<HeaderName> = standard.chain(listed).collect();
    for name in names {
        headers.remove(name);
    }
}
