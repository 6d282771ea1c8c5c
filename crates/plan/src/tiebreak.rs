//! The order in which an object prefers members that are otherwise equal.

use sha2::{Digest, Sha256};

/// Lower goes first. Changing this function would move running workloads on an upgrade.
pub(crate) fn tiebreak(object: &str, member: &str) -> [u8; 32] {
    Sha256::new().chain_update(object).chain_update([0]).chain_update(member).finalize().into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_hash_is_the_same_in_every_release() {
        assert_eq!(super::tiebreak("shop/web", "eu-1")[..4], [0x47, 0x9c, 0xa8, 0x34,]);
    }
}
