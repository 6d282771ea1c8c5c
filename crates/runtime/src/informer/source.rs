//! What an informer lists and watches: a kind, a namespace and selectors.

use std::sync::Arc;

use muster_client::{intake::Extent, resource::ApiResource};

use crate::turnstile::Turnstile;

/// Which objects to follow.
#[derive(Clone, Debug)]
pub struct Source {
    pub(super) kind: KindRef,
    pub(super) likely: Option<Arc<ApiResource>>,
    pub(super) namespace: String,
    pub(super) label_selector: String,
    pub(super) field_selector: String,
    pub(super) metadata_only: bool,
    pub(super) checks_definition: bool,
    pub(super) most: Extent,
    /// Shared by its clones.
    pub(super) lists: Arc<Turnstile>,
}

#[derive(Clone, Debug)]
pub(super) enum KindRef {
    Known(Arc<ApiResource>),
    Named { api_version: String, kind: String },
}

impl Source {
    /// A kind whose path is known.
    pub fn known(resource: impl Into<Arc<ApiResource>>) -> Self {
        Self::new(KindRef::Known(resource.into()))
    }

    /// A kind to look up in the cluster, which may serve it in another version, later, or never.
    pub fn named(api_version: &str, kind: &str) -> Self {
        Self::new(KindRef::Named { api_version: api_version.to_owned(), kind: kind.to_owned() })
    }

    fn new(kind: KindRef) -> Self {
        let none = String::new;
        Self {
            kind,
            likely: None,
            namespace: none(),
            label_selector: none(),
            field_selector: none(),
            metadata_only: false,
            checks_definition: false,
            most: Extent::MOST,
            lists: Arc::default(),
        }
    }

    /// Where to look for a named kind while the cluster's discovery fails.
    pub fn likely(self, resource: Option<Arc<ApiResource>>) -> Self {
        Self { likely: resource, ..self }
    }

    pub fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self }
    }

    pub fn labels(self, selector: &str) -> Self {
        Self { label_selector: selector.to_owned(), ..self }
    }

    pub fn fields(self, selector: &str) -> Self {
        Self { field_selector: selector.to_owned(), ..self }
    }

    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    /// Another limit than [`Extent::MOST`], for a list and again for the events that follow it.
    pub fn at_most(self, most: Extent) -> Self {
        Self { most, ..self }
    }

    /// Reads the kind's CRD, if it has one, around each list and before believing each deletion.
    pub fn checking_definition(self) -> Self {
        Self { checks_definition: true, ..self }
    }
}
