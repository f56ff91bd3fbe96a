//! Planning by measurement, and saved choices.

use layoutbench_kernels::{Effort, Isa, Options, Plan, Wisdom};
use layoutbench_layouts::{Conversion, DType, Descriptor, HostBuffer, parse_dims, reference};

use crate::strategies::noise;

fn layouts() -> (Descriptor, Descriptor) {
    let from = Descriptor::new(DType::F32, &[2, 19, 20, 26], "abcd").unwrap();
    (from.clone(), from.with_layout("acdb").unwrap())
}

fn plan(options: &Options) -> Plan {
    let (from, to) = layouts();
    Plan::reorder(&from, &to, options).unwrap()
}

/// The text of wisdom whose one choice is not the estimate's, and that choice.
fn saved() -> (String, String) {
    let estimated = plan(&Options::default().with_wisdom(&Wisdom::default()));
    let other = estimated.runners_up().next().unwrap();
    let mut wisdom = Wisdom::default();
    wisdom.insert(&other);
    (wisdom.to_string(), other.recipe())
}

fn plan_with(text: &str) -> Plan {
    plan(&Options::default().with_wisdom(&text.parse().unwrap()))
}

#[test]
fn measured_plans_and_the_one_call_front_write_the_right_bytes() {
    let (from, to) = layouts();
    let mut src = HostBuffer::new(from.clone()).unwrap();
    src.data_mut().copy_from_slice(&noise(from.byte_size(), 1));
    let mut expected = vec![0; to.byte_size()];
    reference::reorder(&from, src.data(), &to, &mut expected).unwrap();
    for read_next in [false, true] {
        let options = Options::default().with_effort(Effort::Measure);
        let mut dst = vec![0; to.byte_size()];
        plan(&options.with_read_next(read_next))
            .run(src.data(), &mut dst)
            .unwrap();
        assert!(dst == expected);
    }
    let mut dst = HostBuffer::new(to).unwrap();
    layoutbench_kernels::reorder(&src, &mut dst).unwrap();
    assert!(dst.data() == expected);
}

#[test]
fn what_cannot_be_timed_keeps_the_estimate() {
    let measure = Options::default().with_effort(Effort::Measure);
    for (dims, layout) in [
        ([0, 4], "ab"),
        ([70, 70], "strides:67108864x1"),
        ([1 << 30; 2], "ab"),
    ] {
        let from = Descriptor::new(DType::U8, &dims, layout).unwrap();
        let plan =
            |options: &Options| Plan::reorder(&from, &from.with_layout("ba").unwrap(), options);
        assert_eq!(
            plan(&measure).unwrap().recipe(),
            plan(&Options::default()).unwrap().recipe()
        );
    }
}

#[test]
fn a_saved_choice_serves_its_own_case_options_and_cpu() {
    let (text, recipe) = saved();
    let wisdom: Wisdom = text.parse().unwrap();
    assert_eq!((wisdom.usable(), wisdom.note()), (1, None));
    let options = Options::default().with_wisdom(&wisdom);
    assert_eq!(plan(&options).recipe(), recipe);
    assert_eq!(
        plan(&options.clone().with_effort(Effort::Measure)).recipe(),
        recipe
    );
    assert!(!plan(&options.clone().with_read_next(true)).is_from_wisdom());
    assert!(!plan(&options.with_threads(999)).is_from_wisdom());

    let foreign = text.replace("cpu ", "cpu another ");
    assert!(!plan_with(&foreign).is_from_wisdom());
    assert!(
        foreign
            .parse::<Wisdom>()
            .unwrap()
            .note()
            .unwrap()
            .contains("1 for \"another")
    );
    assert_eq!(plan_with(&(foreign + &text)).recipe(), recipe);
}

#[test]
fn every_choice_in_a_file_of_version_1_is_kept_and_used() {
    let stored = include_str!("../fixtures/version-1.wisdom");
    assert_eq!(stored.parse::<Wisdom>().unwrap().to_string(), stored);
    if !Isa::Avx2.is_available() {
        return;
    }
    let cpu = |text: &str| {
        text.lines()
            .find(|line| line.starts_with("cpu "))
            .unwrap()
            .to_owned()
    };
    let wisdom = stored
        .replace(&cpu(stored), &cpu(&saved().0))
        .parse()
        .unwrap();
    let options = Options::default()
        .with_isa(Isa::Avx2)
        .with_threads(1)
        .with_wisdom(&wisdom);
    for (case, recipe) in stored
        .lines()
        .filter_map(|line| line.split_once(" | avx2 threads=1 => "))
    {
        let layout = |dtype: &str, dims, tag| {
            Descriptor::new(dtype.parse().unwrap(), &parse_dims(dims).unwrap(), tag).unwrap()
        };
        let plan = match case.split(' ').collect::<Vec<_>>()[..] {
            ["copy", dtype, dims, tag] => Plan::copy(&layout(dtype, dims, tag), &options),
            ["zero-pad", dtype, dims, tag] => Plan::zero_pad(&layout(dtype, dims, tag), &options),
            ["reorder", dtype, dims, from, to] => Plan::reorder(
                &layout(dtype, dims, from),
                &layout(dtype, dims, to),
                &options,
            ),
            [
                "convert",
                from_type,
                to_type,
                dims,
                from,
                to,
                ref words @ ..,
            ] => {
                let (from, to) = (layout(from_type, dims, from), layout(to_type, dims, to));
                let conversion = Conversion::parse(words, from.dims()).unwrap();
                let scale = vec![0.5; conversion.scale_len()];
                Plan::convert(&from, &to, &conversion, &scale, &[], &options)
            }
            _ => panic!("{case}"),
        };
        let plan = plan.unwrap();
        assert!(plan.is_from_wisdom(), "{case}");
        let kept = match case.starts_with("convert") {
            true => recipe.split(';').next().unwrap(),
            false => recipe,
        };
        assert!(plan.recipe().starts_with(kept), "{case}: {}", plan.recipe());
    }
}

#[test]
fn wisdom_reads_as_editors_save_it_and_names_the_line_that_is_damaged() {
    let (text, recipe) = saved();
    for text in [
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        text.replace(' ', " \t"),
        format!("\u{feff}# ours\n{}", text.trim_end()),
    ] {
        assert_eq!(plan_with(&text).recipe(), recipe, "{text:?}");
    }
    for unsuitable in [
        text.replace("; ", "; fft "),
        text.replace("=> threads=1", "=> threads=4000"),
    ] {
        assert!(!plan_with(&unsuitable).is_from_wisdom());
    }
    for (text, start) in [
        (String::new(), "line 1: it must start"),
        (text.replace("wisdom 1", "wisdom 2"), "line 1: this release"),
        (text.replace("cpu ", "# "), "line 4: a line `cpu"),
        (text.replace("=>", ""), "line 4: expected"),
        (
            text.replace("=> threads=1", "=> threads=0"),
            "line 4: expected",
        ),
    ] {
        let error = text.parse::<Wisdom>().unwrap_err().to_string();
        assert!(error.starts_with(start), "{error}");
    }
}
