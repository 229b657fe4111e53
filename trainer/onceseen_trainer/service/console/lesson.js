// Sending photos as one lesson.

import { byId } from "./dom.js";
import { Receipt } from "./receipt.js";
import { changed, json } from "./trainer.js";

const NOT_USABLE = [400, 409, 413];
const RECEIPTS_SHOWN = 10;

// It outlasts a failure, so that another try finishes the same lesson.
export class OpenLesson {
  name = null;

  async open(title) {
    this.receipt = new Receipt(title, await json("status"));
    this.name = `${[...title].slice(0, 30).join("").trim()} at ${new Date().toTimeString().slice(0, 8)}`;
    byId("receipts").prepend(this.receipt.node);
    byId("receipts").children[RECEIPTS_SHOWN]?.remove();
  }

  // Says whether the trainer took the photo.
  async add(file, about, title) {
    if (!this.name) await this.open(title);
    const own = { ...about, source: this.receipt.sourceFor(file) };
    const answer = await this.send(file, own);
    this.receipt.add(file, own, answer);
    return !answer.reason;
  }

  async send(file, about) {
    try {
      // A dropped folder, or a file that has moved, cannot be read.
      await file.slice(0, 1).arrayBuffer();
      return await json(`examples?${new URLSearchParams({ ...about, lesson: this.name })}`, file);
    } catch (error) {
      if (error instanceof DOMException) return { reason: "it cannot be read. For a folder, drop its photos" };
      if (!NOT_USABLE.includes(error.status)) throw error;
      return { reason: error.message.replace(". To move it, give correct=true", "").replace(/\.$/, "") };
    }
  }

  // Says whether the trainer took any photo.
  async close() {
    if (!this.name) return false;
    const hasPhotos = this.receipt.photos.some((photo) => photo.id);
    if (hasPhotos) await json("lessons", { name: this.name });
    this.name = null;
    this.receipt.close();
    this.receipt.node.scrollIntoView({ block: "nearest" });
    changed();
    return hasPhotos;
  }
}
