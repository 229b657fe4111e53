// Sending photos as one lesson.

import { counted } from "./dom.js";
import { json, tell } from "./trainer.js";

const NOT_USABLE = [400, 409, 413];

// It outlasts a failure, so that another try finishes the same lesson.
export class OpenLesson {
  name = null;
  count = 0;

  // Gives the reason why the photo was left out, if it was.
  async add(file, about, title) {
    this.name ??= `${[...title].slice(0, 12).join("")}-${Date.now().toString(36)}`;
    try {
      // A dropped folder, or a file that has moved, cannot be read.
      await file.slice(0, 1).arrayBuffer();
      const query = new URLSearchParams({ ...about, lesson: this.name, source: file.name ?? "" });
      if ((await json(`examples?${query}`, file)).repeated) return "it was already used, and a photo counts once";
      this.count++;
    } catch (error) {
      if (error instanceof DOMException) return "it cannot be read. For a folder, drop its photos";
      if (!NOT_USABLE.includes(error.status)) throw error;
      return error.message.replace(". To move it, give correct=true", "");
    }
  }

  // Gives the number of its photos.
  async close() {
    const { name, count } = this;
    if (count) await tell("lessons", { name }, `The trainer has ${counted(count, "photo")}.`);
    Object.assign(this, { name: null, count: 0 });
    return count;
  }
}
