// Teaching a class from photos.

import { button, byId, counted, h, named, onSubmit } from "./dom.js";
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

async function upload(label, split, skipped) {
  // A copy, since photos that are added meanwhile are meant for the next name.
  for (const [item, file] of [...staged]) {
    if (!staged.has(item)) continue;
    byId("teach-result").replaceChildren(`Sending… ${staged.size} to go`);
    const reason = await lesson.add(file, { label, split }, label);
    if (reason) skipped.push(h("li", { class: "bad" }, named(file.name), ` was left out: ${reason}.`));
    unstage(item);
  }
  return lesson.close();
}

byId("teach-picker").append(picker(stage, true));
onSubmit(byId("teach-form"), async () => {
  if (!staged.size && !lesson.name) throw new Error("Add some photos first.");
  const label = await labelFor(byId("teach-name").value);
  const [isEval, skipped] = [byId("teach-eval").checked, []];
  let count = 0;
  try {
    count = await upload(label, isEval ? "eval" : "train", skipped);
  } finally {
    byId("teach-result").replaceChildren(h("ul", { class: "results" }, skipped, count > 0 && h("li", {},
      `Sent ${counted(count, "photo")} to ${isEval ? "test" : "teach"} `, named(label), ".")));
  }
  if (count) byId("teach-form").reset();
});
