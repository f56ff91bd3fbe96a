//! HLO's tokens: names, strings, comments and anything in brackets.

use layoutbench_layouts::logical::Shape;

use super::ParseError;

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    /// Starts at a token, or is empty.
    rest: &'a str,
    pub(super) line: u64,
    /// The line on which the last token ended.
    pub(super) previous_line: u64,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a str, line: u64) -> Self {
        let mut cursor = Self {
            rest: text,
            line,
            previous_line: line,
        };
        cursor.take(0);
        cursor
    }

    pub(super) fn starts_with(&self, text: &str) -> bool {
        self.rest.starts_with(text)
    }

    pub(super) fn rest(&self) -> &'a str {
        self.rest
    }

    pub(super) fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    pub(super) fn error(&self, cause: impl Into<String>) -> ParseError {
        ParseError {
            line: if self.rest.is_empty() {
                self.previous_line
            } else {
                self.line
            },
            cause: cause.into(),
        }
    }

    pub(super) fn expected(&self, what: &str) -> ParseError {
        self.error(match self.rest.split_whitespace().next() {
            Some(found) => format!("expected {what}, found `{found:.40}`"),
            None => format!("expected {what}, but the module is cut off"),
        })
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        let found = self.starts_with(token);
        if found {
            self.take(token.len());
        }
        found
    }

    pub(super) fn expect(&mut self, token: &str) -> Result<(), ParseError> {
        if self.eat(token) {
            return Ok(());
        }
        Err(self.expected(&format!("`{token}`")))
    }

    /// Takes `keyword` if it is a whole name.
    pub(super) fn eat_keyword(&mut self, keyword: &str) -> bool {
        let after = self.rest.strip_prefix(keyword);
        after.is_some_and(|after| !after.starts_with(is_in_name)) && self.eat(keyword)
    }

    /// A name, without its `%`.
    pub(super) fn name(&mut self) -> Result<&'a str, ParseError> {
        let start = usize::from(self.starts_with("%"));
        let name = &self.rest[start..];
        match name.find(|c| !is_in_name(c)).unwrap_or(name.len()) {
            0 => Err(self.expected("a name")),
            length => Ok(&self.take(start + length)[start..]),
        }
    }

    /// Whether the next token is a shape rather than a name.
    pub(super) fn at_shape(&self) -> bool {
        self.rest
            .trim_start_matches(is_in_name)
            .starts_with(['[', '('])
    }

    pub(super) fn shape(&mut self) -> Result<Shape, ParseError> {
        let (shape, rest) =
            Shape::parse_prefix(self.rest).map_err(|e| self.error(e.to_string()))?;
        self.take(self.rest.len() - rest.len());
        Ok(shape)
    }

    /// Text up to white space, a comma or a closing bracket that is outside all brackets and
    /// strings.
    pub(super) fn value(&mut self) -> Result<&'a str, ParseError> {
        self.balanced(|byte| byte == b',' || byte.is_ascii_whitespace())
    }

    /// The inside of a pair of parentheses.
    pub(super) fn parenthesised(&mut self) -> Result<&'a str, ParseError> {
        self.expect("(")?;
        let inside = self.balanced(|_| false)?;
        self.expect(")")?;
        Ok(inside)
    }

    fn balanced(&mut self, ends: impl Fn(u8) -> bool) -> Result<&'a str, ParseError> {
        let bytes = self.rest.as_bytes();
        let (mut at, mut depth, mut in_string) = (0, 0usize, false);
        while let Some(&byte) = bytes.get(at) {
            match byte {
                b'\\' if in_string => at += 1,
                b'"' => in_string = !in_string,
                _ if in_string => {}
                b'(' | b'[' | b'{' => depth += 1,
                b')' | b']' | b'}' if depth == 0 => break,
                b')' | b']' | b'}' => depth -= 1,
                _ if depth == 0 && ends(byte) => break,
                _ => {}
            }
            at += 1;
        }
        if depth > 0 || in_string {
            return Err(self.error("a bracket or a string is not closed; is the module cut off?"));
        }
        Ok(self.take(at))
    }

    /// Takes `length` bytes, and the white space and comments after them.
    fn take(&mut self, length: usize) -> &'a str {
        let line_ends = |text: &str| memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64;
        let (token, after) = self.rest.split_at(length);
        let mut rest = after.trim_start();
        while let Some(end) = [("/*", "*/"), ("//", "\n")]
            .into_iter()
            .find_map(|(start, end)| rest.starts_with(start).then_some(end))
        {
            let after_comment = rest[2..].split_once(end);
            rest = after_comment.map_or("", |(_, rest)| rest.trim_start());
        }
        self.previous_line = self.line + line_ends(token);
        self.line = self.previous_line + line_ends(&after[..after.len() - rest.len()]);
        self.rest = rest;
        token
    }
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-')
}
