// The first page: is it working, how accurate is it, and what needs a person.

import { byId, counted, h, link, listed, named, redraw, startTeaching, when } from "./dom.js";
import { figure, FLATTERS, flatters, presentFigures, unmeasured } from "./figures.js";
import { decisionCard, decisionsIn } from "./troubles.js";

const WEEK = 7 * 24 * 3600 * 1000;
const MOST_SKIPPED = 5;
const ENOUGH_TO_TRUST = 10;

const isLearning = (now) => !now.waiting_reason
  && (now.unfinished.length > 0 || (now.waiting_images > 0 && !now.held_batches.length && !now.failed.length));

export function summary(now) {
  if (now.waiting_reason) return "Teach a second class to start";
  if (isLearning(now)) return "Learning…";
  return now.version ? `Version ${now.version} · ${counted(now.classes.length, "class")}` : "No model yet";
}

export function drawOverview(now) {
  const [decisions, tasks] = [decisionsIn(now), chores(now)];
  byId("first-steps").hidden = now.version > 0;
  byId("accurate").hidden = !now.version;
  byId("needs").hidden = !now.version && !decisions.length && !tasks.length;
  redraw(byId("steps"), [now.task, now.good], () => firstSteps(now));
  redraw(byId("health"), health(now), () => verdict(...health(now)));
  drawSkipped(now);
  drawFigures(now);
  // On a phone, they are a long way down.
  const count = decisions.length + tasks.length;
  const lead = count > 0 ? `${counted(count, "thing")} below ${count > 1 ? "need" : "needs"} you.` : "";
  redraw(byId("needs-count"), lead, () => lead);
  redraw(byId("decisions"), decisions, () => decisions.map(decisionCard));
  redraw(byId("chores"), [tasks, decisions.length], () => tasks.length
    ? h("ul", { class: "card chores" }, tasks.map(([text, page, verb]) =>
      h("li", {}, h("span", {}, text), page && link(verb, page, { class: "button" }))))
    : !decisions.length && h("p", { class: "card" }, "Nothing needs you just now."));
}

// What it showed last would pass for the present.
export function drawSilence() {
  redraw(byId("health"), "silent", () =>
    verdict("bad", "Not known", ["The trainer is not answering. The cameras go on with the version that they have."]));
}

const verdict = (tone, answer, lines) =>
  [h("p", { class: `large ${tone}` }, answer), ...lines.filter(Boolean).map((line) => h("p", {}, line))];

function health(now) {
  const faults = Object.values(now.faults);
  const doing = now.waiting_reason ? "It starts to learn once it has photos of a second class."
    : isLearning(now) && "The trainer is learning just now.";
  if (faults.length) return ["bad", "It needs attention", [...faults, "Tell whoever looks after the trainer's machine."]];
  if (!now.version) return ["", "Not yet", ["The trainer is running, and has no model for the cameras.", doing]];
  return ["well", "Yes", [
    `The trainer is running. Version ${now.version} knows ${counted(now.classes.length, "class")}, and was made on ${when(now.updated_at)}.`,
    doing,
    now.stable_version && now.stable_version !== now.version && `Cameras that follow the stable version stay on version ${now.stable_version}.`,
    "The cameras take new versions by themselves. This page cannot see whether they are switched on.",
  ]];
}

function drawSkipped({ skipped }) {
  byId("skipped").hidden = !skipped.length;
  const newest = skipped.slice(-MOST_SKIPPED).reverse();
  redraw(byId("skipped").lastElementChild, newest, () =>
    newest.map(({ source, reason }) => h("li", {}, named(source ?? "A photo"), `: ${reason}.`)));
}

function drawFigures(now) {
  const [figures, left] = [presentFigures(now), unmeasured(now)];
  const measured = figures.filter(({ value }) => value != null);
  const cautions = [
    measured.some(({ count }) => count < ENOUGH_TO_TRUST) && "That is too few photos to go by.",
    measured.length > 0 && flatters(now) && FLATTERS,
    measured.length > 0 && left.length > 0 && `Not measured: ${listed(left)}.`,
  ].filter(Boolean).join(" ");
  redraw(byId("figures"), [figures, cautions], () => [
    h("div", { class: "figures" }, figures.map(({ name, value, basis, meaning, lacking }) => h("div", {},
      h("h3", {}, name), h("p", { class: "large" }, figure(value)),
      h("p", { class: "quiet" }, value == null ? lacking : [`On ${basis}. `, h("span", { class: "meaning" }, meaning)])))),
    cautions && h("p", { class: "caution" }, cautions),
  ]);
}

// Each is a sentence, with the page on which to deal with it and what to do there.
function chores(now) {
  const weak = now.classes.filter((known) => known.needs_photos && !known.paused)
    .sort((a, b) => (a.accuracy ?? 1) - (b.accuracy ?? 1)).map((known) => known.name);
  const [lostPhotos] = now.gaps.filter((gap) => Date.now() - new Date(gap.found_at) < WEEK).slice(-1);
  // The trainer words these for its command line.
  const cautions = now.cautions.map((text) => text.replace("with --split eval", "as eval photos")
    .replace("the budget holds", "false alarms are as rare as intended"));
  const isAlone = now.task === "classes" && now.classes.length < 2;
  const untested = now.classes.filter((known) => !known.paused && known.probe !== "eval").map(({ name }) => name);
  return [
    now.sightings > 0 && [`The inbox has ${counted(now.sightings, "photo")} for you to name.`, "inbox", "Open the inbox"],
    weak.length > 0 && [`More photos would help ${listed(weak)}.`, "classes", "See the classes"],
    cautions.length > 0 && [cautions.join(" "), "teach", "Add photos"],
    now.version > 0 && !cautions.length && (isAlone || untested.length > 0) && (isAlone
      ? ["Teach a second class, so that there is something to tell apart.", "teach", "Teach another"]
      : [`For figures that you can trust, add eval photos of ${untested.length < now.classes.length ? listed(untested) : "every class"}, taken on another day.`,
        "teach", "Add eval photos"]),
    now.eval_only_labels.length > 0
      && [`There are eval photos of ${listed(now.eval_only_labels)}, and no class of that name. Check the spelling.`, "lessons", "See the lessons"],
    now.similar_names.length > 0
      && [`These names look the same: ${listed(now.similar_names.flat())}. If they mean one thing, merge them.`, "classes", "Compare them"],
    lostPhotos && [`On ${when(lostPhotos.found_at)}, some photos may have been lost before they were learned. ${lostPhotos.message}`],
  ].filter(Boolean);
}

function firstSteps({ task, good, name }) {
  const store = new URL(`../models/${encodeURIComponent(name)}`, location);
  const [teach, check] = {
    classes: ["Teach two or more things, with about 20 photos of each.", "Try a new photo of one of them."],
    objects: ["Give about 20 photos from the camera, and draw a box around each object.", "Try a new photo, and see what it counts."],
    flaws: [["Teach 16 or more photos of good parts, under the name “", named(good), "”."], "Try a good part and a flawed one."],
  }[task];
  return [
    h("li", {}, h("p", {}, teach), startTeaching()),
    h("li", {}, h("p", {}, check)),
    h("li", {}, h("p", {}, "Start a node, which is the program that answers for a camera: ", h("code", {}, `onceseen serve --models ${store}`))),
  ];
}
