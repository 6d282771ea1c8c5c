# End-to-end tests mostly wait, so more of them run at once than a small machine has cores.
export RUST_TEST_THREADS ?= 4

.PHONY: build demo test lint bench

build:
	cargo build --workspace --locked

demo:
	cargo build --workspace --locked --bin muster
	demo/run "$${CARGO_TARGET_DIR:-target}/debug/muster"

test:
	.ci/browser
	cargo test --workspace --locked --no-fail-fast

lint:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings

# BENCH holds scenarios and flags: see docs/performance.md.
bench:
	cargo build --release --locked --bin muster --bin muster-bench
	"$${CARGO_TARGET_DIR:-target}/release/muster-bench" --muster "$${CARGO_TARGET_DIR:-target}/release/muster" $(BENCH)
