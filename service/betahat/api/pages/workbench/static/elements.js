// Making elements. Whatever is not an element goes in as text, never as markup.

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** The parts of one of the API's messages, with each option that it names as code, as in a report. */
export function messageParts(text) {
  return text.split(/(?<!\S)`([a-z_.]+)`/).map((part, place) => (place % 2 ? element("code", {}, part) : part));
}

/** The API's warnings, as a report shows them. */
export function warningList(warnings) {
  const items = warnings.map(({ message }) => element("li", {}, ...messageParts(message)));
  return items.length ? element("ul", { className: "warnings" }, ...items) : "";
}

/** Rows of a label, a bar and a figure. A bar runs between two shares of the track, `from` and `to`. */
export function bars(rows) {
  const items = rows.map(({ label, from = 0, to, figure, tone = "" }) => {
    const bar = element("i", { className: tone });
    bar.style.left = `${100 * Math.min(from, to)}%`;
    bar.style.width = `${100 * Math.abs(to - from)}%`;
    const track = element("span", { className: "track" }, bar);
    return element("li", {}, element("span", { title: label }, label), track, element("span", {}, figure));
  });
  return element("ul", { className: "bars" }, ...items);
}
