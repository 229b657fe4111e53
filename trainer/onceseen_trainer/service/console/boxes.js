// Boxes over a photo: showing them, and changing them by mouse, touch or keyboard.

import { h, named } from "./dom.js";

const STEP = 0.005;
const SMALLEST = 0.01;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const within = (value, least, most) => Math.min(Math.max(value, least), most);

function place(node, [left, top, right, bottom]) {
  const percents = [left, top, right - left, bottom - top].map((share) => `${100 * share}%`);
  [node.style.left, node.style.top, node.style.width, node.style.height] = percents;
  node.classList.toggle("high", top < 0.06);
  return node;
}

export function withBoxes(image, objects) {
  return h("div", { class: "scene" }, image, objects.map(({ label, unknown, box }) => place(
    h("div", { class: unknown ? "box unnamed" : "box" }, label && h("span", {}, unknown ? "unknown" : named(label))), box)));
}

function moved([left, top, right, bottom], across, down) {
  const [x, y] = [within(across, -left, 1 - right), within(down, -top, 1 - bottom)];
  return [left + x, top + y, right + x, bottom + y];
}

// The corner is 0 for the top left one, and 2 for the bottom right.
function stretched(box, corner, across, down) {
  return box.map((edge, side) => {
    if (side - (side % 2) !== corner) return edge;
    const wanted = edge + (side % 2 ? down : across);
    return corner ? within(wanted, box[side - 2] + SMALLEST, 1) : within(wanted, 0, box[side + 2] - SMALLEST);
  });
}

// It changes the list of objects in place. `onChoose` hears which one is chosen, and whether the
// person wants to name it now.
export function boxEditor(image, objects, onChoose) {
  const nodes = new Map();
  const scene = h("div", { class: "scene editing", onpointerdown: press }, image);
  let chosen = null;

  function choose(object, isNaming = false) {
    chosen = object;
    nodes.forEach((node, own) => node.classList.toggle("chosen", own === chosen));
    onChoose(chosen, isNaming);
  }

  function draw(object) {
    const node = place(nodes.get(object), object.box);
    node.classList.toggle("unnamed", !object.label);
    node.ariaLabel = `Box: ${object.label || "no name"}`;
    node.firstChild.replaceChildren(named(object.label || "?"));
  }

  function show(object) {
    const handles = [0, 2].map((corner) => h("i", { "data-corner": corner }));
    nodes.set(object, h("div", {
      class: "box", tabindex: 0, role: "button", "aria-describedby": "box-help",
      onfocus: () => choose(object),
      onkeydown: (event) => key(event, object),
    }, h("span", {}), handles));
    scene.append(nodes.get(object));
    draw(object);
  }

  function add(box, label) {
    const object = { label, box };
    objects.push(object);
    show(object);
    return object;
  }

  function remove(object) {
    const index = objects.indexOf(object);
    objects.splice(index, 1);
    nodes.get(object).remove();
    nodes.delete(object);
    choose(null);
    nodes.get(objects[Math.min(index, objects.length - 1)])?.focus();
  }

  function key(event, object) {
    if (event.key in ARROWS) {
      const [across, down] = ARROWS[event.key].map((way) => way * STEP);
      object.box = event.shiftKey ? stretched(object.box, 2, across, down) : moved(object.box, across, down);
      draw(object);
    } else if (["Delete", "Backspace"].includes(event.key)) remove(object);
    else if (["Enter", " "].includes(event.key)) choose(object, true);
    else return;
    event.preventDefault();
  }

  function pointOf(event) {
    const { left, top, width, height } = image.getBoundingClientRect();
    return [within((event.clientX - left) / width, 0, 1), within((event.clientY - top) / height, 0, 1)];
  }

  // A drag on the chosen box changes it. Any other draws a new one, since boxes may overlap.
  function press(event) {
    if (event.button || !event.isPrimary) return;
    event.preventDefault();
    const [x, y] = pointOf(event);
    const under = objects.find((object) => nodes.get(object).contains(event.target));
    const [corner, label] = [event.target.dataset.corner, chosen?.label ?? ""];
    let [changing, before] = under && under === chosen ? [under, under.box] : [];
    scene.setPointerCapture(event.pointerId);
    scene.onpointermove = (move) => {
      const [toX, toY] = pointOf(move);
      const drawn = [Math.min(x, toX), Math.min(y, toY), Math.max(x, toX), Math.max(y, toY)];
      if (before) {
        changing.box = corner ? stretched(before, +corner, toX - x, toY - y) : moved(before, toX - x, toY - y);
      } else if (Math.abs(toX - x) >= SMALLEST && Math.abs(toY - y) >= SMALLEST) {
        (changing ??= add(drawn, label)).box = drawn;
      }
      if (changing) draw(changing);
    };
    scene.onlostpointercapture = () => {
      scene.onpointermove = null;
      nodes.get(changing ?? under)?.focus({ preventScroll: true });
      choose(changing ?? under ?? null, Boolean(changing && !changing.label));
    };
  }

  objects.forEach(show);
  return {
    node: scene,
    add: () => choose(add([0.45, 0.45, 0.55, 0.55], chosen?.label ?? ""), true),
    remove: () => chosen && remove(chosen),
    focus: (object = chosen) => nodes.get(object)?.focus(),
    name(label) {
      chosen.label = label;
      draw(chosen);
    },
  };
}
