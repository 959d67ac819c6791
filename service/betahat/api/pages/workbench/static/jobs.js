// Keeps a page up to date while it lists an unfinished training.

import { pause, refresh } from "./page.js";

const MILLISECONDS_BETWEEN = 1000;

export async function jobs(list) {
  while (list.querySelector("[data-unfinished]")) {
    await pause(MILLISECONDS_BETWEEN);
    if (!list.isConnected) return;
    // A training outlives a restart of the server, so only the end of the session ends the watch.
    const failure = document.hidden ? null : await refresh().catch((refusal) => refusal);
    if (failure?.code === "key_required") return;
  }
}
