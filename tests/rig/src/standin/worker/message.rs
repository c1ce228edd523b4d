//! Formats the job message as the Worker logs it: indented, with the fields in the order of the runner's own types.

use serde_json::Value;

/// The order of the fields in the log. Any field that is not listed comes last.
const ORDER: &str = "steps variables messageType plan timeline jobId jobDisplayName jobName jobContainer requestId \
    lockedUntil resources contextData type controlType reference displayNameToken contextName inputs background \
    condition continueOnError id name line col bool t d k v value isSecret";

pub fn as_logged(message: &Value) -> String {
    let mut message = message.clone();
    for step in message["steps"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        if step.contains_key("controlType") {
            step.remove("contextName");
        }
    }
    print(&message)
}

fn print(value: &Value) -> String {
    let (open, members, close): (_, Vec<_>, _) = match value {
        Value::Array(items) if !items.is_empty() => ('[', items.iter().map(print).collect(), ']'),
        Value::Object(fields) if !fields.is_empty() => {
            let mut fields: Vec<_> = fields.iter().collect();
            let is_context = |name: &str| name == "inputs" && value.get("github").is_some();
            let rank = |name: &str| ORDER.split(' ').position(|known| known == name && !is_context(name));
            fields.sort_by_key(|(name, _)| rank(name).unwrap_or(usize::MAX));
            ('{', fields.iter().map(|(name, field)| format!("\"{name}\": {}", print(field))).collect(), '}')
        }
        _ => return value.to_string(),
    };
    format!("{open}\n  {}\n{close}", members.join(",\n").replace('\n', "\n  "))
}
