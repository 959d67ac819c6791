// A button that copies the code beside it.

import { pause } from "./page.js";

export function copy(part) {
  const [button, code] = [part.querySelector("button"), part.querySelector("pre")];
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(code);
    // `navigator.clipboard` is absent on plain HTTP, which a private network often uses.
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    await pause(1500);
    button.textContent = "Copy";
  });
}
