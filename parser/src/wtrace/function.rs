//! What a writer remembers of a function, so that its launches share their code and compress against each other.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Weak};

use sha2::{Digest, Sha256};

use super::code;
use super::columns::Contents;
use super::compression::{EffortChoice, Prefix, is_regular};
use super::output::Output;
use super::section::CODE;
use super::site::Sites;
use crate::common::limits;
use crate::{Code, Result};

/// A frame with larger contents than this gains from a prefix only if it is regular.
const PREFIX_BYTES: usize = 64 << 10;

/// The code that was last written under a name. It is known by a digest, so that the code itself can be freed.
pub struct Function {
    code: Weak<Code>,
    digest: [u8; 32],
    pub architecture: u32,
    pub sites: Arc<Sites>,
    /// Of its last section.
    pub offset: u64,
    /// The sections that it is spread over.
    sections: usize,
    /// A frame that later ones are compressed against.
    prefix: Option<Prefix>,
    effort: EffortChoice,
    /// Whether its last frame was regular.
    is_regular: bool,
}

impl Function {
    /// Writes what the file lacks of `code`: nothing if it is the `known` function, only the new instructions if it is
    /// an imported one of which more has now been seen, and otherwise all of it.
    pub fn write(code: &Arc<Code>, known: Option<Self>, output: &mut Output) -> Result<Self> {
        let length = code.instructions.len();
        let starts_code = |known: &Self| {
            let start = known.sites.instructions();
            known.code.as_ptr() == Arc::as_ptr(code) || start <= length && known.digest == digest(code, start)
        };
        let known = match known.filter(starts_code) {
            Some(known) if known.sites.instructions() == length => {
                return Ok(Self { code: Arc::downgrade(code), ..known });
            }
            known => known.filter(|known| known.sections < limits::CODE_SECTIONS.most),
        };
        code::check(code).map_err(|cause| output.refusal(cause))?;
        let extends = known.as_ref().map(|known| (known.offset, known.sites.instructions()));
        let offset = output.section(CODE, &code::encode(code, extends))?;
        let (sections, prefix) = known.map_or((1, None), |known| (known.sections + 1, known.prefix));
        Ok(Self {
            code: Arc::downgrade(code),
            digest: digest(code, length),
            architecture: code.architecture,
            sites: Arc::new(Sites::new(code)),
            offset,
            sections,
            prefix,
            effort: EffortChoice::default(),
            is_regular: false,
        })
    }

    /// Writes one of its frames, and returns its offset.
    pub fn write_frame(&mut self, contents: Contents, output: &mut Output) -> Result<u64> {
        let size = contents.bytes.len();
        let gains = |is_regular: bool| size <= PREFIX_BYTES || is_regular;
        let prefix = self.prefix.as_ref().filter(|prefix| gains(self.is_regular) && size <= 2 * prefix.contents.len());
        let offset = output.frame(&contents, prefix, &mut self.effort)?;
        self.is_regular = is_regular(size, (output.offset - offset) as usize);
        if prefix.is_none() && gains(self.is_regular) {
            self.prefix = Some(Prefix { offset, contents: contents.bytes });
        }
        Ok(offset)
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.sites.instructions() * size_of::<u32>() + self.prefix.as_ref().map_or(0, |prefix| prefix.contents.len())
    }
}

/// Of `code` as it would be with only its first `length` instructions.
fn digest(code: &Code, length: usize) -> [u8; 32] {
    struct Bytes(Sha256);
    impl Hasher for Bytes {
        fn write(&mut self, bytes: &[u8]) {
            self.0.update(bytes);
        }

        fn finish(&self) -> u64 {
            unreachable!("only the whole digest is used")
        }
    }
    let mut bytes = Bytes(Sha256::new());
    (code.architecture, &code.files, &code.instructions[..length]).hash(&mut bytes);
    bytes.0.finalize().into()
}
