// The model's history, going back, and what the trainer needs a decision on.

import { ask, attempt, button, byId, counted, emptyState, h, named, percent, redraw, table, when } from "./dom.js";
import { tell } from "./trainer.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [460, 190, 44, 14, 12, 26];

export function drawVersions(now) {
  redraw(byId("history"), [now.history, now.restorable_versions, now.stable_version], () => now.history.length
    ? [
      h("div", { class: "pair" },
        curve(now.history, "accuracy", "Right answers", "Of all measured photos. Higher is better."),
        curve(now.history, "forgetting", "Forgetting", "How far classes are below their best. Lower is better.")),
      table(["Version", "Made", "From", "Classes", "Right", "Forgetting", "Measured on", "Go back"],
        [...now.history].reverse().map((update) => row(update, now))),
    ]
    : emptyState("No versions", "The first lesson makes one."));
}

function row(update, now) {
  const { version } = update;
  const goBack = () => ask(`Go back to version ${version}?`,
    h("p", {}, "The model and the cameras lose what was taught since. You can come forward again here."),
    "Go back", () => tell("versions/rollback", { version, seen: now.version }), true);
  const photos = update.images + update.eval_images;
  return h("tr", {},
    h("th", { scope: "row" }, version),
    h("td", {}, when(update.created_at)),
    h("td", {}, named(update.batch), photos > 0 && h("span", { class: "quiet" }, ` · ${counted(photos, "photo")}`)),
    h("td", {}, update.classes),
    h("td", {}, percent(update.accuracy)),
    h("td", {}, percent(update.forgetting)),
    h("td", {}, update.probe_images ? counted(update.probe_images, "photo") : ""),
    h("td", { class: "actions" }, version === now.stable_version && h("span", { class: "badge" }, "Stable"), version === now.version
      ? h("span", { class: "badge good" }, "In use")
      : now.restorable_versions.includes(version)
        && button("Go back", goBack, { class: "plain", "aria-label": `Go back to version ${version}` })));
}

function curve(history, figure, title, meaning) {
  const values = history.map((update) => update[figure]).filter((value) => value != null);
  const highest = figure === "accuracy" ? 1 : Math.ceil(10 * Math.max(0.1, ...values)) / 10;
  const x = (place) => LEFT + 10 + (WIDTH - LEFT - RIGHT - 10) * place / Math.max(history.length - 1, 1);
  const y = (value) => HEIGHT - BOTTOM - (HEIGHT - BOTTOM - TOP) * Math.max(value, 0) / highest;
  const points = history.map((update, place) => [update, x(place)]).filter(([update]) => update[figure] != null);
  const every = Math.ceil(history.length / 10);
  return h("figure", { class: "card" },
    h("figcaption", {}, h("h2", {}, title), h("p", { class: "quiet" }, values.length ? meaning : "Not measured yet.")),
    h("svg:svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${title} by version, as in the table` },
      [0, highest / 2, highest].map((level) => [
        h("svg:line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(level), y2: y(level) }),
        h("svg:text", { x: LEFT - 6, y: y(level) + 4, "text-anchor": "end" }, percent(level)),
      ]),
      history.map((update, place) => place % every === 0
        && h("svg:text", { x: x(place), y: HEIGHT - 6, "text-anchor": "middle" }, `v${update.version}`)),
      h("svg:polyline", { points: points.map(([update, at]) => `${at},${y(update[figure])}`).join(" ") }),
      points.map(([update, at]) => h("svg:circle", { cx: at, cy: y(update[figure]), r: 3 }))));
}

export function troubles(now) {
  const command = (action, id) => action === "rollback"
    ? tell("versions/rollback", { seen: now.version })
    : tell(`lessons/${action}`, id ? { id } : {});
  const direct = (text, action, number) =>
    button(text, (event) => attempt(event.currentTarget, () => command(action, number)));
  const discard = (number) => button("Discard", () => ask("Discard this lesson?",
    h("p", {}, "Photos from the inbox go back there, unless they have expired. Others are deleted, and may be sent again."), "Discard", () => command("discard", number), true));
  const warning = (title, ...rest) => h("div", { class: "card warning" }, h("h2", {}, title), rest);
  const list = (reasons) => h("ul", {}, reasons.map((reason) => h("li", {}, `${reason}.`)));
  const keep = (event) => {
    sessionStorage.checked = now.version;
    event.currentTarget.closest(".card").remove();
  };
  const doubts = ({ batch, lesson }) => warning(["Check the newest lesson: ", named(batch)],
    list(now.doubts),
    h("div", { class: "row" }, direct("Undo it", lesson ? "undo" : "rollback", lesson), button("It is right", keep)));
  return [
    ...now.held_batches.map(({ id, update }) => warning(["A lesson is held back: ", named(update.batch)],
      list(now.why_held[id]),
      h("p", {}, "The cameras do not get it until you decide. Later lessons go on without it. "
        + "If two names mean one thing, publish it and then merge them under Classes."),
      h("div", { class: "row" }, direct("Publish anyway", "accept", id), discard(id)))),
    now.doubts.length > 0 && sessionStorage.checked !== `${now.version}` && doubts(now.history.at(-1)),
    ...now.failed.map((batch) => warning(["A lesson failed: ", named(batch.name)],
      h("p", {}, batch.reason), h("div", { class: "row" }, direct("Try again", "retry"), discard(batch.id)))),
    ...Object.values(now.faults).map((fault) => warning("The trainer needs attention", h("p", {}, fault))),
  ];
}
