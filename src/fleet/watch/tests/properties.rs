//! Several stories at once, with the watches out of step, and then also with relists and restarts.

use std::collections::VecDeque;

use fastrand::Rng;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::cluster::{Cluster, KINDS, result};
use super::stories::{STORIES, Shape, runner};

/// Returns what was settled of each story that was played, beside the story's number.
fn play(seed: u64, mut upset: impl FnMut(&mut Cluster, &mut Rng)) -> Vec<(usize, Vec<String>)> {
    let (mut rng, mut cluster) = (Rng::with_seed(seed), Cluster::new());
    let chosen = Vec::from_iter((0..3).map(|_| rng.usize(..STORIES.len())));
    let mut lives = Vec::from_iter(chosen.iter().enumerate().map(|(index, number)| {
        let (shape, story, _) = STORIES[*number];
        VecDeque::from(story(runner(shape, &index.to_string()).start()).clear().writes())
    }));
    // The tracker allows a watch to lag by a few seconds, and a kubelet to give its reason within a minute.
    let mut seconds = 0..50;
    while !lives.is_empty() {
        let index = rng.usize(..lives.len());
        lives[index].pop_front().into_iter().for_each(|write| cluster.store(write));
        lives.retain(|life| !life.is_empty());
        match rng.u8(..12) {
            0..4 => cluster.deliver(rng.usize(..KINDS.len()), rng.usize(..8)),
            4 if seconds.next().is_some() => cluster.wait(1).deliver_all(),
            _ => upset(&mut cluster, &mut rng),
        }
    }
    cluster.deliver_all();
    cluster.wait(200);
    assert!(cluster.tracker.is_empty(), "something is remembered of {chosen:?}");
    let results = |index: usize| {
        let own = cluster.settled.iter().filter(|settled| settled.scale_set.name == index.to_string());
        let mut results = Vec::from_iter(own.map(result));
        results.sort();
        results
    };
    chosen.iter().enumerate().map(|(index, number)| (*number, results(index))).collect()
}

/// The same cases on every run, unless `PROPTEST_RNG_SEED` is set.
fn config() -> ProptestConfig {
    let config = ProptestConfig::default();
    let rng_seed = if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { config.rng_seed };
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() { config.cases } else { 100 };
    ProptestConfig { rng_seed, cases, failure_persistence: None, max_shrink_iters: 0, ..config }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_order_between_the_watches_does_not_change_a_count(seed: u64) {
        for (number, results) in play(seed, |_, _| {}) {
            prop_assert_eq!(results.join(", "), STORIES[number].2, "story {}", number);
        }
    }

    #[test]
    fn relists_and_restarts_count_no_job_twice_and_invent_no_outcome(seed: u64) {
        let played = play(seed, |cluster, rng| match rng.u8(..16) {
            0 => cluster.restart(cluster.checkpoint()),
            1 | 2 => cluster.relist(rng.usize(..KINDS.len())),
            _ => {}
        });
        for (number, results) in played {
            let (shape, story, expected) = STORIES[number];
            // After a gap, the pod that ARC made in place of a busy one can look like the pod that had the job.
            let is_replaced = story(runner(shape, "name").start()).pod["metadata"]["uid"] != "pod-name";
            let outcome = |result: &str| result.split(' ').next().unwrap_or_default().to_owned();
            let truth = Vec::from_iter(expected.split_terminator(", ").map(outcome));
            let claimed = Vec::from_iter(results.iter().map(|result| outcome(result)).filter(|it| it != "unknown"));
            prop_assert!(results.len() <= truth.len().max(1), "story {}: {:?}", number, results);
            let is_true = is_replaced || claimed.iter().all(|outcome| truth.contains(outcome));
            prop_assert!(is_true, "story {}: {:?}", number, results);
        }
    }

    #[test]
    fn a_job_that_was_seen_running_is_counted_however_its_end_is_missed(seed: u64) {
        let (mut rng, mut cluster) = (Rng::with_seed(seed), Cluster::new());
        let mut runner = runner(rng.choice([Shape::Protected, Shape::Stock, Shape::Deployment]).unwrap(), "linux");
        cluster.play(runner.start().assign(1));
        for write in runner.evict(30).after(30).exit(137, "").clear().writes() {
            let checkpoint = cluster.checkpoint();
            cluster.store(write);
            match rng.u8(..8) {
                0 => cluster.restart(checkpoint),
                1 => cluster.relist(rng.usize(..2)),
                2 => cluster.wait(rng.u64(..70)).deliver_all(),
                _ => {}
            }
        }
        (0..2).for_each(|kind| cluster.relist(kind));
        prop_assert_eq!(cluster.wait(200).settled.len(), 1);
    }
}
