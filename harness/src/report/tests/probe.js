// Runs inside a report and replaces it with a list of what is wrong with it.
const faults = [];
addEventListener("error", (event) => faults.push(`script error: ${event.message}`));
addEventListener("securitypolicyviolation", (event) => faults.push(`fetches ${event.blockedURI}`));
addEventListener("load", () => {
  const checked = { labels: 0, sorted: 0, filtered: 0 };
  checkPage();
  for (const svg of document.querySelectorAll("svg")) checkLabels(svg, checked);
  for (const box of document.querySelectorAll(".table")) checkTable(box, checked);
  document.body.replaceChildren(`RESULT ${JSON.stringify({ faults, ...checked })}`);
});

function checkPage() {
  const page = document.documentElement;
  if (document.title === "ran" || document.querySelector("img, body script")) faults.push("text became markup");
  if (page.scrollWidth > page.clientWidth) faults.push("the page scrolls sideways");
  const plot = document.querySelector("#answer svg")?.getBoundingClientRect();
  if (plot && plot.top + Math.min(plot.height, 300) > innerHeight) faults.push("the first plot is not on the first screen");
}

function checkLabels(svg, checked) {
  const frame = svg.getBoundingClientRect();
  const labels = [...svg.querySelectorAll("text")].map((text) => [text.textContent.trim(), text.getBoundingClientRect()]);
  labels.forEach(([text, box], index) => {
    checked.labels += 1;
    if (/NaN|\binf\b/.test(text)) faults.push(`not a number: ${text}`);
    if (box.left < frame.left || box.right > frame.right || box.top < frame.top || box.bottom > frame.bottom) {
      faults.push(`clipped in "${labels[0][0]}": ${text}`);
    }
    for (const [other, its] of labels.slice(0, index)) {
      const across = Math.min(box.right, its.right) - Math.max(box.left, its.left);
      const down = Math.min(box.bottom, its.bottom) - Math.max(box.top, its.top);
      if (across > 0.5 && down > 0.5) faults.push(`overlap in "${labels[0][0]}": ${text} and ${other}`);
    }
  });
}

// Reads what a person reads, so that the sort keys are checked too.
function shownValue(text) {
  const units = { ns: 1, us: 1e3, ms: 1e6, s: 1e9, B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 };
  return parseFloat(text.replace(/^[*!~^?]+/, "")) * (units[text.split(" ")[1]] ?? 1);
}

function checkTable(box, checked) {
  const title = box.querySelector("h3").textContent;
  const rows = () => [...box.querySelector("tbody").rows];
  const all = rows();
  const headers = [...box.querySelectorAll("th")];
  const header = headers.find((th) => th.textContent === "time") ?? headers.findLast((th) => th.classList.contains("number"));
  for (const sign of header && all.length > 1 ? [1, -1] : []) {
    header.click();
    const texts = rows().map((row) => row.cells[headers.indexOf(header)].textContent);
    const values = texts.map((text) => (/\d/.test(text) ? sign * shownValue(text) : Infinity));
    if (texts.length !== all.length || !values.slice(1).every((value, index) => values[index] <= value)) {
      faults.push(`"${title}" does not sort by ${header.textContent}`);
    }
    checked.sorted += 1;
  }

  const filter = box.querySelector("input");
  if (!filter) return;
  const word = all.at(-1).cells[0].textContent.split(" ").at(-1);
  const holding = all.filter((row) => [...row.cells].some((cell) => `${cell.textContent} ${cell.title}`.toLowerCase().includes(word.toLowerCase())));
  for (const [typed, expected] of [[word.toUpperCase(), holding.length], [`-${word}`, all.length - holding.length], ["absent-word", 0], ["", all.length]]) {
    filter.value = typed;
    filter.dispatchEvent(new Event("input"));
    if (rows().length !== expected) faults.push(`"${title}" keeps ${rows().length} rows for "${typed}" and not ${expected}`);
    checked.filtered += 1;
  }
  const hidden = () => getComputedStyle(rows().at(-1)).display === "none";
  const more = box.querySelector("button");
  if (hidden() === more.hidden) faults.push(`"${title}" offers to show all rows at the wrong time`);
  more.click();
  if (hidden()) faults.push(`"${title}" cannot show its last row`);
  box.remove();
}
