//! Says what to set for a service mesh's proxy. A webhook adds that container after `inject` and the policy have run,
//! so they cannot hold it. Each mesh can instead add it as a native sidecar, which Kubernetes stops after the runner.

use super::pod::RunnerPod;
use crate::fleet::manifest::Node;

struct Mesh {
    proxy: &'static str,
    /// The labels or annotations with which a pod asks for the proxy.
    requests: &'static [&'static str],
    /// The annotations that make the proxy a native sidecar. Every version that can do so reads the first.
    native: &'static [&'static str],
}

const MESHES: [Mesh; 2] = [
    Mesh {
        proxy: "istio-proxy",
        requests: &["sidecar.istio.io/inject", "istio.io/rev"],
        native: &["sidecar.istio.io/nativeSidecar"],
    },
    Mesh {
        proxy: "linkerd-proxy",
        requests: &["linkerd.io/inject"],
        native: &[
            "config.alpha.linkerd.io/proxy-enable-native-sidecar",
            "config.beta.linkerd.io/proxy-enable-native-sidecar",
        ],
    },
];

impl Mesh {
    fn remedy(&self) -> String {
        format!("give the pod the annotation {}: \"true\", which makes it a native sidecar", self.native[0])
    }

    /// Whether the pod asks for the proxy. The first request that it has decides.
    fn is_wanted(&self, pod: &RunnerPod) -> bool {
        let mut answers = self.requests.iter().flat_map(|name| [pod.label(name).text(), pod.annotation(name)]);
        answers.find(|answer| !answer.is_empty()).is_some_and(|answer| !matches!(answer, "false" | "disabled"))
    }
}

/// Returns the way to hold this container, if it is a mesh's proxy.
pub fn remedy(container: &Node) -> Option<String> {
    MESHES.iter().find(|mesh| mesh.proxy == container.name()).map(Mesh::remedy)
}

/// Names a proxy that the pod asks for and does not have yet. The mesh's own default may make it native.
pub fn doubt(pod: &RunnerPod) -> Option<String> {
    let mesh = MESHES.iter().find(|mesh| {
        let is_there = pod.sidecars().iter().any(|slot| pod.container(*slot).name() == mesh.proxy);
        mesh.is_wanted(pod) && !is_there && mesh.native.iter().all(|name| pod.annotation(name) != "true")
    })?;
    Some(format!("a webhook will add {}, which may then stop under the job; {}", mesh.proxy, mesh.remedy()))
}
