//! Parses as much YAML as the tests' actions need: one key, with a value in flow style. Every scalar is a string.

use serde_json::{Map, Value};

/// The value of `runs` in `runs: {using: composite, steps: [{run: 'a, b'}]}`.
pub fn runs(text: &str) -> Option<Value> {
    value(&mut text.trim().strip_prefix("runs:")?)
}

fn value(rest: &mut &str) -> Option<Value> {
    if take(rest, '{') {
        let mut fields = Map::new();
        while !take(rest, '}') {
            let (key, later) = rest.split_once(':')?;
            *rest = later;
            fields.insert(key.trim().into(), value(rest)?);
            take(rest, ',');
        }
        Some(fields.into())
    } else if take(rest, '[') {
        let mut items = Vec::new();
        while !take(rest, ']') {
            items.push(value(rest)?);
            take(rest, ',');
        }
        Some(items.into())
    } else if let Some(quote) = ['\'', '"'].into_iter().find(|quote| take(rest, *quote)) {
        let (text, later) = rest.split_once(quote)?;
        *rest = later;
        Some(text.into())
    } else {
        let (text, later) = rest.split_at(rest.find([',', '}', ']']).filter(|end| *end > 0)?);
        *rest = later;
        Some(text.trim().into())
    }
}

fn take(rest: &mut &str, wanted: char) -> bool {
    *rest = rest.trim_start();
    rest.strip_prefix(wanted).map(|later| *rest = later).is_some()
}
