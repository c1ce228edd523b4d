//! A secret, given as a value or as a file that may rotate.

use std::path::PathBuf;

use secrecy::SecretString;

use crate::files;
use crate::process::off_loop;

#[derive(Clone, Debug)]
pub enum Secret {
    Value(SecretString),
    File(PathBuf),
}

impl Secret {
    pub async fn read(&self) -> Result<SecretString, String> {
        let secret = self.clone();
        match self {
            Self::Value(value) => Ok(value.clone()),
            Self::File(_) => off_loop(move || secret.read_now()).await,
        }
    }

    /// May block.
    pub fn read_now(&self) -> Result<SecretString, String> {
        match self {
            Self::Value(value) => Ok(value.clone()),
            Self::File(path) => match files::read_text(path) {
                Ok(text) if text.trim().is_empty() => Err(format!("{} is empty", path.display())),
                Ok(text) => Ok(files::unquote(&text).into()),
                Err(error) => Err(format!("cannot read {}: {error}", path.display())),
            },
        }
    }
}
