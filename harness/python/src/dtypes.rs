//! Element types as the buffer protocol and DLPack name them.

use layoutbench_layouts::DType;

/// Reads a format of the `struct` module. The width of `l` depends on the system, so sizes come
/// from the buffer.
pub(crate) fn from_format(format: &[u8], item_bytes: usize) -> Result<DType, String> {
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
    let code = match letters {
        b"b" | b"h" | b"i" | b"l" | b"q" | b"n" => Some(INT),
        b"B" | b"H" | b"I" | b"L" | b"Q" | b"N" | b"c" => Some(UINT),
        b"e" | b"f" | b"d" => Some(FLOAT),
        b"Zf" | b"Zd" | b"F" | b"D" => Some(COMPLEX),
        b"?" => Some(BOOL),
        _ => None,
    };
    match code.and_then(|code| from_dlpack(code, item_bytes.saturating_mul(8))) {
        Some(dtype) if is_native || item_bytes == 1 => Ok(dtype),
        Some(_) => Err("its bytes are not in this machine's order; swap them with \
                        `a.astype(a.dtype.newbyteorder('='))`"
            .into()),
        None => Err(format!(
            "its elements, of format '{}', are not numbers of a supported type",
            format.escape_ascii()
        )),
    }
}

const INT: u8 = 0;
const UINT: u8 = 1;
const FLOAT: u8 = 2;
const BFLOAT: u8 = 4;
const COMPLEX: u8 = 5;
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
        (9, 8) => DType::F8E4M3B11Fnuz,
        (10, 8) => DType::F8E4M3,
        (11, 8) => DType::F8E4M3Fnuz,
        (12, 8) => DType::F8E5M2,
        (13, 8) => DType::F8E5M2Fnuz,
        (14, 8) => DType::E8M0,
        _ => return None,
    })
}
