"use strict";
const filter = document.getElementById("filter");
const rows = [...document.querySelectorAll("tbody tr")];

function showRows() {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  const state = document.querySelector("[name=show]:checked").id.replace("show-", "is-");
  let shown = 0;
  for (const row of rows) {
    const text = row.dataset.words.toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
    shown += !row.hidden && (state === "is-all" || row.classList.contains(state));
  }
  document.getElementById("shown").textContent = words.length ? `${shown} shown` : "";
}

// Sandboxes with the same evidence share a panel, so it is told which one was asked about.
const caption = Object.assign(document.createElement("p"), { id: "caption", className: "quiet" });

function notePanel(event) {
  const link = event.target.closest("a");
  if (!link) return;
  document.querySelector(".chosen")?.classList.remove("chosen");
  caption.remove();
  if (link.hash.startsWith("#e")) {
    link.classList.add("chosen");
    caption.textContent = link.closest("tr, aside").querySelector("bdi").textContent;
    document.querySelector(`${link.hash} .close`).after(caption);
    // The panel makes the matrix narrower.
    requestAnimationFrame(() => link.scrollIntoView({ block: "nearest", inline: "nearest" }));
  }
}

filter.hidden = false;
document.addEventListener("input", showRows);
document.addEventListener("click", notePanel);
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.querySelector("aside:target .close")?.click();
});
showRows();
