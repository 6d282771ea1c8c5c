//! Opening the file: telling whose it is, and replacing one that cannot be used.

use std::{
    fs::{self, File, TryLockError},
    io::ErrorKind,
    os::unix::fs::OpenOptionsExt,
    path::{self, Path, PathBuf},
};

use rusqlite::{Connection, OpenFlags};

use crate::Error;

const VERSION: i32 = 1;
/// "mstr".
const APPLICATION: i32 = 0x6d73_7472;

pub fn read(path: &Path) -> Result<Connection, Error> {
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Err(Error::Missing),
        Ok(found) if !found.is_file() => return Err(Error::Foreign),
        other => other?,
    };
    let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    if has_schema(&connection)? { Ok(connection) } else { Err(Error::Foreign) }
}

/// Makes this process the only writer for as long as the result is open.
pub fn lock(path: &Path) -> Result<File, Error> {
    let lock = private().open(beside(path, ".lock"))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(Error::Taken),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

/// Opens or creates the file, and checks every page of it.
pub fn write(path: &Path) -> Result<Connection, Error> {
    // Closing any descriptor of a file drops the locks that SQLite has on it, so one that exists is left alone.
    if !path.try_exists()? {
        private().open(path)?;
    }
    let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    let is_new = !has_schema(&connection)?;
    let outcome: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if outcome != "ok" {
        return Err(Error::Damaged(outcome.replace('\n', " ")));
    }
    connection.query_row("PRAGMA journal_mode = WAL", [], |_| Ok(()))?;
    connection.pragma_update(None, "journal_size_limit", 64 << 20)?;
    connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA cache_size = -16384")?;
    if is_new {
        let identity = format!("PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {VERSION}");
        connection.execute_batch(&format!("BEGIN; {}\n{identity}; COMMIT", include_str!("schema.sql")))?;
    }
    Ok(connection)
}

/// Renames the file to `PATH.aside`, over any earlier one, and returns that.
pub fn set_aside(path: &Path) -> Result<PathBuf, Error> {
    // The log goes first: left behind, it would be played into the next file.
    for log in ["-wal", "-shm"] {
        fs::remove_file(beside(path, log))
            .or_else(|e| if e.kind() == ErrorKind::NotFound { Ok(()) } else { Err(e) })?;
    }
    let aside = beside(path, ".aside");
    fs::rename(path, &aside)?;
    Ok(aside)
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection, Error> {
    // SQLite gives a meaning of its own to `:memory:`, and to a name that starts with `file:`.
    Ok(Connection::open_with_flags(path::absolute(path)?, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?)
}

/// False for an empty database.
fn has_schema(connection: &Connection) -> Result<bool, Error> {
    let number = |sql| connection.query_row(sql, [], |row| row.get::<_, i32>(0));
    match (number("PRAGMA application_id")?, number("PRAGMA user_version")?) {
        (APPLICATION, VERSION) => Ok(true),
        (APPLICATION, found) => Err(Error::Version { found, wanted: VERSION }),
        (0, 0) if number("SELECT count(*) FROM sqlite_schema")? == 0 => Ok(false),
        _ => Err(Error::Foreign),
    }
}

fn private() -> fs::OpenOptions {
    let mut options = File::options();
    options.write(true).create(true).truncate(false).mode(0o600);
    options
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
