// Talking to the trainer, through its public API alone.

import { toast } from "./dom.js";

// The one that the page shows.
export const chosen = { model: new URLSearchParams(location.search).get("model") };

// A path that does not start with a slash is under the model's.
export async function request(path, body) {
  const headers = {};
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  if (body && !(body instanceof Blob)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const address = path.startsWith("/") ? `..${path}` : `../v1/models/${encodeURIComponent(chosen.model)}/${path}`;
  let response;
  try {
    response = await fetch(address, { method: body ? "POST" : "GET", headers, body });
  } catch {
    throw new Error("The trainer does not answer. Check that it is running.");
  }
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  const message = response.status === 401 ? "That is not this trainer's token."
    : error ?? `The trainer answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export const json = async (path, body) => (await request(path, body)).json();

// Of every page of a list.
export async function items(path) {
  const all = [];
  for (let after = ""; after !== null;) {
    const page = await json(`${path}?${new URLSearchParams({ after, limit: 1000 })}`);
    all.push(...page.items);
    after = page.next;
  }
  return all;
}

export const changed = () => dispatchEvent(new Event("changed"));

export async function tell(path, body, said) {
  try {
    const { state, message } = await json(path, body);
    if (state === "failed") toast("That failed. The overview says why.", true);
    else toast(state === "held" ? "That lesson is held back. The overview says why." : said ?? message);
  } finally {
    changed();
  }
}

export const labelFor = async (name) => (await json(`classes/label?${new URLSearchParams({ name })}`)).label;
