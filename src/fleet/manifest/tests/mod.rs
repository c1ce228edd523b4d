mod editing;
mod generated;
mod reading;

use super::*;

fn nodes(text: &str) -> Result<Vec<Node>, Located> {
    Source::from_text(text.into()).parts().map(|part| Ok(part?.node)).collect()
}

/// Returns the text with each part edited, and the parts as they were meant to become.
fn try_edit(text: &str, mut edit: impl FnMut(usize, &mut Node)) -> Result<(String, Vec<Node>), Remark> {
    let source = Source::from_text(text.into());
    let (mut patches, mut wanted, mut out) = (Vec::new(), Vec::new(), Vec::new());
    for (index, part) in Vec::from_iter(source.parts().map(Result::unwrap)).iter().enumerate() {
        let mut changed = part.node.clone();
        edit(index, &mut changed);
        patches.insert(0, source.patch(part, &changed)?);
        wanted.push(changed);
    }
    source.write(patches, &mut out).unwrap();
    Ok((String::from_utf8(out).unwrap(), wanted))
}
