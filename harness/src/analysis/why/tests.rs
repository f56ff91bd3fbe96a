use super::*;
use crate::cases::shape_variants;
use crate::record::{Timing, Variant, testing};

/// A run of `why` in which a case takes `ns(case, pages)`, and the limit 0.1 ns a byte. The machine
/// drifts by 60% over the rounds.
pub(crate) fn modelled(line: &str, ns: impl Fn(&Case, Pages) -> Option<f64>) -> Run {
    let given: Case = line.parse().unwrap();
    let mut variants = vec![
        (Change::Given, given.clone()),
        (Change::OtherPages, given.clone()),
    ];
    variants.extend(shape_variants(&given, 1));
    let mut run = testing::run([]);
    run.settings.kind = "why".into();
    for (change, case) in variants {
        let mut row = testing::row(&case.to_string(), "mine", 1.0, 0.1 * case.work());
        (row.bytes, row.evidence.huge_share) = (case.bytes(), Some(1.0));
        if change == Change::OtherPages {
            row.key.pages = Pages::Small;
        }
        let drifting = |ns: f64| [1.0, 0.8, 1.3, 1.0, 0.9, 1.1, 1.0].map(|drift| ns * drift);
        row.timing = ns(&case, row.key.pages).and_then(|ns| Timing::new(drifting(ns).into(), 1));
        let key = row.key.clone();
        run.variants.push(Variant { change, key });
        run.rows.push(row);
    }
    run
}

/// 0.2 ns a byte, times `factor` where `is_slow`.
pub(crate) fn slowed(line: &str, factor: f64, is_slow: impl Fn(&Case) -> bool) -> Run {
    modelled(line, |case, _| {
        Some(0.2 * case.work() * if is_slow(case) { factor } else { 1.0 })
    })
}

fn causes(run: &Run) -> Vec<(Cause, f64)> {
    let diagnosis = Diagnosis::of(run).unwrap();
    let rounded = |it: &Suspect| (it.cause, (it.gain.unwrap().value * 10.0).round() / 10.0);
    diagnosis.causes().map(rounded).collect()
}

fn has_tail(case: &Case) -> bool {
    !case.src.dims()[1].is_multiple_of(16)
}

fn is_misaligned(case: &Case) -> bool {
    !case.src.strides()[0].is_multiple_of(16)
}

const RAGGED: &str = "reorder f32 1024x1001 ab ba";

#[test]
fn each_defect_is_found_alone() {
    let conflicts = |case: &Case| case.dst.strides()[1].is_multiple_of(1024);
    assert_eq!(causes(&slowed(RAGGED, 1.0, has_tail)), []);
    assert_eq!(causes(&slowed(RAGGED, 1.08, has_tail)), []);
    assert_eq!(
        causes(&slowed(RAGGED, 3.0, conflicts)),
        [(Cause::Stride, 3.0)]
    );
    assert_eq!(causes(&slowed(RAGGED, 3.0, has_tail)), [(Cause::Tail, 3.0)]);
    assert_eq!(
        causes(&slowed(RAGGED, 3.0, is_misaligned)),
        [(Cause::Alignment, 3.0)]
    );
    assert_eq!(
        causes(&slowed(RAGGED, 3.0, |case| case.bytes() > 1 << 20)),
        [(Cause::Memory, 3.0)]
    );
}

#[test]
fn a_fixed_cost_is_not_taken_for_a_gain_of_larger_variants() {
    let run = modelled("reorder f32 40x50 ab ba", |case, _| {
        Some(9600.0 + 0.2 * case.work())
    });
    let found = causes(&run);
    assert!(
        matches!(found[..], [(Cause::Overhead, 2.4..=4.1)]),
        "{found:?}"
    );
}

#[test]
fn two_defects_share_the_gap_and_leave_the_rest_unexplained() {
    let factor = |is_slow, factor| if is_slow { factor } else { 1.0 };
    let run = modelled(RAGGED, |case, _| {
        Some(0.2 * case.work() * factor(has_tail(case), 2.0) * factor(is_misaligned(case), 3.0))
    });
    assert_eq!(causes(&run), [(Cause::Alignment, 3.0), (Cause::Tail, 2.0)]);
    // From 1.2 ns a byte to 0.2, and the limit is 0.1.
    let unexplained = Diagnosis::of(&run).unwrap().unexplained().unwrap();
    assert!((unexplained - 1.0 / 11.0).abs() < 0.01, "{unexplained}");
}

#[test]
fn what_small_pages_would_lose_explains_nothing_on_huge_ones() {
    let mut run = modelled(RAGGED, |case, pages| {
        Some(case.work() * if pages == Pages::Small { 2.0 } else { 1.0 })
    });
    assert_eq!(causes(&run), [(Cause::Pages, 2.0)]);
    assert_eq!(Diagnosis::of(&run).unwrap().unexplained(), Some(1.0));
    run.rows[0].evidence.huge_share = Some(0.0);
    assert_eq!(causes(&run), []);
}

#[test]
fn without_views_tail_and_alignment_are_not_told_apart() {
    let run = modelled(RAGGED, |case, _| {
        let factor = if is_misaligned(case) { 3.0 } else { 1.0 };
        (!case.src.has_gaps()).then(|| factor * case.work())
    });
    assert_eq!(causes(&run), [(Cause::Tail, 3.0), (Cause::Alignment, 3.0)]);
    let diagnosis = Diagnosis::of(&run).unwrap();
    assert!(
        diagnosis
            .causes()
            .all(|it| it.caveat == Some(Caveat::TailOrAlignment))
    );
}

#[test]
fn a_gain_within_the_noise_is_neither_found_nor_ruled_out() {
    let mut run = slowed(RAGGED, 3.0, has_tail);
    let open = |run: &Run| {
        let suspects = Diagnosis::of(run).unwrap().suspects.into_iter();
        Vec::from_iter(suspects.filter(Suspect::is_open).map(|it| it.cause))
    };
    assert_eq!(open(&run), []);
    let whole = run
        .variants
        .iter()
        .position(|it| it.change == Change::WholeVectors);
    run.rows[whole.unwrap()].timing.as_mut().unwrap().samples_ns[0] *= 5.0;
    assert!(causes(&run).iter().all(|(cause, _)| *cause != Cause::Tail));
    assert_eq!(open(&run), [Cause::Tail]);
}
