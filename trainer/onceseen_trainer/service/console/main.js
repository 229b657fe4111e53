// Signing in, moving between pages, and keeping them current.

import { drawClasses } from "./classes.js";
import { byId, counted, h, onSubmit, percent, redraw, toast } from "./dom.js";
import { drawInbox } from "./inbox.js";
import { loadLessons } from "./lessons.js";
import { stopCameras } from "./picker.js";
import "./scenes.js";
import "./teach.js";
import { chosen, items, json } from "./trainer.js";
import "./try.js";
import { drawVersions, troubles } from "./versions.js";

const links = [...document.querySelectorAll("nav a")];
let isSignedIn = false;
let latest;
let timer;
let turn = 0;

function showPage() {
  const current = links.find((link) => link.hash === location.hash) ?? links[0];
  for (const link of links) {
    link.ariaCurrent = link === current ? "page" : null;
    byId(`${link.hash.slice(1)}-page`).hidden = link !== current || !isSignedIn;
  }
  document.querySelector("nav").hidden = !isSignedIn;
  if (isSignedIn) loadLessons(latest);
}

function summary(now) {
  if (now.waiting_reason) return "Teach a second class to start";
  if (now.unfinished.length || (now.waiting_images && !now.held_batches.length && !now.failed.length)) return "Learning…";
  if (!now.version) return "No model yet";
  const parts = [`Version ${now.version}`, counted(now.classes.length, "class")];
  if (now.map50 != null) parts.push(`${percent(now.map50)} mAP50`);
  else if (now.products.length && now.good_images) parts.push(`${percent(now.false_alarms)} false alarms`);
  else if (now.probe === "eval") parts.push(`${percent(now.accuracy)} right`);
  return parts.join(" · ");
}

function draw(now) {
  const names = now.classes.map((known) => known.name).sort();
  redraw(byId("summary"), summary(now), () => summary(now));
  Object.assign(byId("waiting"), { textContent: now.sightings, hidden: !now.sightings });
  redraw(byId("known"), names, () => names.map((value) => h("option", { value })));
  redraw(byId("troubles"), [now.why_held, now.failed, now.faults, now.doubts.length && now.version], () => troubles(now));
  byId("teach-objects").hidden = now.task !== "objects";
  byId("teach-classes").hidden = now.task === "objects";
  for (const node of document.querySelectorAll("[data-flaws]")) {
    node.dataset.usual ??= node.textContent;
    redraw(node, now.task + now.good, () => now.task === "flaws" ? node.dataset.flaws.replace("GOOD", () => now.good) : node.dataset.usual);
  }
  drawInbox(now);
  drawClasses(now);
  drawVersions(now);
}

async function overview() {
  const names = (await items("/v1/models")).map((model) => model.name);
  if (!names.length) throw new Error("This trainer has no model yet. Teach one with onceseen learn --trainer ADDRESS --model NAME.");
  chosen.model ??= names[0];
  byId("model").hidden = names.length === 1 && names[0] === chosen.model;
  redraw(byId("model"), names, () => names.map((name) => h("option", { selected: name === chosen.model }, name)));
  const [status, groups] = await Promise.all([json("status"), items("inbox").catch((error) => {
    if (error.status !== 403) throw error;
  })]);
  return { ...status, groups: groups ?? [], isInboxClosed: !groups };
}

async function refresh() {
  const mine = ++turn;
  clearTimeout(timer);
  const now = await overview().catch((error) => error);
  if (mine !== turn) return;
  const needsToken = now.status === 401;
  byId("sign-in").hidden = !needsToken;
  if (needsToken) {
    if (sessionStorage.token) toast(now.message, true);
    sessionStorage.removeItem("token");
    isSignedIn = false;
    byId("token").select();
  } else if (now instanceof Error) {
    redraw(byId("troubles"), now.message, () => h("div", { class: "card warning" }, now.message));
  } else {
    isSignedIn = true;
    latest = now;
    draw(now);
  }
  showPage();
  if (!needsToken && !document.hidden) timer = setTimeout(refresh, 1500);
}

onSubmit(byId("sign-in"), () => {
  // A header can carry nothing else, and no token has anything else.
  sessionStorage.token = byId("token").value.trim().replace(/[^!-~]/g, "?");
  return refresh();
});
// A new page, so that nothing which was meant for one model goes to another.
byId("model").addEventListener("change", ({ target }) => (location.search = new URLSearchParams({ model: target.value })));
addEventListener("hashchange", () => {
  stopCameras();
  showPage();
});
addEventListener("changed", refresh);
document.addEventListener("visibilitychange", refresh);
// A photo that misses its target would replace the page.
for (const kind of ["dragover", "drop"]) addEventListener(kind, (event) => event.preventDefault());
refresh();
