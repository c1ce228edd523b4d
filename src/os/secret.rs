//! Reads a secret that is given as a value or as a file that may be rotated, and keeps secrets out of messages.

use std::path::PathBuf;

use secrecy::SecretString;

use super::files;
use super::threads::off_loop;

/// The prefixes of personal, OAuth and App tokens. A registration token has no prefix.
pub const API_TOKEN_PREFIXES: [&str; 6] = ["ghp_", "github_pat_", "gho_", "ghu_", "ghs_", "ghr_"];
pub const HIDDEN: &str = "***";
/// The longest value that `quote` shows. Every GitHub credential is longer.
const LONGEST_QUOTE: usize = 16;

#[derive(Clone, Debug)]
pub enum Secret {
    Value(SecretString),
    /// A file that holds the secret. No error shows the path, because the user may have given the secret itself in
    /// place of a path.
    File {
        variable: String,
        path: PathBuf,
    },
}

impl Secret {
    pub async fn read(&self) -> Result<SecretString, String> {
        let secret = self.clone();
        match self {
            Self::Value(value) => Ok(value.clone()),
            Self::File { .. } => off_loop(move || secret.read_now()).await,
        }
    }

    /// Reads the secret on the calling thread. May block.
    pub fn read_now(&self) -> Result<SecretString, String> {
        match self {
            Self::Value(value) => Ok(value.clone()),
            Self::File { variable, path } => match files::read_text(path) {
                Ok(text) if text.trim().is_empty() => Err(format!("{variable}: the file that it names is empty")),
                Ok(text) => Ok(files::unquote(&text).into()),
                Err(error) => Err(format!(
                    "{variable}: cannot read the file that it names: {error}; it takes a path, and the secret itself goes in {}",
                    variable.trim_end_matches("_FILE")
                )),
            },
        }
    }
}

/// Quotes a rejected value for an error message. Such a value may be anything, so it is shown only if it is too short
/// to be a credential.
pub fn quote(value: &str) -> String {
    let has_prefix = API_TOKEN_PREFIXES.iter().any(|prefix| value.contains(prefix));
    match value.len() > LONGEST_QUOTE || has_prefix || value.contains('@') {
        true => HIDDEN.into(),
        false => format!("{value:?}"),
    }
}

/// Whether `text` contains something in the form of a GitHub token, a private key or a JIT config.
pub fn looks_like_a_secret(text: &str) -> bool {
    let is_token = |word: &str| {
        let is_random = |rest: &str| rest.split('_').any(|part| part.len() >= 20);
        let is_for_registering = word.len() >= 27
            && word.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
            && !word.bytes().all(|byte| byte.is_ascii_hexdigit());
        // The base64 of `{"` and of `-----BEGIN`.
        let is_encoded = word.len() >= 40 && (word.starts_with("eyJ") || word.starts_with("LS0tLS1CRUdJT"));
        is_for_registering
            || is_encoded
            || API_TOKEN_PREFIXES.iter().filter_map(|p| word.strip_prefix(p)).any(is_random)
    };
    text.contains("PRIVATE KEY") || text.split(|sign: char| !sign.is_ascii_alphanumeric() && sign != '_').any(is_token)
}

/// Returns the URL with its `user:password@` and its query masked. The URL may lack a scheme.
pub fn bare_url(url: &str) -> String {
    let scheme = url.find("://").filter(|&end| url[..end].bytes().all(|byte| byte.is_ascii_alphanumeric()));
    let (scheme, rest) = url.split_at(scheme.map_or(0, |end| end + 3));
    let (login, place) = rest.rsplit_once('@').map_or(("", rest), |(_, place)| ("***@", place));
    let (place, query) = place.split_once('?').map_or((place, ""), |(place, _)| (place, "?***"));
    format!("{scheme}{login}{place}{query}")
}

/// Masks whatever looks like a secret in text from elsewhere that is worth showing, such as an accepted value, a
/// command line or a program's output.
pub fn redact(text: &str) -> String {
    if text.contains("PRIVATE KEY") {
        return HIDDEN.into();
    }
    let word = |spaced: &str| {
        let (word, space) = spaced.split_at(spaced.trim_end().len());
        let (quote, word) = word.split_at(word.len() - word.trim_start_matches(['"', '\'']).len());
        let is_url = word.contains("://") || word.split_once('@').is_some_and(|(login, _)| login.contains(':'));
        let word = if is_url { bare_url(word) } else { word.to_owned() };
        format!("{quote}{}{space}", if looks_like_a_secret(&word) { HIDDEN } else { &word })
    };
    text.split_inclusive(char::is_whitespace).map(word).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logins_queries_and_tokens_are_hidden_and_names_are_not() {
        let pat = format!("ghp_{}", "a1".repeat(18));
        for (text, shown) in [
            ("to proxy 'http://me:p@ss@proxy:3128/' failed", "to proxy 'http://***@proxy:3128/' failed"),
            ("me:pa://ss@proxy", "***@proxy"),
            ("https://me:12/34@host/quit?key=1", "https://***@host/quit?***"),
            (&format!("GITHUB_PAT={pat} ./run.sh"), "*** ./run.sh"),
            (&format!("--token {}", "AZ7".repeat(10)), "--token ***"),
            ("ghs_runner_1 me@example.test /home/a@b", "ghs_runner_1 me@example.test /home/a@b"),
        ] {
            assert_eq!(redact(text), shown);
        }
        assert!(!looks_like_a_secret(&"0A".repeat(20)), "the name of a commit");
    }
}
