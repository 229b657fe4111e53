// The classes, how each is doing, and changing them.

import { ask, attempt, button, byId, cell, counted, emptyState, h, inOrder, link, metadataList, named, redraw, startTeaching, table } from "./dom.js";
import { asMeasured, figure, FLATTERS, flatters, probeOf } from "./figures.js";
import { teachMoreOf } from "./teach.js";
import { tell } from "./trainer.js";

const MOST_ROWS = 300;
const MEANINGS = {
  classes: "Accuracy is the share of a class's photos that get the right answer.",
  objects: "Finding (mAP50) falls with each missed object and each false find. It takes eval photos to measure.",
  flaws: "An answer is right if it passes a good part or flags a flawed one.",
};
let latest;

function columns(task) {
  const isBoxed = task === "objects";
  return {
    name: "Class", images: isBoxed ? "Boxes" : "Photos", accuracy: isBoxed ? "Finding (mAP50)" : "Accuracy", forgetting: "Forgetting",
  };
}

// What was not measured comes last either way, since it is neither the best nor the worst.
function comparing(key, direction) {
  const sign = direction === "ascending" ? 1 : -1;
  return (a, b) => (a[key] == null) - (b[key] == null)
    || sign * (key === "name" ? inOrder(a.name, b.name) : a[key] - b[key]) || inOrder(a.name, b.name);
}

export function drawClasses(now) {
  latest = now;
  const wanted = byId("find").value.trim().toLowerCase();
  const [key, direction] = byId("order").value.split(" ");
  const shown = now.classes
    .filter(({ name, id, aliases, metadata }) =>
      [name, ...aliases, ...Object.values(metadata)].some((text) => text.toLowerCase().includes(wanted)) || id === wanted)
    .map((known) => asMeasured(known, now))
    .sort(comparing(key, direction));
  const isFlattered = shown.some((known) => known.accuracy != null && flatters(known));
  const lead = MEANINGS[now.task] + (isFlattered ? ` ${FLATTERS}` : "");
  redraw(byId("measured-on"), lead, () => lead);
  byId("class-tools").hidden = !now.classes.length;
  const headings = Object.entries(columns(now.task)).map(([own, text]) => heading(own, text, own === key && direction));
  redraw(byId("class-table"), [shown, key, direction, !wanted], () => shown.length
    ? [
      table([...headings, "Mistaken for", "Change"], shown.slice(0, MOST_ROWS).map((known) => row(known, now.task))),
      shown.length > MOST_ROWS && h("p", { class: "quiet" }, `The first ${MOST_ROWS}. Search for the others.`),
    ]
    : wanted ? emptyState("No classes", "None has that in its name, its aliases or its metadata.")
      : emptyState("No classes yet", "Each thing that you teach becomes one.", startTeaching()));
}

// The list of orders has each column's worst first, and a second click turns it round.
function heading(key, text, direction) {
  return h("th", { scope: "col", "aria-sort": direction }, button(text, () => {
    const orders = [...byId("order").options].map(({ value }) => value).filter((value) => value.startsWith(key));
    byId("order").value = orders.find((value) => value !== byId("order").value);
    drawClasses(latest);
  }, { class: "sort", "data-place": `sort by ${key}` }));
}

function row(known, task) {
  const mistakes = Object.entries(known.mistaken_for).sort((a, b) => b[1] - a[1]).slice(0, 2);
  const action = (verb, act, place = verb) => button(verb, (event) => attempt(event.currentTarget, () => act(known.name, known)),
    { class: "plain", "aria-label": `${verb} ${known.name}`, "data-place": `${place} ${known.id}` });
  const names = columns(task);
  return h("tr", { class: known.paused && "paused" },
    h("th", { scope: "row" }, named(known.name), " ",
      known.paused && h("span", { class: "badge off" }, "Paused"),
      known.needs_photos && link("Needs more photos", "teach", {
        class: "badge", "data-place": `teach ${known.id}`, onclick: () => teachMoreOf(known.name),
      }),
      h("div", { class: "quiet" }, `ID ${known.id}`,
        known.aliases.map((alias, place) => [place ? ", " : " · Also called ", named(alias)])),
      metadataList(known.metadata)),
    cell(names.images, known.images.toLocaleString()),
    cell(names.accuracy, figure(known.accuracy), known.accuracy != null && h("div", { class: "quiet basis" }, `on ${probeOf(known, task)}`)),
    cell(names.forgetting, figure(known.forgetting)),
    cell("Mistaken for", mistakes.map(([name, times]) => h("div", {}, named(name), h("span", { class: "quiet" }, `\u00a0×${times}`)))),
    h("td", { class: "actions" },
      h("div", {}, action("Metadata", editMetadata), known.paused ? action("Resume", resume, "Pause") : action("Pause", pause)),
      h("div", {}, action("Rename", rename), action("Merge", merge), action("Forget", forget))));
}

function field(label, attributes) {
  const input = h("input", { required: true, maxlength: 200, autocomplete: "off", ...attributes });
  return [input, h("label", {}, label, input)];
}

function editMetadata(name, { metadata }) {
  const entries = [];
  const list = h("div", { class: "fields" });
  const adder = button("Add a key", () => add().focus(), { class: "plain flush" });

  function add(oldKey, oldValue) {
    const [key, value] = [["Key", oldKey], ["Value", oldValue]].map(([label, text]) =>
      h("input", { value: text, autocomplete: "off", autocapitalize: "off", placeholder: label, "aria-label": label }));
    const node = h("div", { class: "entry" }, key, value, button("×", () => {
      key.value = value.value = "";
      node.remove();
      adder.focus();
    }, { "aria-label": `Remove ${oldKey ?? "this key"}` }));
    // Compared as shown, since a field drops the line breaks of what it is given.
    const shown = [key.value, value.value];
    entries.push({ oldKey, key, value, isChanged: () => key.value !== shown[0] || value.value !== shown[1] });
    list.append(node);
    return key;
  }

  async function save() {
    const keys = entries.map(({ key }) => key.value.trim()).filter(Boolean);
    const twice = keys.find((key, place) => keys.indexOf(key) < place);
    if (twice) throw new Error(`The key '${twice}' is there twice.`);
    // Only the changes are sent, so what someone else has set meanwhile stays.
    const changed = entries.filter((entry) => entry.isChanged());
    const pairs = Object.fromEntries([
      ...changed.filter(({ oldKey }) => oldKey).map(({ oldKey }) => [oldKey, ""]),
      ...changed.map(({ key, value }) => [key.value.trim(), value.value]).filter((pair) => pair.some(Boolean)),
    ]);
    if (changed.length) await tell("classes/set", { class: name, metadata: pairs });
  }

  for (const pair of Object.entries(metadata)) add(...pair);
  if (!entries.length) add();
  ask(["Metadata of ", named(name)], [
    h("p", { class: "quiet" }, "The cameras give these with each answer of this class, such as the key sku with the value 4011."),
    list, adder,
  ], "Save", save);
}

function pause(name) {
  ask(["Pause ", named(name), "?"],
    h("p", {}, "The cameras will not answer with it until you resume it. What it has learned is kept."),
    "Pause", () => tell("classes/pause", { class: name }));
}

const resume = (name) => tell("classes/resume", { class: name });

function rename(name) {
  const [input, label] = field("New name", { value: name });
  ask(["Rename ", named(name)], label, "Rename", () => tell("classes/rename", { class: name, to: input.value }));
  input.select();
}

function merge(name) {
  const [input, label] = field("The class that it is the same as", { list: "known" });
  ask(["Merge ", named(name)], [label, h("p", { class: "quiet" }, "The two become one, under that name. To part them again, go back under Versions.")],
    "Merge", () => tell("classes/merge", { class: name, to: input.value }));
}

function forget(name, { images }) {
  const taught = counted(images, latest.task === "objects" ? "box" : "photo");
  const send = (purge) => tell("classes/forget", { class: name, purge });
  const wayBack = h("p", { role: "status" });
  const purge = h("input", { type: "checkbox", onchange: describe });
  function describe() {
    wayBack.textContent = purge.checked ? "You will not be able to go back." : "You can go back under Versions.";
  }
  const confirmPurge = () => ask(["Delete ", named(name), " for good?"], [
    h("p", {}, "This cannot be undone. You lose:"),
    h("ul", {},
      h("li", {}, `All that its ${taught} taught.`),
      h("li", {}, "Every version that has learned it, even a kept or stable one. You cannot go back to those for any other reason either.")),
    h("p", {}, "The other classes go on in a new version."),
  ], "Delete for good", () => send(true), true);
  describe();
  ask(["Forget ", named(name), "?"], [
    h("p", {}, `The cameras will no longer know it. It was taught from ${taught}.`), wayBack,
    h("label", { class: "choice" }, purge, "Also delete the versions that know it."),
  ], "Forget", () => purge.checked ? confirmPurge : send(false), true);
}

for (const id of ["find", "order"]) byId(id).addEventListener("input", () => drawClasses(latest));
