//! Chooses a proxy by the runner's own rules, so that the supervisor takes the same route as the runner. The rules
//! differ from curl's and reqwest's: there is no `all_proxy` and no CIDR, and `.example.com` does not cover
//! `example.com`.

use url::{Host, Url};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Proxies {
    pub http: Option<Url>,
    pub https: Option<Url>,
    /// The value of `no_proxy`, unparsed.
    pub exceptions: String,
}

impl Proxies {
    /// Returns the proxy for `url`, or None for a direct connection.
    pub fn route(&self, url: &Url) -> Option<Url> {
        let bypassed = match url.host()? {
            Host::Domain(name) => name == "localhost" || self.excepts(name, url.port_or_known_default()),
            // The runner ignores `no_proxy` entries that are IP addresses, but honours `*`.
            Host::Ipv4(address) => address.is_loopback() || self.excepts("", None),
            Host::Ipv6(address) => address.is_loopback() || self.excepts("", None),
        };
        if url.scheme() == "https" { &self.https } else { &self.http }.clone().filter(|_| !bypassed)
    }

    fn excepts(&self, name: &str, port: Option<u16>) -> bool {
        self.exceptions.to_ascii_lowercase().split(',').map(str::trim).filter(|entry| !entry.is_empty()).any(|entry| {
            let (host, only_port) = entry.split_once(':').map_or((entry, None), |(host, port)| (host, Some(port)));
            let covered = name
                .strip_suffix(host)
                .is_some_and(|start| start.is_empty() || start.ends_with('.') || host.starts_with('.'));
            host == "*" || (covered && only_port.is_none_or(|only| only.parse().ok() == port))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn proxied(exceptions: &str, url: &str) -> bool {
        let proxies = Proxies { http: None, https: "http://proxy.test".parse().ok(), exceptions: exceptions.into() };
        proxies.route(&url.parse().unwrap()).is_some()
    }

    #[test]
    fn the_runners_rules() {
        for (exceptions, url, expected) in [
            ("", "https://ghe.test", true),
            ("", "http://ghe.test", false),
            ("", "https://127.0.0.1:8443", false),
            ("*", "https://ghe.test", false),
            ("x, GHE.test", "https://api.ghe.test", false),
            (".ghe.test", "https://ghe.test", true),
            ("ghe.test:443", "https://ghe.test", false),
            ("ghe.test:8443", "https://ghe.test", true),
            ("192.0.2.1,192.0.2.0/24", "https://192.0.2.1", true),
        ] {
            assert_eq!(proxied(exceptions, url), expected, "{exceptions} {url}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn an_exception_covers_subdomains_and_no_lookalike(domain in "[a-w]{1,8}\\.test", label in "[a-w]{1,8}") {
            let (subdomain, lookalike) = (format!("https://{label}.{domain}"), format!("https://{label}{domain}"));
            prop_assert!(!proxied(&domain, &subdomain) && proxied(&domain, &lookalike));
        }
    }
}
