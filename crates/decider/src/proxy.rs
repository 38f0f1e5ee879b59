//! Which proxy the environment names for a URL, by the rules that curl and Python share.

use std::net::IpAddr;

use http::Uri;

/// The address of the proxy for `url`, with its scheme. `variable` reads the environment.
///
/// The variable of the URL's own scheme (`https_proxy` or `http_proxy`) comes before `all_proxy`,
/// and lower case before upper case. Hosts in `no_proxy` are reached directly.
///
/// ```
/// let variable = |name: &str| (name == "HTTPS_PROXY").then(|| "proxy:3128".to_owned());
/// let proxy = decider::proxy_for("https://huggingface.co/", variable);
/// assert_eq!(proxy.as_deref(), Some("http://proxy:3128"));
/// ```
pub fn proxy_for(url: &str, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let read = |name: &str| {
        let spellings = [name.to_owned(), name.to_uppercase()];
        spellings.iter().find_map(|name| variable(name).filter(|value| !value.trim().is_empty()))
    };
    let uri: Uri = url.parse().ok()?;
    let host = uri.host()?.trim_matches(['[', ']']).trim_end_matches('.').to_lowercase();
    let exempt = read("no_proxy").unwrap_or_default().to_lowercase();
    if exempt.split([',', ' ']).any(|pattern| exempts(pattern, &host, uri.port_u16())) {
        return None;
    }
    let proxy = read(&format!("{}_proxy", uri.scheme_str()?)).or_else(|| read("all_proxy"))?;
    let scheme = if proxy.contains("://") { "" } else { "http://" };
    Some(format!("{scheme}{}", proxy.trim()))
}

/// An entry of `no_proxy` is `*`, a domain with its subdomains, an address, or a network.
fn exempts(pattern: &str, host: &str, port: Option<u16>) -> bool {
    let with_port = port.and_then(|port| pattern.strip_suffix(&format!(":{port}")));
    let pattern = with_port.unwrap_or(pattern).trim_matches(['[', ']']);
    if let Ok(address) = host.parse() {
        return pattern == "*" || is_in_network(address, pattern).unwrap_or(false);
    }
    let domain = pattern.trim_start_matches("*.").trim_matches('.');
    pattern == "*" || host == domain || host.ends_with(&format!(".{domain}"))
}

/// `None` if `network` is neither an address of the same family nor one with a prefix's length.
fn is_in_network(address: IpAddr, network: &str) -> Option<bool> {
    let (first, prefix) = network.split_once('/').map_or((network, None), |(a, b)| (a, Some(b)));
    let (common_bits, width) = match (address, first.parse().ok()?) {
        (IpAddr::V4(a), IpAddr::V4(b)) => ((a.to_bits() ^ b.to_bits()).leading_zeros(), 32),
        (IpAddr::V6(a), IpAddr::V6(b)) => ((a.to_bits() ^ b.to_bits()).leading_zeros(), 128),
        _ => return None,
    };
    Some(common_bits >= prefix.map_or(Some(width), |bits| bits.parse().ok())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &str, variables: &[(&str, &str)]) -> Option<String> {
        let find = |name: &str| variables.iter().find(|(own, _)| *own == name);
        proxy_for(url, |name| find(name).map(|(_, value)| (*value).to_owned()))
    }

    #[test]
    fn the_schemes_own_variable_comes_first_and_lower_case_before_upper() {
        let all = [("all_proxy", "socks5://s"), ("HTTPS_PROXY", "up"), ("https_proxy", "low")];
        assert_eq!(chosen("https://hub", &all).unwrap(), "http://low");
        assert_eq!(chosen("https://hub", &all[..2]).unwrap(), "http://up");
        assert_eq!(chosen("http://hub", &all).unwrap(), "socks5://s");
        assert_eq!(chosen("http://hub", &all[1..]), None);
        assert_eq!(chosen("https://hub", &[("https_proxy", "")]), None);
    }

    #[test]
    fn no_proxy_takes_domains_ports_and_networks() {
        for (url, pattern, is_exempt) in [
            ("https://a.hub.co", "x, HUB.co", true),
            ("https://hub.co", ".hub.co", true),
            ("https://a.hub.co", "*.hub.co", true),
            ("https://github.co", "hub.co", false),
            ("https://hub.co", "*", true),
            ("https://hub.co", ",", false),
            ("https://hub.co:8443", "hub.co:8443", true),
            ("https://hub.co:8443", "hub.co:443", false),
            ("https://10.1.2.3", "10.1.0.0/16", true),
            ("https://10.2.2.3", "10.1.0.0/16", false),
            ("https://10.1.2.3", "2.3", false),
            ("https://[::1]:80", "::1", true),
        ] {
            let proxy = chosen(url, &[("https_proxy", "p"), ("NO_PROXY", pattern)]);
            assert_eq!(proxy.is_none(), is_exempt, "{url} under {pattern}");
        }
    }
}
