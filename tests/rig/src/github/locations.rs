//! The location service, in which the runner's client library looks up the URL template of each route below
//! `/pipelines`.

use serde_json::{Value, json};

const SERVICE_OWNER: &str = "a85b8835-c1a1-4aac-ae97-1c3d0ba72dbd";
const TASKS: &str = "_apis/distributedtask";
const POOL: &str = "_apis/distributedtask/pools/{poolId}";
const PLAN: &str = "{scopeIdentifier}/_apis/distributedtask/hubs/{hubName}/plans/{planId}";

/// For each route: the id that the client library knows it by, its name, and the two parts of its URL template.
const ROUTES: [(&str, &str, &str, &str); 12] = [
    ("a8c47e17-4d56-4a56-92bb-de7ea7dc65be", "pools", TASKS, "pools/{poolId}"),
    ("8ffcd551-079c-493a-9c02-54346299d144", "packages", TASKS, "packages/{packageType}/{platform}/{version}"),
    ("e298ef32-5878-4cab-993c-043836571f42", "agents", POOL, "agents/{agentId}"),
    ("134e239e-2df3-4794-a6f6-24f1f19ec8dc", "sessions", POOL, "sessions/{sessionId}"),
    ("c3a054f6-7a8a-49c0-944e-3a8e5d7adfd7", "messages", POOL, "messages/{messageId}"),
    ("fc825784-c92a-4299-9221-998a02d1b54f", "jobrequests", POOL, "jobrequests/{requestId}"),
    ("557624af-b29e-4c20-8ab0-0399d2204f3f", "events", PLAN, "events"),
    ("46f5667d-263a-4684-91b1-dff7fdcf64e2", "logs", PLAN, "logs/{logId}"),
    ("83597576-cc2c-453c-bea6-2882ae6a1653", "timelines", PLAN, "timelines/{timelineId}"),
    ("8893bc5b-35b2-4be7-83cb-99e683551db4", "records", PLAN, "timelines/{timelineId}/records"),
    ("858983e4-19bd-4c5e-864c-507b59b58b12", "feed", PLAN, "timelines/{timelineId}/records/{recordId}/feed"),
    (
        "7898f959-9cdf-4096-b29e-7f293031629e",
        "attachments",
        PLAN,
        "timelines/{timelineId}/records/{recordId}/attachments/{type}/{name}",
    ),
];

pub fn options() -> impl IntoIterator<Item = Value> {
    ROUTES.map(|(id, name, parent, rest)| {
        versioned(json!({
            "id": id, "area": "distributedtask", "resourceName": name, "routeTemplate": format!("{parent}/{rest}"),
        }))
    })
}

pub fn connection_data(site_url: &str) -> Value {
    let services = ROUTES.map(|(id, name, parent, rest)| {
        versioned(json!({
            "identifier": id, "serviceType": "distributedtask", "displayName": name,
            "relativePath": format!("/{parent}/{rest}"), "relativeToSetting": "context",
            "status": "active", "locationMappings": [],
        }))
    });
    let mapping = "PublicAccessMapping";
    json!({"instanceId": SERVICE_OWNER, "locationServiceData": {
        "serviceOwner": SERVICE_OWNER,
        "serviceDefinitions": services,
        "lastChangeId": 1,
        "lastChangeId64": 1,
        "defaultAccessMappingMoniker": mapping,
        "accessMappings": [{
            "moniker": mapping, "displayName": mapping, "virtualDirectory": "",
            "accessPoint": format!("{site_url}/pipelines/"),
        }],
    }})
}

fn versioned(mut resource: Value) -> Value {
    resource["resourceVersion"] = 2.into();
    resource["minVersion"] = "1.0".into();
    resource["maxVersion"] = "6.0".into();
    resource["releasedVersion"] = "5.1".into();
    resource
}
