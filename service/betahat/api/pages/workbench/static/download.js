// Saving an export. It is fetched first, so that a refusal is shown and not saved.

import { send } from "./api.js";
import { element } from "./elements.js";
import { onSubmit, valuesOf } from "./forms.js";

const KEPT_MILLISECONDS = 60_000;

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEPT_MILLISECONDS);
}

export function download(section) {
  const form = section.querySelector("form");
  onSubmit(form, async () => {
    const response = await send("GET", section.dataset.path, { query: valuesOf(form) });
    save(await response.blob(), section.dataset.file.replace(":", "-"));
  });
}
