// The slider that moves a classifier's threshold, and with it the confusion matrix.

import { call } from "./api.js";
import { clearRefusals, coalesced, showRefusal } from "./forms.js";
import { figure, percent } from "./numbers.js";

function showMatrix(section, { confusion_matrix: counts, metrics }) {
  const ofClass = { tn: counts.tn + counts.fp, fp: counts.tn + counts.fp, fn: counts.fn + counts.tp, tp: counts.fn + counts.tp };
  for (const count of section.querySelectorAll("[data-cell]")) {
    const { cell } = count.dataset;
    count.textContent = figure(counts[cell]);
    count.parentElement.style.setProperty("--share", counts[cell] / ofClass[cell] || 0);
  }
  for (const tile of section.querySelectorAll("[data-metric]")) tile.textContent = percent(metrics[tile.dataset.metric]);
}

/** Scores, unlike probabilities, have no fixed range. */
function spanScores(slider, roc, value) {
  const scores = [...roc.thresholds.slice(1), value];
  slider.min = Math.floor(10 * Math.min(...scores)) / 10;
  slider.max = Math.ceil(10 * Math.max(...scores)) / 10;
  slider.value = value;
}

export function threshold(section) {
  const form = section.querySelector("form");
  const [slider, shown, link] = ["input", "output", "a"].map((tag) => form.querySelector(tag));
  const { model, on } = section.dataset;
  const marks = { own: Number(slider.dataset.own) };
  let value;

  const update = coalesced(async () => {
    try {
      const isFirst = !("best" in marks);
      const body = { model, on, threshold: value, max_points: isFirst ? 200 : 2 };
      const evaluation = await call("POST", "evaluate", { body });
      if (isFirst && evaluation.roc && "scores" in slider.dataset) spanScores(slider, evaluation.roc, value);
      marks.best = evaluation.best_threshold;
      clearRefusals(form);
      showMatrix(section, evaluation);
    } catch (refusal) {
      showRefusal(form, refusal);
    }
  });

  function moveTo(wanted) {
    slider.value = value = wanted;
    shown.value = figure(value);
    link.search = new URLSearchParams({ threshold: value });
    update();
  }

  slider.addEventListener("input", () => moveTo(slider.valueAsNumber));
  for (const button of form.querySelectorAll("[data-to]")) {
    button.addEventListener("click", () => moveTo(marks[button.dataset.to] ?? value));
  }
  moveTo(marks.own);
}
