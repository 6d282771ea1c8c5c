use std::sync::Arc;

/// What is known about an object. `Unknown` is never treated as `Absent`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Presence<T> {
    Present(T),
    Absent,
    /// The cache cannot say, for this reason.
    Unknown(Arc<str>),
}

impl<T> Presence<T> {
    pub fn present(self) -> Option<T> {
        match self {
            Self::Present(value) => Some(value),
            Self::Absent | Self::Unknown(_) => None,
        }
    }

    /// The object or its certain absence, else the reason why neither is known.
    pub fn known(self) -> Result<Option<T>, Arc<str>> {
        match self {
            Self::Present(value) => Ok(Some(value)),
            Self::Absent => Ok(None),
            Self::Unknown(reason) => Err(reason),
        }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Presence<U> {
        match self {
            Self::Present(value) => Presence::Present(change(value)),
            Self::Absent => Presence::Absent,
            Self::Unknown(reason) => Presence::Unknown(reason),
        }
    }

    pub fn as_deref(&self) -> Presence<&T::Target>
    where
        T: std::ops::Deref,
    {
        match self {
            Self::Present(value) => Presence::Present(value),
            Self::Absent => Presence::Absent,
            Self::Unknown(reason) => Presence::Unknown(reason.clone()),
        }
    }
}
