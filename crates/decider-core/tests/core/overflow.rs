//! The tests of `scripts/test` run with overflow checks, and a release has none.

use std::hint::black_box;
use std::{env, panic};

/// One setting covers all of the workspace's crates, so this crate stands for the others.
#[test]
fn an_overflow_panics_in_the_test_build_and_wraps_in_a_release() {
    let is_checked = env::var_os("DECIDER_TEST_BUILD").is_some() || cfg!(debug_assertions);
    let sum = panic::catch_unwind(|| black_box(u8::MAX) + 1).ok();
    assert_eq!(sum, (!is_checked).then_some(0), "see .cargo/test.toml");
}
