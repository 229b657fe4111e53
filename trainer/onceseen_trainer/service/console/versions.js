// The model's history, and going back.

import { ask, button, byId, cell, counted, emptyState, h, listed, named, redraw, startTeaching, table, when } from "./dom.js";
import { figure, figuresOf, flatters, percent, probeOf } from "./figures.js";
import { tell } from "./trainer.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [400, 170, 56, 18, 12, 26];
const MOST_TICKS = 7;

export function drawVersions(now) {
  redraw(byId("history"), [now.history, now.restorable_versions, now.stable_version], () => {
    if (!now.history.length) return emptyState("No versions yet", "The first lesson makes one.", startTeaching());
    const history = now.history.map((update) => ({ ...update, figures: figuresOf(update, update.classes, now.task) }));
    const { figures } = history.at(-1);
    return [
      h("div", { class: "pair" }, figures.map((_, which) => chart(history, which))),
      table(["Version", "Made by", "Classes", ...figures.map(({ name }) => name), "Measured on", "Go back"],
        history.reverse().map((update) => row(update, now))),
    ];
  });
}

function goBack(version, now) {
  const since = now.history.filter((update) => update.version > version);
  // After an earlier return, some of those are out of the model already.
  const lost = since.some((update) => update.restores) ? "" : `: ${listed(since.map((update) => update.batch))}`;
  ask(`Go back to version ${version}?`, [
    h("p", {}, `The model and the cameras lose every lesson and change that version ${version} does not have${lost}.`),
    h("p", {}, `You can return to version ${now.version} here, for as long as the trainer keeps it.`),
  ], "Go back", () => tell("versions/rollback", { version, seen: now.version }, `The cameras go back to version ${version}.`), true);
}

function row(update, now) {
  const { version } = update;
  const photos = update.images + update.eval_images;
  return h("tr", {},
    h("th", { scope: "row" }, `Version ${version}`, h("div", { class: "quiet" }, when(update.created_at))),
    cell("Made by", update.restores ? `Going back to version ${update.restores}` : named(update.batch),
      photos > 0 && h("div", { class: "quiet" }, counted(photos, "photo"))),
    cell("Classes", update.classes),
    update.figures.map(({ name, value }) => cell(name, figure(value))),
    cell("Measured on", update.figures.some(({ value }) => value != null) && probeOf(update, now.task)),
    h("td", { class: "actions" }, version === now.stable_version && h("span", { class: "badge" }, "Stable"), version === now.version
      ? h("span", { class: "badge good" }, "In use")
      : now.restorable_versions.includes(version)
        && button("Go back", () => goBack(version, now), { class: "plain", "aria-label": `Go back to version ${version}` })));
}

function chart(history, which) {
  const { name, meaning, lacking, isGain } = history.at(-1).figures[which];
  const points = history.map((update, place) => ({ ...update, place, value: update.figures[which].value }))
    .filter(({ value }) => value != null);
  return h("figure", { class: "card" },
    h("figcaption", {}, h("h2", {}, name), h("p", { class: "quiet" }, points.length ? meaning : `Not measured yet. ${lacking}`)),
    points.length > 0 && curve(history, points, name, isGain),
    points.some(flatters) && h("p", { class: "quiet" }, "A hollow point is measured on held-out photos, which flatters."));
}

function curve(history, points, name, isGain) {
  const highest = isGain ? 1 : Math.ceil(10 * Math.max(0.1, ...points.map(({ value }) => value))) / 10;
  const x = (place) => LEFT + 10 + (WIDTH - LEFT - RIGHT - 10) * place / Math.max(history.length - 1, 1);
  const y = (value) => HEIGHT - BOTTOM - (HEIGHT - BOTTOM - TOP) * Math.max(value, 0) / highest;
  // A line says that two figures can be compared, so it skips no version and changes no probe.
  const joins = (before, point) => before?.place === point.place - 1 && before.probe === point.probe;
  const every = Math.ceil(history.length / MOST_TICKS);
  return h("svg:svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${name} by version, as in the table` },
    [0, highest / 2, highest].map((level) => [
      h("svg:line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(level), y2: y(level) }),
      h("svg:text", { x: LEFT - 6, y: y(level) + 4, "text-anchor": "end" }, percent(level)),
    ]),
    history.map((update, place) => place % every === 0
      && h("svg:text", { x: x(place), y: HEIGHT - 6, "text-anchor": "middle" }, `v${update.version}`)),
    h("svg:path", { d: points.map((point, at) => `${joins(points[at - 1], point) ? "L" : "M"}${x(point.place)},${y(point.value)}`).join("") }),
    points.map((point) => h("svg:circle", { cx: x(point.place), cy: y(point.value), r: 3, class: flatters(point) && "hollow" })));
}
