// Trying a photo against the newest model.

import { withBoxes } from "./boxes.js";
import { byId, counted, h, metadataList, named, percent } from "./dom.js";
import { picker, preview } from "./picker.js";
import { json } from "./trainer.js";

let latest;

function verdict(answer) {
  return [
    h("h2", {}, answer.unknown ? "It does not know this" : named(answer.label)),
    h("p", { class: "quiet" }, answer.unknown
      ? `Version ${answer.version} finds it unlike every class. The nearest are:`
      : `Version ${answer.version} is ${percent(answer.confidence)} sure.`),
    // An unknown's metadata is the nearest class's, and would pass for the photo's own.
    !answer.unknown && metadataList(answer.metadata),
    answer.top.map(({ label, confidence }) => h("div", { class: "share" },
      named(label), h("meter", { value: confidence, "aria-hidden": "true" }), percent(confidence))),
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

byId("try-picker").append(picker(async (file) => {
  latest = file;
  const parts = await json("predict", file).then((answer) => shown(file, answer),
    (error) => [preview(file), h("div", {}, h("p", { class: "bad" }, named(file.name), `: ${error.message}`))]);
  if (latest === file) byId("verdict").replaceChildren(...parts);
}, false));
