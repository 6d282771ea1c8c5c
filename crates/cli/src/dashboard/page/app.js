// Follows the address bar, asks the server for news, and handles the keyboard.

import { el, href, show } from "./dom.js";
import { fleetView, inventoryView, objectView } from "./views.js";

const [view, search, live, banner, why, age] = ["view", "search", "live", "stale", "why", "age"].map((id) => document.getElementById(id));
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
let visit = new AbortController();

// The token leaves the address, so that a copied link has none. Only pages of this same port can read the storage.
const token = new URLSearchParams(location.search).get("token");
if (token) {
  localStorage.token = token;
  history.replaceState(null, "", location.pathname + location.hash);
}

class Unauthorized extends Error {}

function place() {
  const [path, query] = location.hash.slice(2).split("?");
  return { page: path || "fleet", parameters: Object.fromEntries(new URLSearchParams(query)) };
}

async function ask(path, parameters, signal) {
  const headers = { authorization: `Bearer ${localStorage.token ?? ""}` };
  const response = await fetch(`api/${path}?${new URLSearchParams(parameters)}`, { signal, headers });
  const body = await response.json();
  if (response.status === 401) throw new Unauthorized(body.error);
  if (!response.ok) throw new Error(body.error);
  return body;
}

// When what is shown was last known to be current, on this page's clock. Null if it never was.
let currentAt = null;

function say({ stale, doubt, running }) {
  if (!stale) currentAt = Date.now();
  else if (stale.seconds !== undefined) currentAt = stale.seconds === null ? null : Date.now() - stale.seconds * 1000;
  const [mood, text] = stale ? ["trouble", "Out of date"] : doubt ? ["idle", "Loading"] : running ? ["ready", "Live"] : ["idle", "Cannot tell if muster is running"];
  live.className = mood;
  show(live, [new Text(text)]);
  show(why, [new Text(stale?.why ?? "")]);
  banner.hidden = !stale;
  view.classList.toggle("stale", !!stale);
  document.title = stale ? "Out of date · muster" : "muster";
  sayAge();
}

function sayAge() {
  const seconds = Math.round((Date.now() - currentAt) / 1000);
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  age.textContent = currentAt === null ? "" : `This data is ${Math.floor(seconds / size)} ${unit} old.`;
}

// Calls `draw` now and after every change in the host, at most twice a second, until the page is left.
async function follow(parameters, signal, draw) {
  let after = 0;
  while (!signal.aborted) {
    try {
      // The server answers within 25 s, news or no news.
      const fleet = await ask("fleet", { ...parameters, after }, AbortSignal.any([signal, AbortSignal.timeout(30_000)]));
      say(fleet);
      if (fleet.version !== after) draw(fleet);
      after = fleet.version;
    } catch (error) {
      if (error instanceof Unauthorized) {
        say({ stale: { why: "There is no valid token.", seconds: null } });
        banner.hidden = true;
        view.classList.remove("stale");
        show(view, [el("p.note", null, `To see the fleet, ${error.message}.`)]);
      } else if (!signal.aborted) say({ stale: { why: "`muster dashboard` does not answer." } });
      after = 0;
    }
    await pause(500);
  }
}

// A search that matches no row, for the pages that show none.
const NO_ROWS = { q: "member:" };
const failed = (error) => ({ error: error.message });

const pages = {
  fleet: (parameters, signal, draw) => follow(parameters, signal, (fleet) => draw(fleetView(fleet, parameters))),

  async object({ id }, signal, draw) {
    let details, reasons, explained, isBehind;
    follow(NO_ROWS, signal, () => (isBehind = true));
    // An explanation may wait for a member, and the status does not wait with it.
    (async () => {
      for (; !signal.aborted; await pause(100)) {
        if (details?.version === explained) continue;
        explained = details.version;
        reasons = await ask("explain", { id }, signal).catch(failed);
        draw(objectView(details, reasons));
      }
    })();
    for (; !signal.aborted; await pause(100)) {
      if (!isBehind) continue;
      isBehind = false;
      const latest = await ask("object", { id }, signal).catch(failed);
      // While the host is away the last answer stays, as on the other pages.
      if (!latest.error || !details?.row) details = latest;
      draw(objectView(details, reasons));
      if (latest.error) isBehind = await pause(2000).then(() => true);
    }
  },

  // The file sends no news, so it is read again every few seconds.
  async inventory({ q = "" }, signal, draw) {
    follow(NO_ROWS, signal, () => {});
    for (; !signal.aborted; await pause(3000)) {
      const result = await ask("inventory", { q }, signal).catch(failed);
      draw(inventoryView(result));
    }
  },
};

// The list, with its search and its page, that Escape goes back to.
let list = "#/";

function open() {
  const { page, parameters } = place();
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  if (page === "fleet") list = location.hash || "#/";
  if (search.value !== (parameters.q ?? "")) search.value = parameters.q ?? "";
  search.placeholder = page === "inventory" ? "Name, kind, image, member:eu-1  ( / )" : "Name, member:eu-1, state:failed  ( / )";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.dataset.page === page ? "page" : null;
  let isFirst = true;
  const draw = (children) => {
    if (signal.aborted) return;
    show(view, children);
    if (!isFirst) return;
    isFirst = false;
    scrollTo(0, 0);
    const rows = parameters.offset && view.querySelector(".grid")?.closest("section");
    if (rows?.offsetTop > innerHeight / 2) rows.scrollIntoView();
  };
  if (Object.hasOwn(pages, page)) pages[page](parameters, signal, draw);
  else follow(NO_ROWS, signal, () => draw([el("p.note", null, "There is no such page.")]));
}

search.addEventListener("input", () => {
  history.replaceState(null, "", href(place().page === "inventory" ? "inventory" : "", { q: search.value }));
  open();
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const typing = document.activeElement === search;
  const step = { ArrowDown: 1, ArrowUp: -1, ...(typing ? {} : { j: 1, k: -1 }) }[event.key];
  const rows = [...view.querySelectorAll("a.object")];
  if (event.key === "/" && !typing) search.focus();
  else if (event.key === "Escape" && typing) view.focus({ preventScroll: true });
  else if (event.key === "Escape" && place().page === "object") location.hash = list;
  else if (step && rows.length) (rows[rows.indexOf(document.activeElement) + step] ?? search).focus();
  else return;
  event.preventDefault();
});

const root = document.documentElement;
root.dataset.theme = localStorage.theme ?? "";
document.getElementById("theme").addEventListener("click", () => {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
});

setInterval(() => banner.hidden || sayAge(), 1000);
addEventListener("hashchange", open);
open();
