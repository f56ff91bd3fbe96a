//! Quantities as people read them: three significant digits and a unit.

const TIME_UNITS: [&str; 4] = ["ns", "us", "ms", "s"];

/// `12.3`, `123`, `1234`, `0.0123`.
pub fn number(value: f64) -> String {
    if value == 0.0 || !value.is_finite() {
        return value.to_string();
    }
    // 9.996 rounds to 10.0, and so has the decimals of that.
    let magnitude = (value.abs() * 1.0005).log10().floor();
    format!("{value:.*}", (2.0 - magnitude).clamp(0.0, 9.0) as usize)
}

/// [`number`] without the zeros that end its fraction.
pub fn short_number(value: f64) -> String {
    let text = number(value);
    if text.contains('.') {
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    } else {
        text
    }
}

/// `512 B`, `1.5 MiB`.
pub fn bytes(count: u64) -> String {
    let units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let (value, unit) = scaled(count as f64, 1024.0, &units);
    format!("{} {unit}", short_number(value))
}

/// `850 ns`, `12.3 us`, `1.50 s`.
pub fn time(nanoseconds: f64) -> String {
    let (value, unit) = scaled(nanoseconds, 1000.0, &TIME_UNITS);
    format!("{} {unit}", number(value))
}

/// [`time`] without the zeros that end its fraction.
pub fn short_time(nanoseconds: f64) -> String {
    let (value, unit) = scaled(nanoseconds, 1000.0, &TIME_UNITS);
    format!("{} {unit}", short_number(value))
}

/// `12.3 GB/s`.
pub fn gbps(rate: f64) -> String {
    format!("{} GB/s", number(rate))
}

/// `65%` for 0.65, and `2.5%` for 0.025.
pub fn percent(fraction: f64) -> String {
    let decimals = usize::from(fraction != 0.0 && fraction.abs() < 0.0995);
    format!("{:.decimals$}%", fraction * 100.0)
}

/// [`percent`] for a part that must not read as nothing, or as all, unless it is.
pub fn share(fraction: f64) -> String {
    match fraction {
        _ if fraction > 0.0 && fraction < 0.0005 => "under 0.1%".to_owned(),
        0.995..1.0 => "over 99%".to_owned(),
        _ => percent(fraction),
    }
}

/// `+6.0%` for a ratio of 1.06.
pub fn change(ratio: f64) -> String {
    // Adding zero turns -0.0 into 0.0.
    format!("{:+.1}%", ((ratio - 1.0) * 1000.0).round() / 10.0 + 0.0)
}

/// `3.20x`.
pub fn factor(ratio: f64) -> String {
    format!("{}x", number(ratio))
}

/// A speed-up in a table: `3.20x`, or `1.60x slower` for 0.625.
pub fn gain(ratio: f64) -> String {
    match ratio {
        ..0.995 => format!("{} slower", factor(ratio.recip())),
        ..1.0 => factor(1.0),
        _ => factor(ratio),
    }
}

/// A speed-up in a sentence: `3.20x as fast`, or `1.60x slower`.
pub fn speed(ratio: f64) -> String {
    gain(ratio) + if ratio < 0.995 { "" } else { " as fast" }
}

/// `3.20x as fast as OTHER`, or `1.60x slower than OTHER`.
pub fn speed_against(ratio: f64, other: &str) -> String {
    let link = if ratio < 0.995 { "than" } else { "as" };
    format!("{} {link} {other}", speed(ratio))
}

/// `1 thread`, `2 threads`.
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `0-3 8 10-11` for a list of CPUs.
pub fn ranges(numbers: &[usize]) -> String {
    let runs = numbers.chunk_by(|a, b| a.checked_add(1) == Some(*b));
    let ranges = runs.map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    ranges.collect::<Vec<_>>().join(" ")
}

/// Rounded for files that programs read: far finer than any measurement, and short.
pub fn seven_digits(value: f64) -> f64 {
    format!("{value:.6e}").parse().unwrap_or(value)
}

fn scaled<'a>(mut value: f64, step: f64, units: &[&'a str]) -> (f64, &'a str) {
    let mut index = 0;
    while value.abs() >= step - 0.5 && index + 1 < units.len() {
        value /= step;
        index += 1;
    }
    (value, units[index])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_keep_three_digits() {
        for (text, expected) in [
            (bytes(0), "0 B"),
            (bytes(1000), "1000 B"),
            (bytes(3 << 19), "1.5 MiB"),
            (bytes(u64::MAX), "16 EiB"),
            (time(850.4), "850 ns"),
            (time(999.7), "1.00 us"),
            (time(9_996.0), "10.0 us"),
            (time(2.5e12), "2500 s"),
            (percent(0.654), "65%"),
            (percent(0.025), "2.5%"),
            (change(1.06), "+6.0%"),
            (change(0.9999), "+0.0%"),
            (ranges(&[0, 1, 2, 8, 10, 11]), "0-2 8 10-11"),
            (factor(3.2), "3.20x"),
            (speed(0.998), "1.00x as fast"),
            (speed_against(0.625, "it"), "1.60x slower than it"),
        ] {
            assert_eq!(text, expected);
        }
    }
}
