//! The entrypoints of public runner images, which a manifest need not repeat. An image is known by its publisher and
//! its name, below any registry or mirror. A name alone says nothing, since teams give their own images the same names.

use super::container;

pub struct Image {
    pub entrypoint: &'static [&'static str],
    /// The image's `CMD`, which a container's `args` replace. Empty if it does not start a runner.
    pub arguments: &'static [&'static str],
    pub is_of_legacy_arc: bool,
}

const fn legacy_arc(arguments: &'static [&'static str]) -> Image {
    Image { entrypoint: &["/bin/bash", "-c"], arguments, is_of_legacy_arc: true }
}

/// The image that legacy ARC's controller uses where a spec names none.
pub const LEGACY_DEFAULT: &str = "summerwind/actions-runner";

pub fn known(image: &str) -> Option<Image> {
    let publisher = image.split('@').next()?.rsplit('/').nth(1)?;
    Some(match (publisher, container::image_name(image)) {
        ("actions", "actions-runner") => Image { entrypoint: &[], arguments: &[], is_of_legacy_arc: false },
        ("myoung34", "github-runner" | "docker-github-actions-runner") => Image {
            entrypoint: &["/entrypoint.sh"],
            arguments: &["./bin/Runner.Listener", "run", "--startuptype", "service"],
            is_of_legacy_arc: false,
        },
        ("summerwind" | "actions-runner-controller", name) => match name {
            "actions-runner" => legacy_arc(&["entrypoint.sh"]),
            "actions-runner-dind" => legacy_arc(&["entrypoint-dind.sh"]),
            "actions-runner-dind-rootless" => legacy_arc(&["entrypoint-dind-rootless.sh"]),
            _ => return None,
        },
        _ => return None,
    })
}
