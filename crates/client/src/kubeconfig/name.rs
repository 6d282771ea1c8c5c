//! Turns the name of a context into the name of a member.

use sha2::{Digest, Sha256};

const MAX_LENGTH: usize = 63;
const DIGEST_LENGTH: usize = 8;

/// A DNS-1123 subdomain of at most 63 characters, which depends on `context` alone. A name that is valid is kept.
///
/// Otherwise it is lowercased, and every run of other characters becomes a dash: `admin@Prod` is `admin-prod`. If it is
/// then too long, or has lost letters, it ends in a digest. A long name keeps its end, where the cluster's name is.
pub fn member_name(context: &str) -> String {
    if is_valid(context) {
        return context.to_owned();
    }
    let lowercase = context.to_ascii_lowercase();
    let labels = lowercase.split('.').map(|label| {
        label.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
    });
    let name = labels.filter(|label| !label.is_empty()).collect::<Vec<_>>().join(".");
    if context.is_ascii() && is_valid(&name) {
        return name;
    }
    let end = name[name.len().saturating_sub(MAX_LENGTH - DIGEST_LENGTH - 1)..].trim_start_matches(['-', '.']);
    let digest = format!("{:x}", Sha256::digest(context));
    format!("{}-{}", if end.is_empty() { "member" } else { end }, &digest[..DIGEST_LENGTH])
}

fn is_valid(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    name.len() <= MAX_LENGTH
        && name
            .split('.')
            .all(|label| !label.is_empty() && label.trim_matches('-') == label && label.chars().all(allowed))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn the_contexts_of_common_tools_get_readable_names() {
        for (context, name) in [
            ("kind--eu-1.example", "kind--eu-1.example"),
            ("arn:aws:eks:eu-west-1:123:cluster/prod", "arn-aws-eks-eu-west-1-123-cluster-prod"),
            ("gke_proj_europe-west1-b_shop", "gke-proj-europe-west1-b-shop"),
            ("kubernetes-admin@Prod.example", "kubernetes-admin-prod.example"),
            ("", "member-e3b0c442"),
        ] {
            assert_eq!(member_name(context), name);
        }
    }

    #[test]
    fn names_that_differ_only_in_what_is_cut_stay_different() {
        let long = |start: &str| member_name(&format!("{start}{}/prod", "x".repeat(70)));
        assert_ne!(long("a"), long("b"));
        assert!(long("a").contains("x-prod-"));
        assert_ne!(member_name("東京-1"), member_name("大阪-1"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn every_context_gets_a_valid_name(context in prop::collection::vec(prop::sample::select(&['a', 'Z', '7', '-', '.', '_', '@', 'é'][..]), 0..120)) {
            let name = member_name(&String::from_iter(context));
            prop_assert!(is_valid(&name), "{name}");
        }
    }
}
