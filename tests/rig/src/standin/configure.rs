//! The commands `Runner.Listener configure` and `remove`. An `Err` holds the last line that the command prints on
//! stderr.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::arguments::Arguments;
use super::host::{Host, random_seconds};
use super::registration::{self, Fields};
use super::signals;
use crate::http::client::{NEVER, send};
use crate::http::{escape, items, split_url, text};

pub fn configure(host: &'static Host, arguments: &Arguments) -> Result<(), String> {
    signals::while_configuring(host);
    host.print_line("\n| Self-hosted runner registration |");
    if registration::is_configured(&host.root) {
        return Err("Cannot configure the runner because it is already configured. To reconfigure \
                    the runner, run 'config.cmd remove' or './config.sh remove' first."
            .into());
    }
    host.print_line("\n# Authentication\n");
    let api = Api::new(host, arguments.required("url")?, arguments, "registration")?;
    let tenant = api.tenant("register")?;
    host.print_line("\n√ Connected to GitHub\n\n# Runner Registration\n");

    let save = |name: &str, mode, fields: &[(&str, Value)]| {
        registration::save(&host.root.join(name), mode, fields).map_err(|error| error.to_string())
    };
    let key =
        Vec::from_iter(tenant.key.as_object().into_iter().flatten().map(|(name, part)| (name.as_str(), part.clone())));
    // The key is written before the runner is registered with the server, and `.runner` is written last.
    save(".credentials_rsaparams", 0o600, &key)?;
    let group = api.find_group(&tenant, arguments.value("runnergroup"))?;
    let hostname = nix::unistd::gethostname().unwrap_or_default();
    let hostname = hostname.to_string_lossy();
    let name = arguments.value("name").unwrap_or(&hostname);
    let existing = api.find_runner(&tenant, &group["id"].to_string(), name)?;
    if existing.is_some() && !arguments.flag("replace") {
        return Err(format!("A runner exists with the same name {name}."));
    }
    if arguments.flag("no-default-labels") && items(&labels(arguments)).is_empty() {
        return Err(
            "Disabling default labels via --no-default-labels without specifying --labels is not supported".into()
        );
    }
    let runner = json!({
        "name": name,
        "ephemeral": arguments.flag("ephemeral"),
        "labels": labels(arguments),
        "group_id": group["id"],
        "runner_id": existing,
    });
    let added = api.add_runner(&tenant, &runner)?;
    host.print_line(match existing {
        Some(_) => "√ Successfully replaced the runner",
        None => "√ Runner successfully added",
    });

    let data = json!({
        "clientId": added.client_id,
        "authorizationUrl": added.authorization_url,
        "requireFipsCryptography": "True",
    });
    save(".credentials", 0o644, &[("scheme", "OAuth".into()), ("data", data)])?;
    host.print_line("\n# Runner settings\n");
    let only_if = |condition: bool| Value::from(condition.then_some(true));
    let settings = [
        ("isHostedServer", false.into()),
        ("agentId", added.id),
        ("agentName", name.into()),
        ("poolId", group["id"].clone()),
        ("poolName", group["name"].clone()),
        ("disableUpdate", only_if(arguments.flag("disableupdate"))),
        ("ephemeral", only_if(arguments.flag("ephemeral"))),
        ("serverUrl", tenant.url.into()),
        ("gitHubUrl", arguments.value("url").into()),
        ("workFolder", arguments.value("work").unwrap_or("_work").into()),
        ("useV2Flow", only_if(added.broker_url.is_string())),
        ("useRunnerAdminFlow", only_if(tenant.admin_flow)),
        ("serverUrlV2", added.broker_url),
    ];
    save(".runner", 0o644, &settings)?;
    host.print_line("\n√ Settings Saved.\n");
    fs::write(host.root.join("svc.sh"), "").map_err(|error| error.to_string())
}

pub fn remove(host: &'static Host, arguments: &Arguments) -> Result<(), String> {
    signals::while_configuring(host);
    if arguments.flag("local") {
        registration::delete_files(host);
        return Ok(());
    }
    host.print_line("\n# Runner removal\n");
    if host.root.join(".service").exists() {
        host.print_line("Removing service");
        host.print_error("Failed: Removing service");
        return Err("Uninstall service first".into());
    }
    match Fields::settings(&host.root).filter(|_| Fields::credentials(&host.root).is_some()) {
        Some(settings) => {
            remove_from_server(host, arguments, &settings)
                .inspect_err(|_| host.print_error("Failed: Removing runner from the server"))?;
            host.print_line("\n√ Runner removed successfully");
        }
        None => host.print_line(
            "Cannot connect to server, because config files are missing. Skipping removing runner \
             from the server.",
        ),
    }
    registration::delete_files(host);
    host.print_line("");
    Ok(())
}

fn remove_from_server(host: &Host, arguments: &Arguments, settings: &Fields) -> Result<(), String> {
    let url = settings.get("gitHubUrl");
    if url.is_empty() {
        // With no GitHub URL, the real runner sends the token to the pipelines service, which refuses it.
        arguments.required("token")?;
        let server = settings.get("serverUrl");
        return Err(format!("You are not authorized to access {server}."));
    }
    let api = Api::new(host, &url, arguments, "remove")?;
    let id = settings.get("agentId");
    if settings.is_true("useRunnerAdminFlow") {
        let url = format!("{}/runners/{id}", api.scope);
        return api.call("DELETE", &url, &Value::Null).map(drop);
    }
    let tenant = Tenant { admin_flow: false, ..api.tenant("remove")? };
    if api.find_runner(&tenant, "0", &settings.get("agentName"))?.is_none() {
        host.print_line("Does not exist. Skipping Removing runner from the server");
        return Ok(());
    }
    tenant.call("DELETE", &format!("/0/agents/{id}"), &Value::Null).map(drop)
}

fn labels(arguments: &Arguments) -> Value {
    let defaults = match std::env::consts::ARCH {
        _ if arguments.flag("no-default-labels") => "",
        "aarch64" => "self-hosted,Linux,ARM64",
        _ => "self-hosted,Linux,X64",
    };
    let own = arguments.value("labels").unwrap_or_default();
    (defaults.split(',').chain(own.split(',')))
        .filter(|name| !name.is_empty())
        .map(|name| json!({"name": name}))
        .collect()
}

/// A client of GitHub's REST API, authenticated with a registration or removal token.
struct Api<'a> {
    host: &'a Host,
    site_url: &'a str,
    root: String,
    scope: String,
    authorization: String,
}

/// The answer to `runner-registration`: the pipelines service's URL and token, and the registration flow to use.
struct Tenant {
    url: String,
    token: String,
    admin_flow: bool,
    key: Value,
}

struct Added {
    id: Value,
    client_id: Value,
    authorization_url: Value,
    broker_url: Value,
}

impl<'a> Api<'a> {
    fn new(host: &'a Host, url: &'a str, arguments: &Arguments, kind: &str) -> Result<Self, String> {
        let (authority, path) = split_url(url).ok_or("The stand-in takes only http:// URLs.")?;
        // The runner drops the port.
        let server = authority.split(':').next().unwrap_or_default();
        let root = format!("http://{server}/api/v3");
        let scope = match path.trim_matches('/').split('/').collect::<Vec<_>>()[..] {
            ["enterprises", slug] => format!("enterprises/{slug}"),
            [owner, repo] => format!("repos/{owner}/{repo}"),
            [org] if !org.is_empty() => format!("orgs/{org}"),
            _ => return Err(format!("'{url}' should point to an org or repository.")),
        };
        let mut api =
            Self { host, site_url: url, scope: format!("{root}/{scope}/actions"), root, authorization: String::new() };
        let token = match arguments.value("pat") {
            Some(pat) => {
                api.authorization = format!("basic {}", STANDARD.encode(format!("github:{pat}")));
                let url = format!("{}/runners/{kind}-token", api.scope);
                text(&api.call("POST", &url, &Value::Null)?["token"]).to_owned()
            }
            None => arguments.required("token")?.into(),
        };
        api.authorization = format!("RemoteAuth {token}");
        Ok(api)
    }

    fn tenant(&self, event: &str) -> Result<Tenant, String> {
        let url = format!("{}/actions/runner-registration", self.root);
        let answer = self.call("POST", &url, &json!({"url": self.site_url, "runner_event": event}))?;
        Ok(Tenant {
            url: text(&answer["url"]).into(),
            token: text(&answer["token"]).into(),
            admin_flow: answer["use_v2_flow"] == true,
            key: answer["rig_key"].clone(),
        })
    }

    fn find_group(&self, tenant: &Tenant, name: Option<&str>) -> Result<Value, String> {
        let groups = if tenant.admin_flow {
            let url = format!("{}/runner-groups", self.scope);
            self.call("GET", &url, &Value::Null)?["runner_groups"].take()
        } else {
            tenant.call("GET", "", &Value::Null)?["value"].take()
        };
        let wanted = |group: &&Value| name.is_none_or(|n| n.eq_ignore_ascii_case(text(&group["name"])));
        items(&groups).iter().find(wanted).cloned().ok_or_else(|| {
            let name = name.unwrap_or_default();
            format!("Could not find any self-hosted runner group named \"{name}\".")
        })
    }

    fn find_runner(&self, tenant: &Tenant, pool: &str, name: &str) -> Result<Option<u64>, String> {
        let name = escape(name);
        let runners = if tenant.admin_flow {
            let url = format!("{}/runners?name={name}", self.scope);
            self.call("GET", &url, &Value::Null)?["runners"].take()
        } else {
            let path = format!("/{pool}/agents?agentName={name}");
            tenant.call("GET", &path, &Value::Null)?["value"].take()
        };
        Ok(runners[0]["id"].as_u64())
    }

    fn add_runner(&self, tenant: &Tenant, runner: &Value) -> Result<Added, String> {
        if tenant.admin_flow {
            let url = format!("{}/actions/runners/register", self.root);
            let mut added = self.call("POST", &url, runner)?;
            return Ok(Added {
                id: added["id"].take(),
                client_id: added["authorization"]["client_id"].take(),
                authorization_url: added["authorization"]["authorization_url"].take(),
                broker_url: added["authorization"]["server_url"].take(),
            });
        }
        let agents = format!("/{}/agents", runner["group_id"]);
        let mut added = match runner["runner_id"].as_u64() {
            Some(id) => tenant.call("PUT", &format!("{agents}/{id}"), runner)?,
            None => tenant.call("POST", &agents, runner)?,
        };
        Ok(Added {
            id: added["id"].take(),
            client_id: added["authorization"]["clientId"].take(),
            authorization_url: added["authorization"]["authorizationUrl"].take(),
            broker_url: added["properties"]["ServerUrlV2"]["$value"].take(),
        })
    }

    /// Calls the REST API, with up to three attempts. A 404 is not retried.
    fn call(&self, method: &str, url: &str, body: &Value) -> Result<Value, String> {
        let mut tries_left = 3;
        loop {
            tries_left -= 1;
            let failure = match send(method, url, &self.authorization, &body.to_string(), NEVER) {
                Ok(response) if response.is_success() => return Ok(response.json()),
                Ok(response) => {
                    let (status, reason) = (response.status, response.reason());
                    self.host.print_error(&format!(
                        "Http response code: {} from '{method} {url}' (Request Id: RIG)\n{}",
                        reason.replace(' ', ""),
                        String::from_utf8_lossy(&response.body)
                    ));
                    if status == 404 {
                        tries_left = 0;
                    }
                    format!("Response status code does not indicate success: {status} ({reason}).")
                }
                Err(error) => error.to_string(),
            };
            if tries_left == 0 {
                return Err(failure);
            }
            let _ = self.host.delay(random_seconds(1, 5), NEVER);
        }
    }
}

impl Tenant {
    /// Calls the pipelines service once, at a path below `pools`.
    fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value, String> {
        let url = format!("{}_apis/distributedtask/pools{path}", self.url);
        let authorization = format!("Bearer {}", self.token);
        match send(method, &url, &authorization, &body.to_string(), NEVER) {
            Ok(response) if response.is_success() => Ok(response.json()),
            Ok(response) => Err(text(&response.json()["message"]).into()),
            Err(error) => Err(error.to_string()),
        }
    }
}
