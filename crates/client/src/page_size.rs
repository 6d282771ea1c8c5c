//! How many objects a list asks for at a time. A page is in memory whole, so its size in bytes is what counts.

use crate::MAX_REPLY;

const MOST: usize = 250;
/// The objects that the lists of one source ask for at a time, over all members. At a start they all come at once, and
/// full pages from many members would take more memory than the caches do.
const ALL_PAGES: usize = 500;
const SMALLEST_SHARE: usize = 25;
/// The size that a page aims at. One that has twice as much is given up, unless it has only a few objects.
const BYTES: usize = 2 << 20;
/// By how much a page that was given up is made smaller, and the most by which one is larger than the last.
const STEP: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageSize {
    pub objects: usize,
}

impl PageSize {
    pub const FIRST: Self = Self { objects: MOST };

    /// While this many lists of the source are under way.
    pub fn among(self, lists: usize) -> Self {
        Self { objects: self.objects.min((ALL_PAGES / lists).max(SMALLEST_SHARE)) }
    }

    /// The most bytes that are read of it.
    pub fn largest(self) -> usize {
        if self.smaller().is_some() { 2 * BYTES } else { MAX_REPLY }
    }

    /// What to ask for instead, if it has more than that.
    pub fn smaller(self) -> Option<Self> {
        (self.objects > STEP).then_some(Self { objects: self.objects / STEP })
    }

    /// What follows a page that had this many objects and bytes.
    pub fn after(self, objects: usize, bytes: usize) -> Self {
        Self { objects: (objects.max(1) * BYTES / bytes.max(1)).clamp(1, MOST.min(self.objects * STEP)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pages that are asked for, to list objects of these sizes.
    fn pages(mut sizes: &[usize]) -> Vec<usize> {
        let (mut page, mut asked) = (PageSize::FIRST, Vec::new());
        while !sizes.is_empty() {
            asked.push(page.objects);
            let (read, rest) = sizes.split_at(page.objects.min(sizes.len()));
            match read.iter().sum() {
                bytes if bytes > page.largest() => page = page.smaller().unwrap(),
                bytes => (page, sizes) = (page.after(read.len(), bytes), rest),
            }
        }
        asked
    }

    #[test]
    fn pages_follow_the_size_of_the_objects() {
        assert_eq!(pages(&[4 << 10; 600]), [250; 3]);
        assert_eq!(pages(&[32 << 10; 150]), [250, 25, 64, 64]);
        assert_eq!(pages(&[[900 << 10; 6].as_slice(), &[1 << 10; 300]].concat()), [250, 25, 2, 2, 2, 2, 20, 200, 250]);
        assert_eq!([1, 100, 5000].map(|lists| PageSize::FIRST.among(lists).objects), [250, 25, 25]);
    }
}
