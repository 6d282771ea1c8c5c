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

export function table(headings, rows) {
  const head = el("tr", null, headings.map((heading) => el("th", { scope: "col" }, heading)));
  const body = rows.map((cells) => el("tr", null, cells.map((cell) => el("td", null, cell))));
  return el("div.panel.scroll", null, el("table.list", null, el("thead", null, head), el("tbody", null, body)));
}

export function section(title, ...children) {
  return el("section", null, el("h2", null, title), children);
}

// Replaces the view, and keeps the keyboard's focus and the scrolling where they were.
export function show(view, children) {
  const links = () => [...view.querySelectorAll("a")];
  const target = links().includes(document.activeElement) && document.activeElement.getAttribute("href");
  const alike = () => links().filter((link) => link.getAttribute("href") === target);
  const place = alike().indexOf(document.activeElement);
  const scrolled = [...view.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  view.replaceChildren(...children.filter(Boolean));
  view.querySelectorAll(".scroll").forEach((box, index) => (box.scrollLeft = scrolled[index] ?? 0));
  alike()[place]?.focus({ preventScroll: true });
}
