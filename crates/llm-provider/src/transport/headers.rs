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
    while let Some(name) = headers.keys().find(|name| is_hop_by_hop(name)).cloned() {
        if name == header::CONNECTION {
            let lists = headers
                .get_all(&name)
                .into_iter()
                .filter_map(|value| value.to_str().ok());
            let named = lists.flat_map(|list| list.split(',')).map(str::trim);
            let named = named.filter(|name| !matches!(*name, "keep-alive" | "close"));
            for name in named
                .filter_map(|name| name.parse().ok())
                .collect::<Vec<HeaderName>>()
            {
                headers.remove(name);
            }
        }
        headers.remove(name);
    }
}
