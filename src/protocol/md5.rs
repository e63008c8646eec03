use std::fmt;
use std::str::FromStr;

use md5::Digest;

use super::Invalid;

/// The checksum by which Nacos tells one content from another. Written as 32 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Md5([u8; 16]);

impl Md5 {
    /// Stands for a checksum that could not be read. No content has it.
    pub(crate) const UNKNOWN: Self = Self([0; 16]);

    /// The checksum of `content`.
    pub fn of(content: impl AsRef<[u8]>) -> Self {
        Self(md5::Md5::digest(content).into())
    }

    /// A large poll carries thousands of these, so the loop has no branches.
    pub(crate) fn from_hex(hex: &[u8]) -> Option<Self> {
        let hex: &[u8; 32] = hex.try_into().ok()?;
        let valid = hex.iter().fold(true, |valid, digit| valid & digit.is_ascii_hexdigit());
        let value = |digit: u8| (digit & 0xf) + 9 * (digit >> 6);
        valid.then(|| Self(std::array::from_fn(|i| value(hex[2 * i]) << 4 | value(hex[2 * i + 1]))))
    }
}

impl fmt::Display for Md5 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for Md5 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Md5({self})")
    }
}

impl FromStr for Md5 {
    type Err = Invalid;

    fn from_str(hex: &str) -> Result<Self, Invalid> {
        Self::from_hex(hex.as_bytes())
            .ok_or_else(|| Invalid::value("md5", hex, "use 32 hex digits"))
    }
}

super::serde_as_text!(Md5);
