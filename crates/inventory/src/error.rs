use rusqlite::ErrorCode;

/// What went wrong with the file, whose path is for the caller to add.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no such file; `muster run --controllers='*,inventory' --inventory-db PATH` makes one")]
    Missing,
    #[error("it is not an inventory; give --inventory-db a file of its own")]
    Foreign,
    #[error("it has schema version {found}, and this muster reads {wanted}; use the muster that writes it")]
    Version { found: i32, wanted: i32 },
    #[error("it is damaged ({0}); `muster run` rebuilds it when it next starts")]
    Damaged(String),
    #[error("another `muster run` is writing it; give each its own file")]
    Taken,
    #[error("it was removed or replaced")]
    Moved,
    /// The user's SQL is at fault.
    #[error("{0}")]
    Query(String),
    #[error("{0}")]
    Sqlite(rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged(error.to_string()),
            _ => Self::Sqlite(error),
        }
    }
}
