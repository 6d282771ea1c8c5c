//! The host's Bundles and ClusterBundles, and which of them hold each template.

use std::{collections::HashMap, sync::Arc, time::Duration};

use muster_api::{Bundle, ClusterBundle, ObjectKey};
use muster_client::{Client, resource::ApiResource};
use muster_plan::bundle::ParsedBundle;
use muster_runtime::informer::{CacheStatus, Event, Informer, Origin, Source, Store};
use parking_lot::RwLock;

use super::{
    board::{Board, Reportable, Sweep},
    kind::template_changed,
    shelf::converting,
};

type Holders = HashMap<ObjectKey, Vec<Arc<ParsedBundle>>>;

pub struct Bundles {
    /// Bundles, then ClusterBundles.
    informers: [Informer<ParsedBundle>; 2],
    holders: Arc<RwLock<Holders>>,
}

impl Bundles {
    pub fn start(host: &Client, board: &Arc<Board>) -> Self {
        let holders = Arc::<RwLock<Holders>>::default();
        let watch = |resource: ApiResource, reader| {
            let (holders, board, what) = (holders.clone(), board.clone(), format!("{}s", resource.kind));
            let handler = move |event| match event {
                Event::Changed { old, new, origin, .. } => take(&board, &mut holders.write(), old, new, origin),
                Event::Status(status) => board.host_stands(&what, &status, Sweep::All),
            };
            Informer::start(host.clone(), Source::known(resource).checking_definition(), reader, Box::new(handler))
        };
        let informers = [
            watch(ApiResource::of::<Bundle>(), converting::<Bundle, _>()),
            watch(ApiResource::of::<ClusterBundle>(), converting::<ClusterBundle, _>()),
        ];
        Self { informers, holders }
    }

    pub fn statuses(&self) -> [CacheStatus; 2] {
        self.informers.each_ref().map(|informer| informer.status())
    }

    pub fn store(&self, cluster_wide: bool) -> &Store<ParsedBundle> {
        &self.informers[usize::from(cluster_wide)]
    }

    pub fn all(&self) -> Vec<Arc<ParsedBundle>> {
        self.informers.iter().flat_map(|informer| informer.entries()).map(|(_, bundle)| bundle).collect()
    }

    /// Those that last held this template, whatever the standing.
    pub fn holding(&self, key: &ObjectKey) -> Vec<Arc<ParsedBundle>> {
        self.holders.read().get(key).cloned().unwrap_or_default()
    }
}

fn take(
    board: &Board,
    holders: &mut Holders,
    old: Option<Arc<ParsedBundle>>,
    new: Option<Arc<ParsedBundle>>,
    origin: Origin,
) {
    for (key, old) in old.iter().flat_map(|old| old.templates.keys().map(move |key| (key, old))) {
        let others: Vec<_> = holders.remove(key).into_iter().flatten().filter(|other| other.key != old.key).collect();
        holders.extend((!others.is_empty()).then(|| (key.clone(), others)));
    }
    for (key, new) in new.iter().flat_map(|new| new.templates.keys().map(move |key| (key, new))) {
        holders.entry(key.clone()).or_default().push(new.clone());
    }
    // A list is followed by a sweep of everything.
    if origin != Origin::Watch {
        return;
    }
    if let Some(new) = &new {
        board.report(Reportable::Bundle(new.key.clone()), Duration::from_millis(100));
    }
    // What a refusal kept from being removed is in neither of the two.
    if old
        .as_ref()
        .is_some_and(|old| !old.refused().is_empty() && new.as_ref().is_none_or(|new| new.generation != old.generation))
    {
        board.sweep(Sweep::Known);
    }
    let relabelled = old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old.labels != new.labels);
    for key in old.iter().chain(&new).flat_map(|bundle| bundle.templates.keys()) {
        let [old, new] =
            [&old, &new].map(|bundle| bundle.as_ref().and_then(|it| it.templates.get(key)).map(|it| &**it));
        template_changed(board, key.clone(), old.filter(|_| !relabelled), new, Origin::Write);
    }
}
