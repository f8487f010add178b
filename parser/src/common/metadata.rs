//! Encodes the values that `docs/wtrace.md` calls metadata, with `bincode`'s standard configuration and a limit on size.

use bincode::config::{self, Config};
use bincode::error::DecodeError;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Bytes in one stored value.
const LIMIT: usize = crate::common::limits::SECTION_BYTES.most;

fn configuration() -> impl Config {
    config::standard().with_limit::<LIMIT>()
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    // Most values fit without growing it.
    let mut bytes = Vec::with_capacity(64);
    bincode::serde::encode_into_std_write(value, &mut bytes, configuration()).expect("plain structs always serialise");
    bytes
}

/// Decodes a value from the start of `bytes`, and ignores what a later version may have appended.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    decode_first(bytes).map(|(value, _)| value)
}

/// Decodes values that follow each other to the end of `bytes`.
pub fn decode_all<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<Vec<T>, String> {
    let mut values = Vec::new();
    while !bytes.is_empty() {
        let (value, size) = decode_first(bytes)?;
        values.push(value);
        bytes = &bytes[size..];
    }
    Ok(values)
}

/// Decodes a value from the start of `bytes`, and gives its size too.
pub fn decode_first<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, usize), String> {
    let decoded = bincode::serde::borrow_decode_from_slice(bytes, configuration());
    decoded.map_err(|error| match error {
        DecodeError::LimitExceeded => crate::common::limits::SECTION_BYTES.refusal(),
        error => format!("malformed metadata: {error}"),
    })
}
