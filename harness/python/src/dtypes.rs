//! Element types as the buffer protocol and DLPack name them.

use layoutbench_layouts::DType;

/// The order of the bytes in each number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ByteOrder {
    Native,
    Swapped,
}

/// Reads a format of the `struct` module, which must agree with the size of an item.
pub(crate) fn from_format(format: &[u8], item_bytes: usize) -> Result<(DType, ByteOrder), String> {
    let native = if cfg!(target_endian = "little") {
        "@=<"
    } else {
        "@=>!"
    };
    let (is_native, letters) = match format {
        [order @ (b'@' | b'=' | b'<' | b'>' | b'!'), letters @ ..] => {
            (native.as_bytes().contains(order), letters)
        }
        letters => (true, letters),
    };
    let code = match (letters, item_bytes) {
        // The widths of `l` and `n` depend on the system.
        (b"b", 1) | (b"h", 2) | (b"i", 4) | (b"q", 8) | (b"l" | b"n", 4 | 8) => Some(INT),
        (b"B" | b"c", 1) | (b"H", 2) | (b"I", 4) | (b"Q", 8) | (b"L" | b"N", 4 | 8) => Some(UINT),
        (b"e", 2) | (b"f", 4) | (b"d", 8) => Some(FLOAT),
        (b"Zf" | b"F", 8) | (b"Zd" | b"D", 16) => Some(COMPLEX),
        (b"?", 1) => Some(BOOL),
        _ => None,
    };
    match code.and_then(|code| from_dlpack(code, item_bytes * 8)) {
        Some(dtype) if is_native || item_bytes == 1 => Ok((dtype, ByteOrder::Native)),
        Some(dtype) => Ok((dtype, ByteOrder::Swapped)),
        None => Err(format!(
            "its elements, of format '{}' and {item_bytes} bytes, are not numbers of a supported type",
            format.escape_ascii()
        )),
    }
}

/// Turns elements of one byte order into the other.
pub(crate) fn swap_bytes(dtype: DType, elements: &mut [u8]) {
    fn swap<const SIZE: usize>(numbers: &mut [u8]) {
        (numbers.as_chunks_mut::<SIZE>().0.iter_mut()).for_each(|number| number.reverse());
    }
    match (dtype, dtype.size()) {
        (_, 2) => swap::<2>(elements),
        (_, 4) | (DType::C64, _) => swap::<4>(elements),
        _ => swap::<8>(elements),
    }
}

const INT: u8 = 0;
const UINT: u8 = 1;
const FLOAT: u8 = 2;
const BFLOAT: u8 = 4;
pub(crate) const COMPLEX: u8 = 5;
const BOOL: u8 = 6;

/// `code` is a `DLDataTypeCode`.
pub(crate) fn from_dlpack(code: u8, bits: usize) -> Option<DType> {
    Some(match (code, bits) {
        (INT, 8) => DType::S8,
        (INT, 16) => DType::S16,
        (INT, 32) => DType::S32,
        (INT, 64) => DType::S64,
        (UINT, 8) => DType::U8,
        (UINT, 16) => DType::U16,
        (UINT, 32) => DType::U32,
        (UINT, 64) => DType::U64,
        (FLOAT, 16) => DType::F16,
        (FLOAT, 32) => DType::F32,
        (FLOAT, 64) => DType::F64,
        (BFLOAT, 16) => DType::Bf16,
        (COMPLEX, 64) => DType::C64,
        (COMPLEX, 128) => DType::C128,
        (BOOL, 8) => DType::Bool,
        (7, 8) => DType::F8E3M4,
        (8, 8) => DType::F8E4M3Ieee,
        (9, 8) => DType::F8E4M3B11Fnuz,
        (10, 8) => DType::F8E4M3,
        (11, 8) => DType::F8E4M3Fnuz,
        (12, 8) => DType::F8E5M2,
        (13, 8) => DType::F8E5M2Fnuz,
        (14, 8) => DType::E8M0,
        _ => return None,
    })
}
