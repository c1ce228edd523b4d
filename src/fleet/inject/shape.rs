//! Refuses a pod in which a field that `inject` reads or writes has the wrong type, so that nothing is overwritten.

use Shape::{List, Map, Seconds, Text};

use crate::fleet::manifest::{Node, Remark};

pub enum Shape {
    Text,
    Seconds,
    List(&'static Shape),
    Map(&'static [(&'static str, Shape)]),
}

const NAMED: Shape = List(&Map(&[("name", Text)]));
const ENV: Shape = List(&Map(&[("name", Text), ("value", Text)]));
const HOOK: Shape = Map(&[
    ("exec", Map(&[("command", List(&Text))])),
    ("sleep", Map(&[("seconds", Seconds)])),
    ("httpGet", Map(&[("path", Text), ("port", Text), ("httpHeaders", ENV)])),
]);
const CONTAINERS: Shape = List(&Map(&[
    ("name", Text),
    ("image", Text),
    ("command", List(&Text)),
    ("args", List(&Text)),
    ("env", ENV),
    ("volumeMounts", NAMED),
    ("lifecycle", Map(&[("preStop", HOOK)])),
]));

/// The shape that any pod must have before `inject` can tell whether it is a runner's pod.
pub const ANY_POD: Shape = Map(&[("spec", Map(&[("containers", NAMED)]))]);

pub const RUNNER_POD: Shape = Map(&[
    ("metadata", Map(&[("labels", Map(&[])), ("annotations", Map(&[]))])),
    (
        "spec",
        Map(&[
            ("containers", CONTAINERS),
            ("initContainers", CONTAINERS),
            ("volumes", NAMED),
            ("terminationGracePeriodSeconds", Seconds),
            // Only legacy ARC's specs have these three fields.
            ("sidecarContainers", CONTAINERS),
            ("env", ENV),
            ("dockerEnv", ENV),
        ]),
    ),
]);

impl Shape {
    /// Checks that `node` has this shape. `name` is for the error message. Null matches every shape, as an omitted
    /// field does.
    pub fn check(&self, node: &Node, name: &str) -> Result<(), Remark> {
        let expected = match self {
            _ if node.is_null() => return Ok(()),
            Text if !node.is_map() && !node.is_list() => return Ok(()),
            Seconds if node.count().is_some() => return Ok(()),
            List(item) if node.is_list() => {
                return node.items().iter().try_for_each(|node| item.check(node, &format!("each item of {name}")));
            }
            Map(fields) if node.is_map() => {
                return fields.iter().try_for_each(|(key, shape)| shape.check(node.get(key), key));
            }
            Text => "text; put it in quotes",
            Seconds => "a whole number of seconds, without quotes or a unit",
            List(_) => "a list",
            Map(_) => "a map of keys and values",
        };
        Err(node.remark(format!("{name} must be {expected}")))
    }
}
