//! The exact text that each kind of edit gives.

use serde_json::json;

use super::*;

/// Asserts that the least edits from `before` to the meaning of `after` give `after`, however the file was saved.
#[track_caller]
fn assert_becomes(before: &str, after: &str) {
    let ways: [fn(&str) -> String; 4] = [
        str::to_owned,
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}{text}"),
        |text| text.strip_suffix('\n').filter(|open| !open.ends_with('\n')).unwrap_or(text).into(),
    ];
    let wanted = nodes(after).unwrap();
    for save in ways {
        let edited = try_edit(&save(before), |index, node| *node = unplaced(&wanted[index]));
        assert_eq!(edited.unwrap().0, save(after));
    }
}

/// Returns the node as code would build it, so that it does not bring the expected spelling with it.
fn unplaced(node: &Node) -> Node {
    let mut copy = Node::added(node.value.clone());
    if node.is_list() {
        *copy.items_mut() = node.items().iter().map(unplaced).collect();
    } else if node.is_map() {
        copy = json!({}).into();
        node.entries().for_each(|(key, value)| copy.set(key, unplaced(value)));
    }
    copy
}

/// Each line of `diff` begins with a space, a minus or a plus.
#[track_caller]
fn assert_diff(diff: &str) {
    let side = |other| {
        String::from_iter(
            diff.split_inclusive('\n')
                .skip(1)
                .filter(|line| !line.starts_with(other))
                .map(|line| line.get(1..).filter(|rest| !rest.is_empty()).unwrap_or("\n")),
        )
    };
    assert_becomes(&side('+'), &side('-'));
}

#[test]
fn in_brackets_only_the_members_that_differ_change() {
    assert_diff(
        r#"
-command: ["/home/runner/run.sh"]  # note
+command: ["/opt/b", "--", "/home/runner/run.sh"]  # note
-a: [x,z]
+a: [x,w,z,"on",{k: "0755"}]
-b: { c: 'x',   d: 1, e: 2 }
+b: { c: 'it''s',   e: 2, f: [g] }
 c: [
+  first,
   # about x
   x, # beside x
-  z # beside z
+  z, # beside z
+  last
   # the end
 ]
"#,
    );
}

#[test]
fn json_stays_json() {
    assert_diff(
        "
 {
 \t\"a\": [
+\t\t\"new\",
-\t\t1.50,
-\t\ttrue
+\t\t1.50
 \t],
-\t\"b\": {}
+\t\"b\": {
+\t\t\"c\": [
+\t\t\t\"d\"
+\t\t]
+\t},
+\t\"e\": null
 }
-{\"a\":[1]}
+{\"a\":[1,{\"b\":\"c\\n\"}],\"d\":2}
",
    );
}

#[test]
fn new_lines_follow_the_indentation_and_go_before_the_comments_on_what_follows() {
    assert_diff(
        "
 spec:
     list:
+    - name: first
     # about a
     - name: a   # beside
       run: |
         text
       more:
           - x
             # on x
+          - z
+    - name: last
+      map:
+          list:
+          - \"no\"

     # about the other
     other: 1
+    script: |
+        one
+
+        two
 # the end
",
    );
}

#[test]
fn empty_values_are_filled_and_members_are_removed() {
    assert_diff(
        "
 a: # one
+  - x
-b: {} # two
+b: # two
+  c: d
-c: []
+c:
+  - e: f
+    g: h
-d:   null
+d:   3
-e: # three
-  f: g
+e: {} # three
 f:
-  - gone: 1
-    stays: 2
+  - stays: 2
-  - name: gone
-  - - x
+  - - w
+    - x
",
    );
}

#[test]
fn a_change_below_an_alias_or_a_merge_is_written_there() {
    assert_diff(
        "
 base: &base
   a: 1
   b: &list [x]
-one: *base
+one:
+  <<: *base
+  a: 2
 two:
   !!merge <<: *base
   c: 1
+  b:
+    - x
+    - z
-three: [*base, *list]
+three: [{<<: *base, c: 1}, *list]
 four:
-  <<: *base
   c: 1
+  a: 1
",
    );
}

#[test]
fn a_change_in_an_anchor_reaches_only_the_aliases_that_get_it_too() {
    assert_diff(
        "
 base: &base
-  image: &image old
+  image: &image new
+  added: 1
 same: *base
 merged:
   <<: *base
-other: *base
+other:
+  image: old
-images: [*image, *image]
+images: [*image, old]
 ---
 items:
 - spec: &spec
     a: 1
+    b: 2
-- spec: *spec
+- spec: {a: 1}
-- spec: *spec
+- spec:
+    <<: {a: 1}
+    c: 3
 kind: List
",
    );
}

#[test]
fn a_string_keeps_its_style_and_its_unchanged_lines() {
    assert_diff(
        "
 literal: |  # note
     a: 1
   
+    b:
+      - c
     d: 2

-folded: >-
+folded: >
   one
   line
+
+  another
-indented: |
+indented: |2
+    deeper
   x
-quoted: \"a: 1\\n\"
+quoted: \"a: 1\\nb: 2\\n\"
",
    );
}

#[test]
fn an_item_that_other_items_share_whole_is_refused() {
    let refusal = try_edit("s: &s [{a: 1}]\nitems: *s\nkind: List\n", |_, node| node.set("b", "c")).unwrap_err();
    assert!(refusal.text.contains("cannot be changed alone"), "{refusal:?}");
}
