// Follows the address bar, asks the server for news, and handles the keyboard.

import { el, href, show } from "./dom.js";
import { fleetView, inventoryView, objectView } from "./views.js";

const [view, search, live] = ["view", "search", "live"].map((id) => document.getElementById(id));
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

function say(problem) {
  live.textContent = problem ? `Out of date: ${problem}` : "Live";
  live.className = problem ? "trouble" : "ready";
}

// Calls `draw` now and after every change in the host, at most twice a second, until the page is left.
async function follow(parameters, signal, draw) {
  let after = 0;
  while (!signal.aborted) {
    try {
      const fleet = await ask("fleet", { ...parameters, after }, signal);
      if (fleet.version !== after) await draw(fleet);
      after = fleet.version;
      say(fleet.doubt);
    } catch (error) {
      if (error instanceof Unauthorized) {
        say("no valid token");
        show(view, [el("p.note", null, `To see the fleet, ${error.message}.`)]);
      } else if (!signal.aborted) say("the dashboard does not answer");
      after = 0;
    }
    await pause(500);
  }
}

const pages = {
  fleet: (parameters, signal) => follow(parameters, signal, (fleet) => show(view, fleetView(fleet, parameters))),

  object({ id }, signal) {
    let record, reasons;
    const draw = () => signal.aborted || show(view, objectView(record, reasons));
    const failed = (error) => ({ error: error.message });
    return follow({ q: "member:" }, signal, async () => {
      const latest = await ask("object", { id }, signal).catch(failed);
      if (latest.version && latest.version === record?.version) return;
      record = latest;
      draw();
      reasons = await ask("explain", { id }, signal).catch(failed);
      draw();
    });
  },

  // The file sends no news, so it is read again every few seconds.
  async inventory({ q = "" }, signal) {
    while (!signal.aborted) {
      const result = await ask("inventory", { q }, signal).catch((error) => ({ error: error.message }));
      if (!signal.aborted) show(view, inventoryView(result));
      await pause(3000);
    }
  },
};

function open() {
  const { page, parameters } = place();
  visit.abort();
  visit = new AbortController();
  if (search.value !== (parameters.q ?? "")) search.value = parameters.q ?? "";
  search.placeholder = page === "inventory" ? "Name, kind or image  ( / )" : "Name, member:eu-1, state:failed  ( / )";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.dataset.page === page ? "page" : null;
  if (Object.hasOwn(pages, page)) pages[page](parameters, visit.signal);
  else show(view, [el("p.note", null, "There is no such page.")]);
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
  else if (event.key === "Escape") typing ? view.focus() : (location.hash = "#/");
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

addEventListener("hashchange", open);
open();
