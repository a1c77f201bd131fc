//! The syntax of `-e`: `NAME:MODIFIERS` and `PMU/TERMS/MODIFIERS`, in lists and `{groups}`.

use auxtrace_text::number;

use super::breakpoint;
use crate::doctor::Fault;

/// One event, as written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Spec {
    pub text: String,
    /// An event's name or, with `terms`, a PMU's.
    pub name: String,
    pub terms: Option<Vec<Term>>,
    pub modifiers: String,
    /// Equal for the events of one group, and for no others.
    pub group: usize,
    /// A tracepoint's ID, once it has been looked up.
    pub tracepoint: Option<u64>,
    /// A condition on a tracepoint's fields.
    pub filter: Option<String>,
}

impl Spec {
    /// Its name is then `SYSTEM:EVENT`.
    pub fn is_tracepoint(&self) -> bool {
        self.name.contains(':') && !self.name.starts_with(super::breakpoint::PREFIX)
    }
}

/// `NAME`, `NAME=VALUE` or `@SINK`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Term {
    pub name: String,
    pub value: Option<String>,
}

impl Term {
    pub fn parse_list(text: &str) -> Vec<Self> {
        let terms = text.split(',').map(str::trim).filter(|term| !term.is_empty());
        terms
            .map(|term| {
                let (name, value) =
                    term.split_once('=').map_or((term, None), |(n, v)| (n, Some(v)));
                Self { name: name.trim().to_owned(), value: value.map(|v| v.trim().to_owned()) }
            })
            .collect()
    }

    /// A term without a value is 1.
    pub fn number(&self) -> Result<u64, Fault> {
        let Some(value) = &self.value else { return Ok(1) };
        number(value).ok_or_else(|| {
            let problem = format!("the term {} cannot be `{value}`", self.name);
            Fault::new(problem, "give it a number, such as 3 or 0x1f")
        })
    }
}

pub(super) fn parse(lists: &[String]) -> Result<Vec<Spec>, Fault> {
    let mut specs = Vec::new();
    for list in lists {
        parse_list(list, &mut specs).ok_or_else(|| {
            let fix = "write NAME, NAME:MODIFIERS or PMU/TERMS/MODIFIERS, such as cpu-clock:u or \
                       intel_pt/cyc/u, with commas between events";
            Fault::new(format!("`{list}` is not a list of events"), fix)
        })?;
    }
    Ok(specs)
}

fn parse_list(list: &str, specs: &mut Vec<Spec>) -> Option<()> {
    for item in split(list) {
        let (members, shared) = match item.strip_prefix('{') {
            Some(group) => group.split_once('}')?,
            None => (item, ""),
        };
        let group = specs.len();
        for member in split(members) {
            let mut spec = parse_event(member)?;
            spec.modifiers += shared.strip_prefix(':').unwrap_or(shared);
            specs.push(Spec { group, ..spec });
        }
    }
    Some(())
}

/// Splits at the commas that are outside slashes and braces.
fn split(list: &str) -> impl Iterator<Item = &str> {
    let (mut in_terms, mut in_group) = (false, false);
    let mut rest = list;
    let is_separator = move |c: char| {
        rest = &rest[c.len_utf8()..];
        match c {
            '/' if !in_terms && breakpoint::starts_length(rest) => {}
            '/' => in_terms = !in_terms,
            '{' | '}' => in_group = c == '{',
            _ => {}
        }
        c == ',' && !in_terms && !in_group
    };
    list.split(is_separator).map(str::trim)
}

fn parse_event(text: &str) -> Option<Spec> {
    if text.starts_with(breakpoint::PREFIX) {
        return breakpoint::parse(text);
    }
    let (name, terms, modifiers) = if let Some((name, rest)) = text.split_once('/') {
        let (terms, modifiers) = rest.split_once('/')?;
        (name, Some(Term::parse_list(terms)), modifiers.strip_prefix(':').unwrap_or(modifiers))
    } else {
        let (name, modifiers) = split_modifiers(text);
        (name, None, modifiers)
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    let is_plain = |c| is_plain(c) || name.contains(':') && ":*?".contains(c);
    (!name.is_empty() && name.chars().all(is_plain)).then(|| Spec {
        text: text.to_owned(),
        name: name.to_owned(),
        terms,
        modifiers: modifiers.to_owned(),
        ..Spec::default()
    })
}

/// What follows the first colon is a tracepoint's name, unless either side says otherwise.
fn split_modifiers(text: &str) -> (&str, &str) {
    let (name, rest) = text.split_once(':').unwrap_or((text, ""));
    if super::sampling::is_named(name) || rest.chars().all(|letter| "ukhGHp".contains(letter)) {
        return (name, rest);
    }
    let (event, modifiers) = rest.split_once(':').unwrap_or((rest, ""));
    (&text[..=name.len() + event.len()], modifiers)
}
