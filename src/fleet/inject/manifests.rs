use crate::fleet::manifest::{Located, Node, Part, Source};

pub struct Manifests(Source, Vec<Part>, pub Vec<Node>);

impl Manifests {
    pub fn new(source: Source) -> Result<Self, Located> {
        let parts: Vec<Part> = source.parts().collect::<Result<_, _>>()?;
        let nodes = parts.iter().map(|part| part.node.clone()).collect();
        Ok(Self(source, parts, nodes))
    }

    pub fn parts(&self) -> &[Part] {
        &self.1
    }

    pub fn write(&self) -> String {
        let patches = self.1.iter().zip(&self.2).map(|(part, node)| self.0.patch(part, node).unwrap()).collect();
        let mut out = Vec::new();
        self.0.write(patches, &mut out).unwrap();
        String::from_utf8_lossy(&out).into()
    }
}
