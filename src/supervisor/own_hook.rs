//! Runs a container's own preStop hook as the kubelet would have. A container can have only one hook, so ours takes
//! the container's own as arguments.

use std::ffi::OsString;
use std::time::Duration;

use reqwest::header::AUTHORIZATION;
use reqwest::redirect::Policy;
use tokio::time::sleep;
use tracing::error;

use crate::clients::http::{self, Tls, Trust};
use crate::lifecycle::{EXIT_DONE, EXIT_FAILED, timeouts};
use crate::os::{Children, Command, KillOnDrop, container, exit_code, secret};

/// The kubelet follows this many redirects, and only on the same host.
const MAX_REDIRECTS: usize = 10;
/// rustls's name for the error that a server causes by answering in plain HTTP.
const NOT_TLS: &str = "InvalidContentType";

pub enum OwnHook {
    Exec {
        program: OsString,
        command: Box<Command>,
    },
    Sleep(Duration),
    /// Each header is `Name: value`. Nothing is checked before the hook runs, so that a mistake cannot prevent a drain.
    Get {
        url: String,
        headers: Vec<String>,
    },
}

impl OwnHook {
    /// Runs the hook until it ends, or until its time after `runner_ended` is up. Returns the hook's exit code.
    pub async fn run(self, children: &Children, runner_ended: impl Future<Output = ()>) -> u8 {
        let out_of_time = async {
            runner_ended.await;
            sleep(timeouts::OWN_HOOK).await;
        };
        let (code, problem) = tokio::select! {
            biased;
            result = self.perform(children) => match result {
                Ok(code) => return code,
                Err(failure) => failure,
            },
            () = out_of_time => {
                (EXIT_FAILED, format!("was ended {} s after the runner", timeouts::OWN_HOOK.as_secs()))
            }
        };
        error!("the container's own preStop hook {problem}");
        container::write_to_log(&format!("runner-supervisor: the container's own preStop hook {problem}"));
        code
    }

    async fn perform(self, children: &Children) -> Result<u8, (u8, String)> {
        match self {
            Self::Exec { program, command } => {
                let child = children.spawn_first(*command).map_err(|cause| {
                    let problem = format!("cannot run {}: {cause}", secret::redact(&program.to_string_lossy()));
                    (exit_code(&Err(cause)), problem)
                })?;
                let _kill_on_drop = KillOnDrop(Some(child.clone()));
                return Ok(exit_code(&Ok(child.exited().await)));
            }
            Self::Sleep(time) => sleep(time).await,
            Self::Get { url, headers } => get(&url, &headers)
                .await
                .map_err(|cause| (EXIT_FAILED, format!("cannot get {}: {cause}", secret::bare_url(&url))))?,
        }
        Ok(EXIT_DONE)
    }
}

/// Makes the request of an `httpGet` hook. The kubelet takes any answer for a success, whatever its status.
async fn get(url: &str, headers: &[String]) -> Result<(), String> {
    let redirects = Policy::custom(|attempt| match attempt.previous() {
        earlier if earlier.len() >= MAX_REDIRECTS => attempt.error("too many redirects"),
        [first, ..] if first.host() == attempt.url().host() => attempt.follow(),
        _ => attempt.stop(),
    });
    let builder = http::client(&Tls { trust: Trust::Anybody, identity: None }).await?;
    let client = builder.redirect(redirects).build().map_err(http::describe)?;
    let request = headers.iter().fold(client.get(url), |request, header| {
        let (name, value) = header.split_once(':').unwrap_or((header, ""));
        request.header(name, value.trim())
    });
    let request = request.build().map_err(http::describe)?;
    let spare = request.try_clone();
    let response = match (client.execute(request).await.map_err(http::describe), spare) {
        // If the server turns out not to speak TLS, the kubelet asks again in plain HTTP, with no credential.
        (Err(cause), Some(mut plain)) if cause.contains(NOT_TLS) => {
            let _ = plain.url_mut().set_scheme("http");
            plain.headers_mut().remove(AUTHORIZATION);
            client.execute(plain).await.map_err(http::describe)?
        }
        (result, _) => result?,
    };
    // A server may send its headers first, and end the body only when its work is done.
    let _ = http::body(response).await;
    Ok(())
}
