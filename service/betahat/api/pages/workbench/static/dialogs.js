// Questions and news that need an answer before anything else is done.

import { element } from "./elements.js";

function open(title, text, ...buttons) {
  const row = element("p", { className: "buttons" }, ...buttons);
  const form = element("form", { method: "dialog" }, element("h2", {}, title), element("p", {}, text), row);
  const dialog = element("dialog", { className: "card", ariaLabel: title }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue);
    };
  });
}

/** Whether the user agrees. Cancel comes first, so it has the focus. */
export async function ask(question, consequence, action) {
  const cancel = element("button", { className: "button" }, "Cancel");
  const agree = element("button", { className: "button primary", value: "yes" }, action);
  return (await open(question, consequence, cancel, agree)) === "yes";
}

export const tell = (title, text) => open(title, text, element("button", { className: "button" }, "Close"));
