// How well a model does, in each task's own figures. One that was not measured never looks good.

import { counted, h } from "./dom.js";

const PROBES = { eval: "eval", held_out: "held-out", mixed: "eval and held-out" };
export const FLATTERS = "Held-out photos were taken along with those that taught the model, so expect worse on another day.";

// Only all is 100%, and only none is 0%.
export function percent(ratio) {
  if (ratio == null) return "not measured";
  const whole = Math.round(100 * Math.max(ratio, 0));
  return whole === 0 && ratio > 0 ? "<1%" : whole === 100 && ratio < 1 ? ">99%" : `${whole}%`;
}

export const figure = (ratio) => h("span", { class: ratio == null && "unmeasured" }, percent(ratio));
// With eval photos of flaws alone, false alarms still come from the good parts that taught it.
export const flatters = ({ probe, probe_images, good_images, flawed_images }) =>
  probe != null && (probe !== "eval" || probe_images < (good_images ?? 0) + (flawed_images ?? 0));
export const probeOf = ({ probe, probe_images: count }, task) =>
  probe ? counted(count ?? 0, `${PROBES[probe]} ${task === "objects" ? "box" : "photo"}`) : "";

// Of the status or of a version, the most telling first. `classes` is how many it can answer with.
export function figuresOf(found, classes, task) {
  if (task === "flaws") {
    return [{
      name: "Missed flaws", value: found.missed, count: found.flawed_images, basis: counted(found.flawed_images ?? 0, "flawed part"),
      meaning: "The share of flawed parts that pass. Lower is better.",
      lacking: "It has no photos of flawed parts to try, so nobody knows how many it would miss.",
    }, {
      name: "False alarms", value: found.false_alarms, count: found.good_images, basis: counted(found.good_images ?? 0, "good part"),
      meaning: "The share of good parts that are flagged. Lower is better.",
      lacking: "It has too few photos of good parts to try.",
    }];
  }
  const [count, basis] = [found.probe_images, probeOf(found, task)];
  return [task === "objects" ? {
    name: "Finding (mAP50)", value: found.map50, count, basis, isGain: true,
    meaning: "It falls with each missed object and each false find. Higher is better.",
    lacking: "It takes eval photos with boxes to tell how well it finds objects.",
  } : {
    name: "Accuracy", value: found.accuracy, count, basis, isGain: true,
    meaning: "The share of photos that get the right answer. Higher is better.",
    lacking: classes < 2 ? "With one class, there is no wrong name to give." : "It has too few photos to measure with.",
  }, {
    name: "Forgetting", value: task === "objects" && found.map50 == null ? null : found.forgetting,
    count: found.forgetting_images, basis: "the earlier classes",
    meaning: "How far classes have fallen from their best, on average. Lower is better.",
    lacking: "It shows once a measured class has been through another lesson.",
  }];
}

const served = (now) => now.classes.filter((known) => !known.paused);
export const presentFigures = (now) => figuresOf(now, served(now).length, now.task);

// Until it has eval photos, an object's accuracy is of naming what is in a box, and not of finding it.
export const asMeasured = (known, now) =>
  (now.task === "objects" && known.map50 == null ? { ...known, accuracy: null, forgetting: null } : known);

// The names of those that the whole model's figure leaves out.
export const unmeasured = (now) => served(now).filter((known) => asMeasured(known, now).accuracy == null).map(({ name }) => name);
