//! Splits text at white space, keeping strings whole and dropping comments.

use crate::Error;

pub struct Token<'a> {
    pub text: &'a str,
    pub line: usize,
}

pub fn split(text: &str) -> Result<Vec<Token<'_>>, Error> {
    let (mut tokens, mut rest, mut line) = (Vec::new(), text, 1);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            ';' => rest.find(['\n', '\r']).unwrap_or(rest.len()),
            '"' => string_length(rest).ok_or_else(|| Error { line, cause: "a string has no end".into() })?,
            _ if first.is_whitespace() || first == '=' => first.len_utf8(),
            _ => rest.find(|c: char| c.is_whitespace() || c == ';' || c == '=').unwrap_or(rest.len()),
        };
        let (text, after) = rest.split_at(length);
        if first != ';' && !first.is_whitespace() {
            tokens.push(Token { text, line });
        }
        line += text.matches('\n').count() + usize::from(first == '\r' && !after.starts_with('\n'));
        rest = after;
    }
    Ok(tokens)
}

fn string_length(text: &str) -> Option<usize> {
    let mut escaped = true;
    let is_last = |byte| {
        let closes = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        closes
    };
    text.bytes().position(is_last).map(|last| last + 1)
}
