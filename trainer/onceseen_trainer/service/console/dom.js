// Building the page. Text only ever becomes a text node, so no name can be taken for markup.

export const byId = (id) => document.getElementById(id);
export const percent = (ratio) => (ratio == null ? "–" : `${Math.round(100 * ratio) + 0}%`);
export const named = (name) => h("bdi", {}, name);
export const inOrder = new Intl.Collator([], { numeric: true }).compare;
export const when = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export function counted(number, noun) {
  return `${number.toLocaleString()} ${noun}${number === 1 ? "" : /[sx]$/.test(noun) ? "es" : "s"}`;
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

export function table(headings, rows) {
  const head = h("tr", {}, headings.map((text) => h("th", { scope: "col" }, text)));
  return h("div", { class: "card scrolls" }, h("table", {}, h("thead", {}, head), h("tbody", {}, rows)));
}

export function emptyState(title, text) {
  return h("div", { class: "card empty" }, h("h2", {}, title), h("p", { class: "quiet" }, text));
}

export function metadataList(metadata) {
  const pairs = Object.entries(metadata);
  return pairs.length > 0 && h("ul", { class: "metadata", "aria-label": "Metadata" },
    pairs.map(([key, value]) => h("li", {}, h("span", { class: "quiet" }, named(key), ": "), named(value))));
}

// What marks a control from one drawing to the next. One whose label changes has a data-place.
const placeOf = (node) => node.dataset.place ?? node.ariaLabel;

function focusOn(place, parent) {
  if (!place) return;
  [...parent.querySelectorAll("button, [tabindex]")].find((node) => placeOf(node) === place)?.focus({ preventScroll: true });
}

// Draws only when the facts have changed, and gives the keyboard its place back.
export function redraw(parent, facts, draw) {
  const key = JSON.stringify(facts);
  if (parent.drawn === key) return;
  const focused = parent.contains(document.activeElement) && placeOf(document.activeElement);
  parent.drawn = key;
  parent.replaceChildren(...[draw()].flat().filter(Boolean));
  focusOn(focused, parent);
}

let hiding;
export function toast(text, isBad = false) {
  byId("toast").replaceChildren(h("p", { class: isBad && "bad" }, text));
  clearTimeout(hiding);
  hiding = setTimeout(() => byId("toast").replaceChildren(), isBad ? 12000 : 6000);
}

// Stays open until `act` succeeds, so that a refused name can be mended.
export function ask(title, body, verb, act, isGrave = false) {
  const problem = h("p", { class: "bad", role: "alert" });
  const form = h("form", {}, h("h2", { id: "question" }, title), body, problem,
    h("div", { class: "row end" },
      button("Cancel", () => dialog.close()),
      h("button", { class: isGrave ? "grave" : "primary" }, verb)));
  const opener = document.activeElement;
  const dialog = h("dialog", {
    "aria-labelledby": "question",
    onclose() {
      dialog.remove();
      // A new version may have redrawn the page behind it.
      if (!opener.isConnected) focusOn(placeOf(opener), document);
    },
  }, form);
  onSubmit(form, () => act().then(() => dialog.close()), (message) => problem.replaceChildren(message));
  if (document.querySelector("dialog")) return;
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
