//! The input formats that `inject` accepts, and the bad input that it refuses.

use std::fs::File;
use std::process::Command;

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
fn only_the_line_of_the_command_changes_and_the_rest_is_added() {
    let (before, after) = (format!("---\n{OTHER}---\n---\n# nothing\n--- # ci\n"), format!("...\n---\n{OTHER}---"));
    let output = injected(POD);
    assert_eq!(injected(format!("{before}{POD}{after}")), format!("{before}{output}{after}"));
    let mut lines = output.lines();
    for line in POD.replace("[/home", &format!("[{BINARY}, \"--\", /home")).lines() {
        assert!(lines.any(|kept| kept == line), "{line:?} is not in: {output}");
    }
}

#[test]
fn a_file_is_saved_as_it_was_and_gives_the_same_result() {
    fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(bytes).collect()
    }
    let ways: [fn(&str) -> Vec<u8>; 6] = [
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| text.trim_end().into(),
        |text| format!("\u{feff}{OTHER}---\n\u{feff}{text}").into(),
        |text| utf16(text, u16::to_le_bytes),
        |text| utf16(text, u16::to_be_bytes),
    ];
    for input in [POD.into(), format!("{:#}\n", scale_set(json!({})))] {
        let output = injected(&input);
        for (index, save) in ways.iter().enumerate() {
            assert!(command(&["--image", IMAGE], save(&input)).output().unwrap().stdout == save(&output), "{index}");
        }
    }
}

#[test]
fn a_change_does_not_reach_what_shares_an_anchor() {
    let input = "\
kind: Pod
spec:
  containers:
    - name: runner
      command: &command [/home/runner/run.sh]
      env: &env
        - {name: A, value: b}
      resources: &small {limits: {cpu: 1}}
  initContainers:
    - {name: first, command: *command, env: *env, resources: *small}
";
    let first = "    - {name: first, command: [/home/runner/run.sh], env: [{name: A, value: b}], resources: *small}\n";
    assert_says(&injected(input), &[first, "      env: &env\n"]);
}

#[test]
fn what_a_merge_brings_in_is_kept_as_yq_saves_it() {
    let input = "\
kind: Pod
shared: &shared
  env: [{name: A, value: b}]
  image: team/ci:7
spec:
  containers:
    - !!merge <<: *shared
      name: runner
      command: [/home/runner/run.sh]
";
    let output = injected(input);
    let env = "      env:\n        - name: A\n          value: b\n        - name: RUNNER_NODE_IP\n";
    assert_says(&output, &[input.split("      command").next().unwrap(), env]);
    assert_eq!(output.matches("team/ci:7").count(), 1, "{output}");
}

#[test]
fn a_document_that_only_kubectl_would_take_for_yaml_is_passed_on() {
    let other = "kind: X\nargs: [apply, -f, -]\nspec:\n  list: [\na,\nb:]\n  text: \"it\\'s\nlong\"#c\n---\n";
    assert_eq!(injected(format!("{other}{POD}")), format!("{other}{}", injected(POD)));
}

#[test]
fn a_list_is_changed_as_kubectl_prints_it_with_its_kind_last() {
    let list = |pod: &str| {
        let item = format!("- {}\n", pod.trim_end().replace("kind: Pod\n", "").replace('\n', "\n  "));
        format!("apiVersion: v1\nitems:\n{item}- kind: X\n{item}kind: PodList\n")
    };
    assert_eq!(injected(list(POD)), list(&injected(POD)));
}

#[test]
fn a_long_list_is_never_whole_in_memory() {
    let item = format!("{},", json!({"kind": "X", "list": vec![0; 100]}));
    let list = format!("{{\"items\": [{}{}], \"kind\": \"List\"}}", item.repeat(6000), scale_set(json!({})));
    // As one tree these 1.3 MB would take 30 MB.
    for input in [format!("---\n{list}"), list] {
        let mut limited = Command::new("sh");
        limited.args(["-c", "ulimit -d 16000 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_runner-supervisor")]);
        let outcome = outcome_of(limited.args(["inject", "--image", IMAGE]).env_clear().stdin(file_with(input)));
        assert!(outcome.code == 0 && outcome.stdout.contains(BINARY), "{}", outcome.stderr);
    }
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
        (
            "kind: Pod\nspec:\n  {{- if .x }}\n",
            "line 17: this is not YAML: did not find expected node content; if this is a template",
        ),
        (
            "kind: Pod\n%{ if x ~}\n",
            "line 16: this is not YAML: could not find expected directive name; if this is a template",
        ),
        ("kind: List\nitems: 3\n", "line 16: items must be a list"),
        ("kind: Job\nspec:\n  template: x\n", "line 17: Job : template must be a map"),
        (&POD.replace("[/home/runner/run.sh]", "/home/runner/run.sh"), "line 21: Pod ci: command must be a list"),
        (&POD.replace("- {name: A, value: \"on\"}", "- A=on"), "line 23: Pod ci: each item of env must be a map"),
        (&format!("{POD}  terminationGracePeriodSeconds: 1h"), "line 28: Pod ci: terminationGracePeriodSeconds must"),
    ] {
        assert_refused(format!("{POD}---\n{bad}"), &[&format!("document 2, {says}")]);
    }
    assert_refused("{\"kind\": \"X\"}\n".repeat(2) + "{\"kind\":\n\n}", &["document 3, line 5: this is not JSON"]);
    assert_refused("{\n\"kind\": \"X\"\n\"spec\": 1}", &["document 1, line 3"]);
    assert_refused([POD.as_bytes(), b"# caf\xe9\n"].concat(), &["line 14", "save the file as UTF-8"]);
}

#[test]
fn input_past_a_limit_is_refused() {
    let endless = command(&["--check"], "").stdin(File::open("/dev/zero").unwrap()).output().unwrap();
    assert_eq!(endless.status.code(), Some(2));
    assert_says(&String::from_utf8_lossy(&endless.stderr), &["larger than 64 MiB"]);

    let laughs = (1..12).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    assert_refused(format!("a0: &a0 x\n{}", laughs.collect::<String>()), &["more than 500,000 values"]);
    let copies = format!("a: &a {}\nb: [{}]\n", "x".repeat(1 << 20), "*a, ".repeat(64));
    assert_refused(copies, &["line 2: anchors and aliases stand for more than 64 MiB"]);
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
