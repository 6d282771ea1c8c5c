// Each page, as elements.

import { el, href, section, table } from "./dom.js";

// A state's colour, and a sign for those who cannot tell colours apart.
const STATES = {
  Ready: ["ready", "✓"],
  Completed: ["ready", "✓"],
  Pending: ["moving", "…"],
  Applied: ["moving", "…"],
  Removing: ["moving", "−"],
  Suspended: ["idle", "‖"],
  Held: ["held", "!"],
  Drifted: ["held", "≠"],
  Conflict: ["trouble", "≠"],
  Failing: ["trouble", "✕"],
  Failed: ["trouble", "✕"],
  Unreachable: ["trouble", "?"],
};
const PHASES = { Complete: "ready", Halted: "trouble", RolledBack: "trouble", AwaitingApproval: "held", AwaitingWindow: "idle", Unproven: "held", Paused: "idle" };
// With more members than this, each gets a narrow column and a small card.
const ROOMY = 12;
const MOST_PROBLEMS = 12;

const pill = (mood, text) => el(`span.pill.${mood}`, null, text);
const statePill = (state) => pill(STATES[state]?.[0] ?? "idle", state);
// An object's status, the same on every page.
const statusPill = ({ mood, reason }) => pill(STATES[reason]?.[0] ?? PHASES[reason] ?? mood, reason);
const command = (words, flags) => el("p.command", null, el("code", null, `muster ${words}${flags}`));
const placementName = (placement) => `${placement.namespace ? "Placement" : "ClusterPlacement"} ${fullName(placement)}`;
const placementArguments = ({ namespace, name }) => (namespace ? `placement/${name} -n ${namespace}` : `clusterplacement/${name}`);
const note = (...text) => el("p.note", null, text);
const number = (count) => (count ?? 0).toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const fullName = ({ namespace, name }) => (namespace ? `${namespace}/${name}` : name);
const condition = (status, type) => status?.conditions?.find((it) => it.type === type);
const isUp = (member) => condition(member.status, "Ready")?.status === "True";
const bar = (parts) => el("div.bar", null, parts.map(([mood, size]) => size > 0 && el(`span.${mood}`, { grow: size })));

export function fleetView({ members, rollouts, problems, grid, flags }, { q = "" }) {
  const rolling = rollouts.filter((rollout) => rollout.phase !== "Complete");
  const holding = members.filter((member) => member.status?.heldRemovals);
  // In a large fleet, trouble must not be out of sight on the right.
  const troubled = (member) => grid.copies[member.name]?.[1] > 0;
  if (members.length > ROOMY) members.sort((a, b) => isUp(a) - isUp(b) || troubled(b) - troubled(a));
  const cards = members.map((it) => memberCard(it, grid.copies[it.name]));
  const attention = [
    ...problems.sort((a, b) => b.broken - a.broken).slice(0, MOST_PROBLEMS).map((it) => problemCard(it, flags)),
    ...rolling.map((it) => rolloutCard(it, flags)),
    ...holding.map((it) => heldCard(it, flags)),
  ];
  const unlisted = problems.length > MOST_PROBLEMS && note(`${counted(problems.length - MOST_PROBLEMS, "more Placement")} not shown.`);
  return [
    totals(members, grid.moods, rolling, problems),
    section("Members", cards.length ? el(`div.cards.${cards.length > ROOMY ? "small" : ""}`, null, cards) : note("None yet.")),
    attention.length && section("Placements, rollouts and held removals", el("div.cards.wide", null, attention), unlisted),
    section("Objects", grid.rows.length ? gridTable(members, grid.rows) : note(q ? "Nothing matches." : "Nothing is placed yet."), pager(grid, q)),
  ];
}

function totals(members, moods, rolling, problems) {
  const troubled = (moods.trouble ?? 0) + problems.filter((it) => it.broken).length;
  const figure = (mood, value, label) => el(`div.figure.${mood}`, null, el("strong", null, value), label);
  const [up, all] = [members.filter(isUp).length, Object.values(moods).reduce((sum, count) => sum + count, 0)];
  const held = members.reduce((sum, member) => sum + (member.status?.heldRemovals?.count ?? 0), 0);
  return el(
    "div.totals",
    null,
    figure(up < members.length ? "trouble" : "ready", `${up}/${members.length}`, "members ready"),
    figure(moods.ready === all ? "ready" : "", `${number(moods.ready)}/${number(all)}`, "objects ready"),
    figure(troubled ? "trouble" : "", number(troubled), "in trouble"),
    figure(rolling.length ? "moving" : "", number(rolling.length), "rollouts unfinished"),
    figure(held ? "held" : "", number(held), "removals held"),
  );
}

function memberCard(member, [ready, troubled, all] = [0, 0, 0]) {
  const { name, spec, status } = member;
  const health = condition(status, "Ready");
  const capacity = status?.capacity;
  const where = [...(status?.regions ?? []), status?.version].filter(Boolean).join(" · ");
  const taints = (spec.taints ?? []).map((taint) => taint.key.replace("muster.dev/", ""));
  const state = spec.suspend ? pill("idle", "Suspended") : pill(isUp(member) ? "ready" : "trouble", health?.reason ?? "Unknown");
  return el(
    `a.card.${isUp(member) ? "" : "alarm"}`,
    { href: href("", { q: `member:${name}` }), title: health?.message, "data-key": name },
    el("h3", null, el("span", null, name), taints.map((taint) => pill("held", taint)), state),
    el("p.detail", null, isUp(member) ? where : health?.message),
    el("p.detail", null, capacity ? `${counted(+capacity.nodes, "node")} · ${capacity.cpu} CPU · ${capacity.memory} · ${capacity.pods} pods` : "Capacity unknown"),
    bar([["ready", ready], ["moving", all - ready - troubled], ["trouble", troubled]]),
    el("p.detail", null, `${number(ready)} of ${number(all)} copies ready`, status?.strays && ` · ${counted(status.strays.count, "stray")}`),
  );
}

function problemCard({ placement, broken, reason, messages }, flags) {
  return el(
    `div.card.${broken ? "alarm" : ""}`,
    { "data-key": placementName(placement) },
    el("h3", null, el("span", null, placementName(placement)), pill(broken ? "trouble" : "held", reason)),
    messages.map((message) => el("p", null, message)),
    command(`status ${placementArguments(placement)}`, flags),
  );
}

function rolloutCard({ placement, phase, message, passed = [], stage, changes, revisions = [] }, flags) {
  const [named, latest] = [placementArguments(placement), revisions.at(-1)];
  const next = {
    AwaitingApproval: `approve ${named} --revision ${latest?.number}`,
    Unproven: `approve ${named} --revision ${latest?.number} --skip-stage`,
    Paused: `rollout resume ${named}`,
    Halted: `rollout undo ${named}`,
  }[phase];
  const ships = changes ?? latest?.changes;
  const mood = PHASES[phase] ?? "moving";
  const stages = [...passed.map((name) => pill("ready", `✓ ${name}`)), stage && pill(mood, stage)];
  return el(
    "div.card",
    { "data-key": `rollout ${named}` },
    el("h3", null, el("span", null, `Rollout of ${fullName(placement)}`), pill(mood, phase)),
    el("p", null, message),
    el("p.stages", null, stages, ships && !message?.includes(ships) && `Ships: ${ships}`),
    command(next ?? `rollout status ${named}`, flags),
  );
}

function heldCard({ name, status: { heldRemovals } }, flags) {
  return el(
    "div.card",
    { "data-key": `held ${name}` },
    el("h3", null, el("a", { href: href("", { q: `member:${name} state:held` }) }, `${counted(heldRemovals.count, "removal")} in ${name}`), pill("held", "Held")),
    el("p", null, heldRemovals.message),
    command(`approve --removals ${name}`, flags),
  );
}

function gridTable(members, rows) {
  const narrow = members.length > ROOMY;
  const heading = (text) => el("th", { scope: "col" }, text);
  const columns = members.map(({ name }) => el("th.member", { scope: "col" }, el("span", null, name)));
  const body = rows.map((row) => {
    const { id, resource, message, cells } = row;
    const copies = new Map(cells.map(([member, ...copy]) => [member, copy]));
    const link = el("a.object", { href: href("object", { id }) }, el("span.kind", null, resource.kind), fullName(resource));
    return el(
      "tr",
      { "data-key": id },
      el("th", { scope: "row" }, link),
      members.map(({ name }) => cell(name, copies.get(name), narrow)),
      el("td.why", { title: message }, statusPill(row), message),
    );
  });
  const head = el("thead", null, el("tr", null, heading("Object"), columns, heading("Status")));
  return el("div.panel.scroll", null, el(`table.grid.${narrow ? "narrow" : ""}`, null, head, el("tbody", null, body)));
}

function cell(member, copy, narrow) {
  if (!copy) return el("td.copy");
  const [state, replicas] = copy;
  const [mood, sign] = STATES[state] ?? ["idle", "?"];
  const words = `${member}: ${state}${replicas ? `, ${replicas.join(" of ")} ready` : ""}`;
  const text = replicas && !narrow ? `${sign} ${replicas.join("/")}` : sign;
  return el("td.copy", { "data-heading": member }, el(`span.${mood}`, { title: words, role: "img", "aria-label": words }, text));
}

function pager({ offset, page, matches, rows }, q) {
  const link = (text, to) => el("a", { href: href("", { q, offset: to }) }, text);
  const range = `${number(offset + 1)}–${number(offset + rows.length)} of ${number(matches)}`;
  return matches > page && note(offset > 0 && link("← Previous", offset - page), ` ${range} `, offset + page < matches && link("Next →", offset + page));
}

export function objectView({ error, gone, row, spec, status }, reasons) {
  if (!row) return [note(error ?? gone)];
  const copies = status?.clusters ?? [];
  const states = new Map(row.cells);
  const chosen = new Map(reasons?.clusters?.map((copy) => [copy.name, copy]));
  const most = Math.max(1, ...copies.map((copy) => copy.replicas ?? 0));
  const split = ({ replicas, readyReplicas = 0 }) =>
    replicas !== undefined && el("div.split", null, bar([["ready", readyReplicas], ["moving", replicas - readyReplicas], ["none", most - replicas]]), `${readyReplicas}/${replicas}`);
  const why = (copy) => [copy?.reason, copy?.shareReason].filter(Boolean).join("; ");
  const rows = copies.map((copy) => [copy.name, statePill(states.get(copy.name)), split(copy), why(chosen.get(copy.name)), copy.message]);
  const replicas = spec.replicas && `${counted(spec.replicas.total, "replica")}, ${spec.replicas.divided ? "divided" : "in each member"}`;
  const origin = [spec.placement && `Placed by ${fullName(spec.placement)}`, spec.source && `from ${spec.source.kind} ${spec.source.name}`, replicas];
  return [
    el("h1", null, el("span.kind", null, spec.resource.kind), fullName(spec.resource), statusPill(row)),
    el("p.verdict", null, row.message),
    note(origin.filter(Boolean).join(" · ")),
    section("Copies", table(["Member", "State", "Replicas", "Why here", "Message"], rows)),
    section("Reasons", reasonsTable(reasons)),
  ];
}

function reasonsTable(reasons) {
  if (!reasons || reasons.error) return note(reasons?.error ?? "Asking the planner…");
  const applied = (it) => [it.clusters.length && `applies in ${it.clusters.join(", ")}`, ...it.failures.map((failure) => `fails in ${failure.name}: ${failure.reason}`)];
  const rows = [
    reasons.placement && [reasons.placement, reasons.dependency ? "governs it, as a dependency" : "governs it"],
    reasons.reason && ["Not being placed", reasons.reason],
    ...reasons.outranked.map((it) => [it.placement, it.reason]),
    ...reasons.rejected.map((it) => [`Not in ${it.name}`, it.reason]),
    ...reasons.overrides.map((it) => [it.name, applied(it).filter(Boolean).join("; ") || "has no rule for these members"]),
    ...(reasons.traffic ?? []).map((it) => ["Traffic", it]),
    ...reasons.waitingFor.map((it) => ["Waiting", it]),
    ...reasons.warnings.map((it) => ["Warning", it]),
  ];
  return table(["What", "Why"], rows.filter(Boolean));
}

export function inventoryView({ error, found, most }) {
  if (error) return [section("Inventory", note(error))];
  const status = (it) => [it.status && pill({ true: "ready", false: "trouble" }[it.healthy] ?? "idle", it.status), it.stale && pill("held", "stale")];
  const rows = found.map((it) => [it.cluster, it.kind, fullName(it), status(it), it.images.join(", ")]);
  const more = found.length >= most && note(`These are the first ${most}. Add a word to narrow the search.`);
  return [section("Inventory", rows.length ? table(["Member", "Kind", "Name", "Status", "Images"], rows, 3) : note("Nothing matches."), more)];
}
