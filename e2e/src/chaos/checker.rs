//! Judges a round: by the audit logs what muster did on the way, and by the objects where it ended.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem, thread,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    model::{Fate, Key, MEMBERS, SPACES, Space, View, World},
    probes::{PROBED, TENANTS},
    promise::{Finding, Promise},
    seen::Seen,
    site::{Sight, Site, Spot},
    verdict::Rest,
};
use crate::audit::Write;

const PAUSE: Duration = Duration::from_millis(400);

/// For each copy, every fate that muster can have believed in since the last check.
type Fates = BTreeMap<Spot, BTreeSet<Fate>>;

pub(super) struct Checker {
    /// The model at the last check, and after each edit since.
    history: Vec<World>,
    /// What the members held at the last check, less what users have deleted since.
    before: BTreeMap<Spot, Seen>,
    /// The members' own objects, as their owner left them.
    foreign: BTreeMap<Spot, Seen>,
    /// See [`Rest::strays`].
    strays: BTreeSet<Spot>,
    /// Removals that came due while their member could not be written to.
    owed: BTreeSet<Spot>,
    /// Right after a restore: the objects that the backup knows nothing of.
    unheard_of: BTreeSet<Key>,
    findings: Vec<Finding>,
}

/// What a backup of the host holds, in the model's terms.
pub(super) struct Known {
    world: World,
    recorded: BTreeSet<Key>,
}

impl Default for Checker {
    fn default() -> Self {
        let (before, foreign, strays, owed, unheard_of, findings) = Default::default();
        Self { history: vec![World::default()], before, foreign, strays, owed, unheard_of, findings }
    }
}

impl Checker {
    pub fn world(&self) -> &World {
        self.history.last().expect("the history starts with a world")
    }

    pub fn change(&mut self, edit: impl FnOnce(&mut World)) {
        let mut world = self.world().clone();
        edit(&mut world);
        self.history.push(world);
    }

    pub fn back_up(&self, site: &Site) -> Known {
        Known { world: self.world().clone(), recorded: site.look().propagations.into_keys().collect() }
    }

    /// Any copy may be a stray from now on, and none that the backup lacks may be touched.
    pub fn restore(&mut self, Known { world, recorded }: Known) {
        self.strays.extend(self.before.keys());
        let is_unheard_of = |key: &Key| world.view(*key).wanted().is_none() && !recorded.contains(key);
        self.unheard_of = Key::all().into_iter().filter(is_unheard_of).collect();
        self.history.push(world);
    }

    pub fn is_foreign(&self, spot: Spot) -> bool {
        self.foreign.contains_key(&spot)
    }

    /// A member's user has created this.
    pub fn own(&mut self, spot: Spot, object: Seen) {
        self.foreign.insert(spot, object);
    }

    /// Stops following a member's own object, which must still be as its owner left it.
    pub fn disown(&mut self, spot: Spot, now: Option<&Seen>) {
        let Some(was) = self.foreign.remove(&spot) else { return };
        if now.is_none_or(|now| !now.is_still(&was)) {
            let now = now.map_or("gone".into(), |now| now.0.to_string());
            self.findings
                .push(Promise::TouchesOnlyItsOwn.broken(format!("{spot:?} is the member's own, and is now {now}")));
        }
    }

    pub fn deleted_by_user(&mut self, spot: Spot) {
        self.before.remove(&spot);
    }

    /// Null if no member had a copy at the last check.
    pub fn annotations_of_a_copy(&self, key: Key) -> Value {
        let copy = self.before.iter().find(|(spot, _)| spot.key == key && !self.is_foreign(**spot));
        copy.map(|(_, seen)| seen.0["metadata"]["annotations"].clone()).unwrap_or_default()
    }

    /// `tend` is called between two looks.
    pub fn check(&mut self, site: &Site, patience: Duration, lull: Duration, mut tend: impl FnMut()) -> Vec<Finding> {
        let (fates, started) = (self.fates(), Instant::now());
        let away = |spot: &&Spot| self.history.iter().any(|world| world.members[spot.member].is_none());
        self.strays.extend(fates.keys().filter(away));
        let mut last_write = (started, String::new());
        loop {
            // In this order, a quiet log vouches for the sight.
            let (looked, sight) = (Instant::now(), site.look());
            if let Some(write) = self.audit(site, &fates) {
                last_write = (Instant::now(), write);
            }
            site.approve_majorities(&sight);
            let foreign = self.foreign_and_released(&sight, &fates);
            let rest = Rest { world: self.world(), sight: &sight, foreign: &foreign, strays: &self.strays };
            let mut unfinished = rest.unfinished();
            if looked < last_write.0 + lull {
                unfinished.push(Promise::GoesQuiet.broken(format!("muster still writes: {}", last_write.1)));
            }
            if unfinished.is_empty() || looked >= started + patience.max(lull) {
                self.compare(&sight, &fates, &foreign);
                self.begin_round(sight, &fates, foreign);
                return [mem::take(&mut self.findings), mem::take(&mut site.ledger.lock().findings), unfinished]
                    .concat();
            }
            tend();
            thread::sleep(PAUSE);
        }
    }

    fn fates(&self) -> Fates {
        let mut fates = Fates::new();
        for key in Key::all() {
            let views = View::mixtures(&self.history, key);
            for spot in (0..MEMBERS.len()).map(|member| Spot { member, key }) {
                let owed = self.owed.contains(&spot).then_some(Fate::Removed);
                let mut possible = BTreeSet::from_iter(views.iter().map(|view| view.fate(spot.member)).chain(owed));
                possible.retain(|fate| *fate != Fate::Removed || !self.unheard_of.contains(&key));
                fates.insert(spot, possible);
            }
        }
        fates
    }

    /// Judges the writes since the last call, and describes one of them.
    fn audit(&mut self, site: &Site, fates: &Fates) -> Option<String> {
        let mut last = None;
        for write in site.fleet.hub().take_writes().into_iter().filter(|write| write.resource != "leases") {
            if write.succeeded() && !is_own_business(&write) {
                self.findings.push(Promise::TouchesOnlyItsOwn.broken(format!("{write:?} in the host")));
            }
            last = Some(format!("{write:?} in the host"));
        }
        for (member, name) in MEMBERS.into_iter().enumerate() {
            for write in site.member(member).take_writes() {
                if let Some(promise) = self.objection(site, fates, member, &write).filter(|_| write.succeeded()) {
                    self.findings.push(promise.broken(format!("nothing called for {write:?} in {name}")));
                }
                last = Some(format!("{write:?} in {name}"));
            }
        }
        last
    }

    fn objection(&self, site: &Site, fates: &Fates, member: usize, write: &Write) -> Option<Promise> {
        let active = self.history.iter().any(|world| world.is_active(member));
        let home = if write.resource == "namespaces" { &write.name } else { &write.namespace };
        if site.is(home, TENANTS) {
            return Some(Promise::GivesNoRights);
        }
        if site.is(home, PROBED) {
            return (!active).then_some(Promise::TouchesOnlyItsOwn);
        }
        let Some(key) = site.key(&write.resource, &write.namespace, &write.name) else {
            let needed = write.resource == "namespaces" && SPACES.iter().any(|it| site.namespace(*it) == write.name);
            return (!(active && needed && write.created())).then_some(Promise::TouchesOnlyItsOwn);
        };
        let may = |fate| active && fates[&Spot { member, key }].contains(&fate);
        if write.is_delete() {
            return (!may(Fate::Removed) || key.space == Space::Kept).then_some(Promise::DeletesOnlyWhenAsked);
        }
        let allowed = may(Fate::Placed) || (may(Fate::Removed) && !write.created());
        (!allowed).then_some(Promise::TouchesOnlyItsOwn)
    }

    /// A copy that muster was right to release is the member's own from then on.
    fn foreign_and_released(&self, sight: &Sight, fates: &Fates) -> BTreeMap<Spot, Seen> {
        let released = sight.objects.iter().filter(|(spot, seen)| {
            !seen.is_labelled() && spot.key.space == Space::Kept && fates[*spot].contains(&Fate::Removed)
        });
        released.chain(&self.foreign).map(|(spot, seen)| (*spot, seen.clone())).collect()
    }

    /// By versions and UIDs, since an API server that is killed can lose the end of its audit log.
    fn compare(&mut self, sight: &Sight, fates: &Fates, foreign: &BTreeMap<Spot, Seen>) {
        for (spot, was) in self.before.iter().filter(|(spot, _)| !self.foreign.contains_key(spot)) {
            let (was, now) = (was.metadata("uid"), sight.objects.get(spot).map(|now| now.metadata("uid")));
            if now != Some(was) && (spot.key.space == Space::Kept || !fates[spot].contains(&Fate::Removed)) {
                let detail = format!("{spot:?} had the UID {was}, and now has {now:?}");
                self.findings.push(Promise::DeletesOnlyWhenAsked.broken(detail));
            }
        }
        for (spot, _) in sight.objects.iter().filter(|(spot, seen)| !seen.is_labelled() && !foreign.contains_key(spot))
        {
            self.findings.push(Promise::LeaksNothing.broken(format!("{spot:?} has lost muster's label")));
        }
        foreign.keys().for_each(|spot| self.disown(*spot, sight.objects.get(spot)));
    }

    fn begin_round(&mut self, sight: Sight, fates: &Fates, foreign: BTreeMap<Spot, Seen>) {
        let world = self.world().clone();
        let is_copy = |spot: &Spot| sight.objects.contains_key(spot) && !foreign.contains_key(spot);
        let placed =
            |spot: &Spot| world.is_active(spot.member) && world.view(spot.key).fate(spot.member) == Fate::Placed;
        // One that waits for its turn has not been written under its present Propagation yet.
        let is_taken_back = |spot: &Spot| {
            let named = &sight.objects[spot].0["metadata"]["annotations"]["muster.dev/propagation"];
            placed(spot) && sight.propagations.get(&spot.key).is_none_or(|it| named == it.metadata("uid"))
        };
        self.strays.retain(|spot| is_copy(spot) && !is_taken_back(spot));
        let owed =
            |spot: &&Spot| is_copy(spot) && !world.is_active(spot.member) && fates[*spot].contains(&Fate::Removed);
        self.owed = fates.keys().filter(owed).copied().collect();
        self.foreign = foreign.keys().filter_map(|spot| Some((*spot, sight.objects.get(spot)?.clone()))).collect();
        (self.history, self.before) = (vec![world], sight.objects);
        self.unheard_of.clear();
    }
}

/// Whether muster may make this write in the host, where users' objects get nothing from it but a status.
fn is_own_business(write: &Write) -> bool {
    match write.resource.as_str() {
        "propagations" | "placementrollouts" | "events" | "installations" => true,
        // The revisions.
        "secrets" if write.namespace == "muster-system" => !MEMBERS.contains(&&*write.name),
        "customresourcedefinitions" | "validatingadmissionpolicies" | "validatingadmissionpolicybindings" => {
            write.name.ends_with(".muster.dev") && !write.is_delete()
        }
        "namespaces" => write.name == "muster-system" && !write.is_delete(),
        _ => write.subresource == "status",
    }
}
