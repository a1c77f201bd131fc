//! Names as `perf script` prints them: no parameters, return types or hashes.

use std::fmt;

use cpp_demangle::DemangleOptions;

/// Substitutions may refer to each other, so 300 bytes can spell gigabytes. As for Rust's names.
const LONGEST_NAME: usize = 1_000_000;

/// A text that refuses to outgrow [`LONGEST_NAME`].
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        self.0.push_str(more);
        if self.0.len() <= LONGEST_NAME { Ok(()) } else { Err(fmt::Error) }
    }
}

pub(crate) fn demangle(raw: &[u8]) -> String {
    let name = String::from_utf8_lossy(raw);
    rust(&name).or_else(|| cpp(&name)).unwrap_or_else(|| name.into_owned())
}

fn rust(name: &str) -> Option<String> {
    // Rust's older scheme borrows from C++'s, and is told from it by a hash.
    let is_rust = name.starts_with("_R") || (name.starts_with("_ZN") && name.contains("17h"));
    let demangled = is_rust.then(|| rustc_demangle::try_demangle(name).ok())??;
    Some(format!("{demangled:#}"))
}

fn cpp(name: &str) -> Option<String> {
    // What follows the name proper is a clone's suffix (`.cold`) or a version (`@@V1`).
    let encoding = name.strip_prefix("_Z")?.split(['.', '@']).next()?;
    let (role, encoding, options) = match wrapped_function(encoding) {
        Some((role, function)) => (role, function, DemangleOptions::new()),
        None => ("", encoding, DemangleOptions::new().no_params().no_return_type()),
    };
    // A signature too intricate to parse is left over as the tail, and the name is still good.
    let mangled = format!("_Z{encoding}");
    let (symbol, _) = cpp_demangle::Symbol::with_tail(mangled.as_bytes()).ok()?;
    let mut text = Bounded(String::new());
    symbol.structured_demangle(&mut text, &options).ok()?;
    let without_ref_qualifier = text.0.trim_end_matches(" &&").trim_end_matches(" &");
    Some(abbreviate_std(suffix_integers(format!("{role}{without_ref_qualifier}"))))
}

/// Parts a thunk's name into GNU's words for its role and the function that it leads to, which
/// GNU prints with its parameters.
fn wrapped_function(encoding: &str) -> Option<(&'static str, &str)> {
    let after_offsets = |count| encoding.splitn(count + 1, '_').nth(count);
    Some(match encoding.as_bytes() {
        [b'T', b'h', ..] => ("non-virtual thunk to ", after_offsets(1)?),
        [b'T', b'v', ..] => ("virtual thunk to ", after_offsets(2)?),
        [b'G', b'T', b't', ..] => ("transaction clone for ", &encoding[3..]),
        _ => return None,
    })
}

/// Spells `(unsigned long)4` as GNU does: `4ul`.
fn suffix_integers(mut name: String) -> String {
    for (cast, suffix) in [
        ("(unsigned int)", "u"),
        ("(long)", "l"),
        ("(unsigned long)", "ul"),
        ("(long long)", "ll"),
        ("(unsigned long long)", "ull"),
    ] {
        let mut from = 0;
        while let Some(start) = name[from..].find(cast).map(|found| from + found) {
            from = start + cast.len();
            let digits = name[from..].bytes().take_while(|b| matches!(b, b'-' | b'0'..=b'9'));
            let end = from + digits.count();
            if end > from {
                name.insert_str(end, suffix);
                name.replace_range(start..from, "");
                from = start;
            }
        }
    }
    name
}

/// GNU uses the short names of these classes, except in their constructors and destructors.
fn abbreviate_std(mut name: String) -> String {
    const STREAM: &str = "<char, std::char_traits<char> >";
    const STRING: &str = "<char, std::char_traits<char>, std::allocator<char> >";
    for (class, arguments) in
        [("istream", STREAM), ("ostream", STREAM), ("iostream", STREAM), ("string", STRING)]
    {
        if !name.contains(class) {
            continue;
        }
        let (short, long) = (format!("std::{class}"), format!("std::basic_{class}{arguments}"));
        name = name.replace(&format!("{long} >"), &format!("{short}>")).replace(&long, &short);
        for tilde in ["", "~"] {
            let special = format!("{long}::{tilde}basic_{class}");
            name = name
                .replace(&format!("{short}::{tilde}{class}"), &special)
                .replace(&format!("{short}::{tilde}basic_{class}"), &special);
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn a_name_that_would_spell_gigabytes_stays_mangled() {
        // Each argument of `f` is a `p` of twelve of the one before.
        let name = |levels| {
            let level = |nth| format!("S0_I{}E", format!("S{nth}_").repeat(12));
            format!("_Z1fI1pIiE{}Evv", (1..=levels).map(level).collect::<String>())
        };
        assert!(demangle(name(1).as_bytes()).starts_with("f<p<int>, p<p<int>, p<int>, "));
        assert_eq!(demangle(name(9).as_bytes()), name(9));
    }

    /// The right-hand sides are what `c++filt --no-params --no-verbose` prints.
    #[test]
    fn cpp_names_are_spelt_as_gnu_spells_them() {
        for (mangled, expected) in [
            ("_ZN1AILj255ELln4EE1fEv", "A<255u, -4l>::f"),
            ("_ZNKR1A3strEv", "A::str"),
            ("_ZN1AanERKS_", "A::operator&"),
            ("_ZThn16_N1A1fEi", "non-virtual thunk to A::f(int)"),
            ("_ZTv0_n24_N1A3f_gEv", "virtual thunk to A::f_g()"),
            ("_Z1fISiEvv", "f<std::istream>"),
            ("_ZNSoD1Ev", "std::basic_ostream<char, std::char_traits<char> >::~basic_ostream"),
        ] {
            assert_eq!(demangle(mangled.as_bytes()), expected);
        }
    }
}
