//! The contents of a section: columns of bytes, each holding values of one kind so that they compress well.

use std::borrow::Borrow;

/// Why the contents of a section cannot be read.
pub type Decoded<T> = Result<T, String>;

/// A column being written.
#[derive(Debug, Default)]
pub struct Column(pub Vec<u8>);

impl Column {
    #[inline]
    pub fn byte(&mut self, byte: u8) {
        self.0.push(byte);
    }

    /// Seven bits a byte, lowest first; the top bit says that more follow.
    #[inline]
    pub fn unsigned(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8);
    }

    #[inline]
    pub fn signed(&mut self, value: i64) {
        self.unsigned(zigzag(value));
    }

    /// The first `count` of `bytes`. A copy of a fixed size is quicker than one of just those.
    #[inline(always)]
    pub fn first_of<const N: usize>(&mut self, bytes: &[u8; N], count: usize) {
        self.0.extend_from_slice(bytes);
        self.0.truncate(self.0.len() - N + count);
    }

    /// A length, and that many bytes.
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.unsigned(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }
}

/// Maps 0, -1, 1, -2... to 0, 1, 2, 3...
#[inline]
pub fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

#[inline]
pub fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

/// The columns of a section, put together: their number, the size of each, and then the columns.
pub struct Contents {
    pub bytes: Vec<u8>,
    /// Where the sizes end, and where each column does.
    ends: Vec<usize>,
}

impl Contents {
    pub fn new(columns: &[impl Borrow<Column>]) -> Self {
        let columns = columns.iter().map(|column| &column.borrow().0);
        let mut all = Column(Vec::with_capacity(columns.clone().map(|column| 4 + column.len()).sum()));
        all.byte(columns.len() as u8);
        columns.clone().for_each(|column| all.unsigned(column.len() as u64));
        let mut ends = Vec::with_capacity(1 + columns.len());
        ends.push(all.0.len());
        for column in columns {
            all.0.extend_from_slice(column);
            ends.push(all.0.len());
        }
        Self { bytes: all.0, ends }
    }

    /// What comes before the columns, and each of them.
    pub fn parts(&self) -> impl Iterator<Item = &[u8]> {
        [&0].into_iter().chain(&self.ends).zip(&self.ends).map(|(&start, &end)| &self.bytes[start..end])
    }
}

/// A column being read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    /// The first `N` columns of a section. A later version may add more, and those that are missing are empty.
    pub fn split<const N: usize>(contents: &'a [u8]) -> Decoded<[Self; N]> {
        let mut rest = Self(contents);
        let sizes = (0..rest.byte()?).map(|_| rest.unsigned()).collect::<Decoded<Vec<_>>>()?;
        let mut columns = [Self::default(); N];
        for (column, size) in columns.iter_mut().zip(sizes) {
            *column = Self(rest.take(size)?);
        }
        Ok(columns)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn byte(&mut self) -> Decoded<u8> {
        self.0.split_off_first().copied().ok_or_else(ended)
    }

    #[inline]
    pub fn unsigned(&mut self) -> Decoded<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(too_large())
    }

    /// An unsigned number that must fit `T`.
    #[inline]
    pub fn narrow<T: TryFrom<u64>>(&mut self) -> Decoded<T> {
        self.unsigned()?.try_into().map_err(|_| too_large())
    }

    #[inline]
    pub fn signed(&mut self) -> Decoded<i64> {
        self.unsigned().map(unzigzag)
    }

    pub fn bytes(&mut self) -> Decoded<&'a [u8]> {
        let length = self.unsigned()?;
        self.take(length)
    }

    pub fn text(&mut self) -> Decoded<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| "text is not UTF-8".to_owned())
    }

    #[inline]
    pub fn take(&mut self, length: u64) -> Decoded<&'a [u8]> {
        usize::try_from(length).ok().and_then(|length| self.0.split_off(..length)).ok_or_else(ended)
    }
}

#[cold]
fn ended() -> String {
    "a column ends too early".to_owned()
}

#[cold]
fn too_large() -> String {
    "a number is too large".to_owned()
}
