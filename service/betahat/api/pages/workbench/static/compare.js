// Testing one version against another.

import { call } from "./api.js";
import { element, warningList } from "./elements.js";
import { onSubmit, valuesOf } from "./forms.js";
import { figure, signed } from "./numbers.js";

const SIGNIFICANT = 0.05;

function verdict({ metric, difference, p_value }, challenger, rival) {
  if (p_value === null || p_value >= SIGNIFICANT) return `These rows cannot tell versions ${challenger} and ${rival} apart.`;
  // Every other metric of a comparison is an error.
  const isBetter = metric === "auc" ? difference > 0 : difference < 0;
  return `Version ${challenger} is ${isBetter ? "better" : "worse"} than version ${rival}.`;
}

function evidence({ metric, difference, interval, p_value }, metricNames) {
  const parts = [`Its ${metricNames[metric] ?? metric} differs by ${signed(difference)}`];
  if (interval) parts.push(`95% interval ${signed(interval[0])} to ${signed(interval[1])}`);
  if (p_value !== null) parts.push(p_value < 0.001 ? "p < 0.001" : `p = ${figure(p_value, 2)}`);
  return parts.join(" · ");
}

export function compare(section) {
  const form = section.querySelector("form");
  const outcome = form.querySelector("[data-outcome]");
  const { name, metrics } = section.dataset;
  onSubmit(form, async () => {
    outcome.replaceChildren();
    const { model, compare: rival, dataset } = valuesOf(form);
    const body = { model: `${name}:${model}`, compare: `${name}:${rival}`, dataset, max_points: 2 };
    const { comparison, warnings } = await call("POST", "evaluate", { body });
    outcome.append(
      element("p", {}, element("b", {}, verdict(comparison, model, rival))),
      element("p", { className: "quiet" }, evidence(comparison, JSON.parse(metrics))),
      warningList(warnings),
    );
  });
}
