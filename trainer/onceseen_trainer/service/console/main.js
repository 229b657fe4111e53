// Signing in, moving between pages, and keeping them current.

import { drawClasses } from "./classes.js";
import { byId, counted, h, link, onSubmit, redraw, toast } from "./dom.js";
import "./focus.js";
import { drawInbox } from "./inbox.js";
import { loadLessons } from "./lessons.js";
import { drawOverview, drawSilence, summary } from "./overview.js";
import { stopCameras } from "./picker.js";
import { followReceipts } from "./receipt.js";
import "./scenes.js";
import "./teach.js";
import { chosen, items, json } from "./trainer.js";
import { decisionsIn } from "./troubles.js";
import { drawTry } from "./try.js";
import { drawVersions } from "./versions.js";

const tabs = [...document.querySelectorAll("nav a")];
let isSignedIn = false;
let latest;
let timer;
let turn = 0;

function showPage() {
  const current = tabs.find((tab) => tab.hash === location.hash) ?? tabs[0];
  for (const tab of tabs) {
    tab.ariaCurrent = tab === current ? "page" : null;
    byId(`${tab.hash.slice(1)}-page`).hidden = tab !== current || !isSignedIn;
  }
  document.querySelector("nav").hidden = !isSignedIn;
  byId("notice").hidden = current === tabs[0] || !isSignedIn;
  document.title = isSignedIn ? `${current.firstChild.data.trim()} · Onceseen` : "Onceseen";
  if (isSignedIn) loadLessons(latest);
}

// The other pages point to what the overview has in full.
function drawNotice(now) {
  const count = decisionsIn(now).length;
  const text = Object.keys(now.faults).length ? "The trainer needs attention."
    : count > 0 && `${counted(count, "lesson")} ${count > 1 ? "need" : "needs"} your decision.`;
  redraw(byId("notice"), text, () => text && h("p", { class: "card warning" }, link(text, "overview")));
}

function draw(now) {
  const names = [...new Set([...now.classes.map((known) => known.name), ...now.task === "flaws" ? [now.good] : []])].sort();
  redraw(byId("summary"), summary(now), () => summary(now));
  Object.assign(byId("waiting"), { textContent: now.sightings, hidden: !now.sightings });
  redraw(byId("known"), names, () => names.map((value) => h("option", { value })));
  drawNotice(now);
  byId("teach-objects").hidden = now.task !== "objects";
  byId("teach-classes").hidden = now.task === "objects";
  for (const node of document.querySelectorAll("[data-flaws]")) {
    node.dataset.usual ??= node.textContent;
    redraw(node, now.task + now.good, () => now.task === "flaws" ? node.dataset.flaws.replace("GOOD", () => now.good) : node.dataset.usual);
  }
  drawOverview(now);
  drawInbox(now);
  drawTry(now);
  drawClasses(now);
  drawVersions(now);
  followReceipts(now);
}

async function present() {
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
  const now = await present().catch((error) => error);
  if (mine !== turn) return;
  const needsToken = now.status === 401;
  byId("sign-in").hidden = !needsToken;
  const problem = now instanceof Error && !needsToken ? now.message : "";
  redraw(byId("problem"), problem, () => problem && h("p", { class: "card warning" }, problem));
  if (needsToken) {
    if (sessionStorage.token) toast(now.message, true);
    sessionStorage.removeItem("token");
    isSignedIn = false;
    byId("token").select();
  } else if (now instanceof Error) {
    redraw(byId("summary"), "", () => "");
    drawSilence();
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
  scrollTo(0, 0);
});
addEventListener("changed", refresh);
document.addEventListener("visibilitychange", refresh);
// A photo that misses its target would replace the page.
for (const kind of ["dragover", "drop"]) addEventListener(kind, (event) => event.preventDefault());
refresh();
