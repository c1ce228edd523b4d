//! The entrypoints that wrap mode is put in front of. Each runs in the runner's home, and notes in
//! the file `marks` there which of its lines have run.

use crate::skip::find_program;
use crate::{pod, real_runner, say_skipped};

pub const MARKS: &str = "marks";
pub const TRAP_MARK: &str = "trap";
pub const NEXT_LINE_MARK: &str = "next";
const LISTENER: &str = "bin/Runner.Listener run";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    Sudo,
    Su,
    Gosu,
    Runsvc,
    Supervisord,
    /// supervisord above a runner that ends by itself after its job
    SupervisordJit,
    Tini,
    DumbInit,
    RunSh,
    /// run.sh with RUNNER_MANUALLY_TRAP_SIG
    RunShTrapSig,
    /// A shell with `set -m` directly above the Listener
    JobControl,
}

/// One way to use a kind.
pub struct Entrypoint {
    pub kind: Kind,
    pub shape: &'static str,
    /// Wrap mode's CMD.
    pub command: Vec<String>,
    /// These are written to the home first.
    pub files: Vec<(&'static str, String)>,
    /// A stop must leave this mark, once.
    pub mark: Option<&'static str>,
}

impl Kind {
    pub fn name(self) -> String {
        clap::ValueEnum::to_possible_value(&self).expect("no kind is hidden").get_name().into()
    }

    pub fn starts_as_root(self) -> bool {
        matches!(self, Self::Sudo | Self::Su | Self::Gosu)
    }

    /// What it needs and this machine lacks.
    pub fn unmet_need(self) -> Option<String> {
        if self.starts_as_root() && !pod::root_allowed() {
            return Some("root and namespaces".into());
        }
        let program = match self {
            Self::Sudo | Self::Su | Self::Gosu | Self::Tini | Self::DumbInit => Some(self.name()),
            Self::Supervisord | Self::SupervisordJit => Some("supervisord".into()),
            Self::Runsvc => real_runner().then(|| "node".into()),
            Self::RunSh | Self::RunShTrapSig | Self::JobControl => None,
        };
        program.filter(|program| find_program(program).is_none())
    }

    /// True, after saying so, if this machine cannot run it.
    pub fn is_skipped(self) -> bool {
        self.unmet_need().inspect(|need| say_skipped(&format!("it needs {need}"))).is_some()
    }

    /// Its stops take turns through these.
    pub fn entrypoints(self) -> Vec<Entrypoint> {
        match self {
            Self::Sudo | Self::Su | Self::Gosu | Self::Supervisord | Self::Tini | Self::DumbInit => {
                let trap = format!(
                    "trap 'echo {TRAP_MARK} >>{MARKS}; exit 143' TERM\n./run.sh &\nwait $!\necho waited $? >>{MARKS}\n"
                );
                vec![
                    self.above_script("trap inside", trap, TRAP_MARK),
                    self.above_script("next line inside", with_next_line("./run.sh"), NEXT_LINE_MARK),
                    self.above("next line outside", LISTENER).inside_script(),
                ]
            }
            Self::SupervisordJit => vec![self.above("above run.sh", "./run.sh")],
            Self::Runsvc => {
                let runsvc = |shape| self.above(shape, "bash bin/runsvc.sh");
                vec![runsvc("alone"), runsvc("next line outside").inside_script()]
            }
            Self::RunSh | Self::RunShTrapSig => {
                let script = format!("set -e\ntrap 'echo failed $? >>{MARKS}' ERR\n{}", with_next_line("./run.sh"));
                vec![self.above_script("set -e", script, NEXT_LINE_MARK)]
            }
            Self::JobControl => {
                vec![self.above_script("set -m", format!("set -m\n{}", with_next_line(LISTENER)), NEXT_LINE_MARK)]
            }
        }
    }

    /// With the words of `inner` as the command that it runs.
    pub fn above(self, shape: &'static str, inner: &str) -> Entrypoint {
        let before_inner =
            |wrapper: &str| wrapper.split_whitespace().chain(inner.split(' ')).map(String::from).collect();
        let mut files = Vec::new();
        let command = match self {
            Self::Sudo => before_inner("sudo -E -u runner"),
            Self::Su => ["su", "runner", "-c", inner].map(String::from).into(),
            Self::Gosu => before_inner("gosu runner"),
            Self::Tini => before_inner("tini --"),
            Self::DumbInit => before_inner("dumb-init --"),
            Self::Supervisord | Self::SupervisordJit => {
                files.push(("supervisord.conf", supervisord_conf(inner)));
                ["supervisord", "-c", "supervisord.conf"].map(String::from).into()
            }
            Self::Runsvc | Self::RunSh | Self::RunShTrapSig | Self::JobControl => before_inner(""),
        };
        Entrypoint { kind: self, shape, command, files, mark: None }
    }

    fn above_script(self, shape: &'static str, script: String, mark: &'static str) -> Entrypoint {
        let mut entrypoint = self.above(shape, "bash inner.sh");
        entrypoint.files.push(("inner.sh", script));
        Entrypoint { mark: Some(mark), ..entrypoint }
    }
}

impl Entrypoint {
    fn inside_script(mut self) -> Self {
        let quoted = Vec::from_iter(self.command.iter().map(|word| format!("'{word}'")));
        self.files.push(("outer.sh", with_next_line(&quoted.join(" "))));
        Self { command: vec!["bash".into(), "outer.sh".into()], mark: Some(NEXT_LINE_MARK), ..self }
    }
}

fn with_next_line(line: &str) -> String {
    format!("{line}\necho {NEXT_LINE_MARK} $? >>{MARKS}\n")
}

/// With the default `startsecs`, a program that ends within its first second would be started again.
fn supervisord_conf(command: &str) -> String {
    format!(
        "[supervisord]\nnodaemon=true\nlogfile=/dev/null\nlogfile_maxbytes=0\n\
         [program:runner]\ncommand={command}\nstartsecs=0\n\
         redirect_stderr=true\nstdout_logfile=/dev/fd/1\nstdout_logfile_maxbytes=0\n"
    )
}
