//! benchdnn's command lines as they are pasted from a shell, and the `__REPRO:` lines it prints.

/// The arguments on a line that runs benchdnn, whatever comes before the program.
pub(super) fn arguments(line: &str) -> Option<&str> {
    let line = line.trim_start();
    // A prompt may end with `#` too, but a line that starts with one is a comment.
    if line.starts_with('#') {
        return None;
    }
    ["benchdnn", "benchdnn.exe", "__REPRO:"]
        .into_iter()
        .find_map(|program| {
            let mut after = line
                .match_indices(program)
                .map(|(at, _)| &line[at + program.len()..]);
            after.find(|rest| {
                let next = rest.trim_start();
                next.len() < rest.len()
                    && (next.starts_with("--") || next.starts_with("-v") || next == "\\")
            })
        })
}

/// `text` as a batch file with the same line numbers. If it holds commands, the prose and the
/// output around them are dropped.
pub(super) fn as_batch(text: String) -> String {
    let is_command = |line: &str| !line.trim_start().starts_with("--") && arguments(line).is_some();
    if !text.lines().any(is_command) {
        return text;
    }
    let mut batch = String::new();
    let mut is_continued = false;
    for line in text.lines() {
        let kept = match arguments(line).filter(|_| is_command(line)) {
            Some(arguments) => {
                batch += "--reset ";
                arguments
            }
            None if is_continued || super::starts_batch(line.trim()) => line,
            None => "",
        };
        let is_shell = |word: &&str| {
            word.trim_start_matches(['1', '2'])
                .starts_with(['|', '>', '<', '&', ';'])
        };
        let words = kept
            .split('`')
            .next()
            .unwrap_or_default()
            .split_whitespace();
        for word in words.take_while(|word| !is_shell(word)) {
            batch += word.trim_end_matches(';');
            batch.push(' ');
        }
        is_continued = batch.ends_with("\\ ");
        batch.push('\n');
    }
    batch
}
