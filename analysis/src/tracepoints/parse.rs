//! Parses a print format: a C string, and the C expressions that it prints.

use super::format::{Field, size_of_type};

/// Bounds the stack that parsing, evaluating and dropping take. The kernel's go to about 40.
const MAX_DEPTH: usize = 128;
/// From the loosest to the tightest.
const BINARY: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];
const PUNCTUATION: &str = "-> || && == != <= >= << >> | ^ & < > + - * / % ! ~ ? : , ( ) [ ] { }";

pub(super) struct Print {
    pub template: Vec<u8>,
    pub arguments: Vec<Expr>,
}

pub(super) enum Expr {
    Number(u64),
    Text(Vec<u8>),
    /// A name that only the kernel knows, such as an enumerator that it left unexpanded.
    Unknown,
    /// By its place among the format's fields.
    Field(usize),
    Element(usize, Box<Expr>),
    Unary(&'static str, Box<Expr>),
    /// To a type of this many bytes.
    Cast(usize, Box<Expr>),
    /// Operators applied from left to right. A list, so that a long sum is not a deep tree.
    Chain(Box<Expr>, Vec<(&'static str, Expr)>),
    Choice(Box<[Expr; 3]>),
    /// `{ value, "name" }`
    Braces(Vec<Expr>),
    Call(Helper, Vec<Expr>),
}

/// The kernel's macros for print formats.
#[derive(Clone, Copy)]
pub(super) enum Helper {
    /// Gives its first argument.
    Same,
    Length,
    Bitmask,
    Flags,
    Symbolic,
    /// With this between the bytes.
    Hex(&'static str),
    Array,
}

impl Helper {
    fn named(name: &str) -> Option<Self> {
        Some(match name.replacen("__get_rel_", "__get_", 1).trim_end_matches("_u64") {
            "__get_str" | "__get_dynamic_array" | "__builtin_expect" => Self::Same,
            "__get_dynamic_array_len" => Self::Length,
            "__get_bitmask" | "__get_cpumask" => Self::Bitmask,
            "__print_flags" => Self::Flags,
            "__print_symbolic" => Self::Symbolic,
            "__print_hex" => Self::Hex(" "),
            "__print_hex_str" => Self::Hex(""),
            "__print_array" => Self::Array,
            _ => return None,
        })
    }
}

#[derive(Clone, PartialEq, Eq)]
enum Token<'a> {
    Number(u64),
    Text(Vec<u8>),
    Word(&'a str),
    Sign(&'static str),
}

pub(super) fn print_format(text: &str, fields: &[Field]) -> Result<Print, String> {
    let tokens = tokens(text)?;
    let mut parser = Parser { rest: &tokens, fields, depth: 0 };
    let mut all = parser.list()?.into_iter();
    match (all.next(), parser.rest) {
        (Some(Expr::Text(template)), []) => Ok(Print { template, arguments: all.collect() }),
        _ => Err(parser.unexpected()),
    }
}

fn tokens(mut text: &str) -> Result<Vec<Token<'_>>, String> {
    let mut all = Vec::new();
    loop {
        text = text.trim_start();
        let Some(first) = text.chars().next() else { return Ok(all) };
        let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let (word, rest) = text.split_at(text.find(|c| !is_in_word(c)).unwrap_or(text.len()));
        let token = if first == '"' || first == '\'' {
            let bytes = quoted(&mut text, first).ok_or("is cut short in a string")?;
            let code = bytes.first().copied().unwrap_or(0).into();
            if first == '"' { Token::Text(bytes) } else { Token::Number(code) }
        } else if word.is_empty() {
            let sign = PUNCTUATION.split(' ').find(|sign| text.starts_with(sign));
            let sign = sign.ok_or_else(|| format!("has an unexpected `{first}`"))?;
            text = &text[sign.len()..];
            Token::Sign(sign)
        } else {
            text = rest;
            number(word).map_or(Token::Word(word), Token::Number)
        };
        match (all.last_mut(), token) {
            (Some(Token::Text(before)), Token::Text(more)) => before.extend(more),
            (_, token) => all.push(token),
        }
    }
}

fn number(word: &str) -> Option<u64> {
    let digits = word.trim_end_matches(['u', 'U', 'l', 'L']);
    match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

/// Takes the literal that `text` starts with.
fn quoted(text: &mut &str, quote: char) -> Option<Vec<u8>> {
    let (mut out, mut rest) = (String::new(), text[1..].chars());
    loop {
        out.push(match rest.next()? {
            '\\' => match rest.next()? {
                'n' => '\n',
                't' => '\t',
                '0' => '\0',
                other => other,
            },
            end if end == quote => break,
            other => other,
        });
    }
    *text = rest.as_str();
    Some(out.into_bytes())
}

struct Parser<'a> {
    rest: &'a [Token<'a>],
    fields: &'a [Field],
    depth: usize,
}

type Parsed<T = Expr> = Result<T, String>;

impl Parser<'_> {
    fn unexpected(&self) -> String {
        match self.rest.first() {
            None => "is cut short".into(),
            Some(Token::Word(text) | Token::Sign(text)) => format!("has an unexpected `{text}`"),
            Some(_) => "has an unexpected constant".into(),
        }
    }

    fn skip(&mut self, sign: &'static str) -> bool {
        let is_next = self.rest.first() == Some(&Token::Sign(sign));
        self.rest = &self.rest[usize::from(is_next)..];
        is_next
    }

    /// `inner`, if `sign` follows it.
    fn closed<T>(&mut self, inner: T, sign: &'static str) -> Parsed<T> {
        if self.skip(sign) { Ok(inner) } else { Err(self.unexpected()) }
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Parsed) -> Parsed {
        if self.depth == MAX_DEPTH {
            return Err(format!("is nested too deeply, past the limit of {MAX_DEPTH}"));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn list(&mut self) -> Parsed<Vec<Expr>> {
        let mut all = Vec::new();
        while !matches!(self.rest, [Token::Sign(")" | "}"), ..]) {
            all.push(self.nested(Self::choice)?);
            if !self.skip(",") {
                break;
            }
        }
        Ok(all)
    }

    fn enclosed(&mut self, end: &'static str) -> Parsed {
        self.nested(Self::choice).and_then(|inner| self.closed(inner, end))
    }

    fn choice(&mut self) -> Parsed {
        let condition = self.chain(0)?;
        if !self.skip("?") {
            return Ok(condition);
        }
        Ok(Expr::Choice(Box::new([condition, self.enclosed(":")?, self.nested(Self::choice)?])))
    }

    fn chain(&mut self, loosest: usize) -> Parsed {
        let (first, mut rest) = (self.nested(Self::operand)?, Vec::new());
        while let [Token::Sign(sign), after @ ..] = self.rest
            && let Some(level) = BINARY.iter().position(|signs| signs.contains(sign))
            && level >= loosest
        {
            self.rest = after;
            rest.push((*sign, self.chain(level + 1)?));
        }
        Ok(if rest.is_empty() { first } else { Expr::Chain(Box::new(first), rest) })
    }

    fn operand(&mut self) -> Parsed {
        use Token::{Sign, Word};
        if let Some(size) = self.cast() {
            let inner = self.nested(Self::operand)?;
            return Ok(if size == 8 { inner } else { Expr::Cast(size, Box::new(inner)) });
        }
        let (before, unexpected) = (self.rest, self.unexpected());
        self.rest = before.get(1..).unwrap_or_default();
        match before {
            [Word("REC"), Sign("->"), Word(name), rest @ ..]
            | [Sign("("), Word("REC"), Sign(")"), Sign("->"), Word(name), rest @ ..] => {
                self.rest = rest;
                let field = self.field(name).ok_or_else(|| format!("lacks the field `{name}`"))?;
                if self.skip("[") {
                    return Ok(Expr::Element(field, Box::new(self.enclosed("]")?)));
                }
                Ok(Expr::Field(field))
            }
            [Word(name), Sign("("), rest @ ..] => {
                self.rest = rest;
                let helper = Helper::named(name);
                let helper = helper.ok_or_else(|| format!("uses the kernel's `{name}`"))?;
                self.list().and_then(|all| self.closed(Expr::Call(helper, all), ")"))
            }
            [Word(name), ..] => Ok(self.field(name).map_or(Expr::Unknown, Expr::Field)),
            [Token::Number(number), ..] => Ok(Expr::Number(*number)),
            [Token::Text(text), ..] => Ok(Expr::Text(text.clone())),
            [Sign(sign @ ("-" | "+" | "!" | "~")), ..] => {
                Ok(Expr::Unary(sign, Box::new(self.nested(Self::operand)?)))
            }
            [Sign("("), ..] => self.enclosed(")"),
            [Sign("{"), ..] => self.list().and_then(|all| self.closed(Expr::Braces(all), "}")),
            _ => Err(unexpected),
        }
    }

    fn field(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.is_named(name))
    }

    /// Takes a cast, if one is next, and gives the size of its type.
    fn cast(&mut self) -> Option<usize> {
        use Token::{Sign, Word};
        let [Sign("("), rest @ ..] = self.rest else { return None };
        let words = rest.iter().map_while(|token| match token {
            Word(word) | Sign(word @ "*") => Some(*word),
            _ => None,
        });
        let words: Vec<_> = words.collect();
        let [Sign(")"), next, ..] = &rest[words.len()..] else { return None };
        if words.is_empty() || matches!(next, Sign(it) if !["(", "~", "!", "-"].contains(it)) {
            return None;
        }
        self.rest = &rest[words.len() + 1..];
        Some(size_of_type(&words.join(" ")).unwrap_or(8))
    }
}
