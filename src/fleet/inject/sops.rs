//! Recognises what SOPS has encrypted. Its MAC covers the values in plain text too, so a file that has been changed can no
//! longer be decrypted.

use crate::fleet::manifest::Node;

pub const REFUSAL: &str = "SOPS has encrypted this file, which hides values from `inject`, and any change would keep it \
    from being decrypted; decrypt it, run `inject`, and encrypt it again, or keep the pod's template in a plain file";
/// How an encrypted value begins.
pub const VALUE_START: &str = "ENC[";

pub fn is_encrypted(document: &Node) -> bool {
    document.at(&["sops", "mac"]).text().starts_with(VALUE_START)
}
