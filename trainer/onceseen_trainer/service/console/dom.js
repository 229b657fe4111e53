// Building the page. Text only ever becomes a text node, so no name can be taken for markup.

export const byId = (id) => document.getElementById(id);
export const named = (name) => h("bdi", {}, name);
export const inOrder = new Intl.Collator([], { numeric: true }).compare;
export const when = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export function counted(number, noun) {
  return `${number.toLocaleString()} ${noun}${number === 1 ? "" : /[sx]$/.test(noun) ? "es" : "s"}`;
}

// The first few names, each kept apart from the text around it, whichever way its script runs.
export function listed(names, most = 3) {
  const shown = names.slice(0, most).map((name) => `\u2068${name}\u2069`);
  if (names.length > most) shown.push(`${(names.length - most).toLocaleString()} more`);
  return new Intl.ListFormat("en-GB").format(shown);
}

export function h(tag, attributes, ...children) {
  const node = tag.startsWith("svg:")
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4))
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export function button(text, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, text);
}

export function link(text, page, attributes = {}) {
  return h("a", { href: `#${page}`, "data-place": text, ...attributes }, text);
}

// A heading is its text, or a whole cell.
export function table(headings, rows) {
  const head = h("tr", {}, headings.map((each) => each instanceof Node ? each : h("th", { scope: "col" }, each)));
  return h("div", { class: "card table" }, h("table", {}, h("thead", {}, head), h("tbody", {}, rows)));
}

// On a narrow screen it shows its own heading.
export const cell = (heading, ...children) => h("td", { "data-heading": heading }, children);

export function emptyState(title, text, ...rest) {
  return h("div", { class: "card empty" }, h("h2", {}, title), h("p", { class: "quiet" }, text), rest);
}

export const startTeaching = () => link("Start teaching", "teach", { class: "button primary" });

export function metadataList(metadata) {
  const pairs = Object.entries(metadata);
  return pairs.length > 0 && h("ul", { class: "metadata", "aria-label": "Metadata" },
    pairs.map(([key, value]) => h("li", {}, h("span", { class: "quiet" }, named(key), ": "), named(value))));
}

// Draws only when the facts have changed.
export function redraw(parent, facts, draw) {
  const key = JSON.stringify(facts);
  if (parent.drawn === key) return;
  parent.drawn = key;
  parent.replaceChildren(...[draw()].flat().filter(Boolean));
}

let hiding;
export function toast(text, isBad = false) {
  byId("toast").replaceChildren(h("p", { class: isBad && "bad" }, text));
  clearTimeout(hiding);
  hiding = setTimeout(() => byId("toast").replaceChildren(), isBad ? 12000 : 6000);
}

// Stays open until `act` succeeds, so that a refused name can be mended. `act` may give a function
// that asks the next question.
export function ask(title, body, verb, act, isGrave = false) {
  if (document.querySelector("dialog[open]")) return;
  const problem = h("p", { class: "bad", role: "alert" });
  // The second half of a double click was meant for whatever opened the dialog.
  const once = (event) => event.detail > 1 && event.preventDefault();
  const form = h("form", {}, h("h2", { id: "question" }, title), body, problem,
    h("div", { class: "row end" },
      button("Cancel", () => dialog.close()),
      h("button", { class: isGrave ? "grave" : "primary", onclick: once }, verb)));
  const dialog = h("dialog", { "aria-labelledby": "question", onclose: () => dialog.remove() }, form);
  onSubmit(form, async () => {
    const next = await act();
    dialog.close();
    dialog.remove();
    next?.();
  }, (message) => problem.replaceChildren(message));
  document.body.append(dialog);
  dialog.showModal();
}

export function onSubmit(form, act, report) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(form, act, report);
  });
}

// One at a time for each element, so a double click acts once.
export async function attempt(element, act, report = (message) => toast(message, true)) {
  if (element.ariaBusy === "true") return;
  element.ariaBusy = "true";
  try {
    await act();
  } catch (error) {
    report(error.message);
  } finally {
    element.ariaBusy = "false";
  }
}
