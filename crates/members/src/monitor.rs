//! One member's task: it probes, and keeps the registry and `MemberClients` in step with what it finds.
//!
//! `MemberClients` has a member's client only while the registry says which cluster that client reaches.

use std::sync::Arc;

use muster_api::{Condition, MemberCluster, MemberName, Time};
use muster_client::{Client, cluster_id, tunnel::TunnelSet};
use muster_plan::{
    footprint,
    member::{Link, Reach},
};
use muster_runtime::{
    informer::Name,
    turnstile::{Turn, Turnstile},
};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use crate::{
    budget::{BudgetGuard, Phase},
    claims::{Claims, IdClaim, duplicate_message},
    context::{LastProblem, Members},
    credentials::{Lookup, MemberCredentials},
    probe::{probe, probe_through, unless_lagging},
    readiness::{Cause, ReadinessTracker, Reason, outage},
    registry::{name_of, uid_of},
    sources::Sources,
    status::{self, Expiry, Findings},
    survey,
};

/// What the monitors of one run of the controller share.
pub struct Shared {
    pub context: Arc<Members>,
    pub sources: Sources,
    pub claims: Claims,
    /// Fires when claims may have changed, or credentials that are not in a member's own Secret.
    pub news: watch::Sender<()>,
    pub stop: CancellationToken,
    /// For the first probe of each member.
    pub arrivals: Turnstile,
}

/// Runs until it is aborted. Probes, surveys and status writes go on side by side, so that none waits for another.
pub async fn run(shared: Arc<Shared>, cluster: Arc<MemberCluster>) {
    let (name, uid) = (name_of(&cluster), uid_of(&cluster).to_owned());
    let (findings, connection) = (watch::Sender::new(Findings::default()), watch::Sender::new(None));
    let stored = cluster.status.clone().unwrap_or_default();
    let ready = stored.conditions.get(Condition::READY);
    let was_over = ready.is_some_and(|ready| ready.reason == Reason::OverBudget.to_string());
    let mut monitor = Monitor {
        guard: BudgetGuard::new(footprint::budget(&cluster.spec), was_over, Instant::now()),
        shared: &shared,
        name: name.clone(),
        cluster,
        tracker: ReadinessTracker::resume(ready),
        leads: shared.context.leadership.has_begun(),
        held: Held::Unknown(None),
        answer: None,
        id: stored.id,
        is_host: None,
        twin_of: None,
        host_problem: LastProblem::default(),
        findings: &findings,
        connection: &connection,
    };
    tokio::join!(
        monitor.watch_over(),
        survey::keep(&name, shared.context.probe_interval, connection.subscribe(), &findings),
        async {
            shared.context.leadership.begun().await;
            status::keep(&shared.context, &name, &uid, findings.subscribe()).await;
        },
    );
}

/// The credentials in use.
enum Held {
    /// None have been read yet, for this cause if reading them failed.
    Unknown(Option<Cause>),
    Lacking,
    Some {
        access: MemberCredentials,
        client: Result<Client, Cause>,
    },
    Tunnel {
        tunnels: TunnelSet,
        client: Client,
        was_open: bool,
    },
}

struct Monitor<'a> {
    shared: &'a Shared,
    name: MemberName,
    /// As last known.
    cluster: Arc<MemberCluster>,
    tracker: ReadinessTracker,
    /// Until it does, it only says whether the member is connected.
    leads: bool,
    guard: BudgetGuard,
    held: Held,
    /// The id that the last probe read, if it succeeded with the present credentials.
    answer: Option<String>,
    /// The id that this member last stood for. Empty for a twin.
    id: String,
    /// Whether `id` is the host's.
    is_host: Option<bool>,
    twin_of: Option<MemberName>,
    host_problem: LastProblem,
    findings: &'a watch::Sender<Findings>,
    /// The client that `MemberClients` has.
    connection: &'a watch::Sender<Option<Client>>,
}

impl Monitor<'_> {
    async fn watch_over(&mut self) {
        let context = &self.shared.context;
        let (mut edits, mut others) = (context.registry.edits_of(&self.name), context.registry.edits());
        let mut news = self.shared.news.subscribe();
        let (mut tunnels, mut due, mut has_dialled) = (context.tunnels.news.subscribe(), Instant::now(), false);
        self.publish();
        loop {
            let latest = context.registry.clusters().get(&Name::new("", &self.name)).present();
            if let Some(latest) = latest.filter(|latest| uid_of(latest) == uid_of(&self.cluster)) {
                self.cluster = latest;
            }
            let secret = self.cluster.spec.secret_ref.as_ref().map_or("", |it| &it.name);
            let mut secret = self.shared.sources.secret_edits.subscribe_to(secret);
            if !self.leads && context.leadership.has_begun() {
                self.take_over();
                due = if self.answer.is_some() { due } else { Instant::now() };
            }
            self.review_budget();
            let is_paused = matches!(self.guard.phase, Phase::Paused { .. });
            if !is_paused && (Box::pin(self.refresh_credentials()).await || due <= Instant::now()) {
                let is_first = matches!(self.held, Held::Some { .. }) && !std::mem::replace(&mut has_dialled, true);
                let mut turn = if is_first { self.shared.arrivals.turn().await } else { Turn::default() };
                due = Instant::now() + context.probe_interval;
                turn.request(Box::pin(self.probe())).await;
            }
            self.connect().await;
            self.publish();
            if let Phase::Paused { until } = self.guard.phase {
                due = until;
            }
            let minds_rivals = self.answer.is_some() && self.connection.borrow().is_none();
            tokio::select! {
                () = sleep_until(self.guard.due().map_or(due, |review| review.min(due))) => {}
                () = self.guard.budget.exceeded() => {}
                () = context.leadership.begun(), if !self.leads => {}
                _ = edits.changed() => {}
                _ = others.changed(), if minds_rivals => {}
                _ = secret.changed() => {}
                _ = news.changed() => {}
                _ = tunnels.changed(), if self.cluster.spec.tunnel.is_some() => {}
            }
        }
    }

    /// An outage counts from when a leader saw it, since a standby may have been the only one that was cut off.
    fn take_over(&mut self) {
        self.leads = true;
        if self.guard.phase == Phase::Within {
            let stored = self.cluster.status.as_ref().and_then(|it| it.conditions.get(Condition::READY));
            self.tracker = ReadinessTracker::resume(stored);
        }
    }

    /// Ending the member's watches gives its memory back.
    fn review_budget(&mut self) {
        self.guard.budget.set_limit(footprint::budget(&self.cluster.spec));
        if let Some(cause) = self.guard.review(Instant::now()) {
            self.disconnect();
            self.answer = None;
            self.tracker.rule(cause, Time::now());
        }
    }

    /// Returns whether there are new credentials to probe.
    async fn refresh_credentials(&mut self) -> bool {
        let access = match self.shared.sources.lookup(&self.cluster) {
            Lookup::Found(access) => access,
            Lookup::Tunnel(tunnels) => return self.take_tunnels(tunnels),
            Lookup::Pending => return false,
            Lookup::Unknown(cause) => {
                if let Held::Unknown(last) = &mut self.held {
                    *last = Some(cause);
                }
                return false;
            }
            Lookup::Lacking(cause) => {
                (self.held, self.answer) = (Held::Lacking, None);
                self.tracker.rule(cause, Time::now());
                return false;
            }
        };
        if let Held::Some { access: old, .. } = &mut self.held
            && old.fingerprint == access.fingerprint
        {
            *old = access;
            return false;
        }
        let client = match access.credentials.config().await {
            Ok(config) => Client::connect_under(config, self.shared.context.oversight(&self.name))
                .await
                .map_err(|error| error.to_string()),
            Err(error) => Err(error.to_string()),
        };
        let client = client.map(|client| client.with_budget(self.guard.budget.clone()));
        let client = client.map_err(|fault| Reason::InvalidCredentials.because(fault));
        // Some tokens are rotated every few minutes. The open watches go on, instead of every kind being listed again.
        if let (Held::Some { access: old, client: Ok(in_use) }, Ok(new)) = (&mut self.held, &client)
            && old.credentials.differs_only_in_token(&access.credentials)
            && self.connection.borrow().is_some()
            && probe(new, self.shared.context.probe_interval).await.is_ok_and(|id| id == self.id)
        {
            in_use.take_token_of(new);
            *old = access;
            return false;
        }
        // New credentials may lead to another cluster.
        self.disconnect();
        (self.held, self.answer) = (Held::Some { access, client }, None);
        true
    }

    /// Returns whether an agent has just come. One client serves it through all its redials, so that watches resume.
    fn take_tunnels(&mut self, new: TunnelSet) -> bool {
        let is_open = !new.is_empty();
        if let Held::Tunnel { tunnels, was_open, .. } = &mut self.held
            && *tunnels == new
        {
            return !std::mem::replace(was_open, is_open) && is_open;
        }
        self.disconnect();
        let client = Client::through(new.clone(), self.shared.context.oversight(&self.name));
        let client = client.with_budget(self.guard.budget.clone());
        (self.held, self.answer) = (Held::Tunnel { tunnels: new, client, was_open: is_open }, None);
        true
    }

    async fn probe(&mut self) {
        let interval = self.shared.context.probe_interval;
        let outcome = match &self.held {
            Held::Unknown(None) | Held::Lacking => return,
            Held::Unknown(Some(cause)) => Some(Err(cause.clone())),
            Held::Some { client: Err(cause), .. } => return self.tracker.rule(cause.clone(), Time::now()),
            Held::Some { client: Ok(client), .. } => unless_lagging(probe(client, interval)).await,
            Held::Tunnel { tunnels, client, .. } => unless_lagging(probe_through(tunnels, client, interval)).await,
        };
        let Some(outcome) = outcome else {
            return tracing::debug!(member = %self.name, "a failed probe does not count, since muster itself lagged");
        };
        // A probe that failed for want of memory must not start a failover.
        if self.guard.budget.check().is_err() {
            return self.review_budget();
        }
        // A member that is in use stays so. To connect again would list every kind, and add to its load.
        if self.connection.borrow().is_some() && outcome.as_ref().is_err_and(|it| it.reason == Reason::Throttled) {
            return self.rule_ready();
        }
        self.answer = outcome.map_err(|cause| self.tracker.fail(cause, Time::now())).ok();
    }

    /// Gives `MemberClients` the client that answered, unless another member stands for that cluster.
    async fn connect(&mut self) {
        let (Some(id), Held::Some { client: Ok(client), .. } | Held::Tunnel { client, .. }) =
            (self.answer.clone(), &self.held)
        else {
            return;
        };
        if self.connection.borrow().is_some() && id == self.id {
            return self.rule_ready();
        }
        let server = if let Held::Some { access, .. } = &self.held { Some(access.credentials.server()) } else { None };
        let client = client.clone();
        self.disconnect();
        let Shared { context, sources, claims, .. } = self.shared;
        if id != self.id && !self.id.is_empty() {
            tracing::warn!(member = %self.name, "it is another cluster now: its id was {}, and is {id}", self.id);
            (self.id, self.is_host) = (String::new(), None);
        }
        let has_my_address = |other: &MemberCluster| matches!(sources.lookup(other), Lookup::Found(theirs) if Some(theirs.credentials.server()) == server);
        // Not kept across a wait, or each member of a fleet that connects would hold a list of all the others.
        let all = || Vec::from_iter(context.registry.clusters().entries().into_iter().map(|(_, cluster)| cluster));
        let claim = claims.ask(&self.cluster, &id, &all(), has_my_address);
        match claim {
            IdClaim::Wait => return,
            IdClaim::TwinOf(first) => {
                let message = duplicate_message(&first);
                (self.id, self.is_host, self.twin_of) = (String::new(), None, Some(first));
                return self.tracker.rule(Reason::Duplicate.because(message), Time::now());
            }
            IdClaim::Granted => (self.id, self.twin_of) = (id, None),
        }
        // The host is asked anew for each id, because it too can be rebuilt.
        if self.is_host.is_none() {
            match cluster_id(&context.host).await {
                Ok(host) => self.is_host = Some(host == self.id),
                Err(error) => {
                    if self.host_problem.is_news(&error) {
                        tracing::warn!(member = %self.name, "cannot tell yet whether it is the host itself: {error}");
                    }
                    return;
                }
            }
        }
        self.rule_ready();
        self.findings.send_modify(|findings| findings.surveying = true);
        self.connection.send_replace(Some(client.clone()));
        self.publish();
        context.clients.connect(&self.name, client);
    }

    fn rule_ready(&mut self) {
        if self.guard.phase != Phase::Within {
            return;
        }
        let message = match self.is_host {
            Some(true) => "it is the host itself, so its templates are never copied to it",
            _ => "it answers, and accepts muster's credentials",
        };
        self.tracker.rule(Reason::Ready.because(message), Time::now());
    }

    fn disconnect(&self) {
        self.shared.context.clients.disconnect(&self.name);
        self.connection.send_if_modified(|client| client.take().is_some());
    }

    /// Tells the registry and the status writer how things stand.
    fn publish(&mut self) {
        let registry = &self.shared.context.registry;
        let readiness = self.tracker.readiness();
        let reach = match readiness {
            Some(readiness) if !readiness.is_ready() => {
                if !matches!(self.guard.phase, Phase::Trial { .. }) || self.answer.is_none() {
                    self.disconnect();
                }
                let outage = outage(&readiness.cause.reason.to_string(), self.shared.context.probe_interval);
                Reach::Down { since: readiness.since, outage, message: readiness.cause.message.as_str().into() }
            }
            Some(readiness) if self.connection.borrow().is_some() => Reach::Ready { since: readiness.since },
            _ => Reach::Connecting,
        };
        self.twin_of.take_if(|first| registry.member(first).is_none());
        let (readiness, reach) = match reach {
            Reach::Down { .. } if !self.leads => (None, Reach::Connecting),
            reach => (readiness.filter(|_| self.leads), reach),
        };
        let link =
            Link { reach, id: self.id.clone(), is_host: self.is_host == Some(true), twin_of: self.twin_of.clone() };
        registry.link(&self.name, uid_of(&self.cluster), link);

        let expiry = match &self.held {
            Held::Unknown(_) => None,
            Held::Lacking | Held::Tunnel { .. } => Some(None),
            Held::Some { access, .. } => Some(Expiry::of(&access.credentials)),
        };
        self.findings.send_if_modified(|findings| {
            let before = findings.clone();
            (findings.readiness, findings.expiry) = (readiness.cloned(), expiry);
            findings.identify(&self.id);
            if let Some(readiness) = readiness.filter(|_| before.readiness != findings.readiness) {
                match &readiness.cause {
                    Cause { reason: Reason::Ready, .. } => tracing::info!(member = %self.name, "member is ready"),
                    Cause { reason, message } => {
                        tracing::warn!(member = %self.name, %reason, "member is not ready: {message}");
                    }
                }
            }
            *findings != before
        });
    }
}

impl Drop for Monitor<'_> {
    fn drop(&mut self) {
        // While muster stops, the other controllers finish their writes with the members that they have.
        if !self.shared.stop.is_cancelled() {
            self.disconnect();
            self.shared.context.registry.link(&self.name, uid_of(&self.cluster), Link::default());
            self.shared.claims.release(&self.name);
            self.shared.news.send_replace(());
        }
    }
}
