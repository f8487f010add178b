//! The `-key = value` lines at the start of a kernel file.

use crate::common::limits;
use crate::common::schema::StoredExtras;
use crate::text::column::{dim3, hexadecimal, key_and_value, signed, whole};
use crate::text::lines::{Lines, quoted};
use crate::text::notes;
use crate::{Dim3, Launch, Result, StreamId};

/// A header as it stands in the file. Some tracers wrote junk for the three optional numbers.
#[derive(Clone, Debug, Default)]
pub struct Header {
    pub name: Option<String>,
    /// The id is 0 if the file gives none.
    pub launch: Launch,
    pub shared_bytes: Option<i64>,
    pub registers: Option<i64>,
    pub architecture: Option<i64>,
    /// The tracer's major version.
    pub version: u32,
    pub line_info: bool,
    /// Whether it comes from the fork that traces AMD GPUs.
    pub foreign: bool,
    /// The `#traces format` comment.
    format: Option<String>,
}

impl Header {
    /// Reads up to the first line of the body.
    pub fn read(lines: &mut Lines) -> Result<Self> {
        let mut header = Self::default();
        while let Some(line) = lines.peek()? {
            let read = match line {
                [b'-', field @ ..] => header.field(field),
                [b'#', comment @ ..] if comment != b"BEGIN_TB" => {
                    if comment.starts_with(b"traces") {
                        header.format = Some(String::from_utf8_lossy(comment).into_owned());
                    }
                    Ok(())
                }
                _ => break,
            };
            lines.take()?;
            read.map_err(|cause| lines.error(cause))?;
        }
        for (key, shape) in [("grid dim", header.launch.grid), ("block dim", header.launch.block)] {
            if shape == Dim3::default() {
                return Err(lines.error(format!("the header gives no `-{key}`; is this a kernel trace?")));
            }
        }
        limits::check_launch(&header.launch).map_err(|cause| lines.error(cause))?;
        Ok(header)
    }

    fn field(&mut self, line: &[u8]) -> std::result::Result<(), String> {
        let (key, value) =
            key_and_value(line).ok_or_else(|| format!("expected `-key = value`, found {}", quoted(line)))?;
        let number = || whole(signed("a number"), value);
        let address = || whole(hexadecimal("an address", u64::MAX), value);
        match &key[..] {
            b"kernel name" => self.name = Some(String::from_utf8_lossy(value).into_owned()),
            b"kernel id" => self.launch.id = number()?.max(0) as u64,
            b"grid dim" => self.launch.grid = whole(dim3, value)?,
            b"block dim" => self.launch.block = whole(dim3, value)?,
            b"shmem" => self.shared_bytes = Some(number()?),
            b"nregs" => self.registers = Some(number()?),
            b"binary version" => self.architecture = Some(number()?),
            b"cuda stream id" => self.launch.stream = StreamId(number()? as u64),
            b"shmem base_addr" => self.launch.shared_base = address()?,
            b"local mem base_addr" => self.launch.local_base = address()?,
            b"nvbit version" => self.foreign = value == b"-1",
            b"accelsim tracer version" => {
                self.version = nom::character::complete::u32::<_, ()>(value).map_or(0, |(_, major)| major);
            }
            b"enable lineinfo" => self.line_info = number()? != 0,
            key if key == notes::HEADER_KEY.as_bytes() => {
                self.launch = notes::decode::<StoredExtras>(value)?.add_to(&self.launch);
            }
            _ => {}
        }
        Ok(())
    }

    /// How many immediates the format comment lists, if it lists any.
    pub fn announced_immediates(&self) -> Option<usize> {
        Some(self.format.as_ref()?.matches("immediate").count()).filter(|&count| count > 0)
    }
}
