//! What users do. Which edit comes next depends on the seed alone, never on what muster has done by then.

use fastrand::Rng;
use http::Method;
use muster_sandbox::{Patch, RestError};
use serde_json::{Value, json};

use super::{
    checker::Checker,
    features,
    manifests::{self, FEDERATION},
    model::{
        BUNDLED, Clusters, Colour, Division, Key, Kind, MEMBERS, Member, NAMES, PLACEMENTS, Placement, SENT, SENT_TO,
        SPACES, Space, Template, World,
    },
    probes,
    seen::Seen,
    site::{Site, Spot},
};
use crate::{
    cluster::Cluster,
    executor::{block_on, must},
};

/// No template has this value.
const TAMPERED: Template = Template { colour: Colour::Red, value: 0, replicas: 11, wave: 0 };

/// `None` deletes.
#[derive(Clone, Copy, Debug)]
pub(super) enum Edit {
    Template(Key, Option<Template>),
    Placement(Space, usize, Option<Placement>),
    Member(usize, Option<Member>),
    /// Sets a member's value, if it is joined.
    Value(usize, u16),
    /// What `intoNamespaces` sends.
    Original(Option<Template>),
    /// Gives a namespace the label by which that is sent, or takes it away.
    Team(Space, bool),
    /// Sends the moving probes to these members.
    Move([bool; MEMBERS.len()]),
    /// Gives the staged probe a new image.
    Release(u16),
    /// Changes a copy in its member, if there is one.
    Drift(Spot),
    DeleteCopy(Spot),
    /// Creates an object of the member's own, if the name is free.
    Squat {
        spot: Spot,
        /// With the label and annotations of a real copy.
        disguised: bool,
        /// First deletes the copy, and races muster for its name.
        evicts: bool,
    },
    /// Deletes all of the member's own objects.
    Vacate(usize),
}

impl Edit {
    pub fn opening() -> Vec<Self> {
        let colour = Colour::Red;
        let web = Spot { member: 0, key: Key { space: Space::Shop, kind: Kind::ConfigMap, name: "web" } };
        let mut edits = vec![Self::Squat { spot: web, disguised: true, evicts: false }];
        edits.extend((0..MEMBERS.len()).map(|index| Self::Member(index, Some(Member { colour, suspended: false }))));
        let template = Template { colour, value: 1, replicas: 6, wave: 0 };
        edits.extend(Key::with_names(&NAMES).into_iter().map(|key| Self::Template(key, Some(template))));
        edits.extend([
            Self::Original(Some(template)),
            Self::Team(Space::Shop, true),
            Self::Move([true; MEMBERS.len()]),
            Self::Release(1),
        ]);
        edits.extend(SPACES.map(|space| {
            let even = Division { weights: [1; MEMBERS.len()], rebalance: true, hasty: true };
            let division = (space == Space::Blog).then_some(even);
            Self::Placement(
                space,
                0,
                Some(Placement { priority: 0, colour: None, clusters: Clusters::All, division, depends: false }),
            )
        }));
        edits
    }

    pub fn draw(rng: &mut Rng, world: &World) -> Self {
        let (key, member) = (pick(rng, &Key::with_names(&NAMES)), rng.usize(..MEMBERS.len()));
        let (slot, spot) = (rng.usize(..PLACEMENTS.len()), Spot { member, key });
        let is_ordered = key.space == Space::Blog;
        let wave = if is_ordered { rng.i8(-1..2) } else { 0 };
        let fresh = Template { colour: colour(rng), value: rng.u16(1..), replicas: rng.u8(..10), wave };
        // So that most of the time most members are there to be checked.
        let inactive = (0..MEMBERS.len()).find(|member| !world.is_active(*member));
        match (rng.u8(..135), world.templates.get(&key).copied(), inactive) {
            (0..55, None, _) => Self::Template(key, Some(fresh)),
            (0..20, Some(old), _) => Self::Template(key, Some(Template { value: fresh.value, wave, ..old })),
            (20..30, Some(old), _) => Self::Template(key, Some(Template { replicas: fresh.replicas, ..old })),
            (30..42, Some(old), _) => Self::Template(key, Some(Template { colour: other(old.colour), ..old })),
            (42..55, Some(_), _) => Self::Template(key, None),
            (55..57, ..) if world.placements[key.space as usize][slot].is_some() => {
                Self::Placement(key.space, slot, None)
            }
            (55..66, ..) => Self::Placement(key.space, slot, Some(placement(rng, is_ordered && slot > 0))),
            (66..76, _, Some(inactive)) => {
                Self::Member(inactive, Some(Member { colour: colour(rng), suspended: false }))
            }
            (66..68, _, None) => Self::Member(member, None),
            (68..70, _, None) => Self::Member(member, world.members[member].map(|it| Member { suspended: true, ..it })),
            (70..74, _, None) => {
                Self::Member(member, world.members[member].map(|it| Member { colour: other(it.colour), ..it }))
            }
            (74..84, ..) => Self::Drift(spot),
            (84..89, ..) => Self::DeleteCopy(spot),
            (89..97, ..) => Self::Squat {
                spot: Spot { member, key: pick(rng, &Key::all()) },
                disguised: rng.bool(),
                evicts: rng.bool(),
            },
            (97..100, ..) => Self::Vacate(member),
            (100..105, ..) => Self::Value(member, fresh.value),
            (105..107, ..) if world.original.is_some() => Self::Original(None),
            (105..110, ..) => Self::Original(Some(fresh)),
            (115..127, ..) => Self::Move(some_members(rng)),
            (127.., ..) => Self::Release(fresh.value),
            _ => {
                let space = pick(rng, &SENT_TO);
                Self::Team(space, !world.teams[space as usize])
            }
        }
    }

    /// The cluster that it is made in: the host is 0, and the members follow.
    pub fn cluster(self) -> usize {
        match self {
            Self::Template(..)
            | Self::Placement(..)
            | Self::Member(..)
            | Self::Value(..)
            | Self::Original(_)
            | Self::Move(_)
            | Self::Release(_)
            | Self::Team(..) => 0,
            Self::Drift(spot) | Self::DeleteCopy(spot) | Self::Squat { spot, .. } => 1 + spot.member,
            Self::Vacate(member) => 1 + member,
        }
    }

    pub fn make(self, site: &Site, checker: &mut Checker) {
        let put = |object: Option<Value>, kind: &str, name: &str| match object {
            Some(object) => drop(site.fleet.hub().apply_json(&object)),
            None => site.fleet.hub().delete(kind, name),
        };
        match self {
            Self::Template(key, template) => {
                if key.name == BUNDLED {
                    let name = format!("{}/{}", key.space.namespace(), manifests::bundle_name(key));
                    put(template.map(|it| manifests::bundle(key, it)), "Bundle", &name);
                } else {
                    put(template.map(|it| manifests::template(key, it)), key.kind.name(), &key.place());
                }
                checker.change(|world| match template {
                    Some(template) => drop(world.templates.insert(key, template)),
                    None => drop(world.templates.remove(&key)),
                });
            }
            Self::Placement(space, slot, placement) => {
                let name = format!("{}/{}", space.namespace(), PLACEMENTS[slot]);
                put(placement.map(|it| manifests::placement(space, slot, it)), "Placement", &name);
                checker.change(|world| world.placements[space as usize][slot] = placement);
            }
            Self::Member(index, member) => {
                let value = checker.world().values[index];
                put(
                    member.map(|it| manifests::member(index, it, value, site.reach(index))),
                    "MemberCluster",
                    MEMBERS[index],
                );
                checker.change(|world| world.members[index] = member);
            }
            Self::Value(index, value) => {
                if let Some(member) = checker.world().members[index] {
                    site.fleet.hub().apply_json(&manifests::member(index, member, value, site.reach(index)));
                    checker.change(|world| world.values[index] = value);
                }
            }
            Self::Original(template) => {
                put(template.map(manifests::original), "Secret", &format!("{}/{SENT}", manifests::PLATFORM));
                checker.change(|world| world.original = template);
            }
            Self::Team(space, is_team) => {
                site.fleet.hub().apply_json(&manifests::namespace(space, is_team));
                checker.change(|world| world.teams[space as usize] = is_team);
            }
            Self::Move(among) => {
                let placements = [probes::moves(among), features::moves(among)].concat();
                placements.iter().for_each(|placement| drop(site.fleet.hub().apply_json(placement)));
                checker.change(|world| world.among = among);
            }
            Self::Release(release) => {
                site.fleet.hub().apply_json(&probes::deployment(probes::STAGED, release));
                features::release(release).iter().for_each(|object| drop(site.fleet.hub().apply_json(object)));
                checker.change(|world| world.release = release);
            }
            Self::Drift(spot) | Self::DeleteCopy(spot) | Self::Squat { spot, .. } if checker.is_foreign(spot) => {}
            Self::Drift(Spot { member, key }) => {
                let mut patch = manifests::template(key, TAMPERED);
                patch["metadata"] = json!({});
                allow(404, site.member(member).try_patch(Patch::Merge, key.kind.name(), &key.place(), "", patch));
            }
            Self::DeleteCopy(spot) => evict(site, checker, spot),
            Self::Squat { spot, disguised, evicts } => squat(site, checker, spot, disguised, evicts),
            Self::Vacate(member) => {
                for spot in Key::all().into_iter().map(|key| Spot { member, key }) {
                    if checker.is_foreign(spot) {
                        checker.disown(spot, site.read(spot).as_ref());
                        evict(site, checker, spot);
                    }
                }
            }
        }
    }
}

fn evict(site: &Site, checker: &mut Checker, spot: Spot) {
    if allow(404, send(site.member(spot.member), Method::DELETE, &site.path(spot), &Value::Null)).is_some() {
        checker.deleted_by_user(spot);
    }
}

fn squat(site: &Site, checker: &mut Checker, spot: Spot, disguised: bool, evicts: bool) {
    let (member, namespace) = (site.member(spot.member), site.namespace(spot.key.space));
    allow(409, send(member, Method::POST, "/api/v1/namespaces", &json!({"metadata": {"name": namespace}})));
    let mut object = manifests::template(spot.key, TAMPERED);
    object["metadata"]["namespace"] = namespace.into();
    if disguised {
        object["metadata"]["labels"][FEDERATION] = site.fleet.id().into();
        object["metadata"]["annotations"] = checker.annotations_of_a_copy(spot.key);
    }
    if evicts {
        evict(site, checker, spot);
    }
    let collection =
        format!("{}?fieldManager=neighbour", site.path(spot).trim_end_matches(&format!("/{}", spot.key.name)));
    if let Some(created) = allow(409, send(member, Method::POST, &collection, &object)) {
        checker.own(spot, Seen(created));
    }
}

fn send(cluster: &Cluster, method: Method, path: &str, body: &Value) -> Result<Value, RestError> {
    block_on(cluster.rest().send(method, path, body))
}

/// The answer, unless it was a refusal with this code, which means that muster was first.
#[track_caller]
fn allow(code: u16, outcome: Result<Value, RestError>) -> Option<Value> {
    match outcome {
        Err(error) if error.code == Some(code) => None,
        outcome => Some(must(outcome)),
    }
}

fn placement(rng: &mut Rng, depends: bool) -> Placement {
    let clusters = match rng.u8(..3) {
        0 => Clusters::All,
        1 => Clusters::Coloured(colour(rng)),
        _ => Clusters::Named(some_members(rng)),
    };
    let division = Division { weights: MEMBERS.map(|_| rng.u8(1..4)), rebalance: rng.bool(), hasty: rng.bool() };
    let (colour, division) = (rng.bool().then_some(colour(rng)), rng.bool().then_some(division));
    Placement { priority: rng.u8(..2), colour, clusters, division, depends }
}

fn some_members(rng: &mut Rng) -> [bool; MEMBERS.len()] {
    let bits = rng.u8(1..1 << MEMBERS.len());
    std::array::from_fn(|index| bits >> index & 1 == 1)
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn colour(rng: &mut Rng) -> Colour {
    pick(rng, &[Colour::Red, Colour::Blue])
}

fn other(colour: Colour) -> Colour {
    if colour == Colour::Red { Colour::Blue } else { Colour::Red }
}
