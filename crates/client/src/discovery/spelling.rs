//! Tells a misspelling from another word.

/// The insertions, deletions, replacements and swaps that turn `typed` into `known`, ignoring case, if they are few
/// enough for a slip of the hand.
pub(super) fn typos(typed: &str, known: &str) -> Option<usize> {
    let tolerated = (known.len() / 4).clamp(1, 3);
    if typed.len().abs_diff(known.len()) > tolerated {
        return None;
    }
    let (a, b) = (typed.to_ascii_lowercase().into_bytes(), known.to_ascii_lowercase().into_bytes());
    let (mut before, mut above) = (Vec::new(), (0..=b.len()).collect::<Vec<_>>());
    for i in 0..a.len() {
        let mut row = vec![i + 1];
        for j in 0..b.len() {
            let mut cost = (above[j] + usize::from(a[i] != b[j])).min(above[j + 1] + 1).min(row[j] + 1);
            if i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j] {
                cost = cost.min(before[j - 1] + 1);
            }
            row.push(cost);
        }
        before = std::mem::replace(&mut above, row);
    }
    Some(above[b.len()]).filter(|typos| *typos <= tolerated)
}
