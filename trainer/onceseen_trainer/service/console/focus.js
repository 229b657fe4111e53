// Keeping the keyboard's place when the control that has it is redrawn, removed, hidden or disabled.

// What marks a control from one drawing to the next. One whose label changes has a data-place.
const placeOf = (node) => node.dataset.place ?? node.ariaLabel;
const isUsable = (node) => node.isConnected && !node.disabled && node.getClientRects().length > 0;

// The last control outside a dialog that had the focus, and the way down to it.
let last = null;
// What holds the focus while that control is away.
let standIn = null;

function pathTo(node) {
  const parent = node.parentElement;
  return parent ? [...pathTo(parent), { node, index: [...parent.children].indexOf(node) }] : [];
}

function twinOf(node) {
  if (isUsable(node)) return node;
  const others = placeOf(node) ? [...document.querySelectorAll("main :is(a, button, summary, [tabindex]):not(input)")] : [];
  return others.find((other) => placeOf(other) === placeOf(node) && isUsable(other));
}

// The row or card that is now where the control was. Never a button, which a held key would press.
function nearestTo(path) {
  let reached = document.documentElement;
  for (const { node, index } of path) {
    const shown = [...reached.children].filter(isUsable);
    const next = node.isConnected ? node : shown.includes(reached.children[index]) ? reached.children[index] : shown.at(-1);
    if (!next || !isUsable(next)) break;
    reached = next;
  }
  return reached.closest("tr, li, .card") ?? [...document.querySelectorAll("h1")].find(isUsable);
}

function restore() {
  const active = document.activeElement;
  const isAdrift = active === document.body || !isUsable(active);
  if (!last || document.querySelector("dialog[open]") || !(isAdrift || active === standIn)) return;
  const twin = twinOf(last.node);
  if (!twin && !isAdrift) return;
  standIn = twin ? null : nearestTo(last.path);
  if (standIn && !standIn.hasAttribute("tabindex")) standIn.tabIndex = -1;
  (twin ?? standIn)?.focus({ preventScroll: true });
}

addEventListener("focusin", ({ target }) => {
  if (target !== standIn && !target.closest("dialog")) [last, standIn] = [{ node: target, path: pathTo(target) }, null];
});
// If nothing has put the focus back by then, the person let it go.
addEventListener("focusout", ({ target }) => setTimeout(() => {
  if (document.activeElement === document.body && isUsable(target)) last = null;
}));
new MutationObserver(restore).observe(document.body, {
  subtree: true, childList: true, attributeFilter: ["hidden", "disabled", "open"],
});
