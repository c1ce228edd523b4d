//! The `inject` command: adds the supervisor to manifests and values, or with `--check` reviews them.

use std::fs::{self, File};
use std::io::{self, BufRead, BufWriter, IsTerminal, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use tracing::{error, info, warn};

use super::arguments::InjectOptions;
use super::settings::{self, variables};
use crate::fleet::manifest::{Patch, Source};
use crate::fleet::{Delivery, Findings, Injection, Input, Review, Task, Variables, Verdict};
use crate::lifecycle::{EXIT_BAD_SETUP, EXIT_DONE, EXIT_FAILED};
use crate::os::files;

const NO_RUNNER: &str = "found no runner in the input; if its container is not called runner, name it with --container";
const AT_ZERO: &str = "If a scale set has no pods just now, check its AutoscalingRunnerSet or its values";

pub(super) fn run(options: InjectOptions) -> u8 {
    let injection = options.image.clone().map(|image| Injection {
        image,
        delivery: if options.image_volume { Delivery::ImageVolume } else { Delivery::InitContainer },
        binary: options.binary.clone(),
        grace_period: options.grace_period,
        settings: options.env.clone(),
        has_relay: !options.no_relay,
    });
    let variables = Variables { misspelt: settings::misspelt, credentials: variables::credentials().collect() };
    let task = Task { injection, containers: &options.container, variables };
    let (findings, inputs) = match read(&options).and_then(|inputs| Ok((task.run(&inputs)?, inputs))) {
        Ok(done) => done,
        Err(cause) => {
            error!("{cause}");
            return EXIT_BAD_SETUP;
        }
    };
    for name in options.container.iter().filter(|name| !findings.runner_names.contains(*name)) {
        warn!("--container names {name:?}, but no runner's container in the input is called that");
    }
    let result = if options.check { report(&findings.reviews) } else { deliver(findings, &inputs, options.write) };
    result.unwrap_or_else(|cause| {
        error!("{cause}");
        EXIT_FAILED
    })
}

fn read(options: &InjectOptions) -> Result<Vec<Input>, String> {
    if options.files.len() > 1 && !options.write && !options.check {
        return Err("only one file can be printed; add --write to change them in place".into());
    } else if !options.files.is_empty() {
        // A file that is named twice, or through a link, must be changed only once.
        let mut seen = std::collections::HashSet::new();
        let paths = options.files.iter().filter(|path| fs::canonicalize(path).map_or(true, |real| seen.insert(real)));
        return paths.map(read_file).collect();
    }
    let mut stdin = io::stdin().lock();
    if stdin.is_terminal() {
        return Err("inject needs manifests or values; name their files, or give it `< FILE` or a pipe".into());
    }
    // An earlier command in a pipeline prints nothing when it fails, and so does `docker run` without -i.
    if stdin.fill_buf().is_ok_and(<[u8]>::is_empty) && options.check {
        return Err("the input is empty; give it manifests, values, or `kubectl get pods -o yaml`".into());
    }
    Ok(vec![Input::new(None, Source::read(stdin).map_err(|error| error.to_string())?)])
}

fn read_file(path: &PathBuf) -> Result<Input, String> {
    let source = match File::open(path) {
        Ok(_) if path.is_dir() => Err("this is a directory; name the files in it, as in DIR/*.yaml".into()),
        Ok(file) => Source::read(file).map_err(|error| error.to_string()),
        Err(cause) => Err(format!("cannot read it: {cause}")),
    };
    Ok(Input::new(Some(path.clone()), source.map_err(|problem| format!("{}: {problem}", shown(path)))?))
}

/// Prints the result, or writes it over the files, and warns of whatever still needs attention.
fn deliver(findings: Findings, inputs: &[Input], in_place: bool) -> Result<u8, String> {
    let Findings { reviews, notes, patches, .. } = findings;
    notes.into_iter().chain(reviews.iter().flat_map(lines)).for_each(|line| warn!("{line}"));
    if reviews.is_empty() {
        warn!("{NO_RUNNER}");
    }
    for (input, patches) in inputs.iter().zip(patches) {
        match input.path.as_deref().filter(|_| in_place) {
            None => write(input, patches, io::stdout().lock()).map_err(not_whole)?,
            Some(_) if patches.is_empty() => {}
            Some(path) => {
                replace(path, input, patches).map_err(|cause| {
                    format!("cannot replace {}, so it and the files after it are as they were: {cause}", shown(path))
                })?;
                info!("changed {}", shown(path));
            }
        }
    }
    Ok(EXIT_DONE)
}

/// Replaces the file in one step, so that a failure loses nothing. A link stays a link, and the file keeps its mode and,
/// if we may set it, its owner.
fn replace(path: &Path, input: &Input, patches: Vec<Patch>) -> io::Result<()> {
    let path = fs::canonicalize(path)?;
    let old = fs::metadata(&path)?;
    if !old.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let draft = path.with_added_extension(format!("{}.new", std::process::id()));
    let fill = |file: &mut File| {
        let _ = fchown(&*file, Some(old.uid()), Some(old.gid()));
        write(input, patches, &*file)?;
        file.sync_all()
    };
    files::replace_through(&draft, &path, old.mode() & 0o7777, fill).map(drop)
}

fn write(input: &Input, patches: Vec<Patch>, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    input.write(patches, &mut out)?;
    out.flush()
}

/// Prints the findings of `--check`. It passes if there is a runner, and none has a fault.
fn report(reviews: &[Review]) -> Result<u8, String> {
    let count = |test: fn(&Review) -> bool| reviews.iter().filter(|review| test(review)).count();
    let faulty = count(|review| !review.faults.is_empty());
    let in_doubt = count(|review| review.faults.is_empty() && !review.doubts.is_empty());
    let left_out = count(|review| matches!(review.verdict, Verdict::LeftOut(_) | Verdict::Foreign(_)));
    let seen = count(|review| matches!(review.verdict, Verdict::Checked | Verdict::LeftOut(_)));
    let protected = reviews.len() - faulty - in_doubt - left_out;
    let sum = format!("runners: {protected} protected, {faulty} with faults, {in_doubt} in doubt, {left_out} left out");
    let last_lines = [(!reviews.is_empty()).then_some(sum), (seen == 0).then(|| format!("{NO_RUNNER}. {AT_ZERO}"))];
    let mut out = BufWriter::new(io::stdout().lock());
    let mut all_lines = reviews.iter().flat_map(lines).chain(last_lines.into_iter().flatten());
    all_lines.try_for_each(|line| writeln!(out, "{line}")).and_then(|()| out.flush()).map_err(not_whole)?;
    Ok(if faulty == 0 && seen > 0 { EXIT_DONE } else { EXIT_FAILED })
}

fn lines(review: &Review) -> impl Iterator<Item = String> {
    let reason = match review.verdict {
        Verdict::Checked | Verdict::Unseen => None,
        Verdict::LeftOut(reason) => Some(format!("left out, since {reason}")),
        Verdict::Foreign(system) => Some(format!(
            "left out, since it seems to be a runner for {system}; if it is GitHub's, name it with --container"
        )),
    };
    let remarks = review.faults.iter().chain(&review.doubts).cloned().chain(reason);
    remarks.map(|remark| format!("{}: {remark}", review.subject))
}

fn not_whole(cause: io::Error) -> String {
    format!("cannot write the result, so what was written is not whole: {cause}")
}

fn shown(path: &Path) -> String {
    path.to_string_lossy().escape_debug().to_string()
}
