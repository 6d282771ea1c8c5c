//! Replies that a test makes up, of any size or of none.

use std::{io::Write, iter, mem, sync::Arc};

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};

use super::request::Request;
use crate::executor::must;

/// Makes a reply to each request that a fault meets.
pub(super) type Author = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

/// A 200 whose body is made only as fast as the client reads it.
pub struct Reply {
    pub(super) chunks: Box<dyn Iterator<Item = Bytes> + Send>,
    pub(super) gzipped: bool,
}

impl Reply {
    /// These chunks, which need not end.
    pub fn of<T: Into<Bytes> + 'static>(chunks: impl Iterator<Item = T> + Send + 'static) -> Self {
        Self { chunks: Box::new(chunks.map(Into::into)), gzipped: false }
    }

    /// The author of a reply of about a mebibyte, which inflates to a thousand times that.
    pub fn gzip_bomb() -> impl Fn(&Request) -> Self {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        let mut mebibyte = || {
            must(encoder.write_all(&vec![b' '; 1 << 20]).and_then(|()| encoder.flush()));
            Bytes::from(mem::take(encoder.get_mut()))
        };
        // A flushed block refers only to the blanks before it, so it can be repeated.
        let (first, next) = (mebibyte(), mebibyte());
        move |_| Self { gzipped: true, ..Self::of(iter::once(first.clone()).chain(iter::repeat_n(next.clone(), 1023))) }
    }
}
