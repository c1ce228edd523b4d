//! The tables of all settings. The output of the `settings` command, `docs/settings.md` and `docs/other-settings.md`
//! are generated from them.

mod definition;
mod legacy_arc;
mod other_programs;
mod ours;

pub use definition::{Section, Variable};
pub use legacy_arc::*;
pub use other_programs::*;
pub use ours::*;

/// The runner takes each of its options from a variable with this prefix, in any case.
const RUNNER_INPUT_PREFIX: &str = "ACTIONS_RUNNER_INPUT_";

pub fn is_runner_input(name: &[u8]) -> bool {
    name.get(..RUNNER_INPUT_PREFIX.len())
        .is_some_and(|start| start.eq_ignore_ascii_case(RUNNER_INPUT_PREFIX.as_bytes()))
}

/// Compares two variable names. Case matters, except in `ACTIONS_RUNNER_INPUT_*`.
pub fn same_name(one: &[u8], other: &[u8]) -> bool {
    if is_runner_input(one) { one.eq_ignore_ascii_case(other) } else { one == other }
}

fn sections() -> impl Iterator<Item = &'static Section> {
    [OURS, OTHER_PROGRAMS, LEGACY_ARC].into_iter().flatten()
}

pub fn all() -> impl Iterator<Item = &'static Variable> {
    sections().flat_map(|section| section.variables.iter().copied())
}

/// The names of the secrets that give access to more than this one runner. That excludes the JIT config, which holds
/// only what a job can read in the runner's home anyway.
pub fn credentials() -> impl Iterator<Item = &'static str> {
    all().filter(|variable| variable.secret).map(|variable| variable.name).filter(|name| !name.ends_with("JITCONFIG"))
}

/// The output of the `settings` command.
pub fn help() -> String {
    let mut text = String::from(
        "Settings are environment variables. Empty means unset. A duration is bare seconds or like 90s, 1h30m.\n\
         A secret can also be given as NAME_FILE, which is read again at each use.\n",
    );
    for section in sections() {
        text += &format!("\n{}:\n", section.title);
        for Variable { name, default, meaning, secret } in section.variables {
            let note = match (secret, *default) {
                (true, _) => " [secret]".into(),
                (false, "") => String::new(),
                (false, default) => format!(" [default: {default}]"),
            };
            text += &format!("  {name}{note}\n      {meaning}\n").replace('`', "");
        }
    }
    text
}
