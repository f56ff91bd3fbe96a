//! What a conversion does to each element besides moving it.

use layoutbench_layouts::DType;

#[derive(Debug)]
pub struct Cast {
    pub from: DType,
    pub to: DType,
    pub has_arithmetic: bool,
    /// The scale and the shift. One without values changes nothing.
    pub values: [Values; 2],
}

/// Numbers in the precision that a conversion computes in.
#[derive(Debug)]
pub enum Values {
    F32(Vec<f32>),
    F64(Vec<f64>),
}

impl Cast {
    pub fn new<T: Copy + Into<f64>>(
        [from, to]: [DType; 2],
        has_arithmetic: bool,
        values: [&[T]; 2],
    ) -> Self {
        let keep = |values: &[T]| {
            // Kernels count on a NaN among them having no payload.
            let all = (values.iter().map(|&value| value.into()))
                .map(|value: f64| if value.is_nan() { f64::NAN } else { value });
            match from.bits().max(to.bits()) {
                64 => Values::F64(all.collect()),
                _ => Values::F32(all.map(|value| value as f32).collect()),
            }
        };
        Self {
            from,
            to,
            has_arithmetic,
            values: values.map(keep),
        }
    }

    pub fn has_shift(&self) -> bool {
        self.values[1].len() > 0
    }

    pub fn moves_bits(&self) -> bool {
        self.from == self.to && !self.has_arithmetic
    }
}

impl Values {
    pub fn len(&self) -> usize {
        match self {
            Self::F32(values) => values.len(),
            Self::F64(values) => values.len(),
        }
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<f64> {
        match self {
            Self::F32(values) => values.get(index).map(|&value| value.into()),
            Self::F64(values) => values.get(index).copied(),
        }
    }
}
