// Teaching objects: the model boxes each photo, and a person puts that right.

import { boxEditor } from "./boxes.js";
import { ask, button, byId, h, named, onSubmit } from "./dom.js";
import { OpenLesson } from "./lesson.js";
import { picker, preview } from "./picker.js";
import { json, labelFor } from "./trainer.js";

const NO_MODEL = 409;
// Each has its file, its thumbnail and, once a person has seen them, its objects.
const photos = [];
let current = null;
let editor = null;
const lesson = new OpenLesson();

function stage(file) {
  const photo = { file };
  photo.item = h("li", {},
    button(preview(file, ""), () => open(photo), { class: "thumbnail", "aria-label": `Box ${file.name}` }),
    button("×", () => remove(photo), { class: "remove", "aria-label": `Remove ${file.name}` }));
  photos.push(photo);
  byId("scenes").append(photo.item);
  if (!current) open(photo);
}

function unstage(photo) {
  photos.splice(photos.indexOf(photo), 1);
  photo.item.remove();
  if (photo === current) open(photos[0] ?? null);
}

function remove(photo) {
  if (JSON.stringify(photo.objects) === photo.proposed) return unstage(photo);
  ask(["Remove ", named(photo.file.name), "?"], h("p", {}, "The changes that you made to its boxes are lost."),
    "Remove", () => unstage(photo), true);
}

async function modelsBoxes(file) {
  try {
    const { objects } = await json("predict", file);
    return objects.map(({ label, unknown, box }) => ({ label: unknown ? "" : label, box }));
  } catch (error) {
    if (error.status === NO_MODEL) return [];
    throw error;
  }
}

function onChoose(object, isNaming) {
  Object.assign(byId("box-name"), { disabled: !object, value: object?.label ?? "" });
  byId("delete-box").disabled = !object;
  if (isNaming) byId("box-name").select();
  if (isNaming) byId("box-name").focus();
}

async function open(photo) {
  [current, editor] = [photo, null];
  photos.forEach((each) => { each.item.ariaCurrent = each === photo ? "true" : null; });
  byId("box-tools").hidden = true;
  byId("editor").replaceChildren(photo ? h("p", { class: "quiet" }, "Looking…") : "");
  if (!photo) return;
  try {
    const [objects, image] = [photo.objects ?? await modelsBoxes(photo.file), preview(photo.file)];
    await image.decode().catch(() => {
      throw new Error("a browser cannot show it. Save it as a JPEG or a PNG");
    });
    if (photo !== current) return;
    photo.objects = objects;
    photo.proposed ??= JSON.stringify(objects);
    photo.item.classList.add("seen");
    editor = boxEditor(image, objects, onChoose);
    byId("editor").replaceChildren(editor.node);
    byId("box-tools").hidden = false;
    onChoose(null);
  } catch (error) {
    if (photo !== current) return;
    byId("editor").replaceChildren(h("p", { class: "bad" }, named(photo.file.name), `: ${error.message}.`));
  }
}

async function checkAll() {
  if (!photos.length && !lesson.name) throw new Error("Add some photos first.");
  for (const photo of photos) {
    const unnamed = photo.objects?.find(({ label }) => !label.trim());
    if (photo.objects && !unnamed) continue;
    await open(photo);
    editor?.focus(unnamed);
    throw new Error(unnamed ? "Name this box, or delete it." : "Look over this photo's boxes first.");
  }
}

async function upload(split) {
  const ready = [...photos];
  open(null);
  const labels = new Map();
  for (const { label } of ready.flatMap((photo) => photo.objects)) {
    const key = label.trim().toLowerCase();
    if (!labels.has(key)) labels.set(key, await labelFor(label));
  }
  for (const photo of ready) {
    if (!photos.includes(photo)) continue;
    const boxes = JSON.stringify(photo.objects.map(({ label, box }) =>
      ({ label: labels.get(label.trim().toLowerCase()), box: box.map((edge) => +edge.toFixed(4)) })));
    // One that is left out stays, so that the work on its boxes is not lost.
    if (await lesson.add(photo.file, { boxes, split }, "Boxed photos")) unstage(photo);
  }
  return lesson.close();
}

byId("scene-picker").append(picker(stage, true));
byId("add-box").addEventListener("click", () => editor.add());
byId("delete-box").addEventListener("click", () => editor.remove());
byId("next-photo").addEventListener("click", () => open(photos[(photos.indexOf(current) + 1) % photos.length]));
byId("box-name").addEventListener("input", ({ target }) => editor.name(target.value));
byId("box-name").addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  editor.focus();
});
onSubmit(byId("scene-form"), async () => {
  await checkAll();
  if (await upload(byId("scene-eval").checked ? "eval" : "train")) byId("scene-form").reset();
});
addEventListener("beforeunload", (event) => photos.length && event.preventDefault());
