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

    /// A large poll carries thousands of these.
    pub(crate) fn from_hex(hex: &[u8]) -> Option<Self> {
        let ([a, b, c, d], []) = hex.as_chunks() else { return None };
        let bytes = [eight_digits(a)?, eight_digits(b)?, eight_digits(c)?, eight_digits(d)?];
        bytes.as_flattened().try_into().ok().map(Self)
    }
}

/// Reads eight hex digits side by side, each in one byte of a word.
#[inline(always)]
fn eight_digits(hex: &[u8; 8]) -> Option<[u8; 4]> {
    const EACH: u64 = u64::from_be_bytes([1; 8]);
    let text = u64::from_be_bytes(*hex);
    let letters = (text >> 6) & EACH;
    let values = ((text & (0x0f * EACH)) + 9 * letters) & (0x0f * EACH);
    // Only real digits come out the same when they are written again, in lower case.
    let above_nine = ((values + 6 * EACH) >> 4) & EACH;
    let written = values + u64::from(b'0') * EACH + u64::from(b'a' - b'0' - 10) * above_nine;
    let pairs = (values | values >> 4) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs | pairs >> 8) & 0x0000_ffff_0000_ffff;
    (written == text | letters << 5).then_some(((fours | fours >> 16) as u32).to_be_bytes())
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
