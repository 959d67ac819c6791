// Buttons that make one call, such as to delete or to cancel. The call is in their `data-` attributes.

import { address, send } from "./api.js";
import { ask, tell } from "./dialogs.js";
import { refresh } from "./page.js";

export async function actOnClick({ target }) {
  const button = target.closest("button[data-method]");
  if (!button) return;
  const { method, path, question, consequence, then } = button.dataset;
  if (question && !(await ask(question, consequence, button.textContent))) return;
  try {
    await send(method, path);
    if (then) location.replace(address(then));
    else await refresh();
  } catch (refusal) {
    await tell("That was not done", refusal.message);
  }
}
