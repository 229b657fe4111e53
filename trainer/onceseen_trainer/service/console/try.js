// Trying a photo against the newest model.

import { withBoxes } from "./boxes.js";
import { byId, counted, emptyState, h, metadataList, named, startTeaching } from "./dom.js";
import { percent } from "./figures.js";
import { picker, preview } from "./picker.js";
import { json } from "./trainer.js";

let latest;

export function drawTry(now) {
  byId("trying").hidden = !now.version;
  byId("nothing-to-try").hidden = now.version > 0;
}

// The trainer rounds a confidence, and none is ever whole.
const howSure = (confidence) => percent(Math.min(confidence, 0.999));

function verdict(answer) {
  // With one class, the confidence is always whole.
  const hasRivals = answer.top.length > 1;
  return [
    h("h2", {}, answer.unknown ? "It does not know this" : named(answer.label)),
    h("p", { class: "quiet" }, answer.unknown
      ? `Version ${answer.version} finds it unlike every class.${hasRivals ? " The nearest are:" : ""}`
      : `Version ${answer.version} ${hasRivals ? `is ${howSure(answer.confidence)} sure` : "knows no other class"}.`),
    // An unknown's metadata is the nearest class's, and would pass for the photo's own.
    !answer.unknown && metadataList(answer.metadata),
    // An unknown's confidence is only among the classes, and would pass for certainty.
    hasRivals && answer.top.map(({ label, confidence }) => h("div", { class: "share" },
      named(label), !answer.unknown && [h("meter", { value: confidence, "aria-hidden": "true" }), howSure(confidence)])),
  ];
}

function counts({ objects, counts, version }) {
  return [
    h("h2", {}, objects.length ? counted(objects.length, "object") : "It finds nothing"),
    h("p", { class: "quiet" }, `By version ${version}.`),
    h("ul", { class: "taught", "aria-label": "Counts" },
      Object.entries(counts).map(([name, count]) => h("li", {}, `${count} × `, named(name)))),
  ];
}

function inspection({ flawed, unknown, label, flaw_score: score, version }) {
  return [
    h("h2", { class: flawed && "bad" }, !flawed ? "Good" : unknown ? "Flawed, in a new way" : ["Flawed: ", named(label)]),
    h("p", { class: "quiet" }, `Version ${version} scores it ${score.toFixed(2)}. Above 1 is flawed.`),
  ];
}

function withHeat(image, { heat_map: src, regions }) {
  const scene = withBoxes(image, regions);
  image.after(h("img", { class: "heat", src, alt: "The heat map: red where the part is least like good ones" }));
  return scene;
}

function shown(file, answer) {
  if (answer.regions) return [withHeat(preview(file), answer), h("div", {}, inspection(answer))];
  if (answer.objects) return [withBoxes(preview(file), answer.objects), h("div", {}, counts(answer))];
  return [preview(file), h("div", {}, verdict(answer))];
}

byId("nothing-to-try").append(emptyState("No model yet", "Teach it first, and then try it here.", startTeaching()));
byId("try-picker").append(picker(async (file) => {
  latest = file;
  byId("verdict").replaceChildren(h("p", { class: "quiet" }, "Looking…"));
  const parts = await json("predict", file).then((answer) => shown(file, answer),
    (error) => [preview(file), h("div", {}, h("p", { class: "bad" }, named(file.name), `: ${error.message}`))]);
  if (latest !== file) return;
  byId("verdict").replaceChildren(...parts);
  parts.at(-1).scrollIntoView({ block: "nearest" });
}, false));
