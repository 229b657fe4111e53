// The classes, how each is doing, and changing them.

import { ask, attempt, button, byId, emptyState, h, inOrder, metadataList, named, percent, redraw, table } from "./dom.js";
import { tell } from "./trainer.js";

const MOST_ROWS = 300;
const FLATTERS = "For true figures, add photos from another day under Teach, only to test with.";
const MEASURED_ON = {
  eval: "Measured on test photos, which the model never learns from.",
  held_out: `Measured on some of the photos that taught it, which flatters. ${FLATTERS}`,
  mixed: "Figures with a * are measured on photos that taught it, which flatters.",
};
const OF_NAMING = "Until then, a figure is of naming what is in a box, and not of finding it.";
const OF_FINDING = "A figure is an average precision, which both misses and false finds lower.";
let latest;

export function drawClasses(now) {
  latest = now;
  const wanted = byId("find").value.trim().toLowerCase();
  const shown = now.classes
    .filter(({ name, id, aliases, metadata }) =>
      [name, ...aliases, ...Object.values(metadata)].some((text) => text.toLowerCase().includes(wanted)) || id === wanted)
    .sort((a, b) => b.needs_photos - a.needs_photos || inOrder(a.name, b.name));
  const isBoxed = now.task === "objects";
  byId("measured-on").textContent = (MEASURED_ON[now.probe] ?? `Not measured yet. ${FLATTERS}`)
    + (isBoxed ? ` ${now.map50 == null ? OF_NAMING : OF_FINDING}` : "")
    + (now.products.length ? [" A verdict is right if it passes a good part or flags a flawed one.", ...now.cautions].join(" ") : "");
  redraw(byId("class-table"), shown, () => shown.length
    ? [
      table(["Class", isBoxed ? "Boxes" : "Photos", "Right", "Below its best", "Mistaken for", "Change"],
        shown.slice(0, MOST_ROWS).map((known) => row(known, now.probe, isBoxed))),
      shown.length > MOST_ROWS && h("p", { class: "quiet" }, `The first ${MOST_ROWS}. Search for the others.`),
    ]
    : emptyState("No classes", wanted ? "None has that in its name, its aliases or its metadata." : "Start under Teach."));
}

function row(known, probe, isBoxed) {
  const mistakes = Object.entries(known.mistaken_for).sort((a, b) => b[1] - a[1]).slice(0, 2);
  const action = (verb, act, place = verb) => button(verb, (event) => attempt(event.currentTarget, () => act(known.name, known)),
    { class: "plain", "aria-label": `${verb} ${known.name}`, "data-place": `${place} ${known.id}` });
  return h("tr", { class: known.paused && "paused" },
    h("th", { scope: "row" }, named(known.name),
      known.paused && h("span", { class: "badge off" }, "Paused"),
      known.needs_photos && h("a", {
        class: "badge", href: "#teach", onclick: () => (byId("teach-name").value = known.name),
      }, "Needs more photos"),
      h("div", { class: "quiet" }, `ID ${known.id}`,
        known.aliases.map((alias, place) => [place ? ", " : " · Also called ", named(alias)])),
      metadataList(known.metadata)),
    h("td", { "data-heading": isBoxed ? "Boxes" : "Photos" }, known.images.toLocaleString()),
    h("td", { "data-heading": "Right" }, percent(known.accuracy), probe === "mixed" && known.probe === "held_out" && "*"),
    h("td", { "data-heading": "Below its best" }, percent(known.forgetting && Math.max(known.forgetting, 0))),
    h("td", { "data-heading": "Mistaken for" }, mistakes.map(([name, times]) => h("div", {}, named(name), h("span", { class: "quiet" }, ` ×${times}`)))),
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
  ask(["Merge ", named(name)], [label, h("p", { class: "quiet" }, "The two become one, under that name.")],
    "Merge", () => tell("classes/merge", { class: name, to: input.value }));
}

function forget(name) {
  const purge = h("input", { type: "checkbox" });
  ask(["Forget ", named(name), "?"], [
    h("p", {}, "The cameras will no longer know it. You can go back under Versions."),
    h("label", { class: "choice" }, purge, "Also delete the versions that know it. There is no going back from that."),
  ], "Forget", () => tell("classes/forget", { class: name, purge: purge.checked }), true);
}

byId("find").addEventListener("input", () => drawClasses(latest));
