//! The values of a case's scale and shift, which every engine and the reference share.

use std::cell::RefCell;
use std::sync::Arc;

use layoutbench_layouts::Conversion;

use crate::cases::{Case, Given, Op};

/// Each list is row-major over its shape, and empty if the case has no such term.
///
/// A shift is what a quantized model would have, so that peers which only know zero points can
/// give the same bits.
#[derive(Default)]
pub(crate) struct Terms {
    pub scale: Vec<f32>,
    pub shift: Vec<f32>,
    /// The shift again, where integers say the same.
    pub zero_points: Option<ZeroPoints>,
}

pub(crate) enum ZeroPoints {
    /// `(src - zero_point) * scale`
    Source(Vec<i32>),
    /// `src * scale + zero_point`
    Destination(Vec<i32>),
}

impl Terms {
    /// The thread's last result is kept, so that planning is not charged with making the values.
    pub fn of(case: &Case) -> Arc<Self> {
        thread_local!(static LAST: RefCell<Option<(Case, Arc<Terms>)>> = const { RefCell::new(None) });
        LAST.with_borrow_mut(|last| {
            last.take_if(|(known, _)| known != case);
            let make = || match (&case.given, case.op) {
                (Some(given), _) => Self::of_caller(given),
                (_, Op::Bias) => Self::of_bias(case.src.dims()[1]),
                _ => Self::of_conversion(case),
            };
            last.get_or_insert_with(|| (case.clone(), Arc::new(make())))
                .1
                .clone()
        })
    }

    /// The conversion that does what a case of `bias` does.
    pub fn bias_conversion(case: &Case) -> Conversion {
        Conversion::parse(&["scale=channel", "shift=channel"], case.dst.dims())
            .expect("a bias has channels")
    }

    fn of_caller(given: &Given) -> Self {
        let rounded = |values: &Vec<f64>| values.iter().map(|&value| value as f32).collect();
        let [scale, shift] = given.scale_and_shift.each_ref().map(rounded);
        Self {
            scale,
            shift,
            zero_points: None,
        }
    }

    /// The scales are powers of two, so a fused multiply-add gives the same bits as two steps.
    fn of_bias(channels: usize) -> Self {
        const SCALES: [f32; 7] = [2.0, -0.5, 4.0, 0.25, -2.0, 0.5, -4.0];
        let term = |channel: usize| (SCALES[channel % 7], (channel % 251 + 1) as f32 / 8.0);
        let (scale, shift) = (0..channels).map(term).unzip();
        Self {
            scale,
            shift,
            zero_points: None,
        }
    }

    fn of_conversion(case: &Case) -> Self {
        let (from, to, conversion) = (case.src.dtype(), case.dst.dtype(), &case.conversion);
        // Eight bits times a 16-bit integer is exact, whichever side of it a zero point is on.
        let steps = if from.is_integer() {
            256.0
        } else {
            (1 << 24) as f64
        };
        let scale_at = |index| (((0.5 + 0.45 * spread(index)) * steps).round() / steps) as f32;
        let scale = Vec::from_iter((0..conversion.scale_len()).map(scale_at));
        let highest = if from.bits().min(to.bits()) == 4 {
            3.0
        } else {
            31.0
        };
        let offsets = (0..conversion.shift_len()).map(|index| 1.0 + highest * spread(index + 7));
        let points = Vec::from_iter(offsets.clone().map(|offset| offset as i32));
        let whole = |sign: i32| Vec::from_iter(points.iter().map(|&point| (sign * point) as f32));

        let (shift, zero_points) = if points.is_empty() {
            (Vec::new(), None)
        } else if to.is_integer() {
            (whole(1), Some(ZeroPoints::Destination(points)))
        } else if let Some(scales) = scale_of_each_shift(case, &scale).filter(|_| from.is_integer())
        {
            let shift = whole(-1)
                .into_iter()
                .zip(scales)
                .map(|(point, scale)| point * scale);
            (
                shift.collect(),
                (from.bits() <= 16).then_some(ZeroPoints::Source(points)),
            )
        } else {
            (offsets.map(|offset| offset as f32).collect(), None)
        };
        Self {
            scale,
            shift,
            zero_points,
        }
    }
}

/// From 0 to 1, far from its neighbours and never repeating: multiples of the golden ratio.
fn spread(index: usize) -> f64 {
    ((index + 1) as f64 * 0.618_033_988_749_895).fract()
}

/// `None` if some value of the shift goes with several of the scale.
fn scale_of_each_shift(case: &Case, scale: &[f32]) -> Option<Vec<f32>> {
    let shift_dims = case.conversion.shift_dims(case.dst.rank())?;
    let Some(scale_dims) = case.conversion.scale_dims(case.dst.rank()) else {
        return Some(vec![1.0; case.conversion.shift_len()]);
    };
    let mut indices = vec![0];
    for (shifts, scales) in shift_dims.into_iter().zip(scale_dims) {
        if !shifts.is_multiple_of(scales) {
            return None;
        }
        let along =
            |outer| (0..shifts).map(move |index| outer * scales + index / (shifts / scales));
        indices = indices.into_iter().flat_map(along).collect();
    }
    Some(indices.into_iter().map(|index| scale[index]).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shift_and_its_source_zero_points_give_the_same_bits() {
        let terms = Terms::of(
            &"convert u8 f32 4x6 ab ab scale=2x1 shift=4x3"
                .parse()
                .unwrap(),
        );
        let Some(ZeroPoints::Source(points)) = &terms.zero_points else {
            panic!("a scale for each shift")
        };
        assert_ne!(terms.scale[0], terms.scale[1]);
        for (index, (point, shift)) in points.iter().zip(&terms.shift).enumerate() {
            let scale = terms.scale[index / 6];
            for value in 0..256 {
                let (ours, theirs) = (value as f32 * scale + shift, (value - point) as f32 * scale);
                assert_eq!(ours.to_bits(), theirs.to_bits());
            }
        }
        let crossed = Terms::of(
            &"convert u8 f32 4x6 ab ab scale=4x1 shift=1x6"
                .parse()
                .unwrap(),
        );
        assert!(crossed.zero_points.is_none() && crossed.shift.len() == 6);
    }
}
