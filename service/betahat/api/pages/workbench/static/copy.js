// A button that copies the code beside it.

import { pause } from "./page.js";

export function copy(part) {
  const [button, code] = [part.querySelector("button"), part.querySelector("pre")];
  // Copying a selection would turn a no-break space in a name or a level into a plain one.
  document.addEventListener("copy", (event) => {
    if (!code.contains(getSelection().anchorNode)) return;
    event.clipboardData.setData("text/plain", code.textContent);
    event.preventDefault();
  });
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(code);
    // `navigator.clipboard` is absent on plain HTTP, which a private network often uses.
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    await pause(1500);
    button.textContent = "Copy";
  });
}
