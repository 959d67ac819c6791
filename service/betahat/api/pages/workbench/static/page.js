// Changing what the page shows without a reload, from pages that the server renders.

import { address, send } from "./api.js";

async function load(url) {
  return new DOMParser().parseFromString(await (await send("GET", url)).text(), "text/html");
}

/** Make `shown` like `fresh`, keeping the nodes that can stay, and with them the focus and the scroll positions. */
function morph(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE || shown.nodeName !== fresh.nodeName || shown.id !== fresh.id) {
    shown.replaceWith(fresh);
    return;
  }
  for (const name of shown.getAttributeNames()) if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes) shown.setAttribute(name, value);
  const [old, wanted] = [[...shown.childNodes], [...fresh.childNodes]];
  wanted.forEach((child, place) => (old[place] ? morph(old[place], child) : shown.append(child)));
  for (const child of old.slice(wanted.length)) child.remove();
}

/** Bring the parts that are marked `data-live` up to date. */
export async function refresh() {
  const parts = document.querySelectorAll("[data-live]");
  const fresh = await load(location.href);
  for (const part of parts) morph(part, fresh.getElementById(part.id));
}

/** Open a page and keep the scripts' memory, which a link would lose. */
export async function visit(path, state, { replace = false } = {}) {
  const fresh = await load(path);
  history[replace ? "replaceState" : "pushState"](state, "", address(path));
  const shownPath = location.pathname;
  window.onpopstate = () => location.pathname !== shownPath && location.reload();
  document.title = fresh.title;
  document.body.replaceWith(fresh.body);
  document.querySelector("main").focus();
  scrollTo(0, 0);
  document.dispatchEvent(new Event("visited"));
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
