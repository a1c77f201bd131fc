//! A program whose calls and returns are known beforehand.
//!
//! Optimisation must not change them. So each function is never inlined, differs from the others,
//! has its address taken, and passes what its callees return through `black_box`, which rules out
//! tail calls and turning recursion into a loop.

use std::hint::black_box;
use std::iter;

/// The seed of the flow that passes.
pub const SEED: u64 = 1;
const ROUNDS: usize = 5_000;
/// More than the 64 return addresses that Intel PT remembers.
const DEEP: u64 = 100;

/// The functions, as indices into [`addresses`].
pub const ROUND: usize = 0;
pub const DIRECT: usize = 1;
pub const HEADS: usize = 2;
pub const TAILS: usize = 3;
pub const RECURSIVE: usize = 4;
pub const FIRST_INDIRECT: usize = 5;
pub const LAST_INDIRECT: usize = FIRST_INDIRECT + TABLE.len() - 1;

type Function = fn(u64) -> u64;

const TABLE: [Function; 4] = [leaf::<5>, leaf::<6>, leaf::<7>, leaf::<8>];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Call(usize),
    Return(usize),
}

/// What one pseudo-random number decides.
struct Dice(u64);

impl Dice {
    fn rolls(seed: u64) -> impl Iterator<Item = u64> {
        // Knuth's generator for MMIX. Only its high bits are used.
        let next = |state: &u64| {
            let product = state.wrapping_mul(6_364_136_223_846_793_005);
            Some(product.wrapping_add(1_442_695_040_888_963_407))
        };
        iter::successors(Some(seed), next).skip(1).take(ROUNDS)
    }

    fn is_heads(&self) -> bool {
        self.0 >> 63 == 1
    }

    fn slot(&self) -> usize {
        (self.0 >> 61) as usize % TABLE.len()
    }

    fn depth(&self) -> u64 {
        if (self.0 >> 48) as u8 == 0 { DEEP } else { (self.0 >> 58) & 7 }
    }
}

pub fn run(seed: u64) {
    for roll in Dice::rolls(seed) {
        black_box(round(black_box(roll)));
    }
}

/// The steps that [`run`] takes.
pub fn steps(seed: u64) -> Vec<Step> {
    let mut steps = Vec::new();
    for dice in Dice::rolls(seed).map(Dice) {
        steps.push(Step::Call(ROUND));
        let side = if dice.is_heads() { HEADS } else { TAILS };
        for leaf in [DIRECT, side, FIRST_INDIRECT + dice.slot()] {
            steps.extend([Step::Call(leaf), Step::Return(leaf)]);
        }
        for step in [Step::Call(RECURSIVE), Step::Return(RECURSIVE)] {
            steps.extend(iter::repeat_n(step, dice.depth() as usize + 1));
        }
        steps.push(Step::Return(ROUND));
    }
    steps
}

/// Where each function is in this process.
pub fn addresses() -> [u64; LAST_INDIRECT + 1] {
    let named: [Function; FIRST_INDIRECT] =
        [round, leaf::<DIRECT>, leaf::<HEADS>, leaf::<TAILS>, recurse];
    std::array::from_fn(|index| {
        let function = named.get(index).unwrap_or_else(|| &TABLE[index - FIRST_INDIRECT]);
        *function as usize as u64
    })
}

#[inline(never)]
fn round(roll: u64) -> u64 {
    let dice = Dice(roll);
    let first = leaf::<DIRECT>(roll);
    let second = if dice.is_heads() { leaf::<HEADS>(first) } else { leaf::<TAILS>(first) };
    let third = black_box(TABLE[dice.slot()])(second);
    black_box(recurse(black_box(dice.depth()))) ^ third
}

#[inline(never)]
fn leaf<const NUMBER: usize>(value: u64) -> u64 {
    black_box(value ^ NUMBER as u64)
}

#[inline(never)]
fn recurse(depth: u64) -> u64 {
    if depth == 0 { 0 } else { black_box(recurse(depth - 1)) + 1 }
}
