//! The cost of each distinct stack, as folded text or as a flame graph.

pub(crate) mod sharded;
mod svg;

use std::io::{self, Write};

use auxtrace_decode::{Decoder, TimeBase};

pub use self::sharded::Form;
use super::tracks::track_name;
use crate::stacks::tree::{CallTrees, Node, Spent};
use crate::text::{counted, elapsed};
use crate::{Problems, escape};

/// Stands for all the frames past the limit, so that their cost is not their caller's own.
const DEEPER: &str = "[deeper]";

/// What a stack's width stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Weight {
    /// The instructions that ran on it.
    #[default]
    Instructions,
    /// Their time, and time away under a frame of its own.
    Time,
}

/// One stack, by its top frame.
struct Bar {
    name: usize,
    /// 0 for the thread's name.
    depth: usize,
    own: u64,
    total: u64,
    calls: u64,
    is_inferred: bool,
}

/// Every distinct stack, beneath the name of its thread. Threads of one name are summed.
pub struct Flames {
    /// Escaped: the functions', then [`DEEPER`], then the threads'.
    names: Vec<String>,
    /// Parents before their children.
    bars: Vec<Bar>,
    weight: Weight,
    time_base: TimeBase,
    is_emulated: bool,
    warnings: Vec<String>,
    problems: Problems,
}

impl Flames {
    /// Decodes the trace, and keeps the outermost `max_stack` frames of each stack.
    pub fn new(decoder: &Decoder<'_>, weight: Weight, max_stack: usize) -> Self {
        let trace = decoder.trace();
        let (trees, problems) = CallTrees::new(decoder, |track| track_name(trace, track));
        Self { problems, ..Self::from_trees(trees, weight, max_stack, trace.time_base()) }
    }

    fn from_trees(
        trees: CallTrees<String>,
        weight: Weight,
        max_stack: usize,
        time_base: TimeBase,
    ) -> Self {
        let threads = trees.trees;
        let names = trees.functions.iter().map(|it| escape(it.name().as_bytes()).into_owned());
        let mut flames = Self {
            names: names.chain([DEEPER.to_owned()]).collect(),
            bars: Vec::new(),
            weight,
            time_base,
            is_emulated: trees.is_emulated,
            warnings: Vec::new(),
            problems: Problems::default(),
        };
        let mut nodes = threads.iter().flat_map(|(_, nodes)| nodes);
        if weight == Weight::Time && nodes.all(|node| node.own.time == 0) {
            flames.weight = Weight::Instructions;
            flames.warnings.push("the trace has no time, so weights are instructions".into());
        }
        let deeper = flames.names.len() - 1;
        let mut deepest = 0;
        for (name, nodes) in threads {
            deepest = nodes.iter().map(|node| node.depth + 1).fold(deepest, usize::max);
            flames.add_thread(name, &nodes, max_stack, deeper);
        }
        if deepest > max_stack {
            flames.warnings.push(format!(
                "stacks reach {}, and those past {max_stack} are summed as {DEEPER}; \
                 raise --max-stack to see them",
                counted(deepest as u64, "frame")
            ));
        }
        flames
    }

    fn add_thread(&mut self, name: String, nodes: &[Node], max_stack: usize, deeper: usize) {
        let weight = self.weight;
        let weigh = |spent: Spent| match weight {
            Weight::Instructions => spent.instructions,
            Weight::Time => spent.time,
        };
        let bar =
            |name, depth, own, total| Bar { name, depth, own, total, calls: 0, is_inferred: false };
        let outermost = nodes.iter().filter(|node| node.depth == 0);
        let total = outermost.map(|node| weigh(node.total)).fold(0, u64::saturating_add);
        self.bars.push(bar(self.names.len(), 0, 0, total));
        self.names.push(name);
        for node in nodes.iter().filter(|node| node.depth < max_stack && weigh(node.total) > 0) {
            let (own, total, depth) = (weigh(node.own), weigh(node.total), node.depth + 1);
            let Node { calls, is_inferred, .. } = *node;
            self.bars.push(Bar {
                calls,
                is_inferred,
                ..bar(node.function.index(), depth, own, total)
            });
            if depth == max_stack && total > own {
                self.bars.push(bar(deeper, depth + 1, total - own, total - own));
            }
        }
    }

    /// Where the result is not what was asked for.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The gaps and errors in the trace.
    pub fn problems(&self) -> &Problems {
        &self.problems
    }

    /// Writes one line for each stack: its frames with `;` between them, a space and its weight.
    pub fn write_folded(&self, mut out: impl Write) -> io::Result<()> {
        let names: Vec<_> = self.names.iter().map(|name| folded_name(name)).collect();
        let (mut line, mut ends) = (Vec::new(), Vec::new());
        for bar in &self.bars {
            ends.truncate(bar.depth);
            line.truncate(ends.last().copied().unwrap_or(0));
            line.extend((bar.depth > 0).then_some(b';'));
            line.extend_from_slice(names[bar.name].as_bytes());
            ends.push(line.len());
            if bar.own > 0 {
                writeln!(line, " {}", bar.own)?;
                out.write_all(&line)?;
            }
        }
        Ok(())
    }

    /// Writes an SVG picture that a browser can zoom and search.
    pub fn write_svg(&self, mut out: impl Write) -> io::Result<()> {
        svg::write(self, &mut out)
    }

    fn amount(&self, weight: u64) -> String {
        match self.weight {
            Weight::Instructions => counted(weight, "instruction").to_string(),
            Weight::Time if self.is_emulated => {
                format!("{} of emulated time", elapsed(weight, self.time_base))
            }
            Weight::Time => elapsed(weight, self.time_base),
        }
    }
}

/// Readers split at `;`, skip a line that starts with `#`, and take a last number for a weight.
fn folded_name(name: &str) -> String {
    let mut name = name.replace(';', r"\x3b");
    if let Some(space) = name.rfind(' ')
        && name[space + 1..].chars().all(|it| it.is_ascii_digit() || it == '.')
    {
        name.replace_range(space..=space, r"\x20");
    }
    if name.starts_with('#') {
        name.replace_range(..1, r"\x23");
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_is_taken_for_syntax() {
        let names = ["<[u8; 4]>::f", "# a", "worker 12", "operator new"];
        let folded = [r"<[u8\x3b 4]>::f", r"\x23 a", r"worker\x2012", "operator new"];
        assert_eq!(names.map(folded_name), folded);
    }
}
