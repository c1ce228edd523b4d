//! A secret, given as a value or as a file that may rotate.

use std::path::PathBuf;

use secrecy::SecretString;

use crate::files;

#[derive(Clone, Debug)]
pub enum Secret {
    Value(SecretString),
    File(PathBuf),
}

impl Secret {
    pub fn read(&self) -> Result<SecretString, String> {
        match self {
            Self::Value(value) => Ok(value.clone()),
            Self::File(path) => match files::read_text(path) {
                Ok(text) if text.trim().is_empty() => Err(format!("{} is empty", path.display())),
                Ok(text) => Ok(super::reader::unquote(&text).into()),
                Err(error) => Err(format!("cannot read {}: {error}", path.display())),
            },
        }
    }
}
