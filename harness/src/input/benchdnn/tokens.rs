//! A batch file as benchdnn's own reader splits it.

pub(super) struct Token {
    pub(super) line: u64,
    pub(super) text: String,
}

pub(super) fn tokens(text: &str) -> impl Iterator<Item = Token> + '_ {
    let mut words = (1..).zip(text.lines()).flat_map(words).peekable();
    std::iter::from_fn(move || {
        let (line, first) = words.find(|&(_, word)| word != "\\")?;
        let mut text = first.to_owned();
        loop {
            if text.ends_with('\\') {
                text.pop();
            } else {
                // A `\` on its own continues a list; between whole options it only ends the line,
                // as in a command pasted from a shell.
                let is_continued = words.next_if(|&(_, word)| word == "\\").is_some();
                let is_list = text.ends_with([',', '+', '='])
                    || words
                        .peek()
                        .is_some_and(|(_, next)| next.starts_with([',', '+']));
                let is_option = words.peek().is_some_and(|(_, next)| next.starts_with("--"));
                if !is_continued || !is_list || is_option {
                    break;
                }
            }
            match words.next() {
                Some((_, word)) => text += word,
                None => break,
            }
        }
        Some(Token { line, text })
    })
}

fn words((number, line): (u64, &str)) -> impl Iterator<Item = (u64, &str)> {
    let words = line.split_whitespace().take_while(|w| !w.starts_with('#'));
    words.map(move |word| (number, word))
}
