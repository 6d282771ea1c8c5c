//! Bounds what a server can make muster take in through many replies, each of which is small enough by itself.

use crate::RequestError;

/// An amount of one kind's objects in one cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub pages: usize,
    pub objects: usize,
    /// Of JSON.
    pub bytes: usize,
}

impl Extent {
    /// A list that is longer than this in any way is taken for an endless one.
    pub const MOST: Self = Self { pages: 4_000, objects: 1_000_000, bytes: 1 << 30 };
}

/// What is left of an [`Extent`] while a list, or the watch that follows it, is read.
pub struct Intake {
    most: Extent,
    taken: Extent,
    /// The `continue` of the last page.
    next: String,
}

impl Intake {
    pub fn new(most: Extent) -> Self {
        Self { most, taken: Extent { pages: 0, objects: 0, bytes: 0 }, next: String::new() }
    }

    /// Counts a page of a list, whose `continue` is `next`. Call it before keeping anything of the page.
    pub fn page(&mut self, objects: usize, bytes: usize, next: &str) -> Result<(), RequestError> {
        if !next.is_empty() && next == self.next {
            return Err(RequestError::Decode("a page of the list is continued by itself".into()));
        }
        next.clone_into(&mut self.next);
        self.taken.pages += 1;
        self.take(objects, bytes)
    }

    /// Counts objects that come in no page.
    pub fn take(&mut self, objects: usize, bytes: usize) -> Result<(), RequestError> {
        let Self { most, taken, .. } = self;
        (taken.objects, taken.bytes) = (taken.objects + objects, taken.bytes + bytes);
        let limit = match () {
            () if taken.pages > most.pages => format!("{} pages", most.pages),
            () if taken.objects > most.objects => format!("{} objects", most.objects),
            () if taken.bytes > most.bytes => format!("{} MiB", most.bytes >> 20),
            () => return Ok(()),
        };
        Err(RequestError::Decode(format!("the list did not end after {limit}")))
    }
}
