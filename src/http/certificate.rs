//! The fields of an X.509 certificate by which OpenSSL, and so the runner, judges it. rustls shows none of them.

use rustls::pki_types::SignatureVerificationAlgorithm;

const BOOLEAN: u8 = 0x01;
const UTC_TIME: u8 = 0x17;
const DNS_NAME: u8 = 0x82;
const VERSION: u8 = 0xa0;
const EXTENSIONS: u8 = 0xa3;

const COMMON_NAME: &[u8] = &[0x55, 0x04, 3];
const KEY_USAGE: &[u8] = &[0x55, 0x1d, 15];
const ALTERNATIVE_NAMES: &[u8] = &[0x55, 0x1d, 17];
const BASIC_CONSTRAINTS: &[u8] = &[0x55, 0x1d, 19];
const NAME_CONSTRAINTS: &[u8] = &[0x55, 0x1d, 30];
const EXTENDED_KEY_USAGE: &[u8] = &[0x55, 0x1d, 37];
const SERVER_AUTH: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 1];
/// In the first byte of the key usage.
const KEY_CERT_SIGN: u8 = 0x04;

/// Names and keys are the contents of their DER sequences, as in rustls's trust anchors.
pub struct Certificate<'a> {
    /// Version 1, which has no extensions. `openssl x509 -req` makes such a one unless it is given some.
    pub is_v1: bool,
    pub issuer: &'a [u8],
    pub subject: &'a [u8],
    pub public_key: Element<'a>,
    validity: [Element<'a>; 2],
    extensions: &'a [u8],
    signed_part: &'a [u8],
    signature_algorithm: &'a [u8],
    signature: &'a [u8],
}

impl<'a> Certificate<'a> {
    pub fn parse(der: &'a [u8]) -> Option<Self> {
        let [signed_part, algorithm, signature] = first(inside(der)?)?;
        let mut fields = elements(signed_part.content).peekable();
        let is_v1 = fields.next_if(|field| field.tag == VERSION).is_none();
        let (issuer, validity, subject, public_key) = (fields.nth(2)?, fields.next()?, fields.next()?, fields.next()?);
        let extensions = fields.find(|field| field.tag == EXTENSIONS);
        if is_v1 && extensions.is_some() {
            return None;
        }
        Some(Self {
            is_v1,
            issuer: issuer.content,
            subject: subject.content,
            public_key,
            validity: first(validity.content)?,
            extensions: extensions.map_or(Some(&[][..]), |extensions| inside(extensions.content))?,
            signed_part: signed_part.whole,
            signature_algorithm: algorithm.content,
            signature: signature.content.strip_prefix(&[0])?,
        })
    }

    /// Its first and last second, as `YYYYMMDDhhmmssZ`, which sorts as time does.
    pub fn validity(&self) -> [Vec<u8>; 2] {
        self.validity.map(|time| match time.tag {
            UTC_TIME if time.content < &b"50"[..] => [b"20", time.content].concat(),
            UTC_TIME => [b"19", time.content].concat(),
            _ => time.content.to_vec(),
        })
    }

    pub fn says_it_is_a_ca(&self) -> bool {
        let flag = self.extension(BASIC_CONSTRAINTS).and_then(|constraints| elements(constraints).next());
        flag.is_some_and(|flag| flag.tag == BOOLEAN && flag.content != [0])
    }

    /// By OpenSSL's rule for a root, which older ones meet without basic constraints.
    pub fn may_sign_others(&self) -> bool {
        let usage = self.extension(KEY_USAGE).map(|bits| bits.get(1).is_some_and(|byte| byte & KEY_CERT_SIGN != 0));
        match self.extension(BASIC_CONSTRAINTS) {
            Some(_) => self.says_it_is_a_ca() && usage != Some(false),
            None => self.is_v1 || usage == Some(true),
        }
    }

    pub fn may_serve(&self) -> bool {
        self.extension(EXTENDED_KEY_USAGE).is_none_or(|uses| elements(uses).any(|id| id.content == SERVER_AUTH))
    }

    pub fn constrains_names(&self) -> bool {
        self.extension(NAME_CONSTRAINTS).is_some()
    }

    /// The common name, which counts only where no alternative name is a host's.
    pub fn only_name(&self) -> Option<&'a str> {
        if self.extension(ALTERNATIVE_NAMES).is_some_and(|names| elements(names).any(|name| name.tag == DNS_NAME)) {
            return None;
        }
        let parts = elements(self.subject).flat_map(|set| elements(set.content)).filter_map(|part| first(part.content));
        let [_, name] = parts.filter(|[id, _]| id.content == COMMON_NAME).last()?;
        str::from_utf8(name.content).ok()
    }

    pub fn is_signed_by(&self, public_key: &[u8], algorithms: &[&dyn SignatureVerificationAlgorithm]) -> bool {
        let named = algorithms.iter().filter(|algorithm| *algorithm.signature_alg_id() == *self.signature_algorithm);
        has_signed(public_key, named.copied(), self.signed_part, self.signature)
    }

    /// The content of the extension's value.
    fn extension(&self, id: &[u8]) -> Option<&'a [u8]> {
        let extension = elements(self.extensions).find(|extension| inside(extension.content) == Some(id))?;
        Some(elements(extension.content).last().and_then(|value| inside(value.content)).unwrap_or_default())
    }
}

pub fn has_signed<'a>(
    public_key: &[u8],
    mut algorithms: impl Iterator<Item = &'a dyn SignatureVerificationAlgorithm>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let Some([kind, Element { content: [0, key @ ..], .. }]) = first(public_key) else { return false };
    algorithms.any(|algorithm| {
        *algorithm.public_key_alg_id() == *kind.content && algorithm.verify_signature(key, message, signature).is_ok()
    })
}

/// One DER value.
#[derive(Clone, Copy)]
pub struct Element<'a> {
    tag: u8,
    pub content: &'a [u8],
    pub whole: &'a [u8],
}

/// Ends at the first that is malformed, or longer than 64 KiB.
fn elements(mut bytes: &[u8]) -> impl Iterator<Item = Element<'_>> {
    std::iter::from_fn(move || {
        let (tag, header, length) = match *bytes {
            [tag, length @ ..=0x7f, ..] => (tag, 2, length.into()),
            [tag, 0x81, length, ..] => (tag, 3, length.into()),
            [tag, 0x82, high, low, ..] => (tag, 4, usize::from(u16::from_be_bytes([high, low]))),
            _ => return None,
        };
        let whole = bytes.split_off(..header + length)?;
        Some(Element { tag, content: whole.get(header..)?, whole })
    })
}

fn first<const COUNT: usize>(bytes: &[u8]) -> Option<[Element<'_>; COUNT]> {
    Vec::from_iter(elements(bytes).take(COUNT)).try_into().ok()
}

fn inside(bytes: &[u8]) -> Option<&[u8]> {
    elements(bytes).next().map(|element| element.content)
}
