// What waits for a person's decision: lessons that are held back, doubted or failed.

import { ask, attempt, button, counted, h, named, when } from "./dom.js";
import { changed, tell } from "./trainer.js";

// The trainer's own words for a lesson that no longer waits send the reader to the command line.
const DECIDED = /^Batch \d+ is not held back|^There is nothing to retry/;

const decide = (action, id, said) => tell(`lessons/${action}`, { id }, said).catch((error) => {
  throw DECIDED.test(error.message) ? new Error("Someone has decided on this lesson already.") : error;
});
const list = (reasons) => h("ul", {}, reasons.map((reason) => h("li", {}, `${reason}.`)));
const choice = (text, key, act) =>
  button(text, (event) => attempt(event.currentTarget, act), { "data-place": `${text} ${key}` });

function warning(title, name, body, choices) {
  return h("article", { class: "card warning", "aria-label": `${title}: ${name}` },
    h("h3", {}, `${title}: `, named(name)), body, h("div", { class: "row" }, choices));
}

function discard(id, name, photos) {
  const lost = photos
    ? `The model learns nothing from its ${counted(photos, "photo")}. Any that came from the inbox go back there, `
      + "unless they have expired. The others are deleted from the trainer for good."
    : "The change that it would make is dropped, and the model stays as it is.";
  return choice("Discard", id, () => ask(["Discard the lesson ", named(name), "?"], h("p", {}, lost),
    "Discard", () => decide("discard", id, "The lesson is discarded."), true));
}

function held({ id, update }, reasons) {
  const publish = () => ask(["Publish the lesson ", named(update.batch), "?"], [
    h("p", {}, "The cameras will take it by themselves, though the release gate found this:"), list(reasons),
    h("p", {}, "You can go back under Versions, but the answers that they give meanwhile cannot be taken back."),
  ], "Publish", () => decide("accept", id, "The lesson is accepted."), true);
  return warning("A lesson is held back", update.batch, [
    list(reasons),
    h("p", {}, "The cameras do not get it until you decide. Later lessons go on without it. "
      + "If two names mean one thing, publish it and then merge them under Classes."),
  ], [choice("Publish anyway", id, publish), discard(id, update.batch, update.images + update.eval_images)]);
}

function failed({ id, name, images, reason, failed_at: time }) {
  return warning("A lesson failed", name, h("p", {}, `${when(time)}: ${reason}`), [
    choice("Try again", id, () => decide("retry", id, "The trainer tries that lesson again.")),
    discard(id, name, images),
  ]);
}

function doubted({ batch, lesson, version, images }, doubts) {
  const undo = () => ask(["Undo the lesson ", named(batch), "?"],
    h("p", {}, `The model and the cameras lose what its ${counted(images, "photo")} taught. You can go back under Versions.`),
    "Undo", () => lesson ? tell("lessons/undo", { id: lesson })
      : tell("versions/rollback", { seen: version }, "The lesson is undone."), true);
  const keep = () => {
    sessionStorage[checkedKey()] = version;
    changed();
  };
  return warning("Check the newest lesson", batch, list(doubts), [choice("Undo it", version, undo), choice("It is right", version, keep)]);
}

const checkedKey = () => `checked${location.search}`;

// Only the facts that their cards show.
export function decisionsIn(now) {
  const isDoubted = now.doubts.length > 0 && sessionStorage[checkedKey()] !== `${now.version}`;
  return [
    ...now.held_batches.map((lesson) => ["held", lesson, now.why_held[lesson.id]]),
    ...now.failed.map((lesson) => ["failed", lesson]),
    ...isDoubted ? [["doubted", now.history.at(-1), now.doubts]] : [],
  ];
}

export const decisionCard = ([kind, ...facts]) => ({ held, failed, doubted })[kind](...facts);
