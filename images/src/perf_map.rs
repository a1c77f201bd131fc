//! `perf-PID.map`, in which a runtime names its code: a line `START SIZE NAME` for each function.

use std::collections::BTreeMap;
use std::sync::Arc;

use auxtrace_text::{decode, hex, lines};

use crate::symbols::SymbolTable;
use crate::{Cause, Image, Images};

/// Where process `pid` writes its map.
pub fn path(pid: i32) -> String {
    format!("/tmp/perf-{pid}.map")
}

/// Makes an image without bytes, whose offsets are addresses. Also gives the number of the first
/// line that was skipped. Of two lines for one address, the later counts.
pub fn read(name: &str, bytes: &[u8], images: &mut Images) -> (Arc<Image>, Option<usize>) {
    let text = decode(bytes);
    let (mut functions, mut first_bad) = (BTreeMap::new(), None);
    for (number, line) in lines(&text) {
        match parse(line) {
            Some((_, 0, _)) => {}
            Some((start, size, name)) => drop(functions.insert(start, (size, name))),
            None => first_bad = first_bad.or(Some(number)),
        }
    }
    let image = images.add_absent(name, Cause::Anonymous);
    let functions = functions.into_iter().map(|(start, (size, name))| (start, size, name));
    image.set_symbols(SymbolTable::sized(functions));
    (image, first_bad)
}

fn parse(line: &str) -> Option<(u64, u64, &str)> {
    let (start, rest) = line.split_once([' ', '\t'])?;
    let (size, name) = rest.trim_start().split_once([' ', '\t'])?;
    Some((hex(start)?, hex(size)?, name.trim_start()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_have_their_sizes_and_latest_names() {
        let text = "\u{feff}1000 10 old\r\n0X2000\t0x8  JS:*f a.js:1\r\rnonsense\n1000 4 new";
        let (image, bad) = read("map", text.as_bytes(), &mut Images::default());
        let names = [0x1003, 0x1004, 0x2007, 0x2008].map(|at| Some(image.symbol_at(at)?.name));
        assert_eq!((names, bad), ([Some("new"), None, Some("JS:*f a.js:1"), None], Some(4)));
    }
}
