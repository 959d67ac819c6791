// Uploading a file, and reading it again with other options.

import { send, sendFile } from "./api.js";
import { attempt, onSubmit, valuesOf } from "./forms.js";
import { asName, stemOf } from "./names.js";
import { visit } from "./page.js";

// The server keeps no file, so the last one is held here for as long as its dataset's page is open.
let held = null;

async function store(file, query, progress) {
  const { response } = await sendFile("datasets", file, { query, progress });
  const { id } = JSON.parse(await response.text());
  held = { id, file };
  return `workbench/datasets/${id}`;
}

export function upload(section) {
  const form = section.querySelector("form");
  const picker = form.querySelector("[type=file]");
  const options = form.querySelector("[data-after-refusal]");
  let file;

  async function read(progress) {
    const query = { ...valuesOf(form), name: asName(stemOf(file)) };
    const path = await store(file, query, progress).catch((refusal) => {
      options.hidden = refusal.code === "cancelled";
      throw refusal;
    });
    await visit(path, query);
  }

  function take(chosen) {
    if (!chosen || form.classList.contains("busy")) return;
    file = chosen;
    form.reset();
    options.hidden = true;
    attempt(form, read);
  }

  onSubmit(form, read);
  picker.addEventListener("change", () => take(picker.files[0]));
  // The whole page takes a drop, since a browser would leave it to show a file that missed.
  const page = document.body;
  page.addEventListener("dragover", (event) => {
    event.preventDefault();
    form.classList.add("dragging");
  });
  page.addEventListener("dragleave", () => form.classList.remove("dragging"));
  page.addEventListener("drop", (event) => {
    event.preventDefault();
    form.classList.remove("dragging");
    take(event.dataTransfer.files[0]);
  });
}

const columnOf = (select) => JSON.parse(select.dataset.column);

/** Set the form to the options that the dataset was read with, so that corrections add up. */
function restore(form, kinds, query) {
  for (const control of form.querySelectorAll("[name][data-type]")) {
    const value = query[control.name];
    if (value !== undefined) control.value = control.dataset.type === "json" ? JSON.stringify(value) : value;
  }
  for (const select of kinds) {
    const kind = select.options[0].text;
    if (!query.kind?.includes(`${columnOf(select)}:${kind}`)) continue;
    select.options[0].value = kind;
    select.add(new Option("detect again", ""));
  }
}

export function reread(section) {
  const { id, name } = section.dataset;
  const form = section.querySelector("form");
  const [picker, replace] = [form.querySelector("[type=file]"), form.querySelector("[data-replace]")];
  const kinds = [...form.querySelectorAll("[data-column]")];
  const file = held?.id === id ? held.file : null;
  picker.disabled = picker.closest(".fields").hidden = replace.checked = Boolean(file);
  restore(form, kinds, history.state ?? {});
  form.addEventListener("change", () => (form.querySelector("details").open = true));

  onSubmit(form, async (progress) => {
    const kind = kinds.filter((select) => select.value).map((select) => `${columnOf(select)}:${select.value}`);
    const query = { ...valuesOf(form), kind, ...(name && { name }) };
    const path = await store(file ?? picker.files[0], query, progress);
    if (replace.checked) await send("DELETE", `datasets/${id}`);
    await visit(path, query, { replace: replace.checked });
  });
}
