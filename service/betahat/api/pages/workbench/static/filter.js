// A search box that hides whatever has no match in its `data-found-by`.

export function filter(part) {
  const box = part.querySelector(".filter");
  box?.addEventListener("input", () => {
    const wanted = box.value.trim().toLowerCase();
    for (const item of part.querySelectorAll("[data-found-by]")) {
      item.hidden = !item.dataset.foundBy.toLowerCase().includes(wanted);
    }
  });
  // Enter would send the form around it.
  box?.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
}
