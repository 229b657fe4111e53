// Getting photos: dropped, chosen, or from this device's camera.

import { attempt, button, h } from "./dom.js";

let taken = 0;
const stoppers = [];
export const stopCameras = () => stoppers.forEach((stop) => stop());

export function picker(onPhoto, multiple) {
  const take = (files) => [...files].slice(0, multiple ? Infinity : 1).forEach((file) => onPhoto(file));
  const input = h("input", {
    type: "file", accept: "image/*", multiple, hidden: true,
    onchange() {
      take(input.files);
      input.value = "";
    },
  });
  const video = h("video", { autoplay: true, playsinline: true, muted: true });
  const shutter = button("Take a photo", () => {
    const canvas = h("canvas", { width: video.videoWidth, height: video.videoHeight });
    canvas.getContext("2d").drawImage(video, 0, 0);
    canvas.toBlob((blob) => onPhoto(new File([blob], `camera-${++taken}.jpg`)), "image/jpeg", 0.95);
  }, { class: "primary" });
  const camera = h("div", { class: "camera", hidden: true },
    video, h("div", { class: "row" }, shutter, button("Close the camera", () => {
      stop();
      opener.focus();
    })));
  const opener = button("Use the camera", () => attempt(choices, start));
  const choices = h("div", {},
    h("p", { class: "by-mouse" }, multiple ? "Drop photos here" : "Drop a photo here"),
    h("div", { class: "row" },
      button(multiple ? "Choose photos" : "Choose a photo", () => input.click()),
      opener));

  async function start() {
    if (!navigator.mediaDevices) {
      throw new Error("A browser shows its camera only over https, or on the trainer itself. "
        + "On a tablet, the button beside this one can take photos too.");
    }
    try {
      video.srcObject = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
    } catch (error) {
      throw new Error(`The camera did not open (${error.message}).`);
    }
    await video.play();
    [camera.hidden, choices.hidden] = [false, true];
    shutter.focus();
  }

  function stop() {
    video.srcObject?.getTracks().forEach((track) => track.stop());
    [camera.hidden, choices.hidden] = [true, false];
  }

  stoppers.push(stop);
  const zone = h("div", {
    class: "drop",
    ondragover: () => zone.classList.add("over"),
    ondragleave: () => zone.classList.remove("over"),
    ondrop(event) {
      zone.classList.remove("over");
      take(event.dataTransfer.files);
    },
  }, input, choices, camera);
  return zone;
}

export function preview(file, alt = file.name) {
  const done = () => URL.revokeObjectURL(image.src);
  const image = h("img", { src: URL.createObjectURL(file), alt, onload: done, onerror: done });
  return image;
}
