//! The status controller's queue, and what each change and each report puts in it.

use std::{fmt, sync::Arc, time::Duration};

use muster_api::{MemberName, ObjectKey, labels};
use muster_index::{Change, WatchManager};
use muster_members::MemberChange;
use muster_plan::{
    overrides::OverrideId,
    placement::{PlacementId, ResolvedPlacement, Selector},
};
use muster_runtime::{
    backoff::Backoff,
    deliverer::{Deliverer, Priority},
    informer::CacheStatus,
    subscribers::Subscriber,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    cooldown::Cooldowns,
    pacing::{POLICY_DELAY, Pacing, policy_delay},
};
use crate::{
    context::Context,
    host_writes::write_backoff,
    instruments::{Measured, Reason},
    reports::{
        Reported, Reports,
        object::{PolicyKey, Report},
    },
};

/// After a change that is about to be followed by others.
const BRIEF: Duration = Duration::from_millis(100);
/// Lets the plans that follow a change come before the status that sums them up.
const AFTER_PLANS: Duration = Duration::from_millis(200);
/// Lets a burst of held removals or strays gather.
const AFTER_REMOVALS: Duration = Duration::from_millis(500);
/// After a change that seldom alters the status, such as another's write of it.
const UNHURRIED: Duration = Duration::from_secs(1);
/// Lets news of other hosts' copies gather.
const AFTER_OTHER_HOSTS: Duration = Duration::from_secs(2);

/// Something whose status muster writes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum StatusKey {
    /// A Propagation, and its template.
    Object(ObjectKey),
    Policy(PolicyKey),
    Bundle(ObjectKey),
    Member(MemberName),
    KindRules,
}

impl StatusKey {
    fn flow(&self) -> &str {
        match self {
            Self::Object(key) | Self::Bundle(key) => key.flow(),
            Self::Policy(PolicyKey::Placement(id)) => &id.namespace,
            Self::Policy(PolicyKey::Override(id)) => &id.namespace,
            Self::Member(_) | Self::KindRules => "",
        }
    }
}

impl fmt::Display for StatusKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(key) | Self::Bundle(key) => key.fmt(f),
            Self::Policy(PolicyKey::Placement(id)) => id.fmt(f),
            Self::Policy(PolicyKey::Override(id)) => id.fmt(f),
            Self::KindRules => f.write_str("the KindRules"),
            Self::Member(name) => write!(f, "MemberCluster {name}"),
        }
    }
}

pub struct StatusQueue {
    pub keys: Deliverer<StatusKey, Reason>,
    pub backoff: Backoff<StatusKey>,
    pub pacing: Mutex<Pacing>,
    pub cooldowns: Mutex<Cooldowns>,
    watches: Arc<WatchManager>,
    reports: Arc<Reports>,
}

impl StatusQueue {
    /// Subscribes, and queues everything that there is already.
    pub fn start(context: &Context, watches: &Arc<WatchManager>) -> Arc<Self> {
        let (watches, reports) = (watches.clone(), context.reports.clone());
        let queue = Arc::new(Self {
            keys: Deliverer::fair(StatusKey::flow),
            backoff: write_backoff(),
            pacing: Mutex::default(),
            cooldowns: Mutex::default(),
            watches,
            reports,
        });
        queue.watches.changes.subscribe(queue.clone());
        queue.reports.changes.subscribe(queue.clone());
        context.instruments.register(queue.clone());
        queue.reports.objects().all().for_each(|(key, report)| queue.planned(key, None, report));
        queue.add_summaries("Start");
        queue.add_members("Start");
        queue
    }

    pub fn add(&self, key: StatusKey, delay: Duration, trigger: &'static str) {
        // A fleet's members ask again and again until sync is idle, and must not keep the objects waiting meanwhile.
        let priority =
            if matches!(key, StatusKey::Object(_) | StatusKey::Member(_)) { Priority::Resync } else { Priority::New };
        self.keys.deliver_after(key, delay, Reason(trigger, priority));
    }

    fn add_placement(&self, id: &PlacementId, delay: Duration, trigger: &'static str) {
        self.add(StatusKey::Policy(PolicyKey::Placement(id.clone())), delay, trigger);
    }

    fn add_override(&self, id: &OverrideId, delay: Duration, trigger: &'static str) {
        self.add(StatusKey::Policy(PolicyKey::Override(id.clone())), delay, trigger);
    }

    fn add_member(&self, name: &MemberName, delay: Duration, trigger: &'static str) {
        self.add(StatusKey::Member(name.clone()), delay, trigger);
    }

    fn add_placements(&self, concerns: impl Fn(&ResolvedPlacement) -> bool, trigger: &'static str) {
        let placements = self.watches.index().placements.all().into_iter().filter(|it| concerns(it));
        placements.for_each(|placement| self.add_placement(&placement.id, AFTER_PLANS, trigger));
    }

    fn add_overrides(&self, trigger: &'static str) {
        self.watches.index().overrides.all().iter().for_each(|it| self.add_override(&it.id, AFTER_PLANS, trigger));
    }

    /// Every Placement, Override, Bundle and KindRule.
    fn add_summaries(&self, trigger: &'static str) {
        self.add(StatusKey::KindRules, Duration::ZERO, trigger);
        self.add_placements(|_| true, trigger);
        self.add_overrides(trigger);
        let bundles = self.watches.index().bundles.all();
        bundles.iter().for_each(|bundle| self.add(StatusKey::Bundle(bundle.key.clone()), AFTER_PLANS, trigger));
    }

    fn add_members(&self, trigger: &'static str) {
        let members = self.watches.index().members().unwrap_or_default();
        members.iter().for_each(|it| self.add_member(&it.name, Duration::ZERO, trigger));
    }

    fn planned(&self, key: &ObjectKey, old: Option<&Report>, new: &Arc<Report>) {
        let delay = self.pacing.lock().reported(key, new, Instant::now());
        self.add(StatusKey::Object(key.clone()), delay, "Planned");
        let delay = policy_delay(old, new, delay, self.reports.is_burst());
        let policies = old.into_iter().chain([&**new]).flat_map(Report::audience);
        policies.for_each(|policy| self.add(StatusKey::Policy(policy), delay, "ObjectPlanned"));
    }
}

impl Subscriber<Change> for StatusQueue {
    fn notify(&self, change: &Change) {
        match change {
            Change::TemplateStatus(key) => self.add(StatusKey::Object(key.clone()), BRIEF, "TemplateChanged"),
            Change::PropagationStatus(key) => self.add(StatusKey::Object(key.clone()), UNHURRIED, "StatusChanged"),
            Change::Bundle(key) => self.add(StatusKey::Bundle(key.clone()), BRIEF, "BundleChanged"),
            Change::KindRule => self.add(StatusKey::KindRules, Duration::ZERO, "RuleChanged"),
            Change::Placement(id) => self.add_placement(id, AFTER_PLANS, "PlacementChanged"),
            Change::PlacementStatus(id) => self.add_placement(id, UNHURRIED, "StatusChanged"),
            Change::Rollout { placement, .. } => self.add_placement(placement, BRIEF, "RolloutChanged"),
            Change::Override(id) => self.add_override(id, AFTER_PLANS, "OverrideChanged"),
            Change::OverrideStatus(id) => self.add_override(id, UNHURRIED, "StatusChanged"),
            Change::TemplatesListed { kind, namespace, .. } => {
                let selects = |placement: &ResolvedPlacement| {
                    let is_within = |it: &Selector| {
                        namespace.is_none() || it.namespace_under(&placement.id) == namespace.as_deref()
                    };
                    placement.resources.iter().any(|it| it.covers(kind, true) && is_within(it))
                };
                self.add_placements(selects, "CacheChanged");
            }
            Change::Original(key) => self.add_placements(|it| it.originals().any(|it| it == *key), "TemplateChanged"),
            Change::HostListed { .. } => self.add_summaries("CacheChanged"),
            Change::HostConfiguration => self.add_summaries("HostChanged"),
            Change::Identity => {
                self.add_summaries("HostChanged");
                self.add_members("HostChanged");
            }
            Change::Members(changes) => {
                // A member can be what a name or a selector lacked, or be more like it than any other.
                let concerns =
                    |it: &ResolvedPlacement| it.rules.rollout.is_some() || it.named_members().next().is_some();
                self.add_placements(concerns, "MembersChanged");
                self.add_overrides("MembersChanged");
                for change in changes {
                    match change {
                        MemberChange::List => self.add_summaries("CacheChanged"),
                        MemberChange::Member(name) => self.add_member(name, UNHURRIED, "MembersChanged"),
                        MemberChange::Labels(_) => {}
                    }
                }
            }
            Change::OtherHostsCopy(member) => self.add_member(member, AFTER_OTHER_HOSTS, "OtherHostsCopy"),
            // Only under the default federation does a member's status count other hosts' copies.
            Change::CopiesListed { member, status, .. }
                if *status != CacheStatus::Listing
                    && self.watches.index().settings.federation == labels::DEFAULT_FEDERATION =>
            {
                self.add_member(member, AFTER_PLANS, "CacheChanged");
            }
            // These reach a status through the plans that they cause.
            _ => {}
        }
    }
}

impl Subscriber<Reported> for StatusQueue {
    fn notify(&self, reported: &Reported) {
        match reported {
            Reported::Object { key, old, new } => self.planned(key, old.as_deref(), new),
            Reported::Forgotten { key, old } => {
                self.pacing.lock().forget(key);
                old.audience().for_each(|policy| self.add(StatusKey::Policy(policy), POLICY_DELAY, "ObjectGone"));
            }
            Reported::Member(name) => self.add_member(name, AFTER_REMOVALS, "RemovalsOrStrays"),
            Reported::RolloutProblem(id) => self.add_placement(id, UNHURRIED, "RolloutProblem"),
        }
    }
}

impl Measured for StatusQueue {
    fn queue_depths(&self) -> Vec<(&'static str, usize)> {
        vec![("statuses", self.keys.due())]
    }

    fn backoff_entries(&self) -> usize {
        self.backoff.len()
    }
}
