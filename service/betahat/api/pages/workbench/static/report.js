// Shows a model's report inside the page, once the server has drawn it.

import { send } from "./api.js";
import { element } from "./elements.js";

export async function report(section) {
  try {
    const text = await (await send("GET", section.dataset.path)).text();
    // The server has escaped users' text. The rest of the file has inline styles, which this page's policy forbids.
    const markup = text.slice(text.indexOf("<main"), text.lastIndexOf("</main>"));
    const main = new DOMParser().parseFromString(markup, "text/html").querySelector("main");
    // The page has its own heading.
    for (const repeated of main.querySelectorAll("h1, h1 + p")) repeated.remove();
    section.replaceChildren(...main.childNodes);
  } catch (refusal) {
    section.replaceChildren(element("p", { className: "refusal", role: "alert" }, refusal.message));
  }
}
