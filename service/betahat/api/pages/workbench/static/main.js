// Starts the behaviours that a page's elements name in `data-does`.

import { actOnClick } from "./actions.js";
import { aliases } from "./aliases.js";
import { compare } from "./compare.js";
import { copy } from "./copy.js";
import { download } from "./download.js";
import { drift } from "./drift.js";
import { filter } from "./filter.js";
import { jobs } from "./jobs.js";
import { predict } from "./predict.js";
import { report } from "./report.js";
import { score } from "./score.js";
import { threshold } from "./threshold.js";
import { train } from "./train.js";
import { reread, upload } from "./upload.js";

const BEHAVIOURS = {
  aliases, compare, copy, download, drift, filter, jobs, predict, report, reread, score, threshold, train, upload,
};

function start() {
  for (const element of document.querySelectorAll("[data-does]")) {
    for (const name of element.dataset.does.split(" ")) BEHAVIOURS[name](element);
  }
}

document.addEventListener("click", actOnClick);
document.addEventListener("visited", start);
start();
