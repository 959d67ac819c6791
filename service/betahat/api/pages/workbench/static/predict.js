// The form that predicts as it is filled in.

import { call } from "./api.js";
import { showAnswer } from "./answer.js";
import { clearRefusals, coalesced, showRefusal, valueOf, valuesOf } from "./forms.js";
import { pause } from "./page.js";

// Half a number would often be refused, or warned of.
const TYPING_MILLISECONDS = 200;

export function predict(section) {
  const form = section.querySelector(".beside form");
  const answer = section.querySelector(".answer");
  const fields = new Map([...form.querySelectorAll("[data-input]")].map((own) => [JSON.parse(own.dataset.input), own]));
  const unshown = JSON.parse(section.dataset.unshown);
  const extras = { explain: true, drift: false, ...("intervals" in section.dataset && { interval: 0.95 }) };

  function request() {
    const typed = [...fields].map(([name, field]) => [name, valueOf(field.querySelector("input, select"))]);
    return { model: section.dataset.model, rows: [{ ...Object.fromEntries(typed), ...unshown }], ...valuesOf(form) };
  }

  /** A refusal of a value has no pointer, but quotes its column before anything else. */
  function inputNamedIn(detail) {
    const quoted = detail.slice(detail.indexOf("'"));
    return [...fields].find(([name]) => quoted.startsWith(`'${name}'`))?.[1];
  }

  const update = coalesced(async () => {
    const body = request();
    try {
      const [predicted, snippets] = await Promise.all([
        call("POST", "predict", { body: { ...body, ...extras } }),
        call("POST", "workbench/snippets", { body }),
      ]);
      clearRefusals(form);
      showAnswer(answer, predicted);
      for (const code of section.querySelectorAll("[data-snippet]")) code.textContent = snippets[code.dataset.snippet];
    } catch (refusal) {
      showRefusal(form, refusal, inputNamedIn);
      showAnswer(answer, null);
    }
  });

  let edits = 0;
  async function updateAfterTyping(event) {
    if (event.target.matches(".filter")) return;
    const edit = ++edits;
    await pause(TYPING_MILLISECONDS);
    if (edit === edits) update();
  }
  form.addEventListener("input", updateAfterTyping);
  form.addEventListener("reset", (event) => {
    for (const field of fields.values()) field.hidden = false;
    updateAfterTyping(event);
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  // Going back to the page fills the form in again, just before this event.
  addEventListener("pageshow", update);
}
