//! The addresses that a member may export.

use std::net::IpAddr;

use ipnet::IpNet;
use muster_api::MemberName;
use serde_json::Value;

use crate::json::{items, text};

/// No node has more addresses than these prefixes give, in IPv4 and in IPv6.
const WIDEST_NODE: [u8; 2] = [16, 48];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodRanges {
    /// Sorted, and apart from each other.
    ranges: Vec<IpNet>,
    /// They are an operator's word, and not the member's own.
    pub is_declared: bool,
}

impl PodRanges {
    pub fn declared(ranges: &[String]) -> Self {
        Self { is_declared: true, ..Self::of(ranges.iter().filter_map(|it| it.parse().ok())) }
    }

    pub fn of_node(node: &Value) -> Self {
        let ranges = items(&node["spec"]["podCIDRs"]).iter().take(2).filter_map(|it| text(it).parse::<IpNet>().ok());
        Self::of(ranges.filter(|it| it.prefix_len() >= WIDEST_NODE[usize::from(it.addr().is_ipv6())]))
    }

    pub fn union<'a>(parts: impl Iterator<Item = &'a Self>) -> Self {
        Self::of(parts.flat_map(|it| it.ranges.iter().copied()))
    }

    fn of(ranges: impl Iterator<Item = IpNet>) -> Self {
        Self { ranges: IpNet::aggregate(&ranges.collect()), is_declared: false }
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        self.meets(address.into()).is_some()
    }

    /// The first of its ranges that shares an address with `other`.
    fn meets(&self, other: IpNet) -> Option<IpNet> {
        let first = self.ranges.get(self.ranges.partition_point(|it| it.broadcast() < other.network()))?;
        (first.network() <= other.broadcast()).then_some(*first)
    }
}

/// In words, where the ranges of `member` first meet those of each of a few others.
pub fn overlaps(member: &MemberName, own: &PodRanges, all: &[(&MemberName, &PodRanges)]) -> Option<String> {
    let others = all.iter().filter(|(name, _)| *name != member).filter_map(|(name, theirs)| {
        let (own, theirs) = own.ranges.iter().find_map(|own| Some((own, theirs.meets(*own)?)))?;
        Some(format!("{own} overlaps {theirs} of {name}"))
    });
    Some(Vec::from_iter(others.take(3)).join("; ")).filter(|words| !words.is_empty())
}
