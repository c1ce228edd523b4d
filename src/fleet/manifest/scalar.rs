//! The types that Kubernetes gives to scalars without quotes. It reads YAML 1.1, where `on` is a boolean and `0755` is
//! octal.

use std::fmt;

/// What a scalar means, if it is not a string.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Typed {
    Null,
    Bool(bool),
    Whole(i128),
    Float(f64),
}

impl Typed {
    pub fn of(text: &str) -> Option<Self> {
        Some(match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Self::Bool(true),
            "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Self::Bool(false),
            // JSON has no `.inf` or `.nan`, so kubectl refuses them, and they need no type here.
            _ if matches!(text.as_bytes()[0], b'0'..=b'9' | b'+' | b'-' | b'.') => {
                return number(&text.replace('_', ""));
            }
            _ => return None,
        })
    }
}

fn number(text: &str) -> Option<Typed> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text).to_ascii_lowercase();
    let whole = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)].into_iter().find_map(|(prefix, radix)| {
        u64::from_str_radix(digits.strip_prefix(prefix).filter(|rest| !rest.starts_with('+'))?, radix).ok()
    });
    if let Some(whole) = whole.map(i128::from) {
        return Some(Typed::Whole(if text.starts_with('-') { -whole } else { whole }));
    }
    let float = text.parse().ok().filter(|float: &f64| float.is_finite())?;
    Some(if float.fract() == 0.0 && float.abs() < 1e19 { Typed::Whole(float as i128) } else { Typed::Float(float) })
}

/// Spells the value as JSON does.
impl fmt::Display for Typed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Null => out.write_str("null"),
            Self::Bool(value) => value.fmt(out),
            Self::Whole(value) => value.fmt(out),
            Self::Float(value) => serde_json::Value::from(*value).fmt(out),
        }
    }
}
