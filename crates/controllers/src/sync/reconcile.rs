//! One pass over one object: plan it, store what must be remembered, and start its writes.

use std::{sync::Arc, time::Duration};

use muster_api::{LeaveCause, MemberName, ObjectKey, Propagation, Time};
use muster_client::{RequestError, decode, pages::Page};
use muster_plan::{
    input::{ExistingObject, MemberObservation, RemovalDecision},
    member::Member,
    output::{Action, Plan, Step, Verdict},
};
use muster_runtime::{deliverer::Priority, lane::Slot};
use serde::de::IgnoredAny;
use tokio::time::Instant;

use super::{
    dispatch::Dispatcher,
    gather::{Gathered, Halt, gather},
    lanes::Lanes,
    neighbours::autoscalers_of,
    order, record,
    report::report,
    sites::{holdings, sites},
};
use crate::{
    engine::{
        Engine,
        board::{Reportable, Sweep},
        ledger::{Entry, SETTLE},
        memo::Report,
    },
    status,
};

/// How soon an object is planned again when it waits for something that sends no event.
const SHORTLY: Duration = Duration::from_millis(250);

pub async fn reconcile(engine: &Engine, lanes: &Lanes, key: &ObjectKey, priority: Priority) {
    let board = &engine.board;
    // First, so that nothing of an earlier plan is carried out, and no write ends unseen after the caches are read.
    let withdrawn = lanes.withdraw(key);
    // If it has to wait for a list, the sweep after that finds it by its memo.
    board.memos.lock().entry(key).held_up |= priority > Priority::Resync;
    let gathered = match gather(engine, key).await {
        Ok(gathered) => gathered,
        Err(Halt::Unrelated) => return forget(engine, key),
        Err(Halt::Unsynced) => return,
        Err(Halt::Early) => return board.keys.deliver_after(key.clone(), SHORTLY, priority),
    };
    let slots: Vec<_> = gathered.members.iter().map(|member| withdrawn.slot(&member.name)).collect();
    let (previous, notes, intact, waiting_since) = {
        let mut memos = board.memos.lock();
        let memo = memos.entry(key);
        let now = Instant::now();
        let is_member = |name: &MemberName| gathered.members.binary_search_by(|it| it.name.cmp(name)).is_ok();
        memo.notes.retain(|member, note| note.age(now) && is_member(member));
        (memo.report.clone(), memo.notes.clone(), memo.intact.clone(), memo.waiting_since)
    };
    let stored = gathered.record.as_deref();
    let last = previous.as_ref().map(|report| &report.status).or(stored.and_then(|record| record.status.as_ref()));
    let now = Time::now();
    let sites = sites(engine, key, &gathered, &slots, &notes, last);
    let input = gathered.input(engine, key, &sites, &intact, now);
    let mut plan = muster_plan::plan(&input);
    account(engine, key, &gathered, &plan);
    engine.diagnoses.explain(key, &mut plan.steps, last);

    let mut dispatcher = Dispatcher {
        engine,
        lanes,
        key,
        gathered: &gathered,
        slots: &slots,
        priority,
        previous: previous.as_deref(),
        wake: plan.wake.map(|wake| wake.since(now)),
        writing: false,
        waits: false,
        groundwork: Default::default(),
        texts: Default::default(),
        may_wait: waiting_since.is_none_or(|since| since.elapsed() < order::PATIENCE),
    };
    let (mut record, changes) =
        (gathered.record.clone(), plan.propagation.as_ref() != stored.map(|record| &record.spec));
    let waits = |step: &Step| changes && step.needs_propagation && step.action != Action::Inspect;
    plan.steps.iter_mut().filter(|step| !waits(step)).for_each(|step| dispatcher.dispatch(step, stored));
    if changes {
        match remember(engine, key, &gathered, &plan).await {
            Ok(written) => {
                record = written;
                plan.steps
                    .iter_mut()
                    .filter(|step| waits(step))
                    .for_each(|step| dispatcher.dispatch(step, record.as_deref()));
            }
            Err((delay, None)) => return board.keys.deliver_after(key.clone(), delay, priority),
            Err((delay, Some(reason))) => {
                dispatcher.wake_after(delay);
                plan.verdict = Verdict::Frozen(reason);
            }
        }
    }

    let is_settling = |site: &MemberObservation| {
        site.removal == RemovalDecision::Settling && plan.step(&site.member.name).is_some_and(|step| step.leaving)
    };
    if plan.verdict == Verdict::Waiting {
        dispatcher.wake_after(SHORTLY);
    } else if sites.iter().any(is_settling) {
        dispatcher.wake_after(SETTLE / 2);
    }
    let unsure = notes.values().filter_map(|note| note.unsure_until).min();
    unsure.into_iter().for_each(|until| dispatcher.wake_after(until.saturating_duration_since(Instant::now())));
    let Dispatcher { wake, writing, waits, .. } = dispatcher;
    if let Some(wake) = wake {
        board.keys.deliver_after(key.clone(), wake, if waits { priority } else { Priority::Resync });
    }
    if waits != waiting_since.is_some() && (waits || !writing) {
        board.memos.lock().entry(key).waiting_since = waits.then(Instant::now);
    }

    let is_busy = slots.iter().any(|slot| matches!(slot, Slot::Running)) || unsure.is_some();
    let is_unrelated = record.is_none() && gathered.source.winner.is_none() && !gathered.kind.has_copy(key);
    if is_unrelated && plan.strays.is_empty() && !is_busy {
        return forget(engine, key);
    }
    let report = Report { writing: writing || waits, ..report(&gathered, &input, &mut plan, record.as_deref(), last) };
    keep(engine, key, &plan, Arc::new(report), now);
    if let Some(staging) = &gathered.staging {
        board.review_rollout(&staging.placement, Duration::from_millis(100));
    }
    if let Some(target) = gathered.source.template.as_deref().present().and_then(|template| template.scales.as_ref())
        && previous.as_ref().is_none_or(|previous| previous.governed != plan.placement.is_some())
    {
        board.keys.deliver(ObjectKey::new(target.kind.clone(), &key.namespace, &target.name), Priority::Resync);
    }
}

/// Stores the plan's record. A failure comes with when to try again, and with its cause unless it passes by itself.
async fn remember(
    engine: &Engine,
    key: &ObjectKey,
    gathered: &Gathered,
    plan: &Plan,
) -> Result<Option<Arc<Propagation>>, (Duration, Option<String>)> {
    let backoff = &engine.board.record_backoff;
    let stored = gathered.record.as_deref();
    let attempt = async {
        if plan.verdict == Verdict::Deleted
            && !is_marked_deleted(stored)
            && template_exists(engine, key, gathered).await?
        {
            return Ok(None);
        }
        record::store(engine, key, stored, plan.propagation.as_ref()).await.map(Some)
    };
    match attempt.await {
        Ok(Some(record)) => {
            backoff.clear(key);
            if gathered.kind.reader.replicas_at().is_some() {
                autoscalers_of(engine, key).into_iter().for_each(|key| engine.board.keys.deliver(key, Priority::New));
            }
            Ok(record)
        }
        Ok(None) => Err((SHORTLY, None)),
        Err(error) => {
            let delay = backoff.fail(key.clone(), 0, error.retry_after());
            let lasts = !record::is_overtaken(&error) || delay > Duration::from_secs(2);
            if lasts {
                tracing::warn!("cannot write the Propagation of {key}: {error}");
            }
            Err((delay, lasts.then(|| format!("cannot write its Propagation: {error}"))))
        }
    }
}

fn is_marked_deleted(record: Option<&Propagation>) -> bool {
    let leaving =
        record.into_iter().flat_map(|record| &record.spec.clusters).filter_map(|entry| entry.leaving.as_ref());
    leaving.into_iter().any(|leaving| leaving.cause == LeaveCause::TemplateDeleted)
}

/// Asks the host itself, since one watch can be behind another.
async fn template_exists(engine: &Engine, key: &ObjectKey, gathered: &Gathered) -> Result<bool, RequestError> {
    if let Some(source) = gathered.record.as_ref().and_then(|record| record.spec.source.as_ref()) {
        let Some(resource) = engine.bundles.store(source.namespace.is_empty()).resource() else { return Ok(true) };
        let live = engine.host.find(&resource.object(&source.namespace, &source.name)).await?;
        let live: Option<serde_json::Value> = live.map(|body| decode(&body)).transpose()?;
        let cached = gathered.source.bundle.as_ref().map(|bundle| bundle.generation);
        return Ok(live.and_then(|live| live["metadata"]["generation"].as_i64()) != cached);
    }
    let Some(resource) = gathered.kind.resource() else { return Ok(false) };
    let list: Page<IgnoredAny> = decode(&engine.host.get(&resource.only(&key.namespace, &key.name)).await?)?;
    Ok(!list.items.is_empty())
}

/// Tells the ledger and the pressure watches what the plan says of each member.
fn account(engine: &Engine, key: &ObjectKey, gathered: &Gathered, plan: &Plan) {
    for cluster in gathered.members.iter() {
        let member = &cluster.name;
        let step = plan.step(member);
        let leaving = plan.propagation.as_ref().and_then(|record| record.cluster(member)?.leaving.as_ref());
        let entry = Entry {
            leaving: step.is_some_and(|step| step.leaving),
            deselected: plan.deselected.binary_search(member).is_ok(),
            held: leaving.filter(|it| it.awaits_approval()).map(|it| (it.cause, it.held_as_majority)),
            stray: plan.strays.iter().find(|(name, _)| name == member).map(|(_, stray)| stray.clone()),
        };
        enter(engine, cluster, key, entry);
        engine.pressures.want(member, key, step.is_some_and(|step| step.wants_capacity));
    }
}

fn enter(engine: &Engine, member: &Member, key: &ObjectKey, entry: Entry) {
    let (board, holdings, member) = (&engine.board, holdings(engine, member), &member.name);
    let news = board.ledger.lock().enter(member, key, entry, holdings, Instant::now());
    if let Some(rule) = news.over {
        let many = match rule {
            RemovalDecision::Majority => "over half of its copies are deselected",
            _ => "more copies are leaving than --removal-limit allows",
        };
        tracing::warn!(%member, "{many}; they are held until `muster approve --removals {member}`");
        board.sweep(Sweep::Leaving(member.clone()));
    }
    if news.status {
        board.report(Reportable::Member(member.clone()), Duration::from_millis(500));
    }
}

/// Leaves in the memo what the next plan and the status need.
fn keep(engine: &Engine, key: &ObjectKey, plan: &Plan, report: Arc<Report>, now: Time) {
    let mut memos = engine.board.memos.lock();
    let memo = memos.entry(key);
    memo.held_up &= plan.steps.iter().any(|step| step.provisional);
    if !plan.intact.is_empty() {
        memo.intact.clone_from(&plan.intact);
    }
    for step in plan.steps.iter().filter(|step| step.starved) {
        memo.notes.entry(step.status.name.clone()).or_default().starved_since.get_or_insert(now);
    }
    memo.notes.retain(|member, note| {
        let step = plan.step(member);
        note.starved_since.take_if(|_| step.is_none_or(|step| !step.starved));
        if step.is_none_or(|step| step.action == Action::None) {
            (note.failure, note.holds) = (None, None);
            note.fight.iter_mut().for_each(|fight| fight.lost = false);
        }
        if step.is_none_or(|step| step.copy.is_some()) && plan.verdict != Verdict::Waiting {
            note.existing = ExistingObject::Unchecked;
        }
        note.age(Instant::now())
    });
    let delay = status::delay(&report, memo.progress_writes, false);
    let waited = memo.dirty_since.get_or_insert_with(Instant::now).elapsed();
    let old = memos.set_report(key, report.clone());
    drop(memos);
    if !report.writing && plan.verdict != Verdict::Waiting {
        engine.board.latency.end(key, || engine.board.keys.is_due(key));
    }
    engine.board.report(Reportable::Object(key.clone()), delay.saturating_sub(waited));
    let is_burst = engine.board.traffic.is_burst(Instant::now());
    let policy_delay = status::policy_delay(old.as_deref(), &report, delay.saturating_sub(waited), is_burst);
    for placement in old.iter().chain([&report]).flat_map(|report| report.audience()) {
        engine.board.report(placement, policy_delay);
    }
}

fn forget(engine: &Engine, key: &ObjectKey) {
    engine.board.latency.end(key, || engine.board.keys.is_due(key));
    engine.diagnoses.forget(key);
    let Some(report) = engine.board.memos.lock().remove(key) else { return };
    for member in engine.roster.members().iter().flat_map(|members| members.iter()) {
        enter(engine, member, key, Entry::default());
        engine.pressures.want(&member.name, key, false);
    }
    report
        .placement
        .iter()
        .filter(|_| report.staging.is_some())
        .for_each(|it| engine.board.review_rollout(it, SHORTLY));
    report.audience().for_each(|placement| engine.board.report(placement, status::POLICY_DELAY));
}
