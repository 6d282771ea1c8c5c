//! A queue that is bounded in bytes, and the thread that drains it into the file.

use std::{
    iter,
    path::{Path, PathBuf},
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    time::{Duration, Instant},
};

use muster_inventory::{Change, Error, Writer};
use muster_runtime::registry::Failure;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::{JoinHandle, spawn_blocking},
};

const ROOM: usize = 8 << 20;
/// What a change counts for, beside its JSON.
const OVERHEAD: usize = 256;
/// How long a transaction stays open for more changes.
const BATCH: Duration = Duration::from_millis(200);
const CONFIRM_EVERY: Duration = Duration::from_secs(5);

type Item = (Change, OwnedSemaphorePermit);

#[derive(Clone)]
pub struct Queue {
    items: Sender<Item>,
    room: Arc<Semaphore>,
}

impl Queue {
    /// The writer ends when it fails, or when the last clone of the queue is dropped.
    pub fn start(path: PathBuf) -> (Self, JoinHandle<Result<(), Failure>>) {
        let (items, queued) = mpsc::channel();
        let writer = spawn_blocking(move || {
            write(&path, &queued).map_err(|error| {
                let message = format!("cannot write {}: {error}", path.display());
                if matches!(error, Error::Foreign) { Failure::Fatal(message) } else { Failure::Restart(message) }
            })
        });
        (Self { items, room: Arc::new(Semaphore::new(ROOM)) }, writer)
    }

    /// Waits for room. A change is dropped if the writer has failed, since the controller then starts over.
    pub async fn push(&self, change: Change) {
        let size = OVERHEAD + if let Change::Put { json, .. } = &change { json.len() } else { 0 };
        if let Ok(room) = self.room.clone().acquire_many_owned(size.min(ROOM) as u32).await {
            self.items.send((change, room)).ok();
        }
    }
}

fn write(path: &Path, queued: &Receiver<Item>) -> Result<(), Error> {
    let (mut writer, aside) = Writer::open(path)?;
    if let Some(why) = aside {
        tracing::warn!("rebuilding the inventory: {} {why}", path.display());
    }
    let drained = drain(&mut writer, queued);
    if let Err(Error::Damaged(_)) = drained {
        tracing::warn!("rebuilding the inventory: the damaged file is now {}", writer.set_aside()?.display());
        return drained;
    }
    drained.and(writer.stop())
}

fn drain(writer: &mut Writer, queued: &Receiver<Item>) -> Result<(), Error> {
    let mut confirmed = Instant::now();
    loop {
        match queued.recv_timeout(CONFIRM_EVERY.saturating_sub(confirmed.elapsed())) {
            Ok(first) => {
                let opened = Instant::now();
                let more = iter::from_fn(|| queued.recv_timeout(BATCH.checked_sub(opened.elapsed())?).ok());
                writer.apply(iter::once(first).chain(more).map(|(change, _room)| change))?;
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        if confirmed.elapsed() >= CONFIRM_EVERY {
            writer.confirm()?;
            confirmed = Instant::now();
        }
    }
}
