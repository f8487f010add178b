//! What passes between a traced process and `trace`. `stand_in/channel.c` declares the same structures.

use zerocopy::{FromBytes, Immutable, IntoBytes};

const MAX_ARGUMENTS: usize = 23;
/// Above what `stand_in/nvtx.h` allows.
const MAX_RANGE_BYTES: u64 = 1 << 17;
/// Every message has this size: its kind, and room for the largest body.
pub(super) const MESSAGE_BYTES: usize = size_of::<u64>() + size_of::<Call>();

/// What a process tells us. It then waits, and serves our [`Request`]s, until we let it return.
#[allow(clippy::large_enum_variant, reason = "nearly all messages are calls")]
pub(super) enum Message {
    /// A call, and the list of the NVTX ranges that it is in.
    Call(Call, Vec<u8>),
    /// The process has this many new [`Registration`]s at this address.
    Registrations { address: u64, count: u64 },
    /// The program is about to exit, or to unload a library.
    Unregistration,
    /// The process has called `exit`, or returned from `main`, with this status.
    Exit(u8),
}

/// A call of one of CUDA's functions.
#[derive(Clone, FromBytes)]
#[repr(C)]
pub(super) struct Call {
    symbol: [u8; 64],
    /// The version of the runtime that the caller was linked with, or 0 for a call of the driver.
    pub(super) cuda_major: u32,
    /// A number for the calling thread.
    pub(super) thread: u32,
    /// The words in which the arguments were passed, followed by whatever came after them.
    pub(super) words: [u64; MAX_ARGUMENTS],
    /// The size of the list of NVTX ranges, which follows the message.
    range_bytes: u64,
}

/// Something that the process has noted since its last call. The addresses are its own.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Registration {
    pub(super) kind: u64,
    pub(super) fat_binary: u64,
    /// What stands for the symbol in host code.
    pub(super) host_address: u64,
    /// The symbol's name in device code.
    pub(super) name: u64,
}

impl Registration {
    pub(super) const FAT_BINARY: u64 = 0;
    /// A kernel, or a `__device__` or `__constant__` variable.
    pub(super) const SYMBOL: u64 = 1;
    pub(super) const MANAGED_VARIABLE: u64 = 2;
    /// PyTorch has asked whether it may use cuDNN.
    pub(super) const CUDNN_REFUSAL: u64 = 3;
}

/// What we ask of a process that waits for an answer.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Request {
    pub(super) kind: RequestKind,
    pub(super) address: u64,
    pub(super) length: u64,
}

#[derive(IntoBytes, Immutable)]
#[repr(u64)]
pub(super) enum RequestKind {
    /// The call returns, with `address` as its status.
    Return,
    Read,
    Write,
    Print,
    /// A [`FilePart`] follows.
    Map,
    /// Three words follow. The process calls the function at `address` with them, and then sends one byte.
    CallBack,
}

/// What a process is to map.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct FilePart {
    pub(super) path: [u8; 64],
    pub(super) offset: u64,
}

impl Message {
    /// A call gets room for its ranges, which are still to be read.
    pub(super) fn parse(bytes: &[u8; MESSAGE_BYTES]) -> Option<Self> {
        let (kind, body) = u64::read_from_prefix(bytes).ok()?;
        let ([address, count], _) = <[u64; 2]>::read_from_prefix(body).ok()?;
        Some(match kind {
            0 => {
                let call = Call::read_from_bytes(body).ok().filter(|call| call.range_bytes <= MAX_RANGE_BYTES)?;
                let ranges = vec![0; call.range_bytes as usize];
                Self::Call(call, ranges)
            }
            1 => Self::Registrations { address, count },
            2 => Self::Unregistration,
            3 => Self::Exit(body[0]),
            _ => return None,
        })
    }
}

impl Call {
    fn symbol(&self) -> &str {
        self.symbol.split(|&byte| byte == 0).next().and_then(|name| str::from_utf8(name).ok()).unwrap_or_default()
    }

    /// The function's name, without the suffixes that CUDA's headers add.
    pub(super) fn name(&self) -> &str {
        // In cuBLAS, a name without `_v2` can be that of an older function with other parameters.
        if self.is_of_cublas() {
            return self.symbol().trim_end_matches("_64");
        }
        ["_ptsz", "_ptds", "_v2", "_v3", "_v4"].iter().fold(self.symbol(), |name, suffix| name.trim_end_matches(suffix))
    }

    pub(super) fn is_of_cublas(&self) -> bool {
        self.symbol.starts_with(b"cublas")
    }

    /// Whether this is the twin of a call of cuBLAS whose sizes have 64 bits.
    pub(super) fn has_wide_integers(&self) -> bool {
        self.symbol().ends_with("_64")
    }

    /// The number after `_v` in the function's symbol, or 1 if it has none.
    pub(super) fn revision(&self) -> u32 {
        let suffixes = &self.symbol()[self.name().len()..];
        suffixes.split('_').find_map(|suffix| suffix.strip_prefix('v')?.parse().ok()).unwrap_or(1)
    }

    /// Whether the call has the parameters that came with a revision in CUDA 12. The runtime of CUDA 13 has only those,
    /// under the plain name.
    pub(super) fn is_revised(&self, revision: u32) -> bool {
        self.cuda_major >= 13 || self.revision() >= revision
    }

    /// Whether the caller was compiled with `--default-stream per-thread`.
    pub(super) fn has_per_thread_stream(&self) -> bool {
        self.symbol().ends_with("_ptsz") || self.symbol().ends_with("_ptds")
    }
}

/// `text` as a C array of characters. It is cut if it leaves no room for the final zero.
pub(super) fn c_text<const BYTES: usize>(text: &str) -> [u8; BYTES] {
    let mut array = [0; BYTES];
    array.iter_mut().zip(text.bytes().take(BYTES - 1)).for_each(|(place, byte)| *place = byte);
    array
}
