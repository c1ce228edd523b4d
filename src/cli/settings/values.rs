//! Parsers for the common types of value. Each error message says what is accepted.

use std::path::PathBuf;
use std::time::Duration;

use tracing::Level;
use url::Url;

use crate::clients::docker::Address;

pub trait Value: Sized {
    /// `text` is trimmed and not empty.
    fn parse(text: &str) -> Result<Self, String>;
    /// The parsed value as `check` prints it.
    fn show(&self) -> String;
}

impl Value for String {
    fn parse(text: &str) -> Result<Self, String> {
        match text {
            _ if text.contains(char::is_control) => Err("expected one line of text".into()),
            _ if text.split_once("://").is_some_and(|(_, rest)| rest.contains('@')) => {
                Err("expected no URL with a user or password here".into())
            }
            _ => Ok(text.to_owned()),
        }
    }

    fn show(&self) -> String {
        self.clone()
    }
}

impl Value for PathBuf {
    fn parse(text: &str) -> Result<Self, String> {
        String::parse(text).map(Self::from)
    }

    fn show(&self) -> String {
        self.display().to_string()
    }
}

impl Value for bool {
    fn parse(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err("expected true or false".into()),
        }
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

impl Value for Duration {
    fn parse(text: &str) -> Result<Self, String> {
        crate::os::duration::parse(text)
    }

    fn show(&self) -> String {
        humantime::format_duration(*self).to_string()
    }
}

/// A duration that `0` or `off` turns off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit(pub Option<Duration>);

impl Value for Limit {
    fn parse(text: &str) -> Result<Self, String> {
        if bool::parse(text) == Ok(false) {
            return Ok(Self(None));
        }
        Duration::parse(text).map(|duration| Self(Some(duration).filter(|duration| !duration.is_zero())))
    }

    fn show(&self) -> String {
        self.0.map_or("off".into(), |limit| limit.show())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels(pub Vec<String>);

impl Value for Labels {
    fn parse(text: &str) -> Result<Self, String> {
        if text.starts_with('[') {
            return Err("expected labels separated by commas, without brackets, such as linux,large".into());
        }
        let mut labels: Vec<String> = Vec::new();
        for label in text.split([',', '\n']).map(str::trim).filter(|label| !label.is_empty()) {
            // GitHub compares labels without regard to case.
            if !labels.iter().any(|known| known.eq_ignore_ascii_case(label)) {
                labels.push(String::parse(label)?);
            }
        }
        Ok(Self(labels))
    }

    fn show(&self) -> String {
        self.0.join(",")
    }
}

impl Value for Level {
    fn parse(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "debug" | "trace" => Ok(Self::DEBUG),
            "info" => Ok(Self::INFO),
            "warn" | "warning" => Ok(Self::WARN),
            "error" => Ok(Self::ERROR),
            _ => Err("expected debug, info, warn or error".into()),
        }
    }

    fn show(&self) -> String {
        self.as_str().to_lowercase()
    }
}

impl Value for u64 {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| "expected a whole number in plain digits; in Helm values, quote it".into())
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

impl Value for Url {
    fn parse(text: &str) -> Result<Self, String> {
        let url = if text.contains("://") { Self::parse(text) } else { Self::parse(&format!("https://{text}")) };
        url.ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.has_host() && !has_unescaped_userinfo(url))
            .ok_or_else(|| "expected an http or https URL".into())
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

/// Whether the URL seems to have a password with an unescaped `/`, `?` or `#`. Such a character ends the host part, so
/// the start of the password would be parsed as a port, and would appear in messages.
pub fn has_unescaped_userinfo(url: &Url) -> bool {
    url[url::Position::BeforePath..].contains('@')
}

impl Value for Address {
    fn parse(text: &str) -> Result<Self, String> {
        Self::parse(text).ok_or_else(|| "expected unix:///path or tcp://host:port".into())
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn durations_as_people_type_them() {
        for (text, millis) in [
            ("0", 0),
            ("15", 15_000),
            ("1.5", 1500),
            ("90s", 90_000),
            ("1h30m", 5_400_000),
            ("1h 30m", 5_400_000),
            ("10M", 600_000),
            ("2 minutes", 120_000),
        ] {
            assert_eq!(Duration::parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["-1", "1e3", "inf", "soon", "1,000", "1h30", "99999999999999999999999", "2y"] {
            assert!(Duration::parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_duration_means_the_same_in_both_forms(hours in 0_u64..99, minutes in 0_u64..99, seconds in 0_u64..99) {
            let total = hours * 3600 + minutes * 60 + seconds;
            prop_assert_eq!(Duration::parse(&format!("{hours}h{minutes}m{seconds}s")), Ok(Duration::from_secs(total)));
            prop_assert_eq!(Duration::parse(&total.to_string()), Ok(Duration::from_secs(total)));
        }

        #[test]
        fn no_text_gives_an_unbounded_duration(text in "[0-9]{0,25}[.a-z ]{0,3}[0-9]{0,25}[a-z]{0,2}") {
            prop_assert!(Duration::parse(&text).unwrap_or_default() <= crate::os::duration::LONGEST);
        }

        #[test]
        fn spaces_and_stray_commas_add_no_label(labels in btree_set("[a-z0-9-]{1,8}", 0..6), gaps in vec(" ?,[, ]{0,3}", 6)) {
            let text: String = labels.iter().zip(&gaps).map(|(label, gap)| format!("{label}{gap}")).collect();
            prop_assert_eq!(Labels::parse(&text), Ok(Labels(labels.into_iter().collect())));
        }
    }
}
