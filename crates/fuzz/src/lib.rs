//! Runs proptest on mutations of valid inputs. It is for tests only, and depends on no other muster crate.
//!
//! A test gives valid inputs and a check, which asserts what must hold and returns whether the parser accepted the
//! input. `MUSTER_FUZZ_CASES` and `MUSTER_FUZZ_SEED` make a longer or another run.

mod mutate;

use std::{cell::Cell, env};

use proptest::{
    prelude::*,
    test_runner::{RngSeed, TestRunner},
};
use serde_json::Value;

const CASES: u32 = 200;

/// Mutates bytes and tokens.
pub fn bytes(seeds: &[impl AsRef<[u8]>], check: impl Fn(&[u8]) -> bool) {
    let seeds = Vec::from_iter(seeds.iter().map(|seed| seed.as_ref().to_vec()));
    run(&seeds, mutate::bytes(seeds.clone()), |input| check(input));
}

/// The same, for a parser that takes only UTF-8.
pub fn text(seeds: &[&str], check: impl Fn(&str) -> bool) {
    let seeds = Vec::from_iter(seeds.iter().map(ToString::to_string));
    let mutants = mutate::bytes(seeds.iter().cloned().map(String::into_bytes).collect());
    run(&seeds, mutants.prop_map(|bytes| String::from_utf8_lossy(&bytes).into()), |input| check(input));
}

/// Mutates a tree, and the strings and keys in it, which gets past the syntax to what reads the fields.
pub fn json(seeds: &[Value], check: impl Fn(&Value) -> bool) {
    run(seeds, mutate::json(seeds.to_vec()), check);
}

fn setting<T: std::str::FromStr>(name: &str, default: T) -> T {
    env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

fn run<S: Strategy>(seeds: &[S::Value], mutants: S, check: impl Fn(&S::Value) -> bool) {
    seeds.iter().for_each(|input| assert!(check(input), "this is not a valid input to start from: {input:?}"));
    let (cases, seed, accepted) = (setting("MUSTER_FUZZ_CASES", CASES), setting("MUSTER_FUZZ_SEED", 1), Cell::new(0));
    let config = ProptestConfig { cases, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..<_>::default() };
    let outcome = TestRunner::new(config).run(&mutants, |input| {
        accepted.set(accepted.get() + u32::from(check(&input)));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("a case of seed {seed} fails: {failure}"));
    assert!(accepted.get() > 0 || cases < CASES, "no mutant was accepted, so only refusals were checked");
    println!("{cases} cases, {} accepted", accepted.get());
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    #[should_panic(expected = "of seed")]
    fn a_slice_in_the_middle_of_a_character_is_found() {
        super::text(&["30s"], |text| text.is_empty() || text.split_at(text.len() - 1).1 == "s");
    }

    #[test]
    #[should_panic(expected = "of seed")]
    fn a_field_of_another_type_is_found() {
        super::json(&[json!({"metadata": {"labels": {"a": "b"}}})], |object| {
            object.clone()["metadata"]["labels"]["c"] = "d".into();
            true
        });
    }
}
