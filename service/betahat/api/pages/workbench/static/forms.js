// Reading forms, and showing progress and refusals in them.

import { Refusal } from "./api.js";
import { element, messageParts } from "./elements.js";

/** A control's value as its `data-type` says, or null if it is empty. The API judges what is not a number. */
export function valueOf({ value, dataset: { type } }) {
  if (value.trim() === "") return null;
  if (type === "json") return JSON.parse(value);
  return type === "number" && Number.isFinite(Number(value)) ? Number(value) : value;
}

/** The filled fields as a request. The name `cv/folds` means `folds` inside `cv`. */
export function valuesOf(form) {
  const values = {};
  for (const control of form.querySelectorAll("[name][data-type]:enabled")) {
    const [outer, inner] = control.name.split("/");
    const value = valueOf(control);
    if (value !== null) values[outer] = inner ? { ...values[outer], [inner]: value } : value;
  }
  return values;
}

export function clearRefusals(form) {
  for (const message of form.querySelectorAll(".refusal")) message.remove();
  for (const control of form.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
}

/** The field that a pointer is to or into, or else the first that lies inside it. */
function fieldAt(form, pointer) {
  const fields = [...form.querySelectorAll("[data-pointer]:not([hidden])")];
  const having = (test) => fields.find((field) => field.dataset.pointer.split(" ").some(test));
  return having((own) => `${pointer}/`.startsWith(`${own}/`)) ?? (pointer && having((own) => own.startsWith(`${pointer}/`)));
}

/** Show each fault beside its field, or else in the form's `data-refusals`. Gives the first control at fault. */
export function showRefusal(form, refusal, fieldFor = () => null) {
  if (!(refusal instanceof Refusal)) throw refusal;
  clearRefusals(form);
  const faults = refusal.errors.length ? refusal.errors : [{ pointer: "", detail: refusal.message }];
  for (const { pointer, detail } of faults) {
    const place = fieldAt(form, pointer) || fieldFor(detail) || form.querySelector("[data-refusals]");
    place.append(element("p", { className: "refusal", role: "alert" }, ...messageParts(detail)));
    place.closest("details")?.setAttribute("open", "");
    place.querySelector(":scope > :is(input, select)")?.setAttribute("aria-invalid", "true");
  }
  return form.querySelector("[aria-invalid]");
}

function progressIn(form) {
  const line = form.querySelector(".progress");
  return {
    /** Without a share, the bar shows only that work goes on. */
    show(text, share) {
      line.hidden = false;
      line.querySelector("span").textContent = text;
      const bar = line.querySelector("progress");
      if (Number.isFinite(share)) bar.value = share;
      else bar.removeAttribute("value");
    },
    onCancel: (cancel) => (line.querySelector("button").onclick = cancel),
    hide: () => line && (line.hidden = true),
  };
}

/** Run `work(progress)` for a form, unless it is already at work, and show any refusal in it. */
export async function attempt(form, work) {
  if (form.classList.contains("busy")) return;
  const progress = progressIn(form);
  form.classList.add("busy");
  clearRefusals(form);
  try {
    await work(progress);
  } catch (refusal) {
    showRefusal(form, refusal)?.focus();
    form.querySelector(".refusal").scrollIntoView({ block: "nearest" });
  } finally {
    form.classList.remove("busy");
    progress.hide();
  }
}

export function onSubmit(form, work) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(form, work);
  });
}

/** `work`, made to run one call at a time. Calls that come meanwhile become a single one afterwards. */
export function coalesced(work) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    try {
      while (wanted) {
        wanted = false;
        await work();
      }
    } finally {
      running = false;
    }
  };
}
