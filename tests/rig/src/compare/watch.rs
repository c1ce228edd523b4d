//! Measures what `watch` costs in a large and busy cluster, and checks that it counts each job once.

use std::time::{Duration, Instant};
use std::{io, thread};

use super::gauges::{cpu_seconds, mebibytes, metric_sum};
use super::judge_targets;
use crate::kube::KubeApi;
use crate::kube::arc::{ArcRunner, Script, closing_record};
use crate::{GitHub, Pod, Spec};

const PODS: usize = 10_000;
const SCALE_SETS: usize = 50;
const ENDINGS_PER_SECOND: usize = 100;
/// Longer than `watch` remembers a runner that has gone, so that its memory reaches its steady state.
const SECONDS: usize = 90;
const SCRAPE_SECONDS: usize = 15;
const MOST_MEBIBYTES: f64 = 64.0;
const MOST_CORES: f64 = 0.1;

type Ending = fn(&mut ArcRunner) -> &mut ArcRunner;

/// Each outcome, how many of a hundred jobs have it, and how such a job ends.
const MIX: [(&str, usize, Ending); 4] = [
    ("finished", 94, |it| it.exit(0, &closing_record("finished", None))),
    ("saved", 3, |it| it.evict(3600).after(26).exit(0, &closing_record("saved", Some("drained")))),
    ("lost", 2, |it| it.evict(30).after(26).exit(143, &closing_record("lost", Some("stopped")))),
    ("unreported", 1, |it| it.exit_as(137, "OOMKilled", "").fail("", "")),
];

/// Every runner is busy, and each that ends is followed by a new one with its whole start, so the fleet keeps its size.
pub fn measure() -> io::Result<()> {
    let api = KubeApi::cluster();
    let start = Script::of(|runner| runner.start().assign(42));
    let endings = MIX.map(|(_, _, end)| Script::of(|runner| end(runner.start().assign(42).skip()).clear()));
    let mix = Vec::from_iter(MIX.iter().zip(&endings).flat_map(|((_, share, _), script)| vec![script; *share]));
    let play = |script: &Script, number: usize| {
        let scale_set = format!("linux-{:02}", number % SCALE_SETS);
        api.play_script(script, &scale_set, &format!("{scale_set}-qkhtq-runner-{number:08}"))
    };
    (0..PODS).for_each(|number| _ = play(&start, number));

    let (pod, started) = (Pod::new(&GitHub::start()), Instant::now());
    let spec = Spec::new("watch", ["runner-supervisor", "watch", "--listen", "127.0.0.1:0"]);
    let watch = pod.start(api.reachable_from(&pod, spec));
    let address = watch.word_after("metrics on ");
    let await_lists = || ["pods", "ephemeralrunners"].into_iter().for_each(|plural| api.await_watches(plural, 1));
    await_lists();
    let (listing, listing_cpu) = (started.elapsed().as_secs_f64(), cpu_seconds(watch.pid()));

    let (total, started, mut bytes) = (ENDINGS_PER_SECOND * SECONDS, Instant::now(), 0);
    for number in 0..total {
        let due = started + Duration::from_secs_f64(number as f64 / ENDINGS_PER_SECOND as f64);
        thread::sleep(due.saturating_duration_since(Instant::now()));
        bytes += play(mix[number % mix.len()], number) + play(&start, PODS + number);
        if number % (ENDINGS_PER_SECOND * SCRAPE_SECONDS) == 0 {
            let address = address.clone();
            thread::spawn(move || metric_sum(&address, "watch_pods", ""));
        }
    }
    let rate = total as f64 / started.elapsed().as_secs_f64();
    let counted = |label: &str| metric_sum(&address, "watch_jobs_total", label) as usize;
    let await_counts = |least| {
        let deadline = Instant::now() + Duration::from_secs(30);
        while counted("") < least
            && !watch.exits_by(Instant::now() + Duration::from_secs(2))
            && Instant::now() < deadline
        {}
    };
    await_counts(total);
    // All the work is charged to the time that the endings should have taken, even if the mock was slower.
    let cores = (cpu_seconds(watch.pid()) - listing_cpu) / SECONDS as f64;
    let steady = mebibytes(watch.pid(), "VmRSS:");

    // A relist must count nothing again. One more job shows that it has been taken in.
    api.unseen(|| ());
    await_lists();
    play(&endings[3], total);
    await_counts(total + 1);
    let expected = |outcome, share| total * share / mix.len() + usize::from(outcome == MIX[3].0);
    let is_exact = counted("") == total + 1
        && MIX.iter().all(|(outcome, share, _)| counted(&format!("\"{outcome}\"")) == expected(*outcome, *share));
    let peak = mebibytes(watch.pid(), "VmHWM:");

    println!("\n`watch` with {PODS} busy pods and their EphemeralRunners, in {SCALE_SETS} scale sets");
    println!("  its first lists: {listing:.1} s, and {listing_cpu:.1} s of CPU");
    println!("  {total} endings at {rate:.0} a second, each with {} kB of changes", bytes / total / 1000);
    println!("  jobs counted: {} of {}", counted(""), total + 1);
    println!("  its CPU: {:.1}% of a core", cores * 100.0);
    println!("  its memory: {steady:.1} MiB, and {peak:.1} MiB at the peak, with a relist");
    judge_targets(&[
        (!is_exact, "watch has not counted each job once"),
        (peak >= MOST_MEBIBYTES, "watch needs 64 MiB or more"),
        (cores >= MOST_CORES, "watch needs a tenth of a core or more"),
    ])
}
