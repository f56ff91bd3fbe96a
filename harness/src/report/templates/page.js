"use strict";
// Sorting and filtering. Without scripts, the page still shows every row.
document.documentElement.classList.add("scripted");
addEventListener("DOMContentLoaded", () => document.querySelectorAll(".table").forEach(enliven));

function enliven(box) {
  const body = box.querySelector("tbody");
  const headers = [...box.querySelectorAll("th")];
  const rows = [...body.rows];
  const texts = new Map(rows.map((row) => [row, [...row.cells].map((cell) => `${cell.textContent} ${cell.title}`).join(" ").toLowerCase()]));
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const count = make("span", { className: "count" });
  const filter = make("input", { type: "search", placeholder: "Filter: words, -not", ariaLabel: "Filter the rows" });
  const more = make("button", { type: "button", textContent: "Show all rows", hidden: true });
  if (rows.length > 1) box.querySelector(".caption").append(count, filter);
  box.append(more);

  function show() {
    const words = filter.value.toLowerCase().split(/\s+/).filter((word) => word && word !== "-");
    const matches = (text) => words.every((word) => (word[0] === "-" ? !text.includes(word.slice(1)) : text.includes(word)));
    const kept = document.createDocumentFragment();
    body.replaceChildren();
    for (const row of rows) if (matches(texts.get(row))) kept.append(row);
    body.append(kept);
    recount();
  }

  function recount() {
    const found = body.rows.length;
    count.textContent = found < rows.length ? `${found} of ${rows.length} rows` : `${found} rows`;
    more.hidden = found === 0 || getComputedStyle(body.lastElementChild).display !== "none";
  }

  function sortBy(header) {
    const column = headers.indexOf(header);
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    headers.forEach((other) => other.removeAttribute("aria-sort"));
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const natural = new Intl.Collator("en", { numeric: true }).compare;
    const compare = header.classList.contains("number") ? (a, b) => a.dataset.v - b.dataset.v : (a, b) => natural(a.textContent, b.textContent);
    const isBlank = (cell) => (header.classList.contains("number") ? !cell.dataset.v : !cell.firstChild);
    rows.sort((first, second) => {
      const [a, b] = [first.cells[column], second.cells[column]];
      // Blanks go last in both directions.
      return isBlank(a) || isBlank(b) ? isBlank(a) - isBlank(b) : sign * compare(a, b);
    });
    show();
  }

  for (const header of headers) {
    header.tabIndex = 0;
    header.onclick = () => sortBy(header);
    header.onkeydown = (event) => event.key === "Enter" && sortBy(header);
  }
  filter.oninput = show;
  more.onclick = () => {
    box.classList.add("all");
    recount();
  };
  recount();
}
