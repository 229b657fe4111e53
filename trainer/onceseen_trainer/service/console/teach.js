// Teaching a class from photos.

import { button, byId, h, onSubmit } from "./dom.js";
import { OpenLesson } from "./lesson.js";
import { picker, preview } from "./picker.js";
import { labelFor } from "./trainer.js";

const staged = new Map();
const lesson = new OpenLesson();

function stage(file) {
  const item = h("li", {}, preview(file),
    button("×", () => unstage(item), { class: "remove", "aria-label": `Remove ${file.name}` }));
  staged.set(item, file);
  byId("staged").append(item);
}

function unstage(item) {
  staged.delete(item);
  item.remove();
}

async function upload(label, split) {
  // A copy, since photos that are added meanwhile are meant for the next name.
  for (const [item, file] of [...staged]) {
    if (!staged.has(item)) continue;
    await lesson.add(file, { label, split }, label);
    unstage(item);
  }
  return lesson.close();
}

export function teachMoreOf(name) {
  byId("teach-name").value = name;
}

byId("teach-picker").append(picker(stage, true));
onSubmit(byId("teach-form"), async () => {
  if (!staged.size && !lesson.name) throw new Error("Add some photos first.");
  const label = await labelFor(byId("teach-name").value);
  if (await upload(label, byId("teach-eval").checked ? "eval" : "train")) byId("teach-form").reset();
});
addEventListener("beforeunload", (event) => staged.size && event.preventDefault());
