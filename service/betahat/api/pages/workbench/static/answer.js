// One row's prediction, with its probabilities and each input's contribution.

import { bars, element, warningList } from "./elements.js";
import { figure, percent, signed } from "./numbers.js";

const MOST_CLASSES = 6;
const MOST_INPUTS = 10;
const DIGITS = 5;

function probabilityBars({ classes, probabilities, predictions }) {
  if (!probabilities) return "";
  const rows = classes.map((label, place) => {
    const share = probabilities[0][place];
    return { label: String(label), to: share, figure: percent(share), tone: label === predictions[0] ? "" : "muted" };
  });
  return bars(rows.length > 2 ? rows.sort((a, b) => b.to - a.to).slice(0, MOST_CLASSES) : rows);
}

function contributionBars({ contributions, baseline, classes, predictions }) {
  const ranked = Object.entries(contributions[0]).sort(([, a], [, b]) => Math.abs(b) - Math.abs(a));
  const total = (entries) => entries.reduce((sum, [, value]) => sum + value, 0);
  const rest = ranked.length > MOST_INPUTS + 1 ? ranked.slice(MOST_INPUTS) : [];
  const shown = rest.length ? [...ranked.slice(0, MOST_INPUTS), [`${rest.length} other inputs`, total(rest)]] : ranked;
  const reach = Math.max(...shown.map(([, value]) => Math.abs(value))) || 1;
  const rows = shown.map(([label, value]) => (
    { label, from: 0.5, to: 0.5 + value / reach / 2, figure: signed(value, reach), tone: value < 0 ? "down" : "" }
  ));
  const start = [baseline].flat()[0];
  const towards = classes ? ` More means ${classes.length === 2 ? classes[1] : predictions[0]}.` : "";
  const sum = `With a baseline of ${figure(start)}, they sum to ${figure(start + total(ranked))}.${towards}`;
  return [bars(rows), element("small", {}, sum)];
}

/** How sure the prediction is. With two classes the figures are the positive one's. */
function certainty({ predictions, classes, probabilities, scores, lower, upper }) {
  const write = probabilities ? percent : (value) => figure(value, classes ? 3 : DIGITS);
  const parts = [];
  if (scores) parts.push(`Score ${write(scores[0])}`);
  if (probabilities) {
    const place = classes.length === 2 ? 1 : classes.indexOf(predictions[0]);
    parts.push(`Probability of ${classes[place]}: ${write(probabilities[0][place])}`);
  }
  if (lower && lower[0] !== null) parts.push(`95% interval: ${write(lower[0])} to ${write(upper[0])}`);
  return parts.join(" · ");
}

/** With null for an answer, the last one is withdrawn. */
export function showAnswer(card, answer) {
  const fill = (name, ...content) => card.querySelector(`[data-${name}]`).replaceChildren(...content);
  card.classList.toggle("stale", !answer);
  fill("prediction", !answer ? "–" : answer.classes ? String(answer.predictions[0]) : figure(answer.predictions[0], DIGITS));
  fill("certainty", answer ? certainty(answer) : "The form says what is wrong.");
  if (!answer) return;
  fill("probabilities", probabilityBars(answer));
  fill("warnings", warningList(answer.warnings));
  fill("contributions", ...contributionBars(answer));
}
