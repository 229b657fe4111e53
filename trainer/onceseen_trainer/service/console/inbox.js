// The groups of photos that the cameras did not know.

import { ask, attempt, button, byId, counted, emptyState, h, inOrder, named, onSubmit, toast, when } from "./dom.js";
import { request, tell } from "./trainer.js";

let cards = [];
let known = new Map();
// For flaws, the label of good parts and then the kinds of flaw.
let verdicts = [];

const loader = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    loader.unobserve(target);
    // An <img> cannot send the token by itself.
    request(`inbox/${target.dataset.id}?boxed=true`).then(async (response) => {
      target.onload = () => URL.revokeObjectURL(target.src);
      target.src = URL.createObjectURL(await response.blob());
    }).catch((error) => {
      if (error.status === 404) target.classList.add("gone");
      else setTimeout(() => target.isConnected && loader.observe(target), 2000);
    });
  }
}, { rootMargin: "400px" });

export function drawInbox(now) {
  known = new Map(now.classes.map(({ name }) => [name.toLowerCase(), name]));
  const kinds = now.classes.filter((each) => each.name !== now.good && !each.paused).map((each) => each.name);
  verdicts = now.task === "flaws" ? [now.good, ...kinds.sort(inOrder)] : [];
  const waiting = new Set(now.groups.flatMap((group) => group.sightings));
  // What someone is working on stays as they saw it, however the trainer regroups.
  const inUse = cards.filter((card) => card.isInUse() && card.ids.some((id) => waiting.has(id)));
  const taken = new Set(inUse.flatMap((card) => card.ids));
  const next = now.groups
    .map((group) => ({ ...group, sightings: group.sightings.filter((id) => !taken.has(id)) }))
    .filter((group) => group.sightings.length)
    // Flagged parts that are like no other each get a card, and so a verdict in one click.
    .flatMap((group) => verdicts.length && !group.number
      ? group.sightings.map((id) => ({ ...group, sightings: [id] }))
      : group)
    .map((group) => cards.find((card) => card.key === keyOf(group)) ?? cardFor(group));
  for (const card of inUse) next.splice(cards.indexOf(card), 0, card);
  for (const card of cards.filter((each) => !next.includes(each))) card.remove();
  cards = next;

  const list = byId("groups");
  list.querySelector(".empty")?.remove();
  // Moving a card would take the keyboard from it, so the others are placed around it.
  cards.reduceRight((after, card) => {
    if (card.node.nextSibling !== after || !card.node.isConnected) {
      if (!inUse.includes(card)) list.insertBefore(card.node, after);
    }
    return card.node;
  }, null);
  if (!cards.length) {
    list.append(now.isInboxClosed ? emptyState("The inbox is closed", "It shows photos, so it needs a token that may teach.") : emptyState("Nothing to name", now.captures
      ? `When a camera ${verdicts.length ? "flags a part" : "meets something that it was never taught"}, the photos gather here.`
      : "The cameras do not send their photos here. Whoever set them up can start them and the trainer with --unknowns."));
  }
}

const keyOf = (group) => JSON.stringify([group.number > 0, group.sightings, group.nearest, group.suggestion, verdicts]);

function cardFor(group) {
  // A photo that is alone on its card needs no ticking.
  const isAlone = group.sightings.length === 1;
  const isGroup = group.number > 0 || isAlone;
  const suggestion = group.suggestion ?? "";
  const boxes = group.sightings.map((id, place) => h("input", {
    type: "checkbox", value: id, checked: isGroup, tabindex: place ? -1 : 0, hidden: isAlone,
    "aria-label": `Photo ${place + 1} of ${group.sightings.length}`,
  }));
  const images = group.sightings.map((id) => h("img", { "data-id": id, alt: "" }));
  const ticked = () => boxes.filter((box) => box.checked).map((box) => Number(box.value));
  const name = h("input", {
    list: "known", maxlength: 200, autocomplete: "off", required: true,
    "aria-label": "Name", placeholder: verdicts.length ? "A new kind of flaw" : "What is it?", value: suggestion,
  });
  const teach = h("button", { class: !verdicts.length && "primary" });
  const all = button("", () => {
    const on = !ticked().length;
    for (const box of boxes) box.checked = on;
    describe();
  }, { class: "plain", hidden: isAlone });

  function describe() {
    const photos = counted(ticked().length, "photo");
    const same = known.get(name.value.trim().toLowerCase());
    const verb = same === suggestion ? `Confirm ${photos} as ` : `Add ${photos} to `;
    teach.replaceChildren(...(same ? [verb, named(same)] : [`Teach ${photos}`]));
    all.textContent = ticked().length ? "Untick all" : "Tick all";
  }

  async function decide(label) {
    await (label === null ? tell("inbox/dismiss", { sightings: ticked() }) : tell("inbox/name", { sightings: ticked(), label }));
    card.remove();
    cards = cards.filter((each) => each !== card);
  }

  const dismiss = button("Dismiss", () => ticked().length
    ? ask(`Dismiss ${counted(ticked().length, "photo")}?`,
      h("p", {}, "What you dismiss is deleted for good, and the model learns nothing from it."),
      "Delete", () => decide(null), true)
    : toast("Tick the photos to dismiss first.", true));
  const suggest = (label) => button(named(label), () => {
    name.value = label;
    name.focus();
    describe();
  }, { class: "chip" });
  // None stands out, since passing a flawed part as good by habit would blind the model to it.
  const verdict = (label) => button([boxes.length > 1 ? "These are " : "This is ", named(label)],
    () => attempt(node, () => decide(label)));
  const kind = suggestion ? ` now taken for ${suggestion}` : group.number ? " that look alike" : isGroup ? "" : " in no group";
  const title = counted(boxes.length, "photo") + kind;
  const node = h("form", {
    class: verdicts.length ? "card group parts" : "card group", oninput: describe,
    "aria-label": `${title}, from number ${group.sightings[0]}`,
  },
    h("div", { class: "row" },
      h("h2", {}, title),
      h("span", { class: "quiet grows" }, `Last seen ${when(group.last_seen_at)}`,
        group.sources.length > 0 && [" by ", named(group.sources.slice(0, 3).join(", "))]),
      all),
    h("ul", { class: "photos", tabindex: isAlone && 0, "aria-label": "Photos", onkeydown: (event) => moveAmong(boxes, event) },
      boxes.map((box, place) => h("li", {}, h(isAlone ? "div" : "label", {}, images[place], box)))),
    h("p", { class: "quiet row" }, isGroup
      ? [!isAlone && "Untick any that do not belong.", !verdicts.length && group.nearest.length > 0 && [" Most like:", group.nearest.map(suggest)]]
      : "Tick those that show one thing."),
    verdicts.length > 0 && h("p", { class: "row" }, verdicts.map(verdict)),
    h("div", { class: "row" }, name, teach, dismiss));
  const card = {
    node, key: keyOf(group), ids: group.sightings,
    isInUse: () => name.value !== suggestion || ticked().length !== (isGroup ? boxes.length : 0)
      || node.querySelector(":focus") || document.querySelector("dialog"),
    remove() {
      for (const image of images) loader.unobserve(image);
      node.remove();
    },
  };
  for (const image of images) loader.observe(image);
  onSubmit(node, () => decide(name.value));
  describe();
  return card;
}

// The photos are one stop for the Tab key, however many there are.
function moveAmong(boxes, event) {
  const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
  const next = step && boxes[boxes.indexOf(event.target) + step];
  if (!next) return;
  event.preventDefault();
  for (const box of boxes) box.tabIndex = box === next ? 0 : -1;
  next.focus();
}
