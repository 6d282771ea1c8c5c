// Builds elements. A string is only ever added as a text node, so nothing from a cluster can become markup.

export function el(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name === "grow") element.style.flexGrow = value;
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

// The address of a page. The whole state of the dashboard is in it.
export function href(page, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
  return `#/${page}${query && "?"}${query}`;
}

// A row is known by its first `keyed` cells. On a narrow screen each cell shows its heading.
export function table(headings, rows, keyed = 1) {
  const head = el("tr", null, headings.map((heading) => el("th", { scope: "col" }, heading)));
  const cell = (content, index) => el("td", { "data-heading": headings[index] }, content);
  const body = rows.map((cells) => el("tr", { "data-key": cells.slice(0, keyed).join(" ") }, cells.map(cell)));
  return el("div.panel.scroll", null, el("table.list", null, el("thead", null, head), el("tbody", null, body)));
}

export function section(title, ...children) {
  return el("section", { "data-key": title }, el("h2", null, title), children);
}

// Makes the view like `children`. What has not changed stays in place, and with it the focus, the selected text and the
// scrolling. Among siblings, a node is known by its `data-key`, or else by its tag and turn.
export function show(view, children) {
  const focused = document.activeElement;
  update(view, children.flat().filter(Boolean));
  if (focused !== document.activeElement && view.contains(focused)) focused.focus({ preventScroll: true });
}

function update(parent, children) {
  const key = (node) => `${node.nodeName} ${node.dataset?.key}`;
  const spare = Map.groupBy([...parent.childNodes], key);
  const nodes = children.map((fresh) => revise(spare.get(key(fresh))?.shift(), fresh));
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function revise(old, fresh) {
  if (!old || old.isEqualNode(fresh)) return old ?? fresh;
  if (old.nodeType === Node.TEXT_NODE) return Object.assign(old, { data: fresh.data });
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    // The page's policy refuses a style that is set as an attribute.
    if (name === "style") old.style.flexGrow = fresh.style.flexGrow;
    else old.setAttribute(name, value);
  }
  update(old, [...fresh.childNodes]);
  return old;
}
