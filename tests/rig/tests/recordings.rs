//! Compares what the stand-in writes, or with `RIG_RUNNER_DIR` a real runner, with the recordings of real runners.

use std::collections::BTreeSet;
use std::fs;

use rig::recordings::{Recording, Situation, Version, play_side_by_side};

#[test]
fn the_runner_writes_what_was_recorded() {
    compare(|situation| !situation.is_demanding());
}

#[test]
fn it_does_so_too_where_a_situation_needs_root_or_node() {
    compare(|situation| situation.is_demanding() && situation.is_possible());
}

/// Compares the chosen situations with their recordings. A real runner whose version was never recorded is compared
/// with the newest recording.
fn compare(chosen: fn(&Situation) -> bool) {
    let (version, recorded) = (Version::under_test(), Version::recorded());
    let model = recorded.iter().copied().find(|known| *known == version).or(recorded.last().copied()).unwrap();
    assert!(rig::real_runner() || Some(&version) == recorded.last(), "the stand-in is not of the newest recording");
    let situations: Vec<_> = situations_of(model).into_iter().filter(chosen).collect();
    let failed = play_side_by_side(&situations, |situation, played| {
        let path = model.path_of(situation);
        let expected = Recording::parse(&fs::read_to_string(&path).unwrap()).essentials(model);
        let written = played.essentials(version);
        let same = expected.iter().zip(&written).take_while(|(expected, written)| expected == written).count();
        let from_there = |lines: &[String]| lines[same..].iter().take(5).cloned().collect::<Vec<_>>().join("\n");
        assert!(
            expected == written,
            "after {same} lines, {} has\n{}\nbut the runner wrote\n{}",
            path.display(),
            from_there(&expected),
            from_there(&written)
        );
    });
    assert_eq!(failed, [""; 0]);
}

#[test]
fn each_version_has_a_recording_of_each_situation_and_of_no_other() {
    for version in Version::recorded() {
        let wanted: BTreeSet<_> = situations_of(version).iter().map(|situation| version.path_of(situation)).collect();
        let dir = fs::read_dir(wanted.first().unwrap().parent().unwrap()).unwrap();
        let present: BTreeSet<_> = dir.map(|entry| entry.unwrap().path()).collect();
        assert_eq!(&wanted ^ &present, BTreeSet::new());
    }
}

fn situations_of(version: Version) -> Vec<Situation> {
    Situation::all().into_iter().filter(|situation| situation.exists_in(version)).collect()
}
