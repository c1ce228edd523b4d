//! The encryption of a GHES session's messages: AES-CBC, with a session key that is encrypted for the runner.

use aes::Aes128;
use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rsa::sha2::Sha256;
use rsa::{BoxedUint, PublicKey};
use serde_json::{Value, json};

#[derive(Clone, Debug, Default)]
pub struct SessionKey([u8; 16]);

impl SessionKey {
    pub fn random() -> Self {
        Self(random_block())
    }

    /// The session's `encryptionKey` field: this key, encrypted with the runner's RSA key if the runner has one. The
    /// padding is OAEP with SHA-256, which `useFipsEncryption` selects.
    pub fn for_runner(&self, rsa_parameters: &Value) -> Value {
        let Some(public_key) = public_key(rsa_parameters) else {
            return json!({"encrypted": false, "value": STANDARD.encode(self.0)});
        };
        let wrapped = public_key.oaep_encrypt_with_rng::<Sha256, _>(&mut getrandom::SysRng, &self.0);
        json!({"encrypted": true, "value": STANDARD.encode(wrapped.expect("randomness"))})
    }

    pub fn message(&self, id: u64, kind: &str, body: &Value) -> Value {
        let iv = random_block();
        let encryptor = cbc::Encryptor::<Aes128>::new(&self.0.into(), &iv.into());
        let body = encryptor.encrypt_padded_vec::<Pkcs7>(body.to_string().as_bytes());
        json!({"messageId": id, "messageType": kind, "iv": STANDARD.encode(iv), "body": STANDARD.encode(body)})
    }
}

/// Decrypts a message's body, given the answer that created the session. Returns `None` if the session key is itself
/// encrypted, or if the message was not encrypted with that key.
pub fn decrypt_message(session: &Value, message: &Value) -> Option<String> {
    let (key, iv) = (bytes(&session["encryptionKey"]["value"])?, bytes(&message["iv"])?);
    let decryptor = cbc::Decryptor::<Aes128>::new_from_slices(&key, &iv).ok()?;
    String::from_utf8(decryptor.decrypt_padded_vec::<Pkcs7>(&bytes(&message["body"])?).ok()?).ok()
}

fn public_key(parameters: &Value) -> Option<PublicKey> {
    let number = |name| Some(BoxedUint::from_be_slice_vartime(&bytes(&parameters[name])?));
    PublicKey::new(number("modulus")?, number("exponent")?).ok()
}

fn bytes(base64: &Value) -> Option<Vec<u8>> {
    STANDARD.decode(base64.as_str()?).ok()
}

fn random_block() -> [u8; 16] {
    fastrand::u128(..).to_be_bytes()
}
