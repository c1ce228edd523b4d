//! The input formats that `inject` accepts, and the bad input that it refuses.

use std::fs::File;

use crate::filter::*;

const OTHER: &str = "# Source: other.yaml\nkind: ConfigMap\ndata: {a:   'on', mode: 0755}  # as typed\n";
const POD: &str = "\
kind: Pod
metadata:
  name: ci
spec:
  containers:
    - name: runner # Ours.
      command: [/home/runner/run.sh]
      env:
        - {name: A, value: \"on\"}
        - {name: B, value: \"0755\"}
  volumes:
    - name: hooks
      configMap: {defaultMode: 0755, optional: on}
";

fn injected(input: impl AsRef<[u8]>) -> String {
    inject_text(&[], input).stdout
}

#[test]
fn other_documents_pass_byte_for_byte_and_each_line_of_a_changed_one_keeps_its_meaning() {
    let (before, after) = (format!("---\n{OTHER}---\n---\n# nothing\n--- # ci\n"), format!("...\n---\n{OTHER}---"));
    let output = injected(format!("{before}{POD}{after}"));
    let before = before.replace("--- # ci", "---\n# ci");
    assert_eq!(output, format!("{before}{}{after}", injected(POD)));
    assert_says(&output, &POD.lines().filter(|line| !line.contains("run.sh")).collect::<Vec<_>>());
}

#[test]
fn a_file_as_people_save_it_gives_the_same_result() {
    let utf16 = format!("\u{feff}{}", POD.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms =
        [POD.replace('\n', "\r\n"), format!("\u{feff}{POD}"), POD.trim_end().into(), POD.replace('\n', " \t\n\n")];
    for form in forms.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(injected(&form).trim(), injected(POD).trim());
    }
    let joined = injected(format!("\u{feff}{OTHER}---\n\u{feff}{POD}"));
    assert_eq!(joined, format!("{OTHER}---\n{}", injected(POD)));
}

#[test]
fn a_change_does_not_reach_what_shares_an_anchor() {
    let input = "\
kind: Pod
spec:
  containers:
    - &runner {name: runner, command: [/home/runner/run.sh], env: &env [{name: A, value: b}]}
    - {<<: *runner, name: tools}
    - {name: more, env: *env}
";
    let others = [
        "    - {command: [/home/runner/run.sh], env: [{name: A, value: b}], name: tools}\n",
        "    - {name: more, env: [{name: A, value: b}]}\n",
    ];
    assert_says(&injected(input), &others);
}

#[test]
fn json_stays_json_in_a_row_or_in_a_list() {
    let set = scale_set(json!({}));
    let other = r#"{"kind":"X","big":12345678901234567890123,"smile":"\ud83d\ude00"}"#;
    let output = injected(format!("{other}\n{set:#}\n{}", json!({"kind": "List", "items": [set]})));
    assert!(output.starts_with(other));
    let documents: Vec<Value> = serde_json::Deserializer::from_str(&output).into_iter().map(Result::unwrap).collect();
    assert_eq!(documents[1..], [inject(&set), json!({"kind": "List", "items": [inject(&set)]})]);

    let from_the_api = json!({"kind": "PodList", "items": [{"spec": spec(&set)}]});
    assert_eq!(&inject(&from_the_api)["items"][0]["spec"], spec(&inject(&set)));
    assert_says(&injected(format!("{set}\n---\n{OTHER}")), &[BINARY, OTHER]);
}

#[test]
fn bad_input_is_refused_with_its_document_and_line_and_no_half_result() {
    // `POD` and the document separator take 14 lines, so each bad document starts at line 15.
    for (bad, says) in [
        ("kind: Pod\nspec:\n\tcontainers: []\n", "line 17: this is not YAML"),
        ("kind: Pod\nspec: *nowhere\n", "line 16: this is not YAML"),
        ("kind: Pod\nspec: {{ .Values.spec }}\n", "line 16: a key must be text"),
        ("template:\n  spec: {}\n", "line 15: this has no kind"),
        ("- a\n", "line 15: this has no kind"),
        ("kind: List\nitems: 3\n", "line 16: items must be a list"),
        ("kind: Job\nspec:\n  template: x\n", "line 17: Job : template must be a map"),
        (&POD.replace("[/home/runner/run.sh]", "/home/runner/run.sh"), "line 21: Pod ci: command must be a list"),
        (&POD.replace("- {name: A, value: \"on\"}", "- A=on"), "line 23: Pod ci: each item of env must be a map"),
        (&format!("{POD}  terminationGracePeriodSeconds: 1h"), "line 28: Pod ci: terminationGracePeriodSeconds must"),
    ] {
        assert_refused(format!("{POD}---\n{bad}"), &[&format!("document 2, {says}")]);
    }
    assert_refused("{\"kind\": \"X\"}\n{\"kind\":\n\n}", &["document 2, line 4: this is not JSON"]);
    assert_refused("{\n\"kind\": \"X\"\n\"spec\": 1}", &["document 1, line 3"]);
    assert_refused([POD.as_bytes(), b"# caf\xe9\n"].concat(), &["line 14", "save the file as UTF-8"]);
}

#[test]
fn input_past_a_limit_is_refused() {
    let endless = command(&["--check"], "").stdin(File::open("/dev/zero").unwrap()).output().unwrap();
    assert_eq!(endless.status.code(), Some(2));
    assert_says(&String::from_utf8_lossy(&endless.stderr), &["larger than 64 MiB"]);

    let laughs = (1..12).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    assert_refused(format!("a0: &a0 x\n{}", laughs.collect::<String>()), &["aliases stand for more than 64 MiB"]);
    let deep = format!("{{\"a\": {}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    assert_refused(&deep, &["nested more than 100 deep"]);
    assert_refused(format!("---\n{deep}"), &["document 1, line 2"]);
}

#[test]
fn a_result_that_cannot_be_written_is_an_error() {
    let output = command(&["--image", IMAGE], POD).stdout(File::create("/dev/full").unwrap()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_says(&String::from_utf8_lossy(&output.stderr), &["cannot write the result"]);
}

#[test]
fn bad_options_are_refused() {
    for options in
        [&[][..], &["--image", ""], &["--image", "a:"], &["--image", "a b"], &["--image", "a", "--grace-period", "0"]]
    {
        let outcome = run(options, POD);
        assert_eq!((outcome.code, outcome.stdout.as_str()), (2, ""), "{options:?}");
    }
}
