// Scoring a file and saving the predictions.

import { sendFile } from "./api.js";
import { save } from "./download.js";
import { onSubmit, valuesOf } from "./forms.js";
import { stemOf } from "./names.js";

export function score(section) {
  const form = section.querySelector("form");
  const outcome = form.querySelector("[data-outcome]");
  onSubmit(form, async (progress) => {
    outcome.textContent = "";
    const [file] = form.querySelector("[type=file]").files;
    const values = valuesOf(form);
    const inputs = JSON.parse(form.querySelector("[type=checkbox]:checked")?.value ?? "[]");
    const query = { ...values, model: section.dataset.model, keep: [...new Set([values.keep ?? [], inputs].flat())] };
    const request = await sendFile("predict", file, { query, accept: "text/csv", progress });
    const name = `${stemOf(file)}-predictions.csv`;
    save(request.response, name);
    const warnings = request.getResponseHeader("betahat-warnings")?.replaceAll("_", " ").replaceAll(",", ", ");
    outcome.textContent = `Saved as ${name}.${warnings ? ` Warnings: ${warnings}.` : ""}`;
  });
}
