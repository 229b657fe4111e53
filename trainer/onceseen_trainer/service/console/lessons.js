// What the model is made of, and taking a mistake out of it.

import { ask, button, byId, counted, emptyState, h, inOrder, link, named, redraw, startTeaching, when } from "./dom.js";
import { figuresOf, percent } from "./figures.js";
import { items, tell } from "./trainer.js";

const [LESSONS_AT_A_TIME, CLASSES_AT_FIRST, MOST_FIELDS] = [30, 8, 100];
const SOURCES = new Map([["local", "Taught here"], ["inbox", "From the inbox"], ["unknown", "From a stream"]]);
const MEASURED_ON = {
  eval: "on eval photos",
  held_out: "on held-out photos, which flatters",
  mixed: "partly on held-out photos, which flatters",
};
const GO_BACK = "You can go back under Versions.";
const opened = new Set();
let room = LESSONS_AT_A_TIME;
let latest;
let asked;
let thing = "photo";

// The list can be long, so it is fetched once for each version that someone looks at.
export async function loadLessons(now) {
  if (byId("lessons-page").hidden || asked?.version === now.version) return;
  thing = now.task === "objects" ? "box" : "photo";
  const mine = (asked = { version: now.version });
  const answer = await items("lessons").catch((error) => error);
  if (asked !== mine) return;
  const hasFailed = answer instanceof Error;
  redraw(byId("lessons-problem"), answer.message ?? "", () => answer.message);
  if (hasFailed) asked = null;
  else latest = { subtracts: now.subtracts, undo_days: now.undo_days, version: now.version, lessons: answer.reverse().map((lesson) => withEffect(lesson, now)) };
  draw();
}

const matches = (text, wanted) => text.toLowerCase().includes(wanted);
const typed = (input) => input.value.trim().toLowerCase();

function draw() {
  if (!latest) return;
  const { lessons, version, ...rules } = latest;
  const wanted = typed(byId("find-lesson"));
  const found = lessons.filter((lesson) =>
    [`Lesson ${lesson.id}`, lesson.name, source(lesson), ...labels(lesson)].some((text) => matches(text, wanted)));
  const shown = found.slice(0, room);
  byId("lesson-count").textContent = found.length > room ? `The newest ${room} of ${found.length.toLocaleString()}` : "";
  byId("find-lesson").hidden = !lessons.length;
  byId("older").hidden = found.length <= room;
  redraw(byId("lesson-list"), [shown, rules, wanted, [...opened]], () => shown.length
    ? shown.map((lesson) => card(lesson, wanted))
    : wanted ? emptyState("No lessons", "None has that in its name, its source or its classes.")
      : emptyState("No lessons yet", "Photos that you teach together make one.", startTeaching()));
}

const source = ({ source, author, site }) => [
  SOURCES.get(source) ?? `From ${source}`.replace(/^From feedback:/, "Feedback on "),
  author && author !== "anonymous" && `by ${author.replace(/^user:/, "")}`,
  site && `at ${site}`,
].filter(Boolean).join(" ");
const labels = (lesson) => Object.keys({ ...lesson.classes, ...lesson.eval_images });

// Of one class, or of them all.
function photos(lesson, label) {
  const [taught, tested] = [lesson.classes, lesson.eval_images].map((counts) => label
    ? (Object.hasOwn(counts, label) ? counts[label] : 0)
    : Object.values(counts).reduce((sum, count) => sum + count, 0));
  return [taught && counted(taught, thing), tested && counted(tested, `eval ${thing}`)].filter(Boolean).join(" and ");
}

function card(lesson, wanted) {
  const action = (verb, act) =>
    button(verb, () => act(lesson), { class: "plain", "aria-label": `${verb} lesson ${lesson.id}` });
  return h("article", { class: "card lesson", "aria-label": `Lesson ${lesson.id}`, tabindex: -1 },
    h("div", { class: "row" },
      h("h2", { class: "grows" }, `Lesson ${lesson.id}`),
      lesson.undoable && [action("Relabel", relabel), action("Undo", undo)]),
    h("p", { class: "quiet" }, when(lesson.learned_at), " · ", named(source(lesson)), " · ", named(lesson.name)),
    classList(lesson, wanted),
    lesson.effect && h("p", {}, lesson.effect, h("span", { class: "quiet" }, ` · measured ${MEASURED_ON[lesson.probe]}`)),
    lesson.warnings.map((text) => h("p", {}, h("span", { class: "badge" }, "Check"), ` ${text}.`)),
    !lesson.undoable && h("p", { class: "quiet" }, whyFixed()));
}

function classList(lesson, wanted) {
  const all = labels(lesson).sort((a, b) => matches(b, wanted) - matches(a, wanted) || inOrder(a, b));
  const isOpen = opened.has(lesson.id);
  const text = isOpen ? "Show fewer classes" : `Show all ${counted(all.length, "class")}`;
  const toggle = () => {
    if (!opened.delete(lesson.id)) opened.add(lesson.id);
    draw();
  };
  return [
    h("ul", { class: isOpen ? "taught long" : "taught", tabindex: isOpen && 0, "aria-label": `Classes of lesson ${lesson.id}` },
      all.slice(0, isOpen ? Infinity : CLASSES_AT_FIRST).map((label) =>
        h("li", {}, named(label), " ", h("span", { class: "quiet" }, photos(lesson, label))))),
    all.length > CLASSES_AT_FIRST && button(text, toggle, {
      class: "plain flush", "aria-label": `${text} of lesson ${lesson.id}`, "data-place": `classes of ${lesson.id}`,
    }),
  ];
}

// A lesson has one figure, and only its version tells what that is of. The oldest are not at hand.
function withEffect(lesson, { history, task }) {
  const after = history.find(({ version }) => version === lesson.version);
  if (lesson.accuracy == null || (!after && task !== "classes")) return lesson;
  const figures = after ? figuresOf(after, after.classes, task) : [{ name: "Accuracy", value: lesson.accuracy }];
  if (task === "flaws") return { ...lesson, effect: figures.map(({ name, value }) => `${name}: ${percent(value)}`).join(" · ") };
  const [{ name, value }] = figures;
  const earlier = lesson.accuracy_before != null ? `${percent(lesson.accuracy_before)} before, ` : "";
  return { ...lesson, effect: value != null && `${name}: ${earlier}${percent(value)} after` };
}

function whyFixed() {
  const why = !latest.subtracts ? "this model's method cannot subtract what it has learned"
    : !latest.undo_days ? "this trainer folds each lesson into the model's base at once (undo_days is 0)"
      : `it has been folded into the model's base. That happens after ${counted(latest.undo_days, "day")}`
        + " (undo_days), or sooner if the lessons take too much room";
  return [`It cannot be undone or relabelled: ${why}. `,
    !latest.subtracts && ["Go back to before it under ", link("Versions", "versions"), ", and teach the rest again."]];
}

// A lesson is folded without a new version, and a refusal may be the first sign of it.
const change = (action, body) => tell(`lessons/${action}`, body).catch((error) => {
  asked = null;
  throw error;
});

function undo(lesson) {
  const all = labels(lesson).sort(inOrder);
  const outcome = h("p", { role: "status" });
  const part = h("select", { onchange: describe },
    h("option", { value: "" }, "The whole lesson"), all.map((value) => h("option", { value }, `Only ${value}`)));
  function describe() {
    const of = part.value || all.length === 1 ? named(part.value || all[0]) : counted(all.length, "class");
    outcome.replaceChildren(`The model and the cameras lose this lesson's ${photos(lesson, part.value)} of `, of,
      ". Every other lesson stays. A class that is left with no photos is forgotten.");
  }
  describe();
  ask(`Undo lesson ${lesson.id}?`,
    [all.length > 1 && h("label", {}, "What to undo", part), outcome, h("p", {}, GO_BACK)],
    "Undo", () => change("undo", { id: lesson.id, class: part.value }), true);
}

function relabel(lesson) {
  const all = labels(lesson).sort(inOrder);
  const seen = latest.version;
  // It holds what was typed for the classes that a search hides, too.
  const pairs = new Map();
  const [fields, changes] = [h("div", { class: "fields" }), h("p", { class: "changes", role: "status" })];
  const find = h("input", {
    type: "search", "aria-label": "Find a class", placeholder: "Find a class", oninput: drawFields,
    onkeydown(event) {
      if (event.key !== "Enter") return;
      event.preventDefault();
      fields.querySelector("input")?.focus();
    },
  });
  const field = (label) => h("label", { class: "new-label" },
    named(label),
    h("input", {
      value: pairs.get(label), list: "known", maxlength: 200, autocomplete: "off",
      placeholder: "Unchanged", "aria-label": `New label for ${label}`,
      oninput({ target }) {
        if (target.value.trim()) pairs.set(label, target.value);
        else pairs.delete(label);
        changes.replaceChildren(...[...pairs].map(([old, next]) => h("div", {}, named(old), " becomes ", named(next))));
      },
    }));
  function drawFields() {
    const found = all.filter((label) => matches(label, typed(find)));
    const note = found.length > MOST_FIELDS ? `The first ${MOST_FIELDS}. Search for the others.`
      : !found.length && "None has that in its name.";
    redraw(fields, found, () => [...found.slice(0, MOST_FIELDS).map(field), note && h("p", { class: "quiet" }, note)]);
  }
  drawFields();
  ask(`Relabel lesson ${lesson.id}`, [
    h("p", { class: "quiet" }, `Only this lesson's photos move. All changes apply at once, so two labels can be swapped. ${GO_BACK}`),
    all.length > CLASSES_AT_FIRST && find, fields, changes,
  ], "Relabel", async () => {
    if (!pairs.size) throw new Error("Type a new label for at least one class.");
    await change("relabel", { id: lesson.id, labels: Object.fromEntries(pairs), seen });
  });
}

byId("find-lesson").addEventListener("input", () => {
  room = LESSONS_AT_A_TIME;
  draw();
});
byId("older").addEventListener("click", () => {
  const first = room;
  room += LESSONS_AT_A_TIME;
  draw();
  byId("lesson-list").children[first].focus();
});
