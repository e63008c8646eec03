use std::fmt;
use std::str::FromStr;

use md5::Digest;

use super::Invalid;

/// The value of each byte that is a hex digit, and 255 for the others.
const DIGITS: [u8; 256] = {
    let (mut digits, mut byte) = ([u8::MAX; 256], 0);
    while byte < 128 {
        if let Some(value) = (byte as u8 as char).to_digit(16) {
            digits[byte] = value as u8;
        }
        byte += 1;
    }
    digits
};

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

    /// A large poll carries thousands of these, so it has one look-up for each digit and no branch.
    pub(crate) fn from_hex(hex: &[u8]) -> Option<Self> {
        let hex: &[u8; 32] = hex.try_into().ok()?;
        let (mut bytes, mut all_bits) = ([0; 16], 0);
        for (byte, &[high, low]) in bytes.iter_mut().zip(hex.as_chunks().0) {
            let (high, low) = (DIGITS[usize::from(high)], DIGITS[usize::from(low)]);
            (*byte, all_bits) = (high << 4 | low, all_bits | high | low);
        }
        (all_bits < 16).then_some(Self(bytes))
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
