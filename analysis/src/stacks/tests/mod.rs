mod script;

use auxtrace_decode::Decoder;
use proptest::prelude::*;

use self::script::{Script, after_call, after_syscall, entry, middle};
use super::Functions;
use super::ordered::{self, Change};
use super::tree::{CallTrees, Node};

/// Each stack with its nodes, an inferred frame marked by `?`.
fn stacks(decoder: &Decoder<'_>) -> Vec<(String, Node)> {
    let (trees, _) = CallTrees::new(decoder, |_| ());
    let mut names = Vec::new();
    let line = |node: Node| {
        names.truncate(node.depth);
        let mark = if node.is_inferred { "?" } else { "" };
        names.push(format!("{}{mark}", trees.functions[node.function.index()].name()));
        (names.join(" "), Node { function: super::FunctionId::UNKNOWN, ..node })
    };
    trees.trees.iter().flat_map(|((), nodes)| nodes).copied().map(line).collect()
}

/// Checks each stack's calls, or for time away its ticks.
#[track_caller]
fn assert_tree(script: &mut Script, expected: &[(&str, u64)]) {
    let (trace, _file) = script.finish();
    let found = stacks(&Decoder::new(&trace));
    let figure =
        |name: &str, node: &Node| if name.ends_with(']') { node.own.time } else { node.calls };
    let found: Vec<_> = found.iter().map(|(name, node)| (&**name, figure(name, node))).collect();
    assert_eq!(found, expected);
}

fn in_main() -> Script {
    Script::begin(entry("main"))
}

#[test]
fn callers_from_before_the_trace_are_inferred() {
    let mut script = Script::begin(middle("b"));
    script.call(0, "c").ret(after_call("b", 0)).ret(after_call("a", 0)).ret(after_call("main", 0));
    script.call(0, "c");
    assert_tree(
        &mut script,
        &[("main?", 0), ("main? a?", 0), ("main? a? b?", 0), ("main? a? b? c", 1), ("main? c", 1)],
    );
}

#[test]
fn a_cold_part_is_no_call() {
    let mut script = in_main();
    script.call(0, "a").jump(entry("a.cold")).call(0, "b").ret(after_call("a.cold", 0));
    script.jump(middle("a")).call(0, "c");
    assert_tree(
        &mut script,
        &[
            ("main", 1),
            ("main a", 1),
            ("main a a.cold", 0),
            ("main a a.cold b", 1),
            ("main a c", 1),
        ],
    );
}

#[test]
fn time_in_the_kernel_is_nobodys_own() {
    let mut script = in_main();
    script.call(0, "a").syscall(500, after_syscall("a")).call(0, "b").interrupt(70, entry("b"));
    assert_tree(
        &mut script,
        &[
            ("main", 1),
            ("main a", 1),
            ("main a [not traced]", 500),
            ("main a b", 1),
            ("main a b [not traced]", 70),
        ],
    );
}

#[test]
fn a_signal_handler_runs_on_top_of_what_it_interrupted() {
    let mut script = in_main();
    script.call(0, "a").jump(middle("a")).interrupt(0, entry("handler")).ret(entry("restore"));
    script.syscall(0, middle("a")).ret(after_call("main", 0)).call(0, "b");
    assert_tree(
        &mut script,
        &[("main", 1), ("main a", 1), ("main a handler", 1), ("main a restore", 1), ("main b", 1)],
    );
}

#[test]
fn stacks_cross_into_a_traced_kernel_and_back() {
    let mut script = in_main();
    script.traced_syscall().call(0, "a").traced_interrupt().jump(entry("b")).far_return(entry("a"));
    // The system call delivers a signal, and ends without unwinding.
    script.far_return(entry("handler")).ret(entry("restore")).traced_syscall();
    script.far_return(after_syscall("main")).call(0, "c");
    assert_tree(
        &mut script,
        &[
            ("main", 1),
            ("main c", 1),
            ("main handler", 1),
            ("main kernel", 1),
            ("main kernel a", 1),
            ("main kernel a b", 1),
            ("main kernel a kernel", 1),
            ("main restore", 1),
            ("main restore kernel", 1),
        ],
    );
}

#[test]
fn the_stack_is_taken_up_again_after_an_overflow() {
    let mut script = in_main();
    script.call(0, "a").call(0, "b").jump(middle("b")).overflow(40, middle("c"));
    script
        .ret(after_call("a", 1))
        .ret(after_call("main", 0))
        .call(0, "a")
        .ret(after_call("main", 0));
    assert_tree(
        &mut script,
        &[("main", 1), ("main a", 2), ("main a b", 1), ("main a b [lost]", 40), ("main a c?", 0)],
    );
    let (trace, _file) = script.finish();
    let (functions, mut endings) = (Functions::default(), Vec::new());
    let take = |_: &_, change: &Change| {
        if let Change::Exit(frame, _, ending) = change {
            endings
                .push((functions.get(frame.function).name().into_owned(), frame.is_whole(*ending)));
        }
        Ok::<(), ()>(())
    };
    ordered::run(&Decoder::new(&trace), &functions, take).unwrap();
    let expected = [("c", false), ("a", false), ("a", true), ("main", false)];
    assert_eq!(endings, expected.map(|(name, is_whole)| (name.to_owned(), is_whole)));
}

#[test]
fn a_million_nested_calls_overflow_nothing() {
    let mut script = in_main();
    for _ in 0..1_000_000 {
        script.call(0, "a");
    }
    let (trace, _file) = script.finish();
    let (trees, _) = CallTrees::new(&Decoder::new(&trace), |_| ());
    let nodes = &trees.trees[0].1;
    assert_eq!((nodes.len(), nodes[0].total.instructions), (1_000_001, 2_000_001));
}

/// Any moves at all, of which most make no sense.
fn any_script() -> impl Strategy<Value = Vec<(u8, usize, usize)>> {
    prop::collection::vec((0..16_u8, 0..5_usize, 0..4_usize), 0..80)
}

proptest! {
    #[test]
    fn nothing_depends_on_chunks_and_every_instruction_counts_once(moves in any_script()) {
        let (mut script, mut instructions) = (in_main(), 1);
        for (kind, function, spot) in moves {
            let name = ["main", "a", "b", "c", "a.cold"][function];
            let to = [entry(name), middle(name), after_call(name, 0), after_call(name, 1)][spot];
            instructions += match kind {
                0..4 => (script.call(spot % 2, name), 2).1,
                4..7 => (script.ret(after_call(name, spot % 2)), 2).1,
                7 => (script.ret(to), 2).1,
                8 => (script.jump(to), 1).1,
                9 => (script.syscall(10, to), 2).1,
                10 => (script.traced_interrupt(), 0).1,
                11 => (script.far_return(to), 2).1,
                12 => (script.overflow(10, to), 0).1,
                _ => (script.sync(7), 0).1,
            };
        }
        let (trace, _file) = script.finish();
        let whole = stacks(&Decoder::new(&trace));
        prop_assert_eq!(whole.iter().map(|(_, node)| node.own.instructions).sum::<u64>(), instructions);
        prop_assert_eq!(&stacks(&Decoder::new(&trace).chunk_bytes(1).jobs(2)), &whole);
        prop_assert_eq!(&stacks(&Decoder::new(&trace).plain(true).cache_bytes(0)), &whole);

        let mut depth = 0_usize;
        ordered::run(&Decoder::new(&trace).chunk_bytes(1), &Functions::default(), |_, change| {
            match change {
                Change::Infer(_) => prop_assert_eq!(std::mem::replace(&mut depth, 1), 0),
                Change::Enter(_) | Change::Resume(..) => depth += 1,
                Change::Exit(..) | Change::Suspend(_) => depth -= 1,
                _ => {}
            }
            Ok(())
        })?;
        prop_assert_eq!(depth, 0);
    }
}
