//! The Listener's command line, and its `ACTIONS_RUNNER_INPUT_*` equivalents.

use std::collections::HashMap;
use std::env;

use super::host::{Host, set_variable};

const PREFIX: &str = "actions_runner_input_";

#[derive(Default)]
pub struct Arguments {
    command: Option<String>,
    /// The options on the command line. A flag has the value `true`.
    given: HashMap<String, String>,
    /// The options from `ACTIONS_RUNNER_INPUT_*` variables.
    inherited: HashMap<String, String>,
}

impl Arguments {
    /// Reads the command line and the `ACTIONS_RUNNER_INPUT_*` variables, and removes those variables so that no child
    /// inherits them. They stay visible in /proc/PID/environ.
    pub fn take() -> Self {
        let mut arguments = Self::default();
        for (name, value) in env::vars_os() {
            let name = name.to_string_lossy();
            if let Some(option) = name.to_lowercase().strip_prefix(PREFIX) {
                let value = value.to_string_lossy().trim().into();
                arguments.inherited.insert(option.into(), value);
                set_variable(&name, "");
            }
        }
        let mut words = env::args().skip(1).peekable();
        while let Some(word) = words.next() {
            if let Some(option) = word.strip_prefix("--") {
                let value = words.next_if(|next| !next.starts_with('-'));
                let value = value.unwrap_or("true".into());
                arguments.given.insert(option.to_lowercase(), value);
            } else {
                arguments.command.get_or_insert(word);
            }
        }
        arguments
    }

    pub fn command(&self) -> &str {
        self.command.as_deref().unwrap_or("run")
    }

    /// An option's value. The command line overrides the environment, even with an empty value, which selects the
    /// default.
    pub fn value(&self, name: &str) -> Option<&str> {
        let value = self.given.get(name).or(self.inherited.get(name))?;
        Some(value.as_str()).filter(|value| !value.is_empty())
    }

    /// Whether an option has the value `true`, in any case. The value `1` does not count.
    pub fn flag(&self, name: &str) -> bool {
        let value = self.value(name);
        value.is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The value of a required option. If the option is missing, the error is the real runner's: unless it is
    /// unattended, it prompts for the value and fails because it has no terminal.
    pub fn required(&self, name: &str) -> Result<&str, String> {
        self.value(name).ok_or_else(|| {
            if self.flag("unattended") {
                format!("Invalid configuration provided for {name}. Terminating unattended configuration.")
            } else {
                "Cannot read keys when either application does not have a console or when console \
                 input has been redirected. Try Console.Read."
                    .into()
            }
        })
    }

    pub fn warn_of_unknown(&self, host: &Host) {
        let known = match self.command() {
            "configure" => {
                "url token pat name runnergroup labels work monitorsocketaddress auth unattended \
                 replace ephemeral disableupdate no-default-labels"
            }
            "remove" => "token pat local",
            _ => "once jitconfig startuptype version",
        };
        let unknown: Vec<_> = (self.given.keys().map(String::as_str))
            .filter(|name| !known.split(' ').any(|option| option == *name))
            .collect();
        if !unknown.is_empty() {
            host.print_error(&format!(
                "Unrecognized command-line input arguments for command {}: '{}'. For usage refer \
                 to: .\\config.cmd --help or ./config.sh --help",
                self.command(),
                unknown.join(", ")
            ));
        }
    }
}
