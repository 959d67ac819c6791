// The form that trains a model, follows its job, and opens the model.

import { Refusal, address, call } from "./api.js";
import { onSubmit, valueOf, valuesOf } from "./forms.js";
import { asName } from "./names.js";
import { pause } from "./page.js";

const MILLISECONDS_BETWEEN = 300;

/** The id of the job's model, once it has one. */
async function follow(job, progress) {
  // A job that has just ended cannot be cancelled, and the next look at it shows how it ended.
  progress.onCancel(() => call("POST", `jobs/${job.id}/cancel`).catch(() => {}));
  while (job.state === "queued" || job.state === "running") {
    progress.show(job.state === "queued" ? "Waiting for its turn" : `Training: ${job.stage ?? "starting"}`, job.progress);
    await pause(MILLISECONDS_BETWEEN);
    job = await call("GET", `jobs/${job.id}`);
  }
  if (job.state !== "succeeded") throw new Refusal(job.error ?? { detail: "The training was cancelled." });
  return job.model;
}

function tickedColumns(columns, target) {
  const ticked = [...columns.querySelectorAll("[type=checkbox]:checked")].map((box) => JSON.parse(box.value));
  const names = ticked.filter((name) => name !== target);
  return names.length && !columns.disabled ? { [columns.querySelector("[type=radio]:checked").value]: names } : {};
}

export function train(section) {
  const form = section.querySelector("form");
  const { target, name, algorithm, formula } = Object.fromEntries([...form.elements].map((own) => [own.name, own]));
  const columns = form.querySelector("[data-columns]");
  const fieldsOf = JSON.parse(section.dataset.algorithms);

  function offerWhatApplies() {
    for (const control of form.querySelectorAll("[name][data-type]")) {
      const applies = fieldsOf[valueOf(algorithm)].includes(control.name.split("/")[0]);
      control.disabled = control.closest(".field").hidden = !applies;
    }
    target.disabled = columns.disabled = valueOf(formula) !== null;
  }
  form.addEventListener("input", offerWhatApplies);
  // Going back to the page fills the form in again, with no input event.
  addEventListener("pageshow", offerWhatApplies);
  offerWhatApplies();

  let suggested = "";
  target.addEventListener("input", () => {
    if (name.value !== suggested) return;
    name.value = suggested = asName([section.dataset.name, valueOf(target)].filter(Boolean).join("-"));
  });

  onSubmit(form, async (progress) => {
    const values = valuesOf(form);
    const body = { dataset: section.dataset.id, ...values, ...tickedColumns(columns, values.target) };
    const job = await call("POST", "train", { body, headers: { prefer: "respond-async" } });
    const model = await follow(job, progress);
    if (section.isConnected) location.assign(address(`workbench/models/${model}`));
  });
}
