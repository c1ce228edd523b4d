//! The programs that an image may put above its script or its runner: a user switch, an init or a process manager.

use crate::skip::find_program;
use crate::{RunnerHome, pod};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launcher {
    Sudo,
    Su,
    Gosu,
    Supervisord,
    Tini,
    DumbInit,
}

impl Launcher {
    pub fn starts_as_root(self) -> bool {
        matches!(self, Self::Sudo | Self::Su | Self::Gosu)
    }

    /// Names what the launcher needs and this machine lacks.
    pub fn unmet_need(self) -> Option<String> {
        if self.starts_as_root() && !pod::root_allowed() {
            return Some("root and namespaces".into());
        }
        find_program(self.program()).is_none().then(|| self.program().into())
    }

    /// Returns the command line with which the launcher runs `inner`, whose words are separated by single spaces.
    /// It must be run in `home`, where supervisord's configuration is written.
    pub fn command(self, inner: &str, home: &RunnerHome) -> Vec<String> {
        let before_inner = |options: &[&'static str]| options.iter().copied().chain(inner.split(' ')).collect();
        let arguments: Vec<&str> = match self {
            Self::Sudo => before_inner(&["-E", "-u", "runner"]),
            Self::Su => vec!["runner", "-c", inner],
            Self::Gosu => before_inner(&["runner"]),
            Self::Tini | Self::DumbInit => before_inner(&["--"]),
            Self::Supervisord => {
                home.write("supervisord.conf", &supervisord_conf(inner));
                vec!["-c", "supervisord.conf"]
            }
        };
        [self.program()].into_iter().chain(arguments).map(String::from).collect()
    }

    fn program(self) -> &'static str {
        match self {
            Self::Sudo => "sudo",
            Self::Su => "su",
            Self::Gosu => "gosu",
            Self::Supervisord => "supervisord",
            Self::Tini => "tini",
            Self::DumbInit => "dumb-init",
        }
    }
}

/// Returns a configuration that runs `command` under supervisord. It sets `startsecs` to 0, because by default a
/// program that ends within its first second is started again.
fn supervisord_conf(command: &str) -> String {
    format!(
        "[supervisord]\nnodaemon=true\nlogfile=/dev/null\nlogfile_maxbytes=0\n\
         [program:runner]\ncommand={command}\nstartsecs=0\n\
         redirect_stderr=true\nstdout_logfile=/dev/fd/1\nstdout_logfile_maxbytes=0\n"
    )
}
