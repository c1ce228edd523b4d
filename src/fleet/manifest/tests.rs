//! Tests that a manifest keeps its meaning, its comments and its spelling when it is read and written back.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value as Json, json};

use super::node::Value;
use super::*;

fn rewritten(text: &str) -> String {
    let mut manifests = Manifests::parse(text.into()).unwrap();
    manifests.documents.iter_mut().for_each(|document| _ = document.edit());
    manifests.write()
}

/// Returns the tree without its layout. A bare scalar is marked as bare, since Kubernetes may read it as another type
/// than the same text in quotes.
fn meaning(node: &Node) -> Json {
    match &node.value {
        Value::Bare(_) if node.is_null() => Json::Null,
        Value::Bare(text) => json!({"bare": text}),
        Value::Text(text) => json!(text),
        Value::Tagged(tagged) => json!([tagged.0, node.text()]),
        Value::List(items) => items.iter().map(meaning).collect(),
        Value::Map(entries) => entries.iter().map(|(key, value)| json!([meaning(key), meaning(value)])).collect(),
    }
}

fn meanings(text: &str) -> Option<Vec<Json>> {
    Some(Manifests::parse(text.into()).ok()?.documents.iter().map(|document| meaning(&document.root)).collect())
}

#[test]
fn scalars_comments_and_brackets_are_written_as_they_were() {
    let text = r#"# Source: a.yaml
---
# above
a: "on" # beside
b: on
c: ["0755", 0755, 1e3, ~, {d: 1_000}]
e:
  # inside
  - f: !!str 12
    g:
  - - h
i: |
  # no comment
  line
# last
---
j: {}
"#;
    assert_eq!(rewritten(text), text);
}

#[test]
fn a_merge_key_overwrites_the_keys_above_it_as_in_kubectl() {
    let text = "a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {x: 0, <<: [*a, *b], z: 3}\n";
    assert_eq!(rewritten(text).lines().last(), Some("c: {w: 2, x: 1, z: 3}"));
}

#[test]
fn a_count_is_read_in_each_of_yamls_spellings() {
    let manifests = Manifests::parse("[90, 0, 0132, 0x5a, 9_0, 9.0e+01, '90', 90s, -1, 0.5, .inf]".into()).unwrap();
    let counts: Vec<_> = manifests.documents[0].root.items().iter().map(Node::count).collect();
    assert_eq!(counts, [Some(90), Some(0), Some(90), Some(90), Some(90), Some(90), None, None, None, None, None]);
}

const PIECES: [&str; 36] = [
    "a", "on", "0755", "b: ", "c:", "- ", "-", "\n", "\n", "\n  ", "\n    ", " ", "[", "]", "{", "}", ", ", "\"x\"",
    "'", "\"", "|", ">-", "|+", " # c", "&n ", "*n", "<<: ", "!!str ", "---", "...", "? ", "\r\n", "\t", "é", "~",
    "\\",
];

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn any_text_that_is_added_is_read_back(texts in vec(r"(\PC|[ \t\r\n#:'\x00\x7f\x85\u{2028}\u{feff}-]|on|null){0,8}", 1..4)) {
        for empty in ["a: 1", "{}"] {
            let mut manifests = Manifests::parse(empty.into()).unwrap();
            manifests.documents[0].edit().set("texts", json!(texts));
            let again = Manifests::parse(manifests.write()).unwrap();
            prop_assert_eq!(again.documents[0].root.get("texts").words(), texts.iter().collect::<Vec<_>>());
        }
    }

    #[test]
    fn yaml_is_refused_or_keeps_its_meaning(pieces in vec(select(&PIECES[..]), 0..14)) {
        let text = format!("k: {}\n", pieces.concat());
        let manifests = Manifests::parse(text.clone());
        // `inject` only ever changes a document that is a map.
        if manifests.is_ok_and(|read| read.documents.iter().all(|document| document.root.is_map())) {
            prop_assert_eq!(meanings(&rewritten(&text)), meanings(&text), "{:?}", rewritten(&text));
        }
    }
}
