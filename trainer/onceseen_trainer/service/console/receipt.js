// What became of each photo of a lesson, followed until the trainer has dealt with it.

import { counted, h, link, named, redraw } from "./dom.js";
import { preview } from "./picker.js";
import { json } from "./trainer.js";

const GONE = 404;
// How the heading counts each outcome, in the order of the list.
const OUTCOMES = {
  refused: "left out", failed: "in a lesson that failed", held: "held back",
  repeated: "known already", waiting: "waiting", learned: "learned", measuring: "kept as eval photos",
};
const OPEN = { waiting: "Waiting to be learned.", held: "Its lesson is held back.", failed: "Its lesson failed." };
const following = new Set();
const skipKey = ({ position, reason }) => position + reason;

export const followReceipts = (now) => following.forEach((receipt) => receipt.follow(now));

export class Receipt {
  photos = [];
  heading = h("p", { role: "status" });
  list = h("ul", { class: "outcomes long", tabindex: 0, "aria-label": "What became of each photo" });

  // Given the status from before the first photo, which tells a new outcome from an old one.
  constructor(title, before) {
    this.before = before;
    this.node = h("article", { class: "card receipt" }, h("h2", {}, named(title)), this.heading, this.list);
  }

  // The trainer names a photo that it skips by this, so no two may share one.
  sourceFor({ name }) {
    const short = [...name].slice(-40).join("").trim();
    return this.photos.some((photo) => photo.source === short) ? `${short} (${this.photos.length + 1})` : short;
  }

  // Given the trainer's id for the photo, or its reason to refuse it.
  add(file, about, { id, reason }) {
    const first = id && this.photos.find((photo) => photo.id === id && photo.boxes === about.boxes);
    const [outcome, text] = reason ? ["refused", `Left out: ${reason}.`]
      : first ? ["refused", `Left out: it is the same photo as ${first.source}.`] : ["waiting", OPEN.waiting];
    this.photos.push({ ...about, id, outcome, text, name: file.name, image: preview(file, "") });
    this.draw();
  }

  close() {
    following.add(this);
  }

  async follow(now) {
    if (this.isAsking) return;
    this.isAsking = true;
    try {
      await this.ask(JSON.stringify([now.version, now.held_batches.map(({ id }) => id), now.failed]));
    } catch {
      // The page says that the trainer is away, and the next turn asks again.
    }
    this.isAsking = false;
    if (!this.photos.some(({ outcome }) => outcome in OPEN)) following.delete(this);
    this.draw();
  }

  // A lesson that waits for a person is asked after only when something has changed.
  async ask(moment) {
    const answers = new Map();
    for (const photo of this.photos.filter(({ outcome, askedAt }) => outcome === "waiting" || (outcome in OPEN && askedAt !== moment))) {
      const answer = await json(`examples/${photo.id}`).catch((error) => {
        if (error.status !== GONE) throw error;
        return {};
      });
      this.delay = answer.state === "waiting" && answer.message;
      if (answer.state === "waiting") break;
      answers.set(photo, answer);
    }
    if (!answers.size) return;
    const earlier = new Set(this.before.skipped.map(skipKey));
    const skipped = (await json("status")).skipped.filter((each) => !earlier.has(skipKey(each)));
    for (const [photo, answer] of answers) {
      const reasons = skipped.filter(({ source }) => source === photo.source).map(({ reason }) => reason);
      [photo.outcome, photo.text] = judge(photo, answer, reasons.join(". "), this.before.version);
      Object.assign(photo, { askedAt: moment, version: answer.version });
    }
  }

  draw() {
    const groups = Object.keys(OUTCOMES).map((outcome) => this.photos.filter((photo) => photo.outcome === outcome))
      .filter((group) => group.length);
    const parts = groups.map((group) => {
      const [{ outcome, version }] = group;
      const isOfOne = outcome === "learned" && group.every((photo) => photo.version === version);
      return `${group.length} ${OUTCOMES[outcome]}${isOfOne ? ` in version ${version}` : ""}`;
    });
    const needsDecision = this.photos.some(({ outcome }) => outcome === "held" || outcome === "failed");
    redraw(this.heading, [parts, this.delay], () => [
      `Of ${counted(this.photos.length, "photo")}: ${parts.join(", ")}. `, this.delay,
      needsDecision && link("Decide on the lesson", "overview"),
    ]);
    redraw(this.list, this.photos.map(({ text }) => text), () => groups.flat().map(({ image, name, outcome, text }) =>
      h("li", {}, image, h("div", {}, named(name), h("div", { class: outcome === "refused" ? "bad" : "quiet" }, text)))));
  }
}

function judge(photo, { state, version, label, split }, reason, versionBefore) {
  if (state in OPEN) return [state, OPEN[state]];
  if (!state) return ["refused", `Left out: ${reason || (photo.outcome === "waiting" ? "the model does not have it" : "its lesson was discarded")}.`];
  if ((photo.label && label !== photo.label) || (split && split !== photo.split)) {
    return ["refused", `Left out: it was already used to ${split === "eval" ? "test" : "teach"} '${label}', and a photo counts once.`];
  }
  if (version && version <= versionBefore) {
    return reason ? ["refused", `Left out: ${reason}.`] : ["repeated", `The model has had it since version ${version}, and a photo counts once.`];
  }
  const rest = reason ? ` Part of it was left out: ${reason}.` : "";
  return photo.split === "eval"
    ? ["measuring", `${version ? `Measures the model from version ${version}` : "Will measure the model once there is one"}.${rest}`]
    : ["learned", `Learned in version ${version}.${rest}`];
}
