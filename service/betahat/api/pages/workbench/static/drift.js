// A version's drift, in recent predictions or in a dataset.

import { call } from "./api.js";
import { bars, element, warningList } from "./elements.js";
import { onSubmit, showRefusal, valuesOf } from "./forms.js";
import { figure } from "./numbers.js";

// The bars' track is at least this long, so that no drift does not look like much.
const SHORTEST_TRACK = 0.4;

function shiftBars({ prediction, inputs }) {
  const ranked = inputs.toSorted((a, b) => b.psi - a.psi);
  const shifts = [{ name: "(prediction)", ...prediction }, ...ranked].filter(({ psi }) => psi !== null);
  const reach = Math.max(SHORTEST_TRACK, ...shifts.map(({ psi }) => psi));
  return bars(shifts.map(({ name, psi, drifted }) => (
    { label: name, to: psi / reach, figure: `${drifted ? "drifted · " : ""}${psi.toFixed(3)}`, tone: drifted ? "down" : "muted" }
  )));
}

function summary({ rows, days, prediction, inputs }) {
  if (!rows) return days ? "This version has predicted no rows in those days." : "That dataset has no rows.";
  const found = [prediction, ...inputs].some(({ drifted }) => drifted) ? "Drift" : "No drift beyond chance";
  return `${found} in ${figure(rows)} ${rows === 1 ? "row" : "rows"}. The bars are the population stability index (PSI).`;
}

export function drift(section) {
  const form = section.querySelector("form");
  const [outcome, days] = [form.querySelector("[data-outcome]"), form.querySelector("[name=days]")];
  const dataset = form.querySelector("[name=dataset]");

  async function measure() {
    outcome.replaceChildren();
    const { version, ...query } = valuesOf(form);
    const report = await call("GET", `models/${encodeURIComponent(section.dataset.name)}:${version}/drift`, { query });
    const said = element("p", { role: "status" }, summary(report));
    outcome.append(said, warningList(report.warnings), report.rows ? shiftBars(report) : "");
  }

  dataset.addEventListener("input", () => (days.disabled = dataset.value !== ""));
  onSubmit(form, measure);
  measure().catch((refusal) => showRefusal(form, refusal));
}
