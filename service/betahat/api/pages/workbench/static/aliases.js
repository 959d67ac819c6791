// Promoting a version to an alias, and rolling an alias back.

import { call } from "./api.js";
import { ask } from "./dialogs.js";
import { warningList } from "./elements.js";
import { attempt, onSubmit, valuesOf } from "./forms.js";
import { refresh } from "./page.js";

// As `if_version`, this says that the alias must not exist yet.
const UNSET = 0;

export function aliases(section) {
  const form = section.querySelector("form");
  if (!form) return;
  const { name } = section.dataset;

  async function move(alias, version, verb) {
    const row = [...section.querySelectorAll("[data-alias]")].find((own) => own.dataset.alias === alias);
    const present = Number(row?.dataset.version ?? UNSET);
    const consequence = `Callers of ${name}@${alias} will get version ${version}${row ? ` in place of ${present}` : ""}.`;
    if (!(await ask(`Move ${alias} to version ${version}?`, consequence, verb))) return;

    const path = `models/${encodeURIComponent(name)}/aliases/${encodeURIComponent(alias)}`;
    // With `if_version`, a move that someone else has made since this page was drawn is not overwritten.
    const put = (force) => call("PUT", path, { body: { version, if_version: present, force } });
    try {
      const moved = await put(false).catch(async (refusal) => {
        if (refusal.code !== "incompatible_version") throw refusal;
        return (await ask("This could break its callers", refusal.message, "Move it anyway")) && put(true);
      });
      form.querySelector("[data-warnings]").replaceChildren(warningList(moved.warnings ?? []));
    } finally {
      await refresh();
    }
  }

  onSubmit(form, () => {
    const { alias = "live", version } = valuesOf(form);
    return move(alias, version, "Promote");
  });
  section.addEventListener("click", ({ target }) => {
    const { backTo } = target.dataset;
    if (backTo) attempt(form, () => move(target.closest("li").dataset.alias, Number(backTo), "Roll back"));
  });
}
