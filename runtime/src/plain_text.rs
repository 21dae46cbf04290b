//! Nothing leaves this machine unencrypted unless the settings ask for that by name. No message repeats an address.

use std::net::IpAddr;

use brackish_error::{Result, ensure};
use reqwest::ClientBuilder;
use url::Url;

/// Names are not looked up, since the answer could be another by the time of the connection.
pub fn is_loopback(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
}

/// The same for a host that may be followed by a port.
pub fn is_loopback_address(address: &str) -> bool {
    let without_port = address.rsplit_once(':').filter(|(host, _)| host.ends_with(']') || !host.contains(':'));
    is_loopback(without_port.map_or(address, |(host, _)| host))
}

pub fn crosses_a_network(url: &Url) -> bool {
    url.scheme() == "http" && !url.host_str().is_some_and(is_loopback)
}

/// A proxy that the environment names would otherwise be sent what is meant for this machine, with its credentials.
pub fn client_for(url: &Url) -> ClientBuilder {
    let builder = reqwest::Client::builder();
    if url.host_str().is_some_and(is_loopback) { builder.no_proxy() } else { builder }
}

pub fn check_url(url: &str, is_accepted: bool) -> Result<()> {
    ensure!(
        is_accepted || !Url::parse(url).is_ok_and(|url| crosses_a_network(&url)),
        Invalid,
        "with http:// and a host other than loopback, credentials and data would cross the network unencrypted; use \
         https://, or set `plain_text = true`"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_taken_for_it() {
        for local in ["localhost", "LOCALHOST:9042", "127.0.0.1:9092", "127.8.0.1", "::1", "[::1]:9042"] {
            assert!(is_loopback_address(local), "{local}");
        }
        for other in ["", "db:9042", "0.0.0.0:1", "10.0.0.1", "localhost.example", "127.0.0.1.example:1", "::1:9042"] {
            assert!(!is_loopback_address(other), "{other}");
        }
    }

    #[test]
    fn a_url_is_judged_by_its_scheme_and_its_host() {
        for safe in ["https://api.example", "http://localhost:1", "http://a:b@127.0.0.1", "http://[::1]:1"] {
            assert!(check_url(safe, false).is_ok(), "{safe}");
        }
        for exposed in ["http://api.example", "HTTP://10.0.0.1", "http://localhost:x@api.example"] {
            assert!(check_url(exposed, false).is_err() && check_url(exposed, true).is_ok(), "{exposed}");
        }
    }
}
