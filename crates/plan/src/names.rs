//! Which texts Kubernetes and DNS take as names.

/// Whether it is a DNS name in lower case, and no IP address.
pub fn is_host(name: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'-')
    };
    name.len() <= 253 && name.split('.').all(is_label) && name.parse::<std::net::IpAddr>().is_err()
}

pub fn is_label_value(value: &str) -> bool {
    value.len() <= 63
        && value.trim_matches(['-', '_', '.']) == value
        && value.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it))
}

/// Of a label or an annotation.
pub fn is_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_host) && !name.is_empty() && is_label_value(name)
}
