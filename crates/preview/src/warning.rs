//! What a plan has to say beside its changes.

use serde::{Serialize, Serializer};

/// The kinds of trouble that `plan --strict` fails on, and `--allow` accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Conflict,
    DataLoss,
    Duplicate,
    Failed,
    Invalid,
    MissingDependency,
    NoRoom,
    NotFound,
    NotPlaced,
    RolloutStopped,
    Unchecked,
    Unknown,
    Unmatched,
}

impl Reason {
    pub const ALL: [Self; 13] = [
        Self::Conflict,
        Self::DataLoss,
        Self::Duplicate,
        Self::Failed,
        Self::Invalid,
        Self::MissingDependency,
        Self::NoRoom,
        Self::NotFound,
        Self::NotPlaced,
        Self::RolloutStopped,
        Self::Unchecked,
        Self::Unknown,
        Self::Unmatched,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Conflict => "Conflict",
            Self::DataLoss => "DataLoss",
            Self::Duplicate => "Duplicate",
            Self::Failed => "Failed",
            Self::Invalid => "Invalid",
            Self::MissingDependency => "MissingDependency",
            Self::NoRoom => "NoRoom",
            Self::NotFound => "NotFound",
            Self::NotPlaced => "NotPlaced",
            Self::RolloutStopped => "RolloutStopped",
            Self::Unchecked => "Unchecked",
            Self::Unknown => "Unknown",
            Self::Unmatched => "Unmatched",
        }
    }

    pub fn says(self, message: String) -> Warning {
        Warning { reason: self, message }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Warning {
    pub reason: Reason,
    pub message: String,
}

impl Serialize for Warning {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.message)
    }
}
