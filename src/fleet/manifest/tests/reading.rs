//! What each odd spelling means. The expected values are those that kubectl 1.34 prints.

use serde_json::json;

use super::*;

#[test]
fn odd_spellings_mean_what_they_do_to_kubectl() {
    for (text, meaning) in [
        ("a: [apply, -f, -]", json!(["apply", "-f", "-"])),
        ("a: [\nx,\ny]", json!(["x", true])),
        ("a:\n  b: \"x\ny\"", json!({"b": "x y"})),
        ("a:\tb\t# c", json!("b")),
        ("a: \"x\"#c", json!("x")),
        ("a: {b:1, c:}", json!({"b:1": null, "c:": null})),
        ("a: [x:,z, \"it\\'s \\'\", 'a\\', w:]", json!(["x:", "z", "it's '", "a\\", "w:"])),
        ("a: |\n  x", json!("x\n")),
        ("a: !!str", json!("")),
        ("a: {x: 0, <<: [{x: 1, v: 1}, {x: 2, z: 2}], z: 3}", json!({"x": 1, "v": 1, "z": 3})),
        ("b: &b {x: 1}\na: {!!merge <<: *b, '<<': 2}", json!({"x": 1, "<<": 2})),
        ("a: {! <<: {x: 1}, !!merge '<<': {z: 1}, !!merge v: {x: 2}}", json!({"x": 1, "z": 1, "v": {"x": 2}})),
        ("a: {b: {c: 1}, b: {d: 1}}", json!({"b": {"d": 1}})),
        ("a: {on: 1, 0x10: 2, 1.0: 3, 010: 4}", json!({"true": 1, "16": 2, "1": 3, "8": 4})),
        ("a: [! 1, !x 1, !!str ~, !!int '1', !!null '', !!bool 'yes']", json!(["1", "1", "~", 1, null, true])),
        (
            "a: [!!binary aGk=, tRue, nULL, 1:30, 2001-01-01, _1]",
            json!(["hi", "tRue", "nULL", "1:30", "2001-01-01", "_1"]),
        ),
        ("a: [0b11, +1, 0o17, 017, 089, 0X1f, 1_0, 1.2e+06, .5]", json!([3, 1, 15, 15, 89, 31, 10, 1200000, 0.5])),
        ("b: &a [&a 1, *a]\na: *a", json!(1)),
        ("# c\rb: x\ra: z\r", json!("z")),
        ("a: 1\n...\na: [", json!(1)),
        ("  a: 1\na: 2", json!(1)),
        ("---\n{\"a\": 1}\n{\"a\": 2}", json!(1)),
        ("{\"a\": \"\\ud83d\\ude00\\/\u{7f}\"}\n# c", json!("\u{1f600}/\u{7f}")),
        ("{\"a\": 1,}", json!(1)),
    ] {
        let read = nodes(text).unwrap();
        assert!(read.len() == 1 && *read[0].get("a") == meaning.into(), "{text:?}: {read:?}");
    }
}

#[test]
fn what_kubectl_refuses_is_refused_with_its_place() {
    for (text, says) in [
        ("a: 1\n---x", "document 2, line 2: kubectl takes only a comment after ---"),
        ("a: &a 1\n---\nb: *a", "document 2, line 3: this is not YAML: no &a"),
        ("a:\n-\tb", "document 1, line 2: this is not YAML: found character that cannot start any token; indent with"),
        (
            "a: 'b\nc: d",
            "document 1, line 2: this is not YAML: found unexpected end of stream, while scanning a quoted scalar from line 1",
        ),
        ("a:\u{a0}b\nc: d", "document 1, line 2: this is not YAML: mapping values are not allowed"),
        ("a: 1\nb: \u{1}", "document 1, line 2: this is not YAML: control characters"),
        ("l: &l [{x: 1}]\na: {<<: *l}", "document 1, line 2: << takes a map"),
        ("a: 1\n\u{feff}---", "document 1, line 2: this line begins with a byte order mark"),
        ("a: &a [*a]", "document 1, line 1: this alias stands inside"),
        ("{}\n{}\n---\na: 1", "document 3, line 3: this is not JSON"),
        ("items: 3\nkind: List", "document 1, line 1: items must be a list"),
    ] {
        let source = Source::from_text(format!("{text}\n---\nmore: 1\n"));
        let error = source.parts().last().unwrap().err().unwrap().to_string();
        assert!(error.starts_with(says), "{text:?}: {error}");
    }
}

#[test]
fn the_parts_are_the_documents_and_the_items_of_lists() {
    let text = "\
{\"items\": [{\"n\": 0}], \"kind\": \"JobList\"}
--- # empty
...
%YAML 1.1
---#
\u{feff}items:
- &a {kind: A}
- kind: PodList
  items:
    - spec: *a
- <<: *a
kind: List
---
null
---
kind: B
items: [1]
---
{kind: List, items: ~}
---
{shared: &s [{kind: C}], kind: List, items: *s}
";
    let source = Source::from_text(text.into());
    let parts = Vec::from_iter(source.parts().map(Result::unwrap));
    let found = Vec::from_iter(parts.iter().map(|part| (part.document, part.node.line(), part.kind.as_str())));
    assert_eq!(found, [(0, 1, "Job"), (2, 7, "A"), (2, 10, "Pod"), (2, 11, "A"), (4, 16, "B"), (6, 21, "C")]);
    assert_eq!(parts[2].node.get("spec"), &parts[1].node);
    assert_eq!(parts[4].node.get("items").words(), ["1"]);
}

#[test]
fn a_count_is_read_in_each_of_yamls_spellings() {
    let list = &nodes("[90, 0, 0132, 0x5a, 9_0, 9.0e+01, '90', 90s, -1, 0.5, .inf]").unwrap()[0];
    let counts: Vec<_> = list.items().iter().map(Node::count).collect();
    assert_eq!(counts, [Some(90), Some(0), Some(90), Some(90), Some(90), Some(90), None, None, None, None, None]);
}
