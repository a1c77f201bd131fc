//! Lost packets, corrupt packets and missing code. A PSB+ with an address takes 25 bytes here.

use crate::builder::case;

const LOOP: &str = "a: nop; b: jcc a; c: syscall";

#[test]
fn an_overflow_is_a_gap_wherever_it_comes() {
    case(LOOP, "psb+ a; tnt T; ovf; mtc 1; fup b; tnt N; pgd")
        .gives("[begin] a b [Overflow] [begin] b c [end]");
    case(LOOP, "psb+; ovf; pge c; pgd").gives("[Overflow] [begin] c [end]");
    case(LOOP, "psb; fup a; ovf; fup c; pgd").gives("[Overflow] [begin] c [end]");
    case(LOOP, "psb+ a; tnt T; psb; ovf; fup c; pgd")
        .gives("[begin] a b [Overflow] [begin] c [end]");
}

#[test]
fn an_overflow_forgets_calls() {
    case("a: call f; b: syscall; f: jcc g; g: ret", "psb+ a; tnt T; ovf; fup g; tnt T; tip b; pgd")
        .gives("[begin] a f [Overflow] [begin] g [UnknownReturn] [begin] b [end]");
}

#[test]
fn a_bad_packet_costs_one_error_and_the_rest_of_its_period() {
    case(LOOP, "psb+ a; tnt T; raw 2 0xff 0xff; tnt TT; tip a; psb+ b; tnt N; pgd")
        .gives("[begin] a b [bad_packet at 26] [begin] b c [end]");
}

#[test]
fn a_packet_cannot_swallow_the_next_psb() {
    case(LOOP, "psb+ a; tnt T; raw 0xcd; psb+ c; pgd")
        .gives("[begin] a b [bad_packet at 26] [begin] c [end]");
}

#[test]
fn all_that_is_whole_decodes_when_the_trace_ends_early() {
    case(LOOP, "psb+ a; tnt TT; raw 0x4d 1").gives("[begin] a b a b");
    case(LOOP, "psb+ a; tnt T; psb; fup a").gives("[begin] a b");
    case(LOOP, "psb; psb+ c; pgd").gives("[begin] c [end]");
}

#[test]
fn flow_resumes_at_the_first_address_with_code() {
    case(
        "a: call*; b: syscall",
        "psb+ a; tip 0x900000; tnt TN; tip 0x900100; tip 0x900200; tip b; pgd",
    )
    .gives("[begin] a [unmapped_address at 30] [begin] b [end]");
}

#[test]
fn code_that_does_not_fit_the_trace_is_one_error_a_period() {
    case(LOOP, "psb+ a; tip a; tip c; pgd")
        .gives("[begin] a b [code_mismatch at 25] [begin] a b [AfterError] [begin] c [end]");
    case("a: nop; b: invalid; c: mov", "psb+ a; tnt T").gives("[begin] a [bad_instruction at 25]");
}

#[test]
fn an_endless_loop_of_direct_jumps_is_an_error() {
    case("a: jmp b; b: jmp a", "psb+ a; tnt T").gives("[begin] a b a b [endless_loop at 25]");
}

#[test]
fn packets_that_contradict_the_state_of_tracing_are_errors() {
    case(LOOP, "psb+; tnt T; pge c; pgd").gives("[unexpected_packet at 18] [begin] c [end]");
    case(LOOP, "psb+ a; tnt T; pge c; pgd")
        .gives("[begin] a b [unexpected_packet at 26] [begin] c [end]");
}

#[test]
fn the_fup_that_shows_flow_to_be_lost_also_finds_it() {
    case("a: call*; b: nop; c: syscall", "psb+ a; tip 0x900000; mode 64; fup b; pgd")
        .gives("[begin] a [unmapped_address at 32] [begin] b c [end]");
}

#[test]
fn a_psb_that_contradicts_the_mode_is_an_error() {
    case(LOOP, "psb+ a; tnt T; psb; mode 32; fup a; psbend; tnt TN; pgd")
        .gives("[begin] a b [unexpected_packet at 26] [begin] a b a b c [end]");
}

#[test]
fn a_damaged_mode_does_not_outlast_its_period() {
    let code = "a: syscall; b: rex-nop; c: syscall";
    case(code, "psb+; mode 32; pge a; pgd; psb+; pge b; pgd")
        .gives("[begin] a [end] [begin] b c [end]");
}
